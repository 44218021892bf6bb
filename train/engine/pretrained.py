"""Fetching pretrained encoders."""

from collections.abc import Iterator
from contextlib import contextmanager

import transformers

from medvqa.errors import MedVQAError


@contextmanager
def downloading(name: str) -> Iterator[None]:
    # Its report of the classifier weights that an encoder doesn't use is expected, and long.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except OSError as error:
        cause = str(error).partition("\n")[0]
        raise MedVQAError(
            f"The encoder {name} can't be loaded, so name another one or a local folder ({cause})"
        ) from error
