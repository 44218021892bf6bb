import io

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image

from medvqa import MedVQAError
from medvqa.files.masks import check_mask_shape, open_lesion_mask, open_mask
from tests.photos import mangled, orientation, retina, saved

BROWN = (120, 70, 30)
REGION = cv2.circle(np.zeros((120, 200), np.uint8), (60, 50), 30, 1, cv2.FILLED) > 0


def painted(colour, background):
    return np.where(REGION[..., None], colour, background).astype(np.uint8).squeeze()


def palette(colour):
    image = Image.fromarray(painted(1, 0))
    image.putpalette([0, 0, 0, *colour])
    return image


def ring(width=2, degrees=360, colour=255, background=0, dashes=1):
    pixels = painted(background, background)
    for start in range(0, 360, 360 // dashes):
        cv2.ellipse(pixels, (60, 50), (30, 30), 0, start, start + degrees, colour, width)
    return pixels


def with_small_class(large, small, at=(150, 90)):
    return cv2.circle(painted(large, 0), at, 4, small, cv2.FILLED)


def figure(levels, colours="viridis", axes=False, **options):
    plot = Figure(figsize=(4, 2.4), dpi=80).subplots()
    plot.imshow(levels, cmap=colours)
    plot.axis(axes)
    plot.figure.savefig(file := io.BytesIO(), format="png", **options)
    return np.asarray(Image.open(file))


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
        ("coloured background", "PNG", painted(0, BROWN)),
        ("coloured background|no black", "PNG", painted(255, BROWN)),
        ("coloured background|no black", "JPEG", painted(255, BROWN)),
        ("colours that touch", "PNG", np.pad(painted(255, BROWN), ((9, 9), (9, 9), (0, 0)))),
        ("a hole", "PNG", np.pad(painted(0, BROWN), ((9, 9), (9, 9), (0, 0)))),
        ("no black, white or transparent", "PNG", painted((255, 235, 235), 255)),
        ("one colour all over", "PNG", painted((68, 1, 84), (68, 1, 84))),
        ("colour-mapped figure", "PNG", figure(REGION)),
        ("colour-mapped figure", "PNG", figure(REGION, "gray", transparent=True)),
        ("colour-mapped figure", "PNG", figure(np.zeros(REGION.shape))),
        ("figure with axes", "PNG", figure(REGION, axes=True)),
        ("shades", "PNG", figure(REGION, "Reds")),
        ("classes", "PNG", with_small_class(2, 1)),
        ("classes", "PNG", with_small_class(1, 2)),
        ("classes", "PNG", with_small_class(2, 1).astype(np.uint16)),
        ("classes", "PNG", with_small_class(255, 1)),
        ("classes", "PNG", with_small_class(255, 100, at=(60, 50))),
        ("classes", "JPEG", with_small_class(255, 100)),
        ("isn't closed", "PNG", ring(degrees=330)),
        ("isn't closed", "PNG", ring(degrees=18, dashes=12)),
        ("a hole", "PNG", ring(width=24)),
        ("round other marks", "PNG", cv2.circle(ring(), (60, 50), 5, 255, cv2.FILLED)),
        ("photograph", "JPEG", retina()),
        ("photograph", "PNG", cv2.circle(retina().copy(), (100, 100), 20, (0, 255, 0), cv2.FILLED)),
        ("photograph|grey levels", "PNG", retina()[..., 1]),
    ],
)
def test_empty_and_ambiguous_masks_are_refused(cause, format, pixels):
    with pytest.raises(MedVQAError, match=cause):
        open_mask(saved(pixels, format))


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
@pytest.mark.parametrize(("colour", "background"), [(255, 0), ((255, 0, 0), (255, 255, 255))])
def test_a_ring_stands_for_what_it_surrounds(colour, background, format):
    assert_is_the_region(open_mask(saved(ring(colour=colour, background=background), format)), REGION)


def test_a_reference_may_be_empty_and_keeps_its_rings():
    assert not open_lesion_mask(saved(painted(0, 0), "PNG")).any()
    assert np.array_equal(open_lesion_mask(saved(ring(), "PNG")), ring() > 0)


@pytest.mark.parametrize("blur_px", [0.7, 2, 5])
def test_a_soft_brush_marks_its_region(blur_px):
    assert_is_the_region(open_mask(saved(cv2.GaussianBlur(painted(255, 0), (0, 0), blur_px), "PNG")), REGION)


@pytest.mark.parametrize(("size", "stretched"), [((4288, 2848), False), ((512, 340), False), ((448, 448), True)])
def test_a_mask_has_its_photos_shape_or_is_a_square(size, stretched):
    assert check_mask_shape(np.ones(size[::-1], bool), (4288, 2848)) is stretched


@pytest.mark.parametrize(
    ("cause", "mask_size", "photo_size"),
    [("rotated", (400, 600), (1200, 800)), ("rotated", (998, 1000), (1000, 998)), ("shape", (640, 480), (1200, 800))],
)
def test_a_mask_of_another_shape_is_refused(cause, mask_size, photo_size):
    with pytest.raises(MedVQAError, match=cause):
        check_mask_shape(np.ones(mask_size[::-1], bool), photo_size)


def assert_is_the_region(mask, region):
    """Apart from a few pixels at its edge."""
    mask = cv2.resize(mask.view(np.uint8), region.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0
    rim = cv2.morphologyEx(region.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((11, 11))) > 0
    assert np.array_equal(mask[~rim], region[~rim])


PAINTS = [(1, 1, 1), (2, 2, 2), (100, 100, 100), (255, 255, 255), (0, 0, 0), (255, 0, 0), (128, 0, 0), (253, 231, 36)]
GROUNDS = [(0, 0, 0), (255, 255, 255), None, None, (0, 0, 0), BROWN, (68, 1, 84), (128, 128, 128), (255, 245, 240)]


@st.composite
def exported_masks(draw):
    """A region of a large and perhaps a small part, and a file of it in some tool's style. None is transparent."""
    ground, format = draw(st.sampled_from(GROUNDS)), draw(st.sampled_from(["PNG", "PNG", "TIFF", "JPEG", "WEBP"]))
    format = format if ground else "PNG"
    # Lossy compression and soft edges wipe out a level of 1 or 2, and the file then no longer holds the region.
    is_sharp = format in ("PNG", "TIFF") and draw(st.booleans())
    paints = st.sampled_from([paint for paint in PAINTS if paint != ground and (is_sharp or max(paint) not in (1, 2))])
    pixels = np.full((240, 360, 4), (*ground, 255) if ground else 0, np.uint8)
    region = np.zeros(pixels.shape[:2], np.uint8)
    parts = [((draw(st.integers(70, 170)), draw(st.integers(70, 170))), (draw(st.integers(20, 55)), 40))]
    parts += draw(st.sampled_from([[], [((280, 60), (9, 9))]]))
    for centre, radii in parts:
        pen, degrees = draw(st.sampled_from([(cv2.FILLED, 360)] * 3 + [(1, 360), (4, 360), (3, 320)]))
        pen, degrees = (pen, degrees) if radii[0] > 9 else (cv2.FILLED, 360)
        cv2.ellipse(region, centre, radii, 0, 0, 360, 1, cv2.FILLED)
        cv2.ellipse(pixels, centre, radii, 0, 0, degrees, (*draw(paints), 255), pen)
    margin = draw(st.sampled_from([None, None, None, (255, 255, 255, 255), (0, 0, 0, 0)]))
    if margin and ground and ground != margin[:3] and (margin[3] or format == "PNG"):  # or it would leave no trace
        pixels = cv2.copyMakeBorder(pixels, 20, 20, 30, 30, cv2.BORDER_CONSTANT, value=margin)
    if not is_sharp:
        pixels = cv2.resize(pixels, None, fx=(zoom := draw(st.sampled_from([1, 0.8, 1.7]))), fy=zoom)
    return region > 0, saved(pixels[..., :3] if format == "JPEG" else pixels, format)


@settings(max_examples=300)
@given(exported_masks())
def test_a_mask_in_any_style_gives_its_region_or_an_error(exported):
    region, file = exported
    try:
        mask = open_mask(file)
    except MedVQAError:
        return
    assert_is_the_region(mask, region)


def test_idrid_masks(data):
    for path in data.glob("idrid/A*/2*/b*/*/IDRiD_81_[EM]*.tif"):
        assert np.array_equal(open_lesion_mask(path), np.asarray(Image.open(path).convert("RGB")).any(axis=2))


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=200)
@given(mangled([data for data in EXACT.values() if isinstance(data, bytes)]))
def test_a_mangled_mask_marks_something_or_is_refused(data):
    try:
        mask = open_mask(data)
    except MedVQAError:
        return
    assert mask.dtype == bool and mask.ndim == 2 and mask.any()
