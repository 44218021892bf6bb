"""The small picture of a view that the overview network reads."""

import cv2
import numpy as np

THUMBNAIL_PX = 168
SHADING_PX = 35  # what varies more slowly than this is lighting
SHADING_REMOVED = 0.75  # some is kept, since the macula is a broad dark patch


def thumbnail_of(pixels: np.ndarray, retina: np.ndarray) -> np.ndarray:
    """From a view at any size, uint8 RGB, and its bool mask, to (THUMBNAIL_PX, THUMBNAIL_PX, 3) float32.

    Its overall colour, brightness and contrast are removed, and most of its shading.
    """
    size, box = (THUMBNAIL_PX, THUMBNAIL_PX), (SHADING_PX, SHADING_PX)
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    mask = cv2.resize(retina * np.uint8(255), size, interpolation=cv2.INTER_AREA) == 255
    weight = cv2.merge([mask.astype(np.float32)] * 3)
    centred = cv2.subtract(small, cv2.mean(small, mask.view(np.uint8))) * weight
    detail = (centred - SHADING_REMOVED * cv2.blur(centred, box) / (cv2.blur(weight, box) + 1e-6)) * weight
    return np.arcsinh(detail / np.float32(1.2 * np.abs(detail).sum() / (weight.sum() + 1e-6) + 0.2))
