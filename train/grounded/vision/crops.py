"""Training crops for the lesion network, with per-pixel targets from masks, grades and the network's own marks."""

from dataclasses import dataclass

import cv2
import numpy as np

from medvqa.answers.query import LESIONS, Finding
from medvqa.findings import MAP_PX
from medvqa.networks.lesions import CHANNELS
from medvqa.retina.view import VIEW_PX
from train.grounded.vision.cameras import Rng, blurred, log_uniform, recoloured, reshot, smooth_noise, with_reflections
from train.grounded.vision.corpus import Sample

CROP_PX = 224
EXUDATES = CHANNELS.index(Finding.HARD_EXUDATES)
DISC = CHANNELS.index(Finding.DISC)
DISC_RADIUS_MAP_PX = 34  # typical of IDRiD
UNSURE = 1  # in a map of the network's own marks, beside 0 and 255


@dataclass
class Crop:
    contrast: np.ndarray  # (CROP_PX, CROP_PX, 3) float32
    target: np.ndarray  # (CROP_PX / 2, CROP_PX / 2, CHANNELS) float32, 0 to 1
    known: np.ndarray  # like target: 1 where it can be trusted


def cut_crop(sample: Sample, near: np.ndarray, rng: Rng, own_marks: np.ndarray | None = None) -> Crop:
    """A turned, scaled and perhaps mirrored crop that holds the point `near`, (x, y) in view pixels."""
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * [rng.choice([-1, 1]), 1]
    turn *= log_uniform(0.8, 1.35, rng)
    landing = rng.uniform(0.12, 0.88, 2) * CROP_PX

    def warp(pixels: np.ndarray, stride: int, origin: np.ndarray) -> np.ndarray:
        shift = (landing - turn @ (near - origin)) / stride + turn @ [0.5, 0.5] - 0.5
        return cv2.warpAffine(pixels, np.column_stack([turn, shift]), (CROP_PX // stride,) * 2)

    # Only the neighbourhood is converted from float16.
    left, top = np.maximum(0, near.astype(int) - 360)
    window = sample.contrast[top : top + 720, left : left + 720].astype(np.float32)
    target, known = zip(*(_labels(sample, channel, own_marks) for channel in range(len(CHANNELS))), strict=True)
    side = CROP_PX // 2

    def stacked(layers: tuple[np.ndarray | float, ...]) -> np.ndarray:
        return np.dstack(
            [warp(x, 2, np.zeros(2)) / 255 if isinstance(x, np.ndarray) else np.full((side, side), x) for x in layers]
        ).astype(np.float32)

    return Crop(warp(window, 1, np.array([left, top])), stacked(target), (stacked(known) > 0.5).astype(np.float32))


def _labels(
    sample: Sample, channel: int, own_marks: np.ndarray | None
) -> tuple[np.ndarray | float, np.ndarray | float]:
    """One channel's target and where it is known: each a uint8 map, or one value from 0 to 1."""
    if sample.marks is not None:
        return np.ascontiguousarray(sample.marks[..., channel]), 1.0
    if channel == DISC and sample.disc:
        centre = round(sample.disc[0] / 2), round(sample.disc[1] / 2)
        core = cv2.circle(np.zeros((MAP_PX, MAP_PX), np.uint8), centre, round(0.6 * DISC_RADIUS_MAP_PX), 255, -1)
        return core, cv2.circle(np.full_like(core, 255), centre, round(1.4 * DISC_RADIUS_MAP_PX), 0, -1) | core
    if channel == EXUDATES and own_marks is not None:
        return cv2.compare(own_marks, 255, cv2.CMP_EQ), cv2.compare(own_marks, UNSURE, cv2.CMP_NE)
    if channel == EXUDATES:
        return 0.0, float(not sample.has_exudates)
    return 0.0, float(CHANNELS[channel] in LESIONS and not sample.has_retinopathy)


def paste_exudates(crop: Crop, donor: Crop, rng: Rng) -> None:
    """Copy some of the donor's exudates, so that a camera with only healthy photos doesn't come to mean healthy."""
    side = CROP_PX // 2
    _, patches = cv2.connectedComponents((donor.target[..., EXUDATES] > 0.05).astype(np.uint8))
    chosen = (rng.random(patches.max() + 1) < rng.uniform(0.3, 1))[patches] & (patches > 0)
    green = cv2.resize(blurred(crop.contrast[..., 1].copy(), 2), (side, side))
    chosen &= (green > -0.6) & (green < 1) & (green != 0)  # not on a vessel, the disc or the border
    alpha = np.clip(1.5 * blurred(cv2.dilate(chosen.astype(np.float32), np.ones((3, 3))), 0.8), 0, 1)
    alpha = cv2.resize(alpha, (CROP_PX, CROP_PX))[..., None]
    lesions = recoloured(donor.contrast, rng) * (donor.contrast[..., 1:2] > 0) * rng.uniform(0.85, 1.4)
    crop.contrast += alpha * lesions
    crop.target[..., EXUDATES] = np.maximum(crop.target[..., EXUDATES], donor.target[..., EXUDATES] * chosen)


def as_another_camera(crop: Crop, rng: Rng) -> Crop:
    retina = crop.contrast[..., 1:2] != 0
    contrast = recoloured(crop.contrast, rng)
    if rng.random() < 0.35:
        contrast = with_reflections(contrast, rng)
    contrast = contrast * np.exp(0.12 * smooth_noise(CROP_PX, 150, rng))[..., None]
    return Crop(reshot(contrast, rng) * retina, crop.target, crop.known)


def anywhere(rng: Rng) -> np.ndarray:
    """A point of the field, more often near its middle, where the macula is."""
    angle, radius = rng.uniform(0, 2 * np.pi), 0.44 * VIEW_PX * rng.random() ** 0.7
    return VIEW_PX / 2 + radius * np.array([np.cos(angle), 0.85 * np.sin(angle)])
