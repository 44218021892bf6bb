import csv
import itertools

import cv2
import numpy as np
import pytest
import skimage.data

from medvqa import MedVQAError
from medvqa.files.photo import open_photo
from medvqa.retina.view import view_of
from tests.photos import retina, saved

SIDE = 300
FIELD = cv2.circle(np.zeros((SIDE, SIDE), np.uint8), (SIDE // 2,) * 2, SIDE // 2 - 3, 1, cv2.FILLED)[..., None] > 0


def tile(number, shape, background):
    """Another eye for each number: turned, and exposed differently."""
    eye = (np.rot90(retina(SIDE), number) * (1, 0.8, 0.9, 0.7)[number % 4]).astype(np.uint8)
    if shape == "rectangle":
        return cv2.resize(eye[50:-50, 50:-50], (SIDE, SIDE))
    eye = np.where(FIELD, eye, np.uint8(background))
    return {"round": eye, "clipped": eye[25:-25], "oval": cv2.resize(eye, (SIDE * 3 // 4, SIDE))}[shape]


def montage(layout, shape, gap, background, others_scale=1):
    height, width = np.add(tile(0, shape, background).shape[:2], gap)
    pixels = np.full((layout[0] * height - gap, layout[1] * width - gap, 3), background, np.uint8)
    for number, (row, column) in enumerate(np.ndindex(layout)):
        scale = others_scale if number else 1
        part = cv2.resize(tile(number, shape, background), None, fx=scale, fy=scale)
        pixels[row * height :, column * width :][: part.shape[0], : part.shape[1]] = part
    return pixels


def is_refused(pixels, quality=90):
    try:
        view_of(open_photo(saved(pixels, "JPEG", quality=quality)))
    except MedVQAError as error:
        assert "more than one eye" in str(error)
        return True
    return False


@pytest.mark.parametrize("shape", ["round", "clipped", "oval", "rectangle"])
@pytest.mark.parametrize("layout", [(1, 2), (2, 1), (2, 2), (3, 3)])
def test_a_montage_is_refused(layout, shape):
    styles = [*itertools.product((0, 4, 30), (0, 255)), (0, 0, 0.5), (20, 255, 0.6)]
    assert [style for style in styles if not is_refused(montage(layout, shape, *style))] == []


def test_one_photo_is_no_montage_whatever_divides_it():
    eye, middle = retina(600), np.s_[:, 280:320]
    half_dark, shadowed, lined = eye.copy(), eye.copy(), eye.copy()
    half_dark[:, 300:] //= 3
    shadowed[middle], lined[:, 298:302], lined[298:302] = 0, 255, 255
    with_thumbnail = np.pad(eye, ((0, 0), (150, 0), (0, 0)))
    with_thumbnail[:120, :120] = retina(120)
    assert not any(map(is_refused, (half_dark, shadowed, lined, with_thumbnail, eye[120:-120, 120:-120])))
    assert not is_refused(eye // 6, quality=30)


@pytest.mark.parametrize("name", ["astronaut", "chelsea", "coffee", "immunohistochemistry", "rocket"])
def test_an_everyday_photo_is_no_montage(name):
    assert not is_refused(getattr(skimage.data, name)())


def test_poor_real_photos_are_no_montages(data):
    with (data / "clinics" / "labels.csv").open() as file:
        poor = [row["image"] for row in csv.DictReader(file) if row["group"] in ("unreadable", "hazy", "edema")]
    for name in poor[::5]:
        assert view_of(open_photo(data / "clinics" / name)).retina.any()
