"""Storing and restoring the papers' encoders in a way that outlives a version of transformers.

Transformers renames its parameters now and then, but goes on reading the names of the published models.
So checkpoints hold those names, and its own loader translates them.
"""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers import MODEL_MAPPING, AutoConfig, PreTrainedModel
from transformers import logging as transformers_logging

# By model type, from the names in transformers 5.27's memory, which format 1 may hold, to the published ones.
_BLOCK_NAMES = {
    r"attention\.o_proj": "attention.output.dense",
    r"mlp\.fc1": "intermediate.dense",
    r"mlp\.fc2": "output.dense",
}
_PROJECTIONS = {"q_proj": "query", "k_proj": "key", "v_proj": "value"}
PUBLISHED_NAMES = {
    "swin": {
        **_BLOCK_NAMES,
        **{name: f"self.{published}" for name, published in _PROJECTIONS.items()},
        r"\.relative_position_bias\.": ".self.",
    },
    "vit": {
        **_BLOCK_NAMES,
        **{name: f"attention.{published}" for name, published in _PROJECTIONS.items()},
        r"^layers\.": "encoder.layer.",
    },
}


def published_weights(encoder: PreTrainedModel) -> dict[str, Tensor]:
    """The encoder's weights on the CPU, under the names that it would be published with."""
    with tempfile.TemporaryDirectory() as folder, quiet_transformers():
        encoder.save_pretrained(folder)
        # Copies, since Windows can't delete a file that is mapped into memory.
        return {
            name: value.clone()
            for path in Path(folder).glob("*.safetensors")
            for name, value in load_file(path).items()
        }


def encoder_from(config: dict[str, Any], weights: dict[str, Tensor], attention: str = "eager") -> PreTrainedModel:
    """The float32 encoder that `config` describes, from weights saved by any version. Only a pooler's may be missing.

    A configuration can name kernels to download and run, so only its architecture's own settings are taken.
    """
    kind = config["model_type"]
    settings = AutoConfig.for_model(kind).to_dict().keys() - {"model_type"}
    architecture = AutoConfig.for_model(kind, **{key: config[key] for key in settings & config.keys() if key[0] != "_"})
    with quiet_transformers():
        encoder, report = MODEL_MAPPING[type(architecture)].from_pretrained(
            None,
            config=architecture,
            state_dict={published_name(kind, name): value for name, value in weights.items()},
            dtype=torch.float32,
            attn_implementation=attention,
            use_kernels=False,
            output_loading_info=True,
        )
    if missing := sorted(name for name in report["missing_keys"] if not name.startswith("pooler.")):
        raise ValueError(f"it has no weights for {missing[0]}")
    return encoder


def published_name(model_type: str, name: str) -> str:
    for pattern, published in PUBLISHED_NAMES.get(model_type, {}).items():
        name = re.sub(pattern, published, name)
    return name


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Without its progress bars, or its long report of the weights that an encoder doesn't use."""
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    hook = transformers_logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **{**options, "disable": True}))
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        transformers_logging.set_tqdm_hook(hook)
