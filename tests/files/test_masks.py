import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from PIL import Image

from medvqa import MedVQAError
from medvqa.files.masks import open_mask
from tests.photos import mangled, orientation, retina, saved

REGION = cv2.circle(np.zeros((120, 200), np.uint8), (60, 50), 30, 1, cv2.FILLED) > 0


def painted(colour, background):
    return np.where(REGION[..., None], colour, background).astype(np.uint8).squeeze()


def palette(colour):
    image = Image.fromarray(painted(1, 0))
    image.putpalette([0, 0, 0, *colour])
    return image


EXACT = {
    "1-bit": saved(REGION, "PNG"),
    "0/1": saved(painted(1, 0), "PNG"),
    "0/255": saved(painted(255, 0), "TIFF"),
    "0/1 in RGB": saved(painted((1, 1, 1), 0), "BMP"),
    "16-bit": saved(REGION.astype(np.uint16) * 65535, "PNG"),
    "16-bit 0/1": saved(REGION.astype(np.uint16), "PNG"),
    "palette": saved(palette((128, 0, 0)), "TIFF"),
    "palette with transparency": saved(palette((0, 0, 0)), "PNG", transparency=0),
    "opaque RGBA": saved(painted((255, 0, 0, 255), (0, 0, 0, 255)), "TIFF"),
    "black brush": saved(painted((0, 0, 0, 255), (255, 255, 255, 0)), "PNG"),
    "translucent brush": saved(painted((0, 200, 255, 90), 0), "PNG"),
    "blue on black": saved(painted((0, 0, 255), 0), "PNG"),
    "yellow on white": saved(painted((255, 242, 0), 255), "PNG"),
    "sideways": saved(np.rot90(painted(255, 0)), "PNG", exif=orientation(6)),
    "image": Image.fromarray(REGION),
    "bool array": REGION,
    "float array": REGION.astype(float),
    "int array": REGION.astype(int),
}


@pytest.mark.parametrize("name", EXACT)
def test_masks_mark_the_same_pixels(name):
    mask = open_mask(EXACT[name])
    assert mask.dtype == bool and np.array_equal(mask, REGION)


@pytest.mark.parametrize("quality", [50, 75, 95])
@pytest.mark.parametrize(("colour", "background"), [(255, 0), ((255, 0, 0), 0), ((34, 177, 76), 255)])
def test_jpeg_noise_marks_nothing(colour, background, quality):
    mask = open_mask(saved(painted(colour, background), "JPEG", quality=quality))
    rim = cv2.morphologyEx(REGION.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((5, 5))) > 0
    assert np.array_equal(mask[~rim], REGION[~rim])


def test_several_colours_mark_their_union():
    pixels = painted((128, 0, 0), 0)
    pixels[20:100, 120:180] = (0, 255, 0)
    assert np.array_equal(open_mask(saved(pixels, "PNG")), pixels.any(axis=2))


def test_all_white_is_the_whole_photo_and_one_pixel_is_a_region():
    assert open_mask(saved(painted(255, 255), "PNG")).all()
    assert open_mask(saved(np.pad(np.ones((1, 1), np.uint8), 300), "PNG")).sum() == 1


def test_an_array_may_mark_all_but_a_hole():
    assert np.array_equal(open_mask(~REGION), ~REGION)


@pytest.mark.parametrize(
    ("cause", "format", "pixels"),
    [
        ("empty", "PNG", painted(0, 0)),
        ("empty", "JPEG", painted((0, 0, 0), 0)),
        ("empty", "PNG", painted((255, 255, 255, 0), (255, 255, 255, 0))),
        ("too faint", "JPEG", painted(1, 0)),
        ("black on white", "PNG", painted(0, 255)),
        ("transparent hole", "PNG", painted(0, (0, 0, 0, 255))),
        ("several grey levels", "PNG", painted(128, 255)),
        ("no black, white or transparent", "PNG", painted((253, 231, 36), (68, 1, 84))),
        ("photograph", "JPEG", retina()),
        ("photograph", "PNG", cv2.circle(retina().copy(), (100, 100), 20, (0, 255, 0), cv2.FILLED)),
        ("photograph|grey levels", "PNG", retina()[..., 1]),
    ],
)
def test_empty_and_ambiguous_masks_are_refused(cause, format, pixels):
    with pytest.raises(MedVQAError, match=cause):
        open_mask(saved(pixels, format))


def test_idrid_masks(data):
    for path in data.glob("idrid/A*/2*/b*/*/IDRiD_81_[EM]*.tif"):
        assert np.array_equal(open_mask(path), np.asarray(Image.open(path).convert("RGB")).any(axis=2))


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=200)
@given(mangled([data for data in EXACT.values() if isinstance(data, bytes)]))
def test_a_mangled_mask_marks_something_or_is_refused(data):
    try:
        mask = open_mask(data)
    except MedVQAError:
        return
    assert mask.dtype == bool and mask.ndim == 2 and mask.any()
