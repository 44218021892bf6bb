"""Measuring every figure of a grounded model's card. Nothing here is used to choose anything."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import cast

import cv2
import numpy as np
import torch
from sklearn.metrics import average_precision_score

import medvqa
from medvqa.answers.grounded_reading import GroundedReading
from medvqa.answers.query import Finding
from medvqa.answers.reading import GRADE_QUESTION
from medvqa.errors import MedVQAError
from medvqa.files.idrid import IdridPhoto, read_idrid
from medvqa.files.photo import PhotoSource, open_photo
from medvqa.findings import VIEW_PER_MAP
from medvqa.inference.checkpoint import SHIPPED, write_description
from medvqa.inference.grounded import GroundedModel
from medvqa.retina.view import view_of
from train.data.items import OVERALL_TYPES, read_items
from train.data.protocol import read_marks
from train.engine.storage import write_json
from train.evaluation.evaluate import markdown_table, predict, write_results
from train.evaluation.metrics import Prediction, Share, accuracy, as_interval, as_percent, share, summarize
from train.grounded.text.figures import held_out_figures
from train.grounded.vision.cameras import jpeg
from train.grounded.vision.corpus import split_by_pairs
from train.grounded.vision.crops import EXUDATES
from train.grounded.vision.degradations import DEGRADATIONS
from train.grounded.vision.impostors import LEFT_OUT_KINDS, outer_eye, ultra_widefield

log = logging.getLogger(__name__)

FULL_WIDTH_PX = 4288
PICTURES_PER_KIND = 20
WHOLE_QUESTION = "Are there hard exudates in this image?"
Read = Callable[[Path], GroundedReading]


@dataclass(frozen=True)
class Figure:
    measure: str
    result: str
    interval: str
    data: str


def audit(path: Path | None, device: str, data: Path, others: Path | None, out: Path, record: bool) -> str:
    """Writes the figures, and the test table's metrics and plots, to `out`. Returns them as a table."""
    model = medvqa.load(path, device)
    if not isinstance(model, GroundedModel):
        raise MedVQAError("Only a grounded model can be audited; `evaluate` takes any.")
    read = cast(Read, cache(model.read))
    test = [photo for photo in read_idrid(data / "idrid") if photo.split == "test"]
    graded = [photo for photo in test if not photo.masks]
    figures = []
    for part in (
        _benchmarks(model, read, data / "benchmark", out),
        _other_cameras(read, data),
        _landmarks(read, graded),
        _pixels(model, [photo for photo in test if photo.masks]),
        _steadiness(model, read, graded),
        _declining(model, read, graded, data, others),
        _questions(model),
    ):
        for figure in part:
            log.info("%s, %s: %s", figure.data, figure.measure, figure.result)
            figures.append(figure)
    rows = [asdict(figure) for figure in figures]
    write_json(out / "figures.json", {"model": model.version, "figures": rows})
    if record:
        write_description(path or SHIPPED, {**model.description, "results": rows})
    return markdown_table(("Measure", "Result", "95% interval", "Measured on"), [tuple(row.values()) for row in rows])


def _share(measure: str, measured: Share, data: str) -> Figure:
    return Figure(
        measure, f"{as_percent(measured)}% ({measured['hits']} of {measured['count']})", as_interval(measured), data
    )


def _benchmarks(model: GroundedModel, read: Read, folder: Path, out: Path) -> Iterator[Figure]:
    for name, data in (("idrid-test", "IDRiD test"), ("hei-med", "HEI-MED"), ("idrid-val", "IDRiD validation")):
        predictions = predict(read, read_items(folder / f"{name}.csv", "test"))
        results = {"model": model.version, **summarize(predictions)}
        yield _share("Overall accuracy", results["overall"], data)
        if name == "idrid-val":
            continue
        for kind, measured in results["types"].items():
            yield _share(f"Accuracy on {kind} questions", measured, data)
        yield _share("Sensitivity to exudates in a photo", results["recall"]["whole yes"], data)
        yield _share("Specificity for exudates in a photo", results["recall"]["whole no"], data)
        yield Figure("Expected calibration error", f"{results['calibration_error']:.3f}", "", data)
        if name == "idrid-test":
            write_results(results, model.description, out)
            yield from _grades_and_regions(predictions, results["recall"], data)


def _grades_and_regions(predictions: Sequence[Prediction], recall: dict[str, Share], data: str) -> Iterator[Figure]:
    for grade in "012":
        yield _share(f"Recall of grade {grade}", recall[f"grade {grade}"], data)
    severe = [p for p in predictions if (p.item.type, p.item.expected) == ("grade", "2")]
    yield _share("Grade-2 eyes called 0", share([p.value == "0" for p in severe]), data)
    regions = [p for p in predictions if p.item.type == "region"]
    diseased = {p.item.image for p in regions if p.item.expected == "yes"}
    yield _share("Regions with exudates", recall["region yes"], data)
    clear = [p for p in regions if p.item.expected == "no" and p.item.image in diseased]
    yield _share("Clear regions in diseased eyes", accuracy(clear), data)
    declined = [p.value == "declined" for p in predictions if p.item.type in OVERALL_TYPES]
    yield _share(
        "Questions declined", share(declined, [p.item.image for p in predictions if p.item.type in OVERALL_TYPES]), data
    )


def _other_cameras(read: Read, data: Path) -> Iterator[Figure]:
    held_out = [path for path, split in split_by_pairs(data / "no-exudates") if split == "val"]
    said_no = [read(path).ask(WHOLE_QUESTION).value == "no" for path in held_out]
    yield _share("Eyes without exudates called “no”", share(said_no), "PALM, HRF and CHASE_DB1 validation")


def _landmarks(read: Read, photos: Sequence[IdridPhoto]) -> Iterator[Figure]:
    for name in ("fovea", "disc"):
        errors = []
        for photo in photos:
            reading = read(photo.path)
            if found := reading.findings and getattr(reading.findings, name):
                error = math.dist(reading.view.frame.to_photo(*found), getattr(photo, name))
                errors.append(error * FULL_WIDTH_PX / reading.photo_size[0])
        low, high = np.percentile(np.random.default_rng(0).choice(errors, (2000, len(errors))).mean(1), [2.5, 97.5])
        result = f"{np.mean(errors):.0f} px (median {np.median(errors):.0f}; found in {len(errors)} of {len(photos)})"
        yield Figure(
            f"Mean error of the {name}'s centre at {FULL_WIDTH_PX} px", result, f"{low:.0f}–{high:.0f}", "IDRiD test"
        )


def _pixels(model: GroundedModel, photos: Sequence[IdridPhoto]) -> Iterator[Figure]:
    """Over all the pixels of the full-size masks, counted in narrow bins of the logit."""
    edges = np.linspace(-20, 20, 2001)
    counts = np.zeros((2, len(edges)))
    for photo in photos:
        marked = read_marks(photo.masks[Finding.HARD_EXUDATES])
        view = view_of(open_photo(photo.path))
        logits = np.where(view.retina[::2, ::2], model.image.predict(view).logits[EXUDATES], np.float32(edges[0]))
        step = VIEW_PER_MAP / view.frame.scale
        to_photo = np.array([[step, 0, view.frame.left + step / 2 - 0.5], [0, step, view.frame.top + step / 2 - 0.5]])
        enlarged = cv2.warpAffine(logits, to_photo, marked.shape[::-1], flags=cv2.INTER_CUBIC, borderValue=edges[0])
        bins = np.clip((enlarged - edges[0]) / (edges[1] - edges[0]), 0, len(edges) - 1).astype(np.int16)
        counts += [np.bincount(bins[side], minlength=len(edges)) for side in (~marked, marked)]
    area = average_precision_score(np.repeat([0, 1], len(edges)), np.tile(edges, 2), sample_weight=counts.ravel())
    yield Figure("Pixel AUPR for hard exudates", f"{area:.3f}", "", f"IDRiD test, {len(photos)} masks")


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


def _steadiness(model: GroundedModel, read: Read, photos: Sequence[IdridPhoto]) -> Iterator[Figure]:
    kept: dict[str, list[bool]] = {name: [] for name in RESAVINGS}
    for photo in photos:
        pixels, grade = open_photo(photo.path).pixels, read(photo.path).ask(GRADE_QUESTION).value
        for name, change in RESAVINGS.items():
            kept[name].append(model.read(np.ascontiguousarray(change(pixels))).ask(GRADE_QUESTION).value == grade)
    for name, same in kept.items():
        yield _share(f"Same grade when {name}", share(same), "IDRiD test")


def _declines(model: GroundedModel, picture: PhotoSource, question: str = WHOLE_QUESTION) -> bool:
    try:
        return model.read(picture).ask(question).value is None
    except MedVQAError:
        return True


def _declining(
    model: GroundedModel, read: Read, photos: Sequence[IdridPhoto], data: Path, others: Path | None
) -> Iterator[Figure]:
    gradable = {
        "IDRiD test": [photo.path for photo in photos],
        "HEI-MED": sorted((data / "hei-med").glob("*.jpg")),
        "PALM, HRF and CHASE_DB1 validation": [
            path for path, split in split_by_pairs(data / "no-exudates") if split == "val"
        ],
    }
    for source, paths in gradable.items():
        yield _share("Gradable photos declined", share([read(path).flaw is not None for path in paths]), source)
    rng = np.random.default_rng(0)
    unseen = [read(path).view.pixels for path in gradable["IDRiD test"][::3] + gradable["HEI-MED"][::3]]
    for name, degrade in DEGRADATIONS.items():
        declined = [_declines(model, degrade(pixels, rng)) for pixels in unseen]
        yield _share(f"Declined when {name}", share(declined), "IDRiD test and HEI-MED, degraded")
    cut_off = [model.read(_disc_side(photo)).ask(GRADE_QUESTION).value not in ("0", "1") for photo in photos[::2]]
    yield _share("No grade 0 or 1 with the fovea cut off", share(cut_off), "IDRiD test, cropped")
    for kinds, source in (
        (LEFT_OUT_KINDS, "kinds left out of training"),
        ((outer_eye, ultra_widefield), "trained kinds"),
    ):
        declined = [_declines(model, kind(unseen, rng)) for kind in kinds for _ in range(PICTURES_PER_KIND)]
        names = ", ".join(kind.__name__.replace("_", " ") for kind in kinds)
        yield _share("Other pictures declined", share(declined), f"Simulated, {source}: {names}")
    real = {"Chest X-rays, validation": [path for path, split in split_by_pairs(data / "not-fundus") if split == "val"]}
    if others:
        real[f"Pictures left out of training: {others.name}"] = [path for path, _ in split_by_pairs(others)]
    for source, paths in real.items():
        yield _share("Other pictures declined", share([_declines(model, path) for path in paths]), source)


def _disc_side(photo: IdridPhoto) -> np.ndarray:
    assert photo.disc and photo.fovea
    pixels, edge = open_photo(photo.path, full_size=True).pixels, round(0.8 * photo.fovea[0] + 0.2 * photo.disc[0])
    return np.ascontiguousarray(pixels[:, edge:] if photo.disc[0] > edge else pixels[:, :edge])


@torch.no_grad()
def _questions(model: GroundedModel) -> Iterator[Figure]:
    for name, outcomes, data in held_out_figures(model.questions):
        yield _share(name, share(outcomes), data)
