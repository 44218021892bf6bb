"""Making the one healthy photo look like another eye, taken with another camera."""

import math

import cv2
import numpy as np

from medvqa.findings import Obstacle, Point
from medvqa.teaching.simulation import Rng, SimulatedRetina, healthy_landmarks, healthy_pixels, smooth_noise

SIDE_PX = 1200
FIELD_SHARE = 0.49  # the field's radius, as a share of the side
MAX_TILT_DEGREES = 12
ZOOMS = (1.09, 1.15)  # enough that the original's rim stays out of the field, however it is bent
BEND_SHARE = 0.008  # how far the vessels typically move, as a share of the side
GRID = 48  # smooth fields are drawn at this size and enlarged
OBSTACLE_RADIUS_DD = 1.9
OBSTACLE_EDGE_DD = 0.3
MIN_RED_PER_GREEN = 1.15  # in any camera the disc and the exudates are yellow, never green
# The gain of red, green and blue.
COLOURS = {
    "red": (0.98, 0.98, 0.95),
    "orange": (0.98, 1.15, 0.25),
    "brown": (0.66, 0.86, 0.45),
    "olive": (0.76, 1.15, 0.4),
    "pink": (0.9, 1.15, 1.25),
    "dark": (0.56, 0.7, 0.45),
}


def another_eye(rng: Rng, right: bool, side: int = SIDE_PX) -> SimulatedRetina:
    """The healthy left eye, tilted, enlarged and gently bent, at (side, side). A right eye is its mirror image."""
    original = healthy_pixels()
    centres = (np.arange(GRID, dtype=np.float32) + 0.5) / GRID - 0.5
    x, y = np.meshgrid(-centres if right else centres, centres)
    turn = np.exp(1j * math.radians(rng.uniform(-MAX_TILT_DEGREES, MAX_TILT_DEGREES))) / rng.uniform(*ZOOMS)
    shift = complex(-0.02, rng.uniform(-0.01, 0.01))  # towards the disc, so that it stays in the field
    moved = (x + 1j * y) * turn + shift
    bends = (BEND_SHARE * np.clip(smooth_noise((GRID, GRID), GRID / 9, rng), -2, 2) for _ in range(2))
    # For each new pixel, where it comes from in the original.
    source_x, source_y = (
        cv2.resize((len(original) * (part + bend + 0.5)).astype(np.float32), (side, side))
        for part, bend in zip((moved.real, moved.imag), bends, strict=True)
    )

    def moved_to(point: Point) -> Point:
        column, row = cv2.minMaxLoc(cv2.magnitude(source_x - float(point[0]), source_y - float(point[1])))[2]
        return column, row

    pixels = cv2.remap(original, source_x, source_y, cv2.INTER_CUBIC).astype(np.float32)
    fovea, disc = map(moved_to, healthy_landmarks(len(original)))
    return SimulatedRetina(pixels, fovea, disc)


def obscure_macula(retina: SimulatedRetina, obstacle: Obstacle, rng: Rng) -> None:
    """Hide the macula so well that no exudate would show there."""
    side = len(retina.pixels)
    offsets = _distances(side, retina.at(0.35, rng.uniform(-60, 60))) / retina.disc_diameter
    offsets *= 1 + 0.08 * smooth_noise((GRID, GRID), GRID / 8, rng)
    cover = _enlarged(1 / (1 + np.exp((offsets - OBSTACLE_RADIUS_DD) / OBSTACLE_EDGE_DD)), side)
    blurred = cv2.resize(cv2.blur(cv2.resize(retina.pixels, (GRID, GRID)), (7, 7)), (side, side))
    hidden = {
        Obstacle.SHADOW: (0.08, (4, 3, 3)),
        Obstacle.GLARE: (0.25, (195, 195, 170)),
        Obstacle.HAZE: (0.75, (62, 52, 55)),
        Obstacle.BLUR: (1, (0, 0, 0)),
    }
    kept, veil = hidden[obstacle]
    retina.pixels += cover * (kept * blurred + np.array(veil, np.float32) - retina.pixels)


def photographed(retina: SimulatedRetina, colour: str, rng: Rng) -> np.ndarray:
    """(side, side, 3) uint8 RGB in one of COLOURS, with uneven light, sensor noise and a round field."""
    side = len(retina.pixels)
    radius = _distances(side, (side / 2, side / 2)) / (FIELD_SHARE * side)
    light = 1 - rng.uniform(0.05, 0.3) * radius**2 + 0.04 * smooth_noise((GRID, GRID), GRID / 5, rng)
    gains = (COLOURS[colour] * rng.uniform(0.95, 1.05, 3)).astype(np.float32)
    pixels = retina.pixels * cv2.resize(light[..., None] * gains, (side, side))
    np.maximum(pixels[..., 0], MIN_RED_PER_GREEN * pixels[..., 1], out=pixels[..., 0])
    pixels += rng.uniform(0.7, 1.6) * rng.standard_normal((side, side, 1), np.float32)
    field = cv2.circle(np.zeros((side, side), np.uint8), (side // 2,) * 2, round(FIELD_SHARE * side), 1, -1)
    if rng.random() < 0.4:  # many cameras cut the field off above and below
        field[: side // 12] = field[-side // 12 :] = 0
    return cv2.copyTo(np.clip(pixels, 0, 255).astype(np.uint8), field)


def _distances(side: int, centre: Point) -> np.ndarray:
    """(GRID, GRID): each cell's distance from `centre`, in pixels."""
    centres = (np.arange(GRID, dtype=np.float32) + 0.5) * (side / GRID)
    return np.hypot(centres - float(centre[0]), centres[:, None] - float(centre[1]))


def _enlarged(grid: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(grid, (side, side), interpolation=cv2.INTER_CUBIC)[..., None]
