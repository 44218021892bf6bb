"""Pictures of which no question is answered. A poor part of a real photo is the readability map's business."""

from enum import StrEnum

import numpy as np

from medvqa.retina.view import View

MIN_FIELD_PX = 400  # below this, a small exudate is less than a pixel
MIN_COLOUR = 0.025  # the channels' mean spread, as a share of the brightest: grey pictures have none
MIN_HUE_VARIATION = 0.06  # as a share of that in brightness: a tinted grey picture has 0.03, and a retina over 0.13
MIN_RED_SHARE = 0.7  # of the brightest channel: a retina is red, or at least brown
# The overview's verdict on being a fundus. Between these, validation has opaque eyes and blank pictures alike.
NOT_FUNDUS_LOGIT, FUNDUS_LOGIT = -3.0, 4.0
# For fundus and for one field: gradable validation photos clear one or both, and fruit and leaves neither.
PLAIN_FUNDUS_LOGIT, PLAIN_FIELD_LOGIT = 6.5, 4.0
MIN_SPREAD = 0.15  # of the green, over the picture: a thick veil leaves less
DARK_LEVEL = 40  # under this, stray light decides a picture's colour, and little of its anatomy shows


class Flaw(StrEnum):
    """Why no question about a picture is answered, and what to do."""

    NOT_FUNDUS = "This doesn't look like a colour fundus photograph. Upload one with a 30° to 55° field of view."
    FEATURELESS = (
        "No retina can be made out. If this is a colour fundus photograph, it is too hazy, blurred or dark to read, "
        "so retake it."
    )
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


def flaw_of(view: View, fundus: float, one_field: float) -> Flaw | None:
    """The view's first flaw, given the overview network's two verdicts on it, as logits."""
    colours = view.pixels[::8, ::8][view.retina[::8, ::8]].astype(np.float32)
    if not len(colours):
        return Flaw.NOT_FUNDUS
    red, green, blue = mean = colours.mean(axis=0)
    tinted = red < MIN_RED_SHARE * mean.max()
    if np.ptp(colours, axis=1).mean() <= MIN_COLOUR * mean.max():
        return Flaw.NO_COLOUR
    if mean.max() < DARK_LEVEL and (tinted or fundus < FUNDUS_LOGIT or one_field < 0):
        return Flaw.DARK
    dim, bright = np.percentile(colours[:, 1], [10, 90])
    if fundus < FUNDUS_LOGIT and bright - dim < MIN_SPREAD * bright:  # under a veil, the colour says nothing
        return Flaw.FEATURELESS
    off_hue = np.linalg.svd(colours, compute_uv=False)[1:2].sum() / np.sqrt(len(colours))
    if off_hue <= MIN_HUE_VARIATION * colours.mean(axis=1).std():
        return Flaw.NO_COLOUR
    if tinted and blue > green and red < green:
        return Flaw.SWAPPED_COLOUR
    if fundus < FUNDUS_LOGIT:
        return Flaw.NOT_FUNDUS if fundus < NOT_FUNDUS_LOGIT else Flaw.FEATURELESS
    if one_field < 0:
        return Flaw.NOT_ONE_FIELD
    if fundus < PLAIN_FUNDUS_LOGIT and one_field < PLAIN_FIELD_LOGIT:
        return Flaw.FEATURELESS
    if tinted:
        return Flaw.NO_COLOUR
    return Flaw.SMALL if view.frame.side < MIN_FIELD_PX else None
