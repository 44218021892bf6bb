"""Test pictures, made from scikit-image's CC0 retina."""

import io
from functools import cache

import cv2
import numpy as np
import skimage.data
from hypothesis import strategies as st
from PIL import Image


@cache
def retina(side=200):
    pixels = cv2.resize(skimage.data.retina(), (side, side), interpolation=cv2.INTER_AREA)
    pixels.flags.writeable = False
    return pixels


def saved(picture, format, **options):
    file = io.BytesIO()
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(file, format, **options)
    return file.getvalue()


def orientation(number):
    exif = Image.Exif()
    exif[274] = number
    return exif


@st.composite
def mangled(draw, files):
    """One of `files` with bytes overwritten, mostly in its header, and perhaps cut short."""
    data = bytearray(files[draw(st.integers(0, len(files) - 1))])
    for _ in range(draw(st.integers(0, 6))):
        at = draw(st.integers(0, min(len(data), draw(st.sampled_from([60, 700, len(data)]))) - 1))
        data[at] = draw(st.integers(0, 255))
    return bytes(data[: draw(st.sampled_from([None, None, None, 3, 140, len(data) // 2, -3]))])
