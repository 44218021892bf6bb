"""Readings of findings that a test draws itself. They are asked in the notation for queries, with no network."""

import numpy as np

from medvqa.answers.claim import Claim, ClaimKind
from medvqa.answers.confidence import Calibration
from medvqa.answers.grounded_reading import GroundedReading
from medvqa.answers.query import LESIONS, LOOK_ALIKES, Finding
from medvqa.findings import MAP_PX, Findings, Obstacle, distances_from
from medvqa.retina.view import VIEW_PX, Frame, View
from train.grounded.text.notation import parse_queries

DD = 120  # view pixels
FOVEA, DISC = (448.0, 448.0), (748.0, 448.0)  # a right eye
PHOTO_SIZE = (2000, 1800)
FRAME = Frame(100, 4, 2 * VIEW_PX)
RETINA = distances_from(FOVEA) < 440
CLEAR_MARGIN = 3


def at(right, up):
    """The point of the view that is so many DD from the fovea. Right is nasal."""
    return FOVEA[0] + right * DD, FOVEA[1] - up * DD


def in_photo(right, up):
    return FRAME.to_photo(*at(right, up))


def blob(right, up, radius=0.04):
    return distances_from(at(right, up)) <= radius * DD


def margins_of(spots):
    """From (right, up), with an optional radius in DD and margin."""
    margin = np.full((MAP_PX, MAP_PX), -8, np.float32)
    for right, up, radius, peak in ((*spot, *(0.04, 6)[len(spot) - 2 :]) for spot in spots):
        margin[blob(right, up, radius) & RETINA] = peak
    return margin


def obscured(cells, obstacle=Obstacle.SHADOW):
    """The fields of Findings for an unreadable part."""
    return {
        "readability": np.where(cells, np.float32(-5), np.float32(5)),
        "obstacles": np.full((MAP_PX, MAP_PX), list(Obstacle).index(obstacle), np.uint8),
    }


def judge(findings, claim: Claim):
    """A plain stand-in for the head, whose scores are never 0 or 1."""
    if findings is None or claim.kind is ClaimKind.UNSUPPORTED:
        return 0.03
    readable = (findings.readability[claim.cells] > 0).mean() > 0.85
    if claim.kind is ClaimKind.PRESENCE:
        return 0.91 if readable or claim.margin > CLEAR_MARGIN else 0.21
    return 0.87 if readable and claim.coverage >= 1 else 0.17


def scene(laterality=None, kinds=(*LESIONS, *LOOK_ALIKES), **given):
    """A keyword is a finding with its list of spots, or a field of Findings."""
    margins = {kind: margins_of(given.pop(kind, ())) for kind in kinds}
    fields = {"retina": RETINA, "disc": DISC, "fovea": FOVEA, "disc_diameter": DD, **given}
    retina = np.kron(fields["retina"], np.ones((2, 2), bool))
    view = View(FRAME, retina[..., None] * np.uint8([170, 80, 40]), retina)
    calibrations = dict.fromkeys((*LESIONS, Finding.DISC), Calibration(1.0, 0.005))
    findings = Findings(margins, **fields)
    return GroundedReading(PHOTO_SIZE, view, findings, None, parse_queries, calibrations, judge, laterality=laterality)
