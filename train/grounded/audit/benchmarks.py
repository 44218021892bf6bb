"""Accuracy on tidy photos: IDRiD and HEI-MED."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from sklearn.metrics import average_precision_score

from medvqa.answers.query import LESIONS
from medvqa.files.idrid import IdridPhoto
from medvqa.findings import VIEW_PER_MAP
from medvqa.inference.grounded import GroundedModel
from medvqa.inference.image.detection import lesion_maps
from medvqa.inference.image.reader import prepare
from train.data.items import OVERALL_TYPES, read_items
from train.data.protocol import read_marks
from train.evaluation.evaluate import predict, write_results
from train.evaluation.metrics import Prediction, Share, accuracy, share, summarize
from train.grounded.audit.figure import Figure, Read, counted
from train.grounded.vision.corpus import REFERABLE_FROM_GRADE

FULL_WIDTH_PX = 4288
CONFIDENT_FROM = 0.9


def benchmarks(model: GroundedModel, read: Read, folder: Path, out: Path) -> Iterator[Figure]:
    for name, data in (("idrid-test", "IDRiD test"), ("hei-med", "HEI-MED"), ("idrid-val", "IDRiD validation")):
        predictions = predict(read, read_items(folder / f"{name}.csv", "test"))
        results = {"model": model.version, **summarize(predictions)}
        yield counted("Overall accuracy", results["overall"], data)
        if name == "idrid-val":
            continue
        for kind, measured in results["types"].items():
            yield counted(f"Accuracy on {kind} questions", measured, data)
        yield counted("Sensitivity to exudates in a photo", results["recall"]["whole yes"], data)
        yield counted("Specificity for exudates in a photo", results["recall"]["whole no"], data)
        yield Figure("Expected calibration error", f"{results['calibration_error']:.3f}", "", data)
        sure = [p for p in predictions if (p.confidence or 0) >= CONFIDENT_FROM]
        wrong = share([p.value != p.item.expected for p in sure], [p.item.image for p in sure])
        yield counted("Wrong, of the answers at 90% confidence or more", wrong, data)
        if name == "idrid-test":
            write_results(results, model.description, out)
            yield from _grades_and_regions(predictions, results["recall"], data)


def _grades_and_regions(predictions: Sequence[Prediction], recall: dict[str, Share], data: str) -> Iterator[Figure]:
    for grade in "012":
        yield counted(f"Recall of grade {grade}", recall[f"grade {grade}"], data)
    severe = [p for p in predictions if (p.item.type, p.item.expected) == ("grade", "2")]
    yield counted("Grade-2 eyes called 0", share([p.value == "0" for p in severe]), data)
    regions = [p for p in predictions if p.item.type == "region"]
    diseased = {p.item.image for p in regions if p.item.expected == "yes"}
    yield counted("Regions with exudates", recall["region yes"], data)
    clear = [p for p in regions if p.item.expected == "no" and p.item.image in diseased]
    yield counted("Clear regions in diseased eyes", accuracy(clear), data)
    declined = [p.value == "declined" for p in predictions if p.item.type in OVERALL_TYPES]
    yield counted(
        "Questions declined", share(declined, [p.item.image for p in predictions if p.item.type in OVERALL_TYPES]), data
    )


def retinopathy(read: Read, photos: Sequence[IdridPhoto]) -> Iterator[Figure]:
    """A declined photo counts against both figures."""
    flags = [(photo.retinopathy_grade or 0, read(photo.path).summary.referable.value) for photo in photos]
    for measure, said in ("Sensitivity", "yes"), ("Specificity", "no"):
        right = [value == said for grade, value in flags if (grade >= REFERABLE_FROM_GRADE) == (said == "yes")]
        yield counted(f"{measure} for referable retinopathy", share(right), "IDRiD test")
    healthy = [read(photo.path).ask("Are there haemorrhages?").value for photo in photos if not photo.retinopathy_grade]
    yield counted("Haemorrhages found without retinopathy", share([said == "yes" for said in healthy]), "IDRiD test")


def landmarks(read: Read, photos: Sequence[IdridPhoto]) -> Iterator[Figure]:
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


def pixels(model: GroundedModel, read: Read, photos: Sequence[IdridPhoto]) -> Iterator[Figure]:
    """Against the full-size masks: the AUPR of the network's maps, and the Dice of the masks that users export."""
    edges = np.linspace(-20, 20, 2001)
    counts, overlaps = np.zeros((len(LESIONS), 2, len(edges))), np.zeros((len(LESIONS), 2))
    for photo in photos:
        reading = read(photo.path)
        view, step = reading.view, VIEW_PER_MAP / reading.view.frame.scale
        maps = lesion_maps(model.image.lesion_maps([prepare(view)])[0], view.retina[::2, ::2])
        to_photo = np.array([[step, 0, view.frame.left + step / 2 - 0.5], [0, step, view.frame.top + step / 2 - 0.5]])
        for finding, binned, overlap in zip(LESIONS, counts, overlaps, strict=True):
            levels = np.clip((maps[finding] - edges[0]) / (edges[1] - edges[0]), 0, len(edges) - 1).astype(np.float32)
            enlarged = cv2.warpAffine(levels, to_photo, reading.photo_size, flags=cv2.INTER_CUBIC)
            bins = enlarged.clip(0, len(edges) - 1).astype(np.int16)
            marked = read_marks(photo.masks[finding]) if finding in photo.masks else np.zeros(bins.shape, bool)
            everywhere, on_marks = (np.bincount(part, minlength=len(edges)) for part in (bins.ravel(), bins[marked]))
            binned += [everywhere - on_marks, on_marks]
            exported = reading.mask(finding) if finding in reading.mask_names else np.zeros_like(marked)
            overlap += [2 * np.count_nonzero(exported & marked), np.count_nonzero(exported) + np.count_nonzero(marked)]
    data = f"IDRiD test, {len(photos)} masks"
    for finding, binned, (twice_shared, total) in zip(LESIONS, counts, overlaps, strict=True):
        area = average_precision_score(np.repeat([0, 1], len(edges)), np.tile(edges, 2), sample_weight=binned.ravel())
        name = finding.replace("_", " ")
        yield Figure(f"Pixel AUPR for {name}", f"{area:.3f}", "", data)
        yield Figure(f"Dice of the exported mask for {name}", f"{twice_shared / max(1, total):.3f}", "", data)
