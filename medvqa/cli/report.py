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
from medvqa.ui.report import Unread, consult, report_html, report_json

if TYPE_CHECKING:
    from medvqa.inference.model import Model

WRITERS = {".html": report_html, ".json": report_json}


def write_report(
    photos: Sequence[Path], out: Path, load_model: Callable[[], Model], *, names: bool, overwrite: bool
) -> list[str]:
    """Write the report to `out`, and return a sentence for each photo that it notes as unreadable.

    A photo is labelled by its place in `photos`, or with `names` by its file's name. If none can be read, that is a
    MedVQAError, and nothing is written.
    """
    check_output(out, "--out", list(WRITERS), photos, overwrite=overwrite)
    model, failures = load_model(), []

    def consulted() -> Iterator[Consultation | Unread]:
        for number, path in enumerate(tqdm(photos, unit="photo", disable=None, leave=False), 1):
            name = path.name.encode(errors="replace").decode()  # it need not be valid Unicode
            photo = consult(model, path, name if names else f"Photo {number}" if len(photos) > 1 else "")
            if isinstance(photo, Unread):
                failures.append(f"Photo {number}: {photo.cause}")
            yield photo

    report = WRITERS[out.suffix.lower()](consulted(), model)
    if len(failures) == len(photos):
        raise MedVQAError(f"No photo could be read. {failures[0]}")
    write_file(out, report, overwrite=overwrite, noun="--out")
    return failures
