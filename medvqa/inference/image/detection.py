"""From the networks' outputs to Findings."""

import math
from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np

from medvqa.answers.query import LESIONS, LOOK_ALIKES, Finding
from medvqa.findings import (
    CERTAIN,
    DISC_TO_FOVEA_DD,
    MAP_PX,
    TYPICAL_DD_VIEW_PX,
    VIEW_PER_MAP,
    Findings,
    Obstacle,
    cell_of,
    distances_from,
)
from medvqa.inference.image.reader import OverviewResult
from medvqa.inference.image.spots import spot_features
from medvqa.inference.image.thresholds import REFERABLE, Thresholds
from medvqa.retina.shadow import light_logits
from medvqa.retina.view import View
from medvqa.retina.yellowness import is_yellow

Maps = Mapping[Finding, np.ndarray]  # each (MAP_PX, MAP_PX) float32 logits

# Training shows the readability network far more obstacles than clinics do. On validation photos, adding less
# declines more of the gradable ones, and no more of the hazy ones.
READABLE_PRIOR_LOGIT = 1.5
ARTEFACTS = (Finding.MARKS, Finding.REFLECTIONS)
ARTEFACT_LOGIT = 1.0
RIM = np.ones((17, 17), np.uint8)  # cells: a sliver of the border inside the field looks like a drawn line
ARTEFACT_FRINGE = np.ones((7, 7), np.uint8)  # cells: the edge of an arrow or a reflection is no lesion either
# Where no lesion is counted, a spot is still shown as "possible" if both it and the photo came this close to their
# thresholds, or if it passed its own by this much.
NEAR_MISS_LOGITS, NEAR_MISS_SPOT_MARGIN = 0.7, 1.5
# The network takes a plaque of exudate for a scar, so yellow scars of this many cells are possible exudates.
MIN_PLAQUE_CELLS = 400  # about a tenth of the disc's area
DD_RANGE_VIEW_PX = (80, 290)  # from a small eye at 55° to a close crop of 30°
DISC_EDGE_LOGIT = -2.0  # low, so that a hazy or bloodied disc keeps its size
# The overview's verdict on being one field. It has seen only simulated wide pictures, so doubt alone withholds a
# scale, and short of being sure, so does a disc that is too small. Most real single fields score over 7.
DOUBTFUL_FIELD_LOGIT, SURE_FIELD_LOGIT = 3.0, 7.5
MIN_DISC_SHARE = 0.5  # of the diameter that the landmarks imply: a smaller outline means that they are misjudged


def findings_of(view: View, overview: OverviewResult, logits: Maps, thresholds: Thresholds) -> Findings:
    """What the photo shows, from the overview's result and the lesion network's map for each of its channels."""
    anatomy = anatomy_of(view, overview)
    maps = lesion_maps(logits, anatomy.retina)
    features = spot_features(maps)
    in_photo = {name: head.logit(features) for name, head in thresholds.photo_heads.items()}
    spots = {Finding(name): maps[Finding(name)] - np.float32(level) for name, level in thresholds.spots.items()}
    # Faint spots count only in a photo that is judged to have the finding.
    margins = {finding: np.minimum(margin, np.float32(in_photo[finding])) for finding, margin in spots.items()}
    claimed = np.logical_or.reduce([margins[finding] > 0 for finding in LESIONS if finding in margins])
    possible = {}
    for finding in (name for name in LOOK_ALIKES if name in margins):
        margins[finding][claimed] = -CERTAIN
    for finding in (name for name in LESIONS if name in spots and margins[name].max() <= 0):
        close_call = in_photo[finding] > -NEAR_MISS_LOGITS
        cells = _unexplained(finding, spots[finding] > -NEAR_MISS_LOGITS * close_call, maps, margins)
        if cells.any() and (close_call or spots[finding][cells].max() > NEAR_MISS_SPOT_MARGIN):
            possible[finding] = cells
    scars = margins.get(Finding.SCARS, np.zeros_like(claimed)) > 0
    if np.count_nonzero(scars) >= MIN_PLAQUE_CELLS and is_yellow(view, scars):
        possible[Finding.HARD_EXUDATES] = scars | possible.get(Finding.HARD_EXUDATES, False)
        margins[Finding.SCARS][scars] = -CERTAIN
    limit = thresholds.other_disease
    return replace(
        _with_scale(anatomy, logits[Finding.DISC], overview.verdicts.get("one_field", DOUBTFUL_FIELD_LOGIT)),
        margins=margins,
        possible=possible,
        referable=_probability(in_photo[REFERABLE]) if REFERABLE in in_photo else None,
        other_disease=None if limit is None else _probability(overview.verdicts["other_disease"] - limit),
    )


def anatomy_of(view: View, overview: OverviewResult) -> Findings:
    """The findings that need no search for lesions: the retina, its landmarks, and how readable each part is."""
    retina = np.ascontiguousarray(view.retina[::2, ::2])
    disc, fovea = (found.point if found.present >= 0.5 else None for found in (overview.disc, overview.fovea))
    size = (MAP_PX, MAP_PX)
    learned, light = (
        cv2.resize(overview.readability[0] + READABLE_PRIOR_LOGIT, size),
        cv2.resize(light_logits(view), size),
    )
    obstacles = cv2.resize(overview.readability[1:].argmax(0).astype(np.uint8), size, interpolation=cv2.INTER_NEAREST)
    obstacles[light < 0] = list(Obstacle).index(Obstacle.SHADOW)
    return Findings(
        {},
        retina,
        disc,
        fovea,
        math.dist(disc, fovea) / DISC_TO_FOVEA_DD if disc and fovea else TYPICAL_DD_VIEW_PX,
        readability=np.minimum(learned, light),
        obstacles=obstacles,
        landmark_certainty=math.prod(
            found.certainty for found in (overview.disc, overview.fovea) if found.present >= 0.5
        ),
    )


def lesion_maps(logits: Maps, retina: np.ndarray) -> dict[Finding, np.ndarray]:
    """The maps of the lesions and look-alikes, with nothing off the retina, and no lesion on a mark or reflection."""
    inner = cv2.erode(retina.astype(np.uint8), RIM, borderValue=0) > 0
    artefacts = {one: np.where(inner, logits[one], -CERTAIN) for one in ARTEFACTS if one in logits}
    searched = retina
    for found in artefacts.values():
        searched = searched & (cv2.dilate((found > ARTEFACT_LOGIT).view(np.uint8), ARTEFACT_FRINGE) == 0)
    others = (one for one in logits if one not in (*ARTEFACTS, Finding.DISC))
    return {one: np.where(searched, logits[one], -CERTAIN) for one in others} | artefacts


def _unexplained(finding: Finding, cells: np.ndarray, maps: Maps, margins: Maps) -> np.ndarray:
    """Those of a lesion's `cells` that aren't likelier part of a look-alike that is outlined."""
    for other in (name for name in LOOK_ALIKES if name in margins and cells.any()):
        cells = cells & ~((margins[other] > 0) & (maps[other] > maps[finding]))
    return cells


def _with_scale(findings: Findings, disc_logits: np.ndarray, one_field: float) -> Findings:
    """The distance between the landmarks varies less between eyes than the disc does, so the outline only checks it."""
    if findings.disc is None or one_field < DOUBTFUL_FIELD_LOGIT:
        return replace(findings, has_scale=False)
    distances = distances_from(findings.disc)
    cells = np.count_nonzero((disc_logits > DISC_EDGE_LOGIT) & (distances < TYPICAL_DD_VIEW_PX))
    outlined = 2 * VIEW_PER_MAP * math.sqrt(cells / math.pi)
    diameter = findings.disc_diameter if findings.fovea else outlined
    in_full_view = findings.retina[distances < diameter / 2].all() and findings.readability[cell_of(findings.disc)] > 0
    contradicted = one_field < SURE_FIELD_LOGIT and in_full_view and outlined < MIN_DISC_SHARE * diameter
    if contradicted or not DD_RANGE_VIEW_PX[0] < diameter < DD_RANGE_VIEW_PX[1]:
        return replace(findings, disc_diameter=TYPICAL_DD_VIEW_PX, has_scale=False)
    return replace(findings, disc_diameter=diameter)


def _probability(logit: float) -> float:
    return 0.5 + math.tanh(logit / 2) / 2
