"""Drawing simulated hard exudates on a healthy photo, for the examples and the sandbox. Never used in training."""

from collections.abc import Sequence

import cv2
import numpy as np

from medvqa.findings import Point

CLUSTER_SHARE = 0.022  # a cluster's radius, as a share of the picture's side
FLECKS = 24
LIFT = np.array([42, 85, 24], np.float32)  # in grey levels: lipid is yellow, so on a red retina it brightens green most


def with_exudates(pixels: np.ndarray, centres: Sequence[Point]) -> np.ndarray:
    """A copy of (height, width, 3) uint8 RGB `pixels` with a cluster of waxy flecks at each (x, y)."""
    result = pixels.copy()
    radius = CLUSTER_SHARE * min(pixels.shape[:2])
    reach = round(2 * radius)
    for x, y in np.rint(centres).astype(int).reshape(-1, 2):
        top, left = max(0, y - reach), max(0, x - reach)
        patch = result[top : max(0, y + reach), left : max(0, x + reach)]
        if not patch.size:
            continue
        flecks = _flecks(patch.shape[:2], (x - left, y - top), radius, np.random.default_rng([abs(x), abs(y)]))
        green = patch[..., 1].astype(np.float32)
        off_vessels = (patch[..., 0] > 20) * np.clip(
            ((green + 20) / (cv2.blur(green, (15, 15)) + 20) - 0.84) / 0.12, 0, 1
        )  # exudates lie under the vessels
        patch[:] = np.clip(patch + (flecks * off_vessels)[..., None] * LIFT, 0, 255)
    return result


def _flecks(shape: tuple[int, ...], centre: Point, radius: float, rng: np.random.Generator) -> np.ndarray:
    """Irregular, sharp-edged patches from 0 to 1, larger towards the middle."""
    y, x = np.indices(shape, np.float32)
    heap = np.zeros(shape, np.float32)
    for offset in np.clip(rng.normal(0, 0.55, (FLECKS, 2)), -1.3, 1.3):
        size = radius * rng.uniform(0.06, 0.2) / (1 + 0.7 * np.hypot(*offset))
        fleck_x, fleck_y = centre + radius * offset
        heap += np.exp(-((x - fleck_x) ** 2 + (y - fleck_y) ** 2) / (2 * size**2))
    grain = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), 0.06 * radius)
    heap *= np.clip(1 + 0.35 * grain / (grain.std() + 1e-6), 0, 1.6)
    return cv2.GaussianBlur(np.clip((heap - 0.4) * 2.2, 0, 1), (0, 0), 0.03 * radius)
