"""Whether a picture can show exudates at all."""

from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np

from medvqa.retina.contrast import Contrast
from medvqa.retina.view import View

MIN_FIELD_PX = 400  # below this, a small exudate is less than a pixel
MIN_COLOUR = 0.025  # the channels' mean spread, as a share of the brightest: grey pictures have none
MIN_RED_SHARE = 0.7  # of the brightest channel: red-free pictures are tinted green or blue
MAX_CLIPPED_SHARE = 0.4


class Flaw(StrEnum):
    """Why no question about a picture is answered, and what to do."""

    NOT_FUNDUS = "This doesn't look like a colour fundus photograph. Upload one with a 30° to 55° field of view."
    NO_COLOUR = (
        "This isn't a colour fundus photograph: greyscale and red-free pictures, angiograms and scans can't be read. "
        "Upload a colour photograph of the retina."
    )
    SMALL = f"The retina is under {MIN_FIELD_PX} pixels wide, too small to show exudates. Upload the original file."
    DARK = (
        "The picture is too dark to rule exudates out. If it is a colour fundus photograph, retake it with more light."
    )
    WASHED_OUT = "The photo is too washed out to rule exudates out. Retake it with less flash, through a clean lens."
    BLURRED = "The photo is too blurred to rule exudates out. Refocus on the vessels and retake it."


@dataclass(frozen=True)
class Quality:
    """Higher is better in each. A checkpoint holds the lowest values that it accepts."""

    light: float  # the retina's median grey level
    contrast: float  # a vessel's depth, as a share of its background
    sharpness: float  # how much of a vessel's depth lies in fine detail


def quality_of(view: View, contrast: Contrast) -> Quality:
    green = cv2.resize(cv2.extractChannel(contrast.pixels, 1), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    # Well away from the rim, which is sharp in any photo.
    inside = cv2.erode(view.retina[::2, ::2].astype(np.uint8), np.ones((51, 51), np.uint8), borderValue=0) > 0
    if not inside.any():
        return Quality(0.0, 0.0, 0.0)
    fine, medium, coarse = (cv2.GaussianBlur(green, (0, 0), sigma) for sigma in (1, 2, 6))
    thin, thick = (fine - medium)[inside], (medium - coarse)[inside]
    vessels = thick <= np.percentile(thick[::5], 3)  # averaging along them cancels the noise
    return Quality(
        contrast.light, contrast.vessel_depth, max(0.0, float(thin[vessels].mean() / (thick[vessels].mean() - 1e-6)))
    )


def flaw_of(view: View, is_fundus: bool, quality: Quality, floor: Quality) -> Flaw | None:
    colours = view.pixels[::8, ::8][view.retina[::8, ::8]].astype(np.float32)
    if not len(colours):
        return Flaw.NOT_FUNDUS
    mean = colours.mean(axis=0)
    checks = {
        Flaw.NO_COLOUR: np.ptp(colours, axis=1).mean() <= MIN_COLOUR * mean.max()
        or mean[0] < MIN_RED_SHARE * mean.max(),
        Flaw.DARK: quality.light < floor.light,
        Flaw.NOT_FUNDUS: not is_fundus,
        Flaw.SMALL: view.frame.side < MIN_FIELD_PX,
        Flaw.WASHED_OUT: quality.contrast < floor.contrast or (colours[:, 1] > 250).mean() > MAX_CLIPPED_SHARE,
        Flaw.BLURRED: quality.sharpness < floor.sharpness,
    }
    return next((flaw for flaw, failed in checks.items() if failed), None)
