"""Painting simulated lesions on a healthy retina. The shipped model is never trained on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from medvqa.answers.query import Finding
from medvqa.files.photo import open_photo
from medvqa.findings import DISC_TO_FOVEA_DD, Point

HEALTHY_PHOTO = Path(__file__).parents[1] / "examples" / "healthy.jpg"
HEALTHY_CREDIT = "Photograph by Mikael Häggström, CC0"
HEALTHY_FOVEA = (0.5025, 0.4975)  # (x, y) as shares of that square photo's side
HEALTHY_DISC = (0.154, 0.462)
HEALTHY_DOTS_PX = ((886, 986), (1196, 1089))  # a student who took these for exudates would be marked wrong
DOT_RADIUS_PX = 8

CLUSTER_RADIUS_DD = 0.22
SPECK_RADIUS_DD = 0.022
VESSEL_WIDTH_DD = 0.1  # the widest vein's
LIT_RED_LEVEL = 40  # the border around the field is darker
MARKED_STRENGTH = 0.2  # where a lesion is painted more faintly than this, a grader wouldn't outline it
# What a lesion adds at full strength, in RGB levels. On a red retina, yellow is mostly more green.
LIPID_LEVELS = np.array([34, 92, 26], np.float32)
DRUSEN_LEVELS = np.array([20, 40, 14], np.float32)
BLOOD_ABSORPTION = np.array([0.2, 0.52, 0.48], np.float32)  # the share of each colour that it takes away

Rng = np.random.Generator


@dataclass(frozen=True, eq=False)
class Patch:
    """A square of a retina to paint on."""

    window: tuple[slice, slice]
    x: np.ndarray  # (1, width): each pixel's offset from the lesion's centre, in disc diameters
    y: np.ndarray  # (height, 1)

    @property
    def radius(self) -> np.ndarray:
        return np.hypot(self.x, self.y)


@dataclass(eq=False)
class SimulatedRetina:
    """A photo being painted on, which knows where its lesions are. Points are (x, y) in its pixels."""

    pixels: np.ndarray  # (height, width, 3) float32 RGB levels, not yet clipped to 255
    fovea: Point
    disc: Point
    masks: dict[Finding, np.ndarray] = field(default_factory=dict)  # (height, width) bool, for what was painted

    @classmethod
    def healthy(cls, pixels: np.ndarray | None = None) -> "SimulatedRetina":
        """The healthy example. `pixels` is that photo at another size, as (side, side, 3) uint8 RGB."""
        pixels = healthy_pixels() if pixels is None else pixels
        fovea, disc = healthy_landmarks(len(pixels))
        return cls(pixels.astype(np.float32), fovea, disc)

    @property
    def disc_diameter(self) -> float:
        return math.dist(self.fovea, self.disc) / DISC_TO_FOVEA_DD

    def rgb(self) -> np.ndarray:
        """(height, width, 3) uint8."""
        return np.clip(self.pixels + 0.5, 0, 255).astype(np.uint8)

    def mask(self, finding: Finding) -> np.ndarray:
        return self.masks.setdefault(finding, np.zeros(self.pixels.shape[:2], bool))

    def nearest_exudate_dd(self) -> float:
        """The distance from the fovea, which is infinite with no exudate."""
        rows, columns = np.nonzero(self.mask(Finding.HARD_EXUDATES))
        distances = np.hypot(columns - self.fovea[0], rows - self.fovea[1])
        return float(distances.min(initial=math.inf)) / self.disc_diameter

    def at(self, distance_dd: float, degrees: float) -> Point:
        """A point by its distance from the fovea and its direction: 0° is away from the disc, and 90° is up."""
        temporal = math.copysign(1, self.fovea[0] - self.disc[0])
        reach, angle = distance_dd * self.disc_diameter, math.radians(degrees)
        return self.fovea[0] + temporal * reach * math.cos(angle), self.fovea[1] - reach * math.sin(angle)

    def add_exudates(
        self, centre: Point, rng: Rng, radius_dd: float = CLUSTER_RADIUS_DD, ring: bool = False, spared_dd: float = 0
    ) -> None:
        """A cluster or a ring of waxy flecks, none of them within `spared_dd` of the fovea."""
        patch = self._patch(centre, 1.5 * radius_dd)
        radius = patch.radius / radius_dd * (1 + 0.12 * self._noise(patch, 0.5 * radius_dd, rng))
        if ring:
            gaps = np.clip(0.95 + 0.25 * self._noise(patch, 0.3 * radius_dd, rng), 0, 1)
            density = gaps * np.exp(-(((radius - 0.85) / 0.24) ** 2))
        else:
            density = np.exp(-((radius / 0.85) ** 2))
        grain = 0.75 * self._noise(patch, 0.021, rng) + 0.65 * self._noise(patch, 0.008, rng)
        # Flecks are the peaks of the grain, so they are specks at the edge and run together in the middle.
        excess = (grain - 2.8 + 3.0 * density) * (density > 0.1)
        if not ring:
            excess = np.maximum(excess, (1.2 + 0.4 * grain) * (1 - (patch.radius / (1.5 * SPECK_RADIUS_DD)) ** 2))
        strength = self._softened(np.sqrt(np.clip(excess / 1.9, 0, 1)))
        from_fovea = np.subtract(centre, self.fovea) / self.disc_diameter
        strength *= np.clip((np.hypot(patch.x + from_fovea[0], patch.y + from_fovea[1]) - spared_dd) / 0.02, 0, 1)
        self._brighten(patch, Finding.HARD_EXUDATES, strength * self._off_vessels(patch), LIPID_LEVELS)

    def add_exudate_speck(self, centre: Point, rng: Rng) -> None:
        """One fleck of about SPECK_RADIUS_DD, which shows even on a vessel."""
        patch = self._patch(centre, 3 * SPECK_RADIUS_DD)
        self._brighten(patch, Finding.HARD_EXUDATES, 0.85 * self._blot(patch, SPECK_RADIUS_DD, rng), LIPID_LEVELS)

    def add_drusen(self, centre: Point, rng: Rng, radius_dd: float = CLUSTER_RADIUS_DD) -> None:
        """Round, pale spots with soft edges: they lie deeper than exudates."""
        patch = self._patch(centre, radius_dd + 0.15)
        strength = np.zeros_like(patch.radius)
        for _ in range(round(4 + 55 * radius_dd**2)):
            offset = radius_dd * rng.uniform(0, 1) ** 0.6 * np.exp(2j * np.pi * rng.random())
            spot = np.hypot(patch.x - offset.real, patch.y - offset.imag) / rng.uniform(0.02, 0.055)
            strength = np.maximum(strength, rng.uniform(0.4, 0.9) * np.exp(-(spot**2.5)))
        strength *= (1 + 0.1 * self._noise(patch, 0.012, rng)) * self._off_vessels(patch)
        self._brighten(patch, Finding.DRUSEN, strength, DRUSEN_LEVELS)

    def add_haemorrhage(self, centre: Point, rng: Rng) -> None:
        """A dot or a blot."""
        radius_dd = rng.uniform(0.04, 0.11)
        patch = self._patch(centre, 2.5 * radius_dd)
        mottling = 0.8 + 0.1 * self._noise(patch, 0.012, rng)
        self._darken(patch, Finding.HAEMORRHAGES, mottling * self._blot(patch, radius_dd, rng))

    def add_microaneurysm(self, centre: Point, rng: Rng) -> None:
        radius_dd = rng.uniform(0.013, 0.022)
        patch = self._patch(centre, 3 * radius_dd)
        self._darken(patch, Finding.MICROANEURYSMS, 0.85 * np.exp(-((patch.radius / radius_dd) ** 3)))

    def _patch(self, centre: Point, reach_dd: float) -> Patch:
        """At least one pixel, even for a lesion that lies off the photo."""
        reach = reach_dd * self.disc_diameter
        spans = []
        for middle, size in zip(centre, self.pixels.shape[1::-1], strict=True):
            start = int(np.clip(middle - reach, 0, size - 1))
            spans.append(slice(start, int(np.clip(middle + reach + 1, start + 1, size))))
        x, y = ((np.r_[span] - middle) / self.disc_diameter for span, middle in zip(spans, centre, strict=True))
        return Patch((spans[1], spans[0]), x[None].astype(np.float32), y[:, None].astype(np.float32))

    def _noise(self, patch: Patch, size_dd: float, rng: Rng) -> np.ndarray:
        return smooth_noise((patch.y.size, patch.x.size), size_dd * self.disc_diameter, rng)

    def _softened(self, strength: np.ndarray) -> np.ndarray:
        """As sharp as the eye's optics allow, with a faint glow around it."""
        sharp, glow = (cv2.GaussianBlur(strength, (0, 0), size * self.disc_diameter) for size in (0.005, 0.025))
        return 0.85 * sharp + 0.2 * glow

    def _blot(self, patch: Patch, radius_dd: float, rng: Rng) -> np.ndarray:
        """An uneven, slightly oval spot, from 1 in its middle to 0."""
        turned = (patch.x + 1j * patch.y) * np.exp(2j * np.pi * rng.random())
        stretch = rng.uniform(1, 1.3)
        radius = np.hypot(turned.real / stretch, turned.imag * stretch) / radius_dd
        edge = 0.15 * self._noise(patch, 0.45 * radius_dd, rng) + 0.08 * self._noise(patch, 0.12 * radius_dd, rng)
        return np.exp(-((radius * np.exp(edge)) ** 4))

    def _off_vessels(self, patch: Patch) -> np.ndarray:
        """From 0 on a vessel to 1: exudates and drusen lie under the vessels."""
        green = self.pixels[patch.window][..., 1] + 20
        around = cv2.blur(green, (math.ceil(VESSEL_WIDTH_DD * self.disc_diameter),) * 2)
        return np.clip((green / around - 0.84) / 0.12, 0, 1)

    def _brighten(self, patch: Patch, finding: Finding, strength: np.ndarray, levels: np.ndarray) -> None:
        self.pixels[patch.window] += self._recorded(patch, finding, strength) * levels

    def _darken(self, patch: Patch, finding: Finding, strength: np.ndarray) -> None:
        self.pixels[patch.window] *= 1 - self._recorded(patch, finding, strength) * BLOOD_ABSORPTION

    def _recorded(self, patch: Patch, finding: Finding, strength: np.ndarray) -> np.ndarray:
        """Add a lesion to its mask. Returns its strength within the field, as (height, width, 1)."""
        strength = strength * (self.pixels[patch.window][..., 0] > LIT_RED_LEVEL)
        self.mask(finding)[patch.window] |= strength > MARKED_STRENGTH
        return strength[..., None]


@cache
def healthy_pixels() -> np.ndarray:
    """The healthy example without its own two yellow dots, as read-only (side, side, 3) uint8 RGB."""
    pixels = open_photo(HEALTHY_PHOTO).pixels
    dots = np.zeros(pixels.shape[:2], np.uint8)
    for centre in HEALTHY_DOTS_PX:
        cv2.circle(dots, centre, DOT_RADIUS_PX, 1, -1)
    spotless = cv2.inpaint(pixels, dots, DOT_RADIUS_PX, cv2.INPAINT_TELEA)
    spotless.flags.writeable = False
    return spotless


def healthy_landmarks(side: int) -> list[Point]:
    """The healthy example's fovea and disc, when it is `side` pixels wide."""
    return [(x * side, y * side) for x, y in (HEALTHY_FOVEA, HEALTHY_DISC)]


def smooth_noise(shape: tuple[int, int], sigma_px: float, rng: Rng) -> np.ndarray:
    """(height, width) float32 Gaussian noise, blurred by `sigma_px` and scaled back to a deviation of about 1."""
    step = max(1.0, sigma_px / 2)  # coarse noise is drawn on a coarse grid, which is far quicker
    sigma = max(0.5, sigma_px / step)
    margin = math.ceil(3 * sigma)
    grid = rng.standard_normal([math.ceil(side / step) + 2 * margin for side in shape], np.float32)
    blurred = cv2.GaussianBlur(grid, (0, 0), sigma)[margin:-margin, margin:-margin]
    return cv2.resize(blurred * (2 * math.sqrt(math.pi) * sigma), shape[::-1], interpolation=cv2.INTER_CUBIC)


def rng_at(point: Point) -> Rng:
    """The same place always gives the same lesion."""
    return np.random.default_rng(np.abs(np.rint(point)).astype(int))


def with_exudates(pixels: np.ndarray, centres: Sequence[Point]) -> np.ndarray:
    """A copy of the healthy example's (side, side, 3) uint8 RGB `pixels`, with a cluster of exudates at each (x, y)."""
    retina = SimulatedRetina.healthy(pixels)
    for centre in centres:
        retina.add_exudates(centre, rng_at(centre))
    return retina.rgb()
