"""The masks and overlays that a batch writes. Each PNG file notes what it was made from, so that a batch can resume."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, PngImagePlugin

from medvqa.answers.answer import Answer
from medvqa.answers.query import Finding
from medvqa.answers.reading import Reading
from medvqa.cli.batch_input import Batch, Task
from medvqa.errors import MedVQAError
from medvqa.files.writing import check_writable, replacing
from medvqa.overlay import draw_overlay

MASK_NAMES = (*Finding, "unreadable")  # all that any model may have
ORIGIN_KEY = "medvqa"
QUESTION_DIGITS = 10
QUICK_COMPRESSION = 2  # zlib's level; the default takes longer than reading the photo


@dataclass(frozen=True)
class Pictures:
    """Where a batch's pictures go. They are named after the photo's whole path: `a.jpg` and `a.png` may differ."""

    batch: Batch
    masks: Path | None
    overlays: Path | None

    def mask_paths(self, photo: Path) -> dict[str, Path]:
        """By the name of what each shows."""
        return {name: self.masks / f"{self._name(photo)}.{name}.png" for name in MASK_NAMES} if self.masks else {}

    def overlay_name(self, task: Task) -> str:
        """Within the overlays' folder, or "" for none. A question's digest stays the same when its row is moved."""
        if not (self.overlays and task.photo):
            return ""
        asked = hashlib.sha256(ascii((task.question, task.region)).encode()).hexdigest()[:QUESTION_DIGITS]
        return f"{self._name(task.photo)}.{'overlay' if self.batch.is_folder else f'overlay-{asked}'}.png"

    def _overlay_paths(self, tasks: Iterable[Task]) -> list[Path]:
        return [self.overlays / self.overlay_name(task) for task in tasks if task.photo] if self.overlays else []

    def _name(self, photo: Path) -> str:
        """A photo outside the table's folder must not lead outside the pictures' folder."""
        photo = Path(os.path.normpath(photo.absolute()))
        shared = next((above for above in photo.parents if self._folder.is_relative_to(above)), photo.anchor)
        return photo.relative_to(shared).as_posix()

    @property
    def _folder(self) -> Path:
        return Path(os.path.normpath(self.batch.folder.absolute()))

    def check(self, *, resume: bool, overwrite: bool) -> None:
        """Refuse, before any work is done, to replace a file. Resuming may replace the pictures that a batch wrote."""
        if not (self.masks or self.overlays):
            return
        if any(folder and folder.exists() and not folder.is_dir() for folder in (self.masks, self.overlays)):
            raise MedVQAError("The name for --masks or --overlays is a file's, so give it a folder.")
        photos = {Path(os.path.normpath(task.photo.absolute())) for task in self.batch.tasks if task.photo}
        if len({self._name(photo) for photo in photos}) < len(photos):
            raise MedVQAError("Two photos' pictures would get one name, so move the table to a folder above both.")
        inputs = {os.path.realpath(path) for path in self.batch.inputs if os.path.lexists(path)}
        masks = [path for photo in photos for path in self.mask_paths(photo).values()]
        for noun, paths in (("--masks", masks), ("--overlays", self._overlay_paths(self.batch.tasks))):
            for path in filter(os.path.lexists, paths):
                if os.path.realpath(path) in inputs:
                    raise MedVQAError(f"A picture would overwrite one of the inputs, so give {noun} another folder.")
                if not (overwrite or (resume and origin_of(path))):
                    raise MedVQAError(
                        f"The {noun} folder already has a picture for one of these photos, "
                        "so give it another name, or add --overwrite to replace them."
                    )
                check_writable(path, overwrite=True, noun=noun)

    def has_masks(self, photo: Path, origin: str) -> bool:
        """Whether the photo's masks, if any are wanted, are there and were made from `origin`."""
        written = filter(os.path.lexists, self.mask_paths(photo).values())
        return not self.masks or set(map(origin_of, written)) == {origin}

    def has_overlay(self, task: Task, origin: str) -> bool:
        """The same for a row's overlay."""
        return all(origin_of(path) == origin for path in self._overlay_paths([task]))

    def write_masks(self, photo: Path, reading: Reading | None, origin: str) -> None:
        """Write what a reading has masks for, and remove an earlier batch's masks of anything else."""
        for name, path in self.mask_paths(photo).items():
            if reading and name in reading.mask_names:
                _write(Image.fromarray(reading.mask(name)), path, origin)
            elif origin_of(path):
                path.unlink()

    def write_overlay(self, task: Task, reading: Reading, answer: Answer | None, origin: str) -> None:
        """Draw the answer's evidence, or without an answer the grade's."""
        for path in self._overlay_paths([task]):
            _write(draw_overlay(reading, answer or reading.summary.grade), path, origin)


def origin_of(path: Path) -> str | None:
    """What a batch made this picture from, or None if no batch wrote it."""
    try:
        if not path.is_file():
            return None
        with PngImagePlugin.PngImageFile(path) as picture:
            return picture.info.get(ORIGIN_KEY)
    except (OSError, SyntaxError, ValueError):
        return None


def _write(picture: Image.Image, path: Path, origin: str) -> None:
    notes = PngImagePlugin.PngInfo()
    notes.add_text(ORIGIN_KEY, origin)
    with replacing(path, noun="picture") as draft:
        picture.save(draft, "PNG", pnginfo=notes, compress_level=QUICK_COMPRESSION)
