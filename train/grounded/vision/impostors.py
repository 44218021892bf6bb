"""Pictures that are not colour fundus photographs, drawn or adapted from scikit-image's samples.

Many are given a fundus's colour and round field, so that only its anatomy sets a real one apart.
"""

from collections.abc import Callable, Sequence
from functools import cache

import cv2
import numpy as np
from skimage import data

from train.grounded.vision.cameras import Rng, blurred, pick, smooth_noise

SIDE = 448
SCENES = ("chelsea", "coffee", "rocket", "immunohistochemistry", "hubble_deep_field", "colorwheel")
TEXTURES = ("brick", "grass", "gravel", "moon", "coins", "camera", "cell")
Pictures = Sequence[np.ndarray]  # (height, width, 3) uint8


@cache
def _sample_picture(name: str) -> np.ndarray:
    picture = getattr(data, name)()
    return np.dstack([picture] * 3) if picture.ndim == 2 else picture[..., :3]


def _bytes(picture: np.ndarray) -> np.ndarray:
    return np.clip(picture, 0, 255).astype(np.uint8)


def _colour(rng: Rng, low: tuple[int, int, int] = (0, 0, 0), high: tuple[int, int, int] = (256, 256, 256)) -> list[int]:
    return rng.integers(low, high).tolist()


def _fundus_colour(rng: Rng) -> np.ndarray:
    return rng.uniform(120, 240) * np.array([1, rng.uniform(0.35, 0.8), rng.uniform(0.05, 0.5)])


def _part_of(picture: np.ndarray, rng: Rng) -> np.ndarray:
    side = int(min(picture.shape[:2]) * rng.uniform(0.25, 1))
    top, left = (rng.integers(length - side + 1) for length in picture.shape[:2])
    return cv2.resize(np.rot90(picture[top : top + side, left : left + side], int(rng.integers(4))), (SIDE, SIDE))


def _oval(rng: Rng, width: float, height: float) -> np.ndarray:
    axes = int(width * SIDE / 2), int(height * SIDE / 2)
    return cv2.ellipse(np.zeros((SIDE, SIDE), np.float32), (SIDE // 2,) * 2, axes, rng.normal(0, 5), 0, 360, 1, -1)[
        ..., None
    ]


def _scribble(picture: np.ndarray, count: int, colour: list[int], rng: Rng) -> None:
    for _ in range(count):
        heading = rng.uniform(0, 7) + np.cumsum(rng.normal(0, 0.3, rng.integers(4, 25)))
        path = rng.uniform(0, SIDE, 2) + np.cumsum(9 * np.column_stack([np.cos(heading), np.sin(heading)]), axis=0)
        cv2.polylines(picture, [path.astype(np.int32)], False, colour, int(rng.integers(1, 4)), cv2.LINE_AA)


def disguised(picture: np.ndarray, rng: Rng) -> np.ndarray:
    """A part of any picture, often in a fundus's colour and round field."""
    picture = _part_of(picture, rng).astype(np.float32)
    if rng.random() < 0.5:
        grey = picture.mean(axis=2, keepdims=True)
        picture = _fundus_colour(rng) * (1 + rng.uniform(0.2, 1) * (grey / (grey.mean() + 1) - 1))
    elif rng.random() < 0.5:
        picture = picture[..., rng.permutation(3)]
    return _bytes(picture * _oval(rng, 1, 1) if rng.random() < 0.6 else picture)


def scene(retinas: Pictures, rng: Rng) -> np.ndarray:
    return disguised(_sample_picture(rng.choice(SCENES * 2 + TEXTURES)), rng)


def shapes(retinas: Pictures, rng: Rng) -> np.ndarray:
    """Clouds, blobs and lines: a lit ball with spots and veins is still no retina."""
    clouds = sum(smooth_noise(SIDE, grain, rng) * rng.random() * grain**0.5 for grain in (3, 12, 50, 200))
    picture = _bytes(_fundus_colour(rng) * (1 + rng.uniform(0.003, 0.03) * np.atleast_3d(clouds)))
    for _ in range(rng.choice([0, 1, 3, 40])):
        centre, axes = rng.integers(SIDE, size=2).tolist(), rng.integers(5, 70, size=2).tolist()
        cv2.ellipse(picture, centre, axes, rng.uniform(0, 180), 0, 360, _colour(rng, low=(120, 40, 0)), -1)
    _scribble(picture, int(rng.choice([0, 0, 8, 40])), _colour(rng, high=(160, 60, 50)), rng)
    return disguised(blurred(picture, rng.uniform(0.4, 3)), rng)


def outer_eye(retinas: Pictures, rng: Rng) -> np.ndarray:
    skin = rng.uniform(90, 240) * np.array([1, 0.75, 0.62]) * (1 + 0.1 * smooth_noise(SIDE, 90, rng))[..., None]
    eye = np.full((SIDE, SIDE, 3), _colour(rng, (200, 160, 150), (250, 230, 220)), np.uint8)
    _scribble(eye, int(rng.integers(40)), [190, 60, 60], rng)
    centre, radius = rng.normal(SIDE / 2, 20, 2).astype(int), int(rng.integers(60, 170))
    iris = np.array(_colour(rng, (40, 30, 10), (160, 140, 150)))
    cv2.circle(eye, centre.tolist(), radius, iris.tolist(), -1)
    for angle in rng.uniform(0, 7, 150):
        tip = centre + 0.95 * radius * np.array([np.cos(angle), np.sin(angle)])
        cv2.line(eye, centre.tolist(), tip.astype(int).tolist(), (iris * rng.uniform(0.6, 1.4)).tolist(), 2)
    pupil = [10, 8, 8] if rng.random() < 0.7 else _fundus_colour(rng).tolist()
    cv2.circle(eye, centre.tolist(), int(radius * rng.uniform(0.25, 0.7)), pupil, -1)
    cv2.circle(eye, (centre + rng.integers(-30, 30, 2)).tolist(), int(rng.integers(4, 14)), [255] * 3, -1)
    opening = _oval(rng, rng.uniform(0.85, 1.4), rng.uniform(0.35, 0.9))
    picture = _bytes(opening * eye + (1 - opening) * skin)
    _scribble(picture, int(rng.integers(15)), [30, 20, 20], rng)
    return blurred(picture, rng.uniform(0.5, 2))


def ultra_widefield(retinas: Pictures, rng: Rng, shares: tuple[float, float] = (0.18, 0.45)) -> np.ndarray:
    """A retina in the middle of a far wider one, in true colour or in the red and green of a scanning laser.

    `shares` is the range of how much of the width the photo itself takes.
    """
    y, x = (np.indices((SIDE, SIDE), np.float32) - SIDE / 2) / (SIDE / 2)
    retina, reach = pick(retinas, rng), np.hypot(x, y) + np.float32(1e-6)
    middle, pole = len(retina) / 2, rng.uniform(*shares)
    if rng.random() < 0.3:  # its rim stretched outwards
        stretch = 0.8 * middle * np.tanh(reach / (0.8 * pole)) / reach
        picture = cv2.remap(retina, middle + x * stretch, middle + y * stretch, cv2.INTER_LINEAR).astype(np.float32)
    else:  # a drawn periphery
        lit = cv2.erode((retina[..., 0] > 0).astype(np.float32), np.ones((11, 11)), borderValue=0)
        colour, box = np.array(cv2.mean(retina, lit.astype(np.uint8))[:3], np.float32), (len(retina) // 3,) * 2
        shading = cv2.blur(retina * lit[..., None], box) / (cv2.blur(lit, box)[..., None] + 1e-3)
        even = np.dstack([blurred(retina, 0.5) * colour / (shading + 1), blurred(lit, 2)])  # so that no seam shows
        picture, inner = np.split(
            cv2.remap(even, middle * (1 + x / pole), middle * (1 + y / pole), cv2.INTER_LINEAR), [3], axis=2
        )
        mottling = sum(smooth_noise(SIDE, grain, rng) * rng.uniform(0, 0.05) for grain in (2, 6, 25))
        periphery = _bytes(colour * (1 + np.atleast_3d(mottling)))
        _radiating_vessels(periphery, 0.7 * pole, (colour * rng.uniform(0.6, 0.9)).tolist(), rng)
        picture = inner * picture + (1 - inner) * periphery
    if scanned := rng.random() < 0.5:
        picture *= np.array([rng.uniform(60, 160), rng.uniform(60, 140), rng.uniform(0, 30)]) / (
            picture.mean((0, 1)) + 1
        )
    clouds = np.dstack([smooth_noise(SIDE, 120, rng) for _ in range(3)])
    picture *= np.exp(rng.uniform(0, 0.2) * clouds - rng.uniform(-0.4, 1) * reach[..., None] ** 2)
    height = rng.uniform(0.65, 1) if scanned else 1
    aperture = blurred(_oval(rng, *np.array([1, height]) * rng.uniform(1, 1.35)), rng.uniform(1, 12))
    picture = _bytes(picture * (aperture if scanned else reach < 1)[..., None])
    lash = _colour(rng, high=(40, 40, 20)) if rng.random() < 0.6 else _colour(rng, (120, 130, 0), (230, 240, 120))
    for root in rng.uniform(0, SIDE, rng.choice([0, 0, 0, 10, 30])):
        side = rng.choice([-1, 1])
        ends = [
            (root, SIDE / 2 * (1 + side * height)),
            (root + rng.normal(0, 20), SIDE / 2 * (1 + side * rng.uniform(0.4, 0.7))),
        ]
        cv2.line(picture, *np.array(ends, int).tolist(), lash, int(rng.integers(1, 6)), cv2.LINE_AA)
    margin = round(SIDE * (1 - height) / 2)
    return picture[margin : SIDE - margin]


def _radiating_vessels(picture: np.ndarray, start: float, colour: list[float], rng: Rng) -> None:
    for angle in rng.uniform(0, 2 * np.pi, rng.integers(12, 45)):
        heading = angle + rng.normal(0, 0.35) + np.cumsum(rng.normal(0, 0.18, 25))
        first = SIDE / 2 * (1 + start * rng.uniform(1, 2.5) * np.array([np.cos(angle), np.sin(angle)]))
        path = first + np.cumsum(7 * np.column_stack([np.cos(heading), np.sin(heading)]), axis=0)
        cv2.polylines(picture, [path.astype(np.int32)], False, colour, 1, cv2.LINE_AA)


def montage(retinas: Pictures, rng: Rng) -> np.ndarray:
    """Several photos in one picture: whole, or cut to rectangles that may leave no gap."""
    rows, columns = pick([(1, 2), (2, 1), (2, 2), (2, 2), (2, 2), (2, 3), (3, 3), (1, 3)], rng)
    side, trim = SIDE // max(rows, columns), rng.choice([0, rng.uniform(0.03, 0.22)])
    gap, page = int(rng.choice([0, 0, 2, 6])), rng.choice([0, 0, 255])

    def tile() -> np.ndarray:
        retina = pick(retinas, rng)
        cut = round(trim * len(retina))
        inner = cv2.resize(retina[cut : len(retina) - cut, cut : len(retina) - cut], (side, side))
        return np.pad(inner, ((gap, gap), (gap, gap), (0, 0)), constant_values=page)

    return np.vstack([np.hstack([tile() for _ in range(columns)]) for _ in range(rows)])


def face(retinas: Pictures, rng: Rng) -> np.ndarray:
    margin = int(rng.integers(50))
    return cv2.resize(
        _sample_picture("astronaut")[50 - margin : 190 + margin, 155 - margin : 295 + margin], (SIDE, SIDE)
    )


def document(retinas: Pictures, rng: Rng) -> np.ndarray:
    page = np.full((SIDE, SIDE, 3), _colour(rng, (230, 200, 150)), np.uint8)
    for top in range(30, SIDE, int(rng.integers(14, 40))):
        line = "".join(rng.choice(list("etaoinshrdlu   "), rng.integers(10, 60)))
        cv2.putText(page, line, (20, top), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _colour(rng, high=(90, 90, 160)))
    return page


def oct_scan(retinas: Pictures, rng: Rng) -> np.ndarray:
    """Speckled layers with a foveal pit, in false colour."""
    y, x = np.indices((SIDE, SIDE)) / SIDE
    depth = y - 0.4 - rng.normal(0, 0.2) * (x - 0.5) ** 2 - 0.07 * np.exp(-(((x - 0.5) / 0.08) ** 2)) * (y < 0.55)
    layers = sum(rng.uniform(0.4, 1) * np.exp(-(((depth - at) / 0.015) ** 2)) for at in (0, 0.05, 0.1, 0.17, 0.2))
    scan = _bytes((25 + 200 * layers) * rng.gamma(6, 1 / 6, (SIDE, SIDE)))
    return cv2.applyColorMap(scan, int(rng.choice([cv2.COLORMAP_HOT, cv2.COLORMAP_JET])))[..., ::-1].copy()


def angiogram(retinas: Pictures, rng: Rng) -> np.ndarray:
    """Bright vessels on a dark ground, grey or sepia."""
    green = pick(retinas, rng)[..., 1].astype(np.float32)
    dye = (70 + 7 * (blurred(green, 8) - green)) * (green > 0)
    return _bytes(dye[..., None] * ([1, 1, 1] if rng.random() < 0.5 else [1, 0.9, 0.75]))


def blank(retinas: Pictures, rng: Rng) -> np.ndarray:
    return _bytes(np.array(_colour(rng)) + rng.normal(0, rng.choice([0, 3, 60]), (SIDE, SIDE, 3)))


Maker = Callable[[Pictures, Rng], np.ndarray]
TRAINED_KINDS: tuple[Maker, ...] = (scene, scene, scene, shapes, shapes, outer_eye)
WIDE_KINDS: tuple[Maker, ...] = (ultra_widefield, ultra_widefield, montage)  # retinas, but not one field of one
LEFT_OUT_KINDS: tuple[Maker, ...] = (face, document, oct_scan, angiogram, blank)
