import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from medvqa import MedVQAError
from medvqa.files.photo import open_photo
from medvqa.retina.view import VIEW_PX, Frame, view_of
from tests.photos import retina, saved

# A field 900 px across, centred on (600, 390) and clipped above and below, as many cameras save it.
FIELD = cv2.circle(np.zeros((780, 1200), np.uint8), (600, 390), 450, 1, cv2.FILLED) > 0
TEXTURE = np.pad(retina(940)[80:860], ((0, 0), (130, 130), (0, 0)))


def eye(border=0):
    return np.where(FIELD[..., None], TEXTURE, border).clip(0, 255).astype(np.uint8)


def view(pixels):
    return view_of(open_photo(saved(pixels, "JPEG", quality=90)))


def screenshot(page, title_bar):
    pixels = np.full((1080, 1920, 3), page, np.uint8)
    pixels[:120], pixels[120:, :300], pixels[120:900, 500:1700] = title_bar, (200, 205, 210), eye()
    for line in range(12):
        cv2.putText(pixels, "Patient list", (10, 60 + 80 * line), cv2.FONT_HERSHEY_SIMPLEX, 1.2, (9, 9, 9), 2)
    return pixels


SURROUNDINGS = {
    "black": lambda: (eye(), 0, 0),
    "white": lambda: (eye(255), 0, 0),
    "grey": lambda: (eye(128), 0, 0),
    "noisy grey": lambda: (eye(np.random.default_rng(0).normal(60, 5, TEXTURE.shape)), 0, 0),
    "dark photo": lambda: (eye() // 10, 0, 0),
    "very wide": lambda: (np.pad(eye(), ((900, 1200), (2000, 800), (0, 0))), 2000, 900),
    "very wide white": lambda: (np.pad(eye(255), ((900, 900), (1500, 800), (0, 0)), constant_values=255), 1500, 900),
    "light screenshot": lambda: (screenshot((240, 240, 240), (0, 90, 200)), 500, 120),
    "dark screenshot": lambda: (screenshot((32, 32, 36), (60, 60, 64)), 500, 120),
    "orange title bar": lambda: (screenshot((250, 245, 230), (233, 84, 32)), 500, 120),
}


def assert_frames_the_field(frame, left=0, top=0):
    assert (frame.left, frame.top, frame.side) == pytest.approx((150 + left, top - 60, 900), abs=10)


@pytest.mark.parametrize("name", SURROUNDINGS)
def test_the_field_is_found_whatever_surrounds_it(name):
    pixels, left, top = SURROUNDINGS[name]()
    found = view(pixels)
    assert_frames_the_field(found.frame, left, top)
    field = Frame(found.frame.left - left, found.frame.top - top, found.frame.side).cut(
        FIELD.view(np.uint8), (1200, 780)
    )
    assert found.retina[field == 0].sum() < 300 and found.retina[field == 1].mean() > 0.96
    assert not found.pixels[~found.retina].any()


@pytest.mark.parametrize("colour", [(255, 255, 255), (255, 255, 0)])
@pytest.mark.parametrize("text", ["DOE, J.", "DOE, JANE 1961", "DOE, JANE 1961-04-02 right eye"])
@pytest.mark.parametrize("style", ["thin", "bold", "label"])
def test_burnt_in_text_is_outside_the_retina(style, text, colour):
    ink = np.zeros(FIELD.shape, np.uint8)
    cv2.putText(ink, text, (10, 90), cv2.FONT_HERSHEY_SIMPLEX, 1.3, 255, 5 if style == "bold" else 2)
    pixels = eye()
    if style == "label":
        pixels[:110, : np.flatnonzero(ink.any(axis=0))[-1] + 15] = colour
    pixels[ink > 127] = 0 if style == "label" else colour
    found = view(pixels)
    assert_frames_the_field(found.frame)
    assert not (found.retina & (found.frame.cut(ink, (1200, 780)) > 127)).any()
    assert found.retina.mean() > 0.68


def test_a_picture_with_no_border_is_taken_whole():
    found = view(eye()[150:600, 300:900])
    assert (found.frame.left, found.frame.top, found.frame.side) == pytest.approx((0, -75, 600), abs=1)
    assert found.retina[120:-120, 5:-5].all()


def test_an_oval_field_is_kept_whole():
    found = view(cv2.resize(retina(940), (1000, 930)))
    assert found.retina.mean() == pytest.approx(np.pi / 4 * 0.93, abs=0.02)


@pytest.mark.parametrize("margin", [0, 155])
@pytest.mark.parametrize("border", [0, 255])
def test_two_eyes_are_refused(border, margin):
    one = eye(border)[:, margin : 1200 - margin]
    for pair in (np.hstack([one, one[:, ::-1]]), np.hstack([one, one]).swapaxes(0, 1)):
        with pytest.raises(MedVQAError, match="more than one eye"):
            view(pair)


@given(
    arrays(np.uint8, st.tuples(st.integers(1, 6), st.integers(1, 6), st.just(3))),
    st.sampled_from([(1, 1), (2, 3), (40, 30), (500, 400), (40_000, 3), (2, 40_000), (3000, 60)]),
)
def test_any_picture_gives_a_view(blocks, size):
    found = view_of(open_photo(cv2.resize(blocks, size, interpolation=cv2.INTER_NEAREST)))
    assert found.pixels.shape == (VIEW_PX, VIEW_PX, 3) and found.retina.shape == (VIEW_PX, VIEW_PX)
    assert found.frame.side > 0


@pytest.mark.parametrize("side", [20, 700, 3000])
def test_cut_puts_a_spot_where_to_view_says_in_bounded_memory(side):
    frame, squashed = Frame(1000 - side / 3, 1200 - side / 2, side), np.zeros((1000, 1000), np.float32)
    squashed[399:401, 249:251] = 1
    tracemalloc.start()
    cut = frame.cut(squashed, (4000, 3000))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    moments = cv2.moments(cut)
    centre = moments["m10"] / moments["m00"] + 0.5, moments["m01"] / moments["m00"] + 0.5
    assert centre == pytest.approx(frame.to_view(1000, 1200), abs=1) and peak < 30e6


def test_real_photos_keep_their_whole_field(data):
    for path in sorted(data.glob("hei-med/*.jpg"))[::8] + sorted(data.glob("idrid/B*/1*/b*/*.jpg"))[::10]:
        assert 0.66 < view_of(open_photo(path)).retina.mean() < 0.8
    for path in sorted(data.glob("not-fundus/*")):
        view_of(open_photo(path))
