"""Telling a yellow patch from a white one. Lipid absorbs blue light, where the bare sclera of a scar reflects it."""

import numpy as np

from medvqa.retina.view import View

MIN_GREEN_RISE = 15  # grey levels: a fainter patch has no colour to judge
MAX_BLUE_PER_GREEN = 0.05


def is_yellow(view: View, cells: np.ndarray) -> bool:
    """Whether these cells of a bool map are brighter than the retina in green, and hardly at all in blue."""
    pixels = view.pixels[::2, ::2]
    patch, retina = pixels[cells], pixels[view.retina[::2, ::2]]
    _, green, blue = np.median(patch, axis=0) - np.median(retina, axis=0)
    return bool(green > MIN_GREEN_RISE and blue < MAX_BLUE_PER_GREEN * green)
