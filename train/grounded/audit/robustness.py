"""What happens to the grade when a photo is saved again, spoilt, drawn on, or no fundus at all."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from medvqa.answers.reading import GRADE_QUESTION
from medvqa.errors import MedVQAError
from medvqa.files.idrid import IdridPhoto
from medvqa.files.photo import PhotoSource, open_photo
from medvqa.inference.grounded import GroundedModel
from train.evaluation.metrics import share
from train.grounded.audit.figure import WHOLE_QUESTION, Figure, Read, counted
from train.grounded.audit.spoiling import SPOILINGS
from train.grounded.vision.cameras import jpeg
from train.grounded.vision.corpus import split_by_pairs
from train.grounded.vision.degradations import DEGRADATIONS
from train.grounded.vision.impostors import LEFT_OUT_KINDS, montage, outer_eye, ultra_widefield

PICTURES_PER_KIND = 20


def _without_border(pixels: np.ndarray) -> np.ndarray:
    x, y, width, height = cv2.boundingRect(cv2.medianBlur((pixels[..., 0] > 20).astype(np.uint8), 9))
    return pixels[y : y + height, x : x + width]


RESAVINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mirrored": lambda pixels: pixels[:, ::-1],
    "halved": lambda pixels: cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "saved as JPEG at quality 75": lambda pixels: jpeg(pixels, 75),
    "with a wider border": lambda pixels: np.pad(pixels, ((300, 300), (400, 400), (0, 0))),
    "cropped to the field": _without_border,
}


def steadiness(model: GroundedModel, read: Read, photos: Sequence[IdridPhoto]) -> Iterator[Figure]:
    kept: dict[str, list[bool]] = {name: [] for name in RESAVINGS}
    for photo in photos:
        pixels, grade = open_photo(photo.path).pixels, read(photo.path).ask(GRADE_QUESTION).value
        for name, change in RESAVINGS.items():
            kept[name].append(model.read(np.ascontiguousarray(change(pixels))).ask(GRADE_QUESTION).value == grade)
    for name, same in kept.items():
        yield counted(f"Same grade when {name}", share(same), "IDRiD test")


def spoilt(model: GroundedModel, read: Read, photos: Sequence[IdridPhoto]) -> Iterator[Figure]:
    """Of the eyes that are graded rightly as they are. A refusal isn't wrong, so refusals are counted beside it."""
    rng = np.random.default_rng(0)
    grades: dict[str, list[tuple[str | None, str]]] = {name: [] for name in SPOILINGS}
    for photo in (photo for photo in photos if read(photo.path).summary.grade.value == str(photo.grade)):
        pixels = open_photo(photo.path).pixels
        zoom = pixels.shape[1] / read(photo.path).photo_size[0]
        disc, fovea = (zoom * np.array(point) for point in (photo.disc, photo.fovea))
        for name, spoil in SPOILINGS.items():
            grades[name].append((_value(model, spoil(pixels, disc, fovea, rng), GRADE_QUESTION), str(photo.grade)))
    for name, pairs in {**grades, "any of these": sum(grades.values(), [])}.items():
        figure = counted(
            f"A wrong grade: {name}",
            share([said not in (None, truth) for said, truth in pairs]),
            "IDRiD validation, obscured or drawn on",
        )
        yield replace(figure, result=f"{figure.result}; {sum(said is None for said, _ in pairs)} declined")


def _value(model: GroundedModel, picture: PhotoSource, question: str = WHOLE_QUESTION) -> str | None:
    try:
        return model.read(picture).ask(question).value
    except MedVQAError:
        return None


def _declines(model: GroundedModel, picture: PhotoSource) -> bool:
    return _value(model, picture) is None


def declining(
    model: GroundedModel, read: Read, photos: Sequence[IdridPhoto], data: Path, others: Path | None
) -> Iterator[Figure]:
    gradable = {
        "IDRiD test": [photo.path for photo in photos],
        "HEI-MED": sorted((data / "hei-med").glob("*.jpg")),
    }
    for source, paths in gradable.items():
        yield counted("Photos left ungraded", share([read(path).summary.grade.value is None for path in paths]), source)
    rng = np.random.default_rng(0)
    unseen = [read(path).view.pixels for path in gradable["IDRiD test"][::3] + gradable["HEI-MED"][::3]]
    for name, degrade in DEGRADATIONS.items():
        declined = [_declines(model, degrade(pixels, rng)) for pixels in unseen]
        yield counted(f"Declined when {name}", share(declined), "IDRiD test and HEI-MED, degraded")
    cut_off = [model.read(_disc_side(photo)).ask(GRADE_QUESTION).value not in ("0", "1") for photo in photos[::2]]
    yield counted("No grade 0 or 1 with the fovea cut off", share(cut_off), "IDRiD test, cropped")
    for kinds, source in (
        (LEFT_OUT_KINDS, "kinds left out of training"),
        ((outer_eye, ultra_widefield, montage), "trained kinds"),
    ):
        declined = [_declines(model, kind(unseen, rng)) for kind in kinds for _ in range(PICTURES_PER_KIND)]
        names = ", ".join(kind.__name__.replace("_", " ") for kind in kinds)
        yield counted("Other pictures declined", share(declined), f"Simulated, {source}: {names}")
    real = {"Chest X-rays, validation": [path for path, split in split_by_pairs(data / "not-fundus") if split == "val"]}
    if others:
        real[f"Pictures left out of training: {others.name}"] = [path for path, _ in split_by_pairs(others)]
    for source, paths in real.items():
        yield counted("Other pictures declined", share([_declines(model, path) for path in paths]), source)


def _disc_side(photo: IdridPhoto) -> np.ndarray:
    assert photo.disc and photo.fovea
    pixels, edge = open_photo(photo.path, full_size=True).pixels, round(0.8 * photo.fovea[0] + 0.2 * photo.disc[0])
    return np.ascontiguousarray(pixels[:, edge:] if photo.disc[0] > edge else pixels[:, :edge])
