"""Checking the file that a command is to write, before the command does any work."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from medvqa.errors import MedVQAError
from medvqa.files.paths import same_file
from medvqa.files.writing import check_writable


def check_output(path: Path, option: str, suffixes: Sequence[str], inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse a `path`, given as `option`, that is an input, has none of the suffixes, or may not be written."""
    if path.exists() and any(same_file(source, path) for source in inputs):
        raise MedVQAError(f"The output would overwrite one of the inputs, so give {option} another name.")
    if path.suffix.lower() not in suffixes:
        raise MedVQAError(f"The name for {option} must end in {' or '.join(suffixes)}.")
    if not path.absolute().parent.is_dir():
        raise MedVQAError(f"The folder for {option} doesn't exist.")
    check_writable(path, overwrite=overwrite, noun=option)
