"""How much light and detail each part of a view holds: what the readability network reads."""

import cv2
import numpy as np

TEXTURE_PX = 56
BANDS = 4  # of detail, each twice as coarse as the last
TEXTURE_FEATURES = 7 + 3 * BANDS
DARK_LEVEL = 4  # added to a brightness before dividing by it, so that noise in the dark isn't detail


def texture_of(pixels: np.ndarray, retina: np.ndarray) -> np.ndarray:
    """From a halved view, (448, 448, 3) uint8 RGB, and its bool mask, to (TEXTURE_PX, TEXTURE_PX, TEXTURE_FEATURES).

    Each cell has its colour, and for each band of detail its mean size, its root mean square and its sign. The three
    tell vessels, which are sparse and dark, from noise, which is neither. Values are float32, mostly from -2 to 2.
    """
    inside = _pooled(retina.astype(np.float32))
    colour = _pooled(pixels).astype(np.float32) / np.maximum(inside, 0.05)[..., None]
    light = colour[..., 1] + DARK_LEVEL
    features = [inside, *cv2.split(colour / 128 - 1), *cv2.split(np.log(colour + DARK_LEVEL) - 4)]
    green = cv2.extractChannel(pixels, 1).astype(np.float32)
    mask = retina.astype(np.float32)
    for _ in range(BANDS):
        # Dividing by the mask keeps the rim, which is sharp in any photo, out of the detail.
        smaller, smaller_mask = cv2.pyrDown(green), cv2.pyrDown(mask)
        band = green - mask * cv2.pyrUp(smaller / (smaller_mask + 1e-4))
        size = np.abs(band)
        energy = _pooled(band * band) + 0.003
        mean_size = _pooled(size) + 0.05
        features += [
            np.log(mean_size / light) + 4.5,
            np.log(np.sqrt(energy) / light) + 4.2,
            _pooled(band * size) / energy,
        ]
        green, mask = smaller, smaller_mask
    return np.dstack(features) * (inside > 0.3)[..., None]


def _pooled(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, (TEXTURE_PX, TEXTURE_PX), interpolation=cv2.INTER_AREA)
