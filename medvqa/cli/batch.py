"""`medvqa batch`: answering a table of questions, or grading a folder of photos."""

from __future__ import annotations

import hashlib
import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

import medvqa
from medvqa.answers import measurements
from medvqa.answers.reading import Reading
from medvqa.cli.batch_input import Batch, Task, folder_batch, table_batch
from medvqa.cli.batch_output import CHECKSUM_COLUMN, MODEL_COLUMN, Output, OutputRow, as_saved, is_results
from medvqa.cli.batch_pictures import Pictures, origin_of
from medvqa.cli.outputs import check_output
from medvqa.errors import MedVQAError
from medvqa.files.limits import read_file
from medvqa.files.paths import same_file
from medvqa.region import parse_region
from medvqa.results import Result, grade_reading

if TYPE_CHECKING:
    from medvqa.inference.model import Model

OVERLAY_COLUMN = "overlay"
CHECKSUM_DIGITS = 16


@dataclass(frozen=True)
class Options:
    out: Path
    resume: bool = False
    overwrite: bool = False
    measure: bool = False
    masks: Path | None = None
    overlays: Path | None = None


@dataclass(frozen=True)
class Summary:
    statuses: Counter[str]
    kept: int  # rows from the earlier run
    gone: int  # of those, rows whose photo has been moved away or taken out of the table
    hidden_files: int

    def __str__(self) -> str:
        counts = self.statuses
        text = f"{counts['answered']} answered, {counts['declined']} declined, {counts['error']} failed"
        if self.kept:
            text += f"; {self.kept} kept from the earlier run"
        if self.gone:
            text += f", {self.gone} of them for photos that are no longer there"
        if self.hidden_files:
            text += f"; {self.hidden_files} hidden or system files and folders left out"
        return f"{text}."


def run_batch(source: Path, options: Options, load_model: Callable[[], Model]) -> Summary:
    """Answer every row of a table, or grade every file under a folder, into the CSV file `options.out`.

    Rows reach it photo by photo, and are put in order at the end. The model loads once the input has been checked.
    """
    batch = folder_batch(source, partial(_is_output, options.out)) if source.is_dir() else table_batch(source)
    if not (options.resume or options.overwrite) and is_results(options.out):
        raise MedVQAError(
            "The output holds earlier results, so add --resume to keep them or --overwrite to start anew."
        )
    check_output(options.out, "--out", (".csv",), batch.inputs, overwrite=options.resume or options.overwrite)
    extra_columns = [
        *(measurements.COLUMNS if options.measure else ()),
        *([OVERLAY_COLUMN] if options.overlays else ()),
    ]
    output, pictures = Output(options.out, batch, extra_columns), Pictures(batch, options.masks, options.overlays)
    earlier = output.finished_rows() if options.resume and options.out.exists() else []
    pictures.check(resume=options.resume, overwrite=options.overwrite)

    model = load_model()
    if (options.measure or options.masks) and model.description["recipe"] != "grounded":
        raise MedVQAError("This model marks no lesions, so it has nothing for --measure or --masks.")
    worker = _Worker(model, batch, pictures, options.measure)
    rows, unlisted = worker.still_valid(earlier), _unlisted(batch, earlier)
    kept, gone = len(rows) + len(unlisted), sum(_is_gone(batch.tasks[index].photo) for index in rows) + len(unlisted)
    output.save([*rows.values(), *unlisted])
    try:
        with tqdm(total=len(batch.tasks), initial=len(rows), unit="row", disable=None, leave=False) as progress:
            for finished in worker.answer([index for index in range(len(batch.tasks)) if index not in rows]):
                rows.update(finished)
                output.append(finished.values())
                progress.update(len(finished))
    finally:
        ordered = [*(rows[index] for index in sorted(rows)), *unlisted]
        output.save(ordered)
    return Summary(Counter(row.added["status"] for row in ordered), kept, gone, batch.hidden_files)


def _is_output(out: Path, path: Path) -> bool:
    return is_results(out) if same_file(path, out) else path.suffix == ".png" and origin_of(path) is not None


def _unlisted(batch: Batch, earlier: Iterable[OutputRow]) -> list[OutputRow]:
    """The earlier rows about photos that the batch no longer names. Nothing could make them again."""
    column = [name.casefold() for name in batch.columns].index("image")
    named = {as_saved([task.cells[column]]) for task in batch.tasks}
    return [row for row in earlier if as_saved([row.cells[column]]) not in named]


def _is_gone(path: Path | None) -> bool:
    return path is not None and not os.path.exists(path)  # noqa: PTH110 - it takes any text that a cell may hold


def _content(path: Path | None) -> bytes | None:
    try:
        return read_file(path, "input") if path else None
    except MedVQAError:
        return None


def _checksum(content: bytes | None) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()[:CHECKSUM_DIGITS]}" if content else ""


def _row_checksum(task: Task, photo_checksum: str) -> str:
    return f"{photo_checksum} {_checksum(_content(task.mask))}".strip()


@dataclass(frozen=True)
class _Worker:
    """Makes a batch's rows and pictures, and knows which earlier ones it would make the same again."""

    model: Model
    batch: Batch
    pictures: Pictures
    measure: bool

    @property
    def version(self) -> str:
        return f"{medvqa.__version__}/{self.model.version}"

    def still_valid(self, earlier: Iterable[OutputRow]) -> dict[int, OutputRow]:
        """Earlier rows by the index of their task. They are matched by their cells, so the input may be edited."""
        saved = {as_saved(row.cells): row for row in earlier}
        matched = {
            index: row for index, task in enumerate(self.batch.tasks) if (row := saved.get(as_saved(task.cells)))
        }
        valid = {}
        for photo, indices in self._by_photo(matched).items():
            checksum = _checksum(_content(photo))
            for index in indices:
                if _is_gone(photo) or self._is_current(self.batch.tasks[index], matched[index], checksum):
                    valid[index] = matched[index]
        return valid

    def _is_current(self, task: Task, row: OutputRow, photo_checksum: str) -> bool:
        saved = row.added.get(CHECKSUM_COLUMN, "")
        if not (task.photo and photo_checksum) or row.added.get(MODEL_COLUMN) != self.version:
            return False
        if _is_gone(task.mask):
            return saved.startswith(photo_checksum)
        return (
            saved == _row_checksum(task, photo_checksum)
            and self.pictures.has_masks(task.photo, f"{self.version} {photo_checksum}")
            and self.pictures.has_overlay(task, f"{self.version} {saved}")
        )

    def answer(self, pending: Iterable[int]) -> Iterator[dict[int, OutputRow]]:
        """Each photo's rows, by their task's index. A photo is read once, wherever its rows stand."""
        tasks, by_photo = self.batch.tasks, self._by_photo(pending)
        yield {index: _failed(tasks[index], tasks[index].problem) for index in by_photo.pop(None, [])}
        photos = [photo for photo in by_photo if photo]
        checksums: deque[str] = deque()

        def sources() -> Iterator[bytes | Path]:
            for photo in photos:  # the checksum is of the very bytes that are read, even if the file changes meanwhile
                content = _content(photo)
                checksums.append(_checksum(content))
                yield content or photo  # reading the path gives the cause

        for photo, reading in zip(photos, self.model.read_each(sources()), strict=True):
            checksum = checksums.popleft()
            if isinstance(reading, MedVQAError):
                if not _is_gone(photo):
                    self.pictures.write_masks(photo, None, "")
                yield {index: _failed(tasks[index], reading) for index in by_photo[photo]}
                continue
            self.pictures.write_masks(photo, reading, f"{self.version} {checksum}")
            measured = {name: _cell(value) for name, value in reading.measurements().items()} if self.measure else {}
            yield {index: self._row(tasks[index], reading, checksum, measured) for index in by_photo[photo]}

    def _row(self, task: Task, reading: Reading, photo_checksum: str, measured: dict[str, str]) -> OutputRow:
        checksum = _row_checksum(task, photo_checksum)
        try:
            region = task.mask or parse_region(task.region, self.batch.folder)
            answer = None if self.batch.is_folder else reading.ask(task.question, region)
            result = Result.of(answer) if answer else grade_reading(reading)
        except MedVQAError as error:
            return _failed(task, error)
        self.pictures.write_overlay(task, reading, answer, f"{self.version} {checksum}")
        made = {OVERLAY_COLUMN: self.pictures.overlay_name(task), MODEL_COLUMN: self.version, CHECKSUM_COLUMN: checksum}
        return OutputRow(task.cells, asdict(result) | measured | made)

    def _by_photo(self, indices: Iterable[int]) -> dict[Path | None, list[int]]:
        by_photo = defaultdict(list)
        for index in indices:
            by_photo[self.batch.tasks[index].photo].append(index)
        return by_photo


def _failed(task: Task, cause: MedVQAError | str) -> OutputRow:
    return OutputRow(task.cells, asdict(Result.failed(cause)))


def _cell(value: object) -> str:
    return "" if value is None else str(value)
