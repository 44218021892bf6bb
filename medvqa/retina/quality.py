"""Pictures of which no question is answered. A poor part of a real photo is the readability map's business."""

from enum import StrEnum

import numpy as np

from medvqa.retina.view import View

MIN_FIELD_PX = 400  # below this, a small exudate is less than a pixel
MIN_COLOUR = 0.025  # the channels' mean spread, as a share of the brightest: grey pictures have none
MIN_HUE_VARIATION = 0.06  # as a share of that in brightness: a tinted grey picture has 0.03, and a retina over 0.13
MIN_RED_SHARE = 0.7  # of the brightest channel: a retina is red, or at least brown
DARK_LEVEL = 40  # under this, stray light decides a picture's colour, and little of its anatomy shows


class Flaw(StrEnum):
    """Why no question about a picture is answered, and what to do."""

    NOT_FUNDUS = "This doesn't look like a colour fundus photograph. Upload one with a 30° to 55° field of view."
    NO_COLOUR = (
        "This isn't a colour fundus photograph: greyscale and red-free pictures, angiograms and scans can't be read. "
        "Upload a colour photograph of the retina."
    )
    SWAPPED_COLOUR = (
        "The picture is blue, which no colour fundus photograph is. If it shows a retina, its red and blue channels "
        "may be swapped (BGR for RGB): upload it in its true colours."
    )
    NOT_ONE_FIELD = (
        "This looks like an ultra-widefield picture or a montage, whose scale and small lesions can't be judged. "
        "Upload one photograph with a 30° to 55° field of view."
    )
    SMALL = f"The retina is under {MIN_FIELD_PX} pixels wide, too small to show exudates. Upload the original file."
    DARK = (
        "The picture is too dark to rule exudates out. If it is a colour fundus photograph, retake it with more light."
    )


def flaw_of(view: View, is_fundus: bool, is_one_field: bool) -> Flaw | None:
    """The view's first flaw, given the overview network's two verdicts on it."""
    colours = view.pixels[::8, ::8][view.retina[::8, ::8]].astype(np.float32)
    if not len(colours):
        return Flaw.NOT_FUNDUS
    red, green, blue = mean = colours.mean(axis=0)
    tinted = red < MIN_RED_SHARE * mean.max()
    if np.ptp(colours, axis=1).mean() <= MIN_COLOUR * mean.max():
        return Flaw.NO_COLOUR
    if mean.max() < DARK_LEVEL and (tinted or not is_fundus or not is_one_field):
        return Flaw.DARK
    off_hue = np.linalg.svd(colours, compute_uv=False)[1:2].sum() / np.sqrt(len(colours))
    if off_hue <= MIN_HUE_VARIATION * colours.mean(axis=1).std():
        return Flaw.NO_COLOUR
    if tinted and blue > green and red < green:
        return Flaw.SWAPPED_COLOUR
    if not is_fundus:
        return Flaw.NOT_FUNDUS
    if not is_one_field:
        return Flaw.NOT_ONE_FIELD
    if tinted:
        return Flaw.NO_COLOUR
    return Flaw.SMALL if view.frame.side < MIN_FIELD_PX else None
