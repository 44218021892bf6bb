"""Fetching pretrained encoders."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModel, PreTrainedModel

from medvqa.errors import MedVQAError
from medvqa.inference.encoders import encoder_from, quiet_transformers


@contextmanager
def downloading(name: str) -> Iterator[None]:
    """Surrounds the calls that fetch `name` from the Hub or a folder, so that a failure is a clear error."""
    try:
        with quiet_transformers():
            yield
    except OSError as error:
        cause = str(error).partition("\n")[0]
        raise MedVQAError(
            f"The encoder {name} can't be loaded, so name another one or a local folder ({cause})"
        ) from error


def pretrained_encoder(name: str, kind: Any = AutoModel) -> PreTrainedModel:
    """The encoder `name` in float32, as the class `kind`. It also takes a run's weights from another transformers."""
    with downloading(name):
        encoder = kind.from_pretrained(name, dtype=torch.float32, use_kernels=False)  # it would fetch GPU code
    return accepting_other_names(encoder)


def accepting_other_names(encoder: PreTrainedModel) -> PreTrainedModel:
    """Have `load_state_dict`, on the encoder or a network around it, translate another version's parameter names."""
    encoder.register_load_state_dict_pre_hook(_translate)
    return encoder


def _translate(encoder: PreTrainedModel, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
    names, given = encoder.state_dict().keys(), [name for name in weights if name.startswith(prefix)]
    if names != {name.removeprefix(prefix) for name in given}:
        stored = {name.removeprefix(prefix): weights.pop(name) for name in given}
        translated = encoder_from(encoder.config.to_dict(), stored).state_dict()
        weights.update({prefix + name: translated[name] for name in names})
