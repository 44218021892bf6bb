"""Deep shadow, found from the light alone. The readability network is lenient here, since dark eyes were graded."""

import cv2
import numpy as np

from medvqa.retina.contrast import LIGHT_WEIGHTS
from medvqa.retina.view import View

CELLS = 56
LIT_PERCENTILE = 85
# A place is lost if it is under both: a grey level, and a share of the light in the retina's lit part.
SHADOW_LEVEL, SHADOW_SHARE = 18, 0.3  # the strictest pair tried that declined no more validation photos
LOGITS_PER_LOG_LIGHT = 8
SLIVER = np.ones((3, 3), np.uint8)  # cells: anything thinner is a piece of the border, or a drawn line


def light_logits(view: View) -> np.ndarray:
    """(CELLS, CELLS) float32 over the view: below 0 where a shadow leaves too little light to show an exudate."""
    pixels, inside = (
        cv2.resize(layer[::4, ::4].astype(np.float32), (CELLS, CELLS), interpolation=cv2.INTER_AREA)
        for layer in (view.pixels, view.retina)
    )
    light = np.where(inside > 0, pixels @ LIGHT_WEIGHTS / np.maximum(inside, 1e-6), np.nan)
    needed = min(SHADOW_LEVEL, SHADOW_SHARE * float(np.nanpercentile(light, LIT_PERCENTILE))) if inside.any() else 0
    light = cv2.morphologyEx(np.nan_to_num(light, nan=255), cv2.MORPH_CLOSE, SLIVER)
    return LOGITS_PER_LOG_LIGHT * np.log((light + 1) / np.float32(needed + 1))
