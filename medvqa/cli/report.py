"""`medvqa report`: the page's report of one photo or several, without the page."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from medvqa.cli.outputs import check_output
from medvqa.errors import MedVQAError
from medvqa.files.writing import write_file
from medvqa.ui.consultation import Consultation
from medvqa.ui.report import WRITERS, NumberedPhoto, Unread

if TYPE_CHECKING:
    from medvqa.inference.model import Model


def write_report(
    photos: Sequence[Path], out: Path, load_model: Callable[[], Model], *, names: bool, overwrite: bool
) -> list[str]:
    """Write the report to `out`, and return a sentence for each photo that it notes as unreadable.

    Photos are numbered by their place in `photos`, and with `names` labelled with their files' names. If none can be
    read, that is a MedVQAError, and nothing is written.
    """
    check_output(out, "--out", list(WRITERS), photos, overwrite=overwrite)
    model, failures = load_model(), []

    def numbered() -> Iterator[NumberedPhoto]:
        for number, path in enumerate(tqdm(photos, unit="photo", disable=None, leave=False), 1):
            label = path.name.encode(errors="replace").decode() if names else ""  # it need not be valid Unicode
            try:
                yield number, Consultation.open(model, path, label)
            except MedVQAError as error:
                failures.append(f"Photo {number}: {error}")
                yield number, Unread(label, str(error))

    report = WRITERS[out.suffix.lower()](numbered(), model)
    if len(failures) == len(photos):
        raise MedVQAError(f"No photo could be read. {failures[0]}")
    write_file(out, report, overwrite=overwrite, noun="--out")
    return failures
