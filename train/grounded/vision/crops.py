"""Training crops for the lesion network, with per-pixel targets from masks, diagnoses and a survey's marks."""

from dataclasses import dataclass

import cv2
import numpy as np

from medvqa.answers.query import LESIONS, Finding
from medvqa.networks.lesions import CHANNELS
from medvqa.retina.view import VIEW_PX
from train.grounded.vision import look_alikes
from train.grounded.vision.cameras import (
    Rng,
    at_resolution,
    blurred,
    log_uniform,
    recoloured,
    reshot,
    smooth_noise,
    with_sheen,
)
from train.grounded.vision.corpus import Sample
from train.grounded.vision.survey import Survey, as_logits

CROP_PX = 224
TARGET_PX = CROP_PX // 2
EXUDATES, HAEMORRHAGES, MICROANEURYSMS, COTTON_WOOL, DISC, DRUSEN, SCARS, REFLECTIONS, MARKS = range(len(CHANNELS))
DISC_RADIUS_VIEW_PX = 68  # typical of IDRiD
# A survey's logits: a mark is a label above the first, and the retina is clear below the second.
SURE_LOGIT, CLEAR_LOGIT = 1.0, -3.5
FAINTEST_LOGIT = -2.5  # of a mark that a diagnosis vouches for
LOOK_ALIKE_LOGIT = -2.0  # in an eye with drusen, whatever looks this much like a pale lesion is one of them
BRIGHT_CONTRAST = 0.35


@dataclass
class Crop:
    contrast: np.ndarray  # (CROP_PX, CROP_PX, 3) float32
    lighting: np.ndarray  # (CROP_PX, CROP_PX, 4) float32: the background's RGB, and the gain
    retina: np.ndarray  # (CROP_PX, CROP_PX, 1) bool
    target: np.ndarray  # (TARGET_PX, TARGET_PX, CHANNELS) float32, 0 to 1
    known: np.ndarray  # like target: 1 where it can be trusted
    resolution: float  # the photo's pixels for each of the view's, up to 1


def cut_crop(sample: Sample, near: np.ndarray, survey: Survey | None, rng: Rng) -> Crop:
    """A turned, scaled and perhaps mirrored crop that holds the point `near`, (x, y) in view pixels."""
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * [rng.choice([-1, 1]), 1]
    turn *= log_uniform(0.8, 1.35, rng)
    shift = rng.uniform(0.12, 0.88, 2) * CROP_PX - turn @ near

    def warp(layers: np.ndarray, side: int) -> np.ndarray:
        """From a map of the whole view, at any size, to a (side, side) map of the crop."""
        linear = turn * VIEW_PX / len(layers) * side / CROP_PX
        return cv2.warpAffine(layers, np.c_[linear, shift * side / CROP_PX + linear.sum(1) / 2 - 0.5], (side, side))

    layers, lighting = warp(sample.layers, CROP_PX), warp(sample.lighting, CROP_PX)
    retina = layers[..., 3:] == 255
    contrast = (layers[..., :3] - lighting[..., :3]) * (lighting[..., 3:] * retina)
    target, known = np.zeros((2, TARGET_PX, TARGET_PX, len(CHANNELS)), np.float32)
    known[..., [MARKS, *(CHANNELS.index(finding) for finding, has in sample.has.items() if not has)]] = 1
    bright = cv2.resize(blurred(contrast[..., 1].copy(), 1.5), (TARGET_PX, TARGET_PX)) > BRIGHT_CONTRAST
    for channel in DRUSEN, SCARS, REFLECTIONS:  # all are pale, so only what is pale is in doubt
        known[..., channel] = np.maximum(known[..., channel], ~bright)
    if sample.has_marks:
        target[..., : DISC + 1], known[:] = warp(sample.marks, TARGET_PX) / 255, 1
    elif survey:
        _label_from_survey(sample, as_logits(warp(survey.levels(sample), TARGET_PX)), survey, target, known)
    if sample.disc and not sample.has_marks:
        y, x = (np.indices(bright.shape) + 0.5) * 2
        centre = turn @ sample.disc + shift
        radii = np.hypot(x - centre[0], y - centre[1]) / (DISC_RADIUS_VIEW_PX * np.hypot(*turn[0]))
        target[..., DISC], known[..., DISC] = radii < 0.6, (radii < 0.6) | (radii > 1.4)
    return Crop(contrast, lighting, retina, target, known, min(1, sample.frame.side / VIEW_PX))


def _label_from_survey(
    sample: Sample, logits: np.ndarray, survey: Survey, target: np.ndarray, known: np.ndarray
) -> None:
    """Trust the survey's clear marks wherever the diagnosis allows them."""

    def vouched(channel: int) -> np.ndarray:
        """A diagnosis vouches for the best candidate, however faint."""
        return logits[..., channel] > min(0, max(FAINTEST_LOGIT, survey.spots(sample)[channel, 0, 2] - 0.7))

    def label(channel: int, sure: np.ndarray) -> None:
        target[..., channel], known[..., channel] = sure, sure | ~_grown(sure | (logits[..., channel] > CLEAR_LOGIT))

    for channel, finding in enumerate((*LESIONS, Finding.DISC)):
        if sample.has.get(finding):
            label(channel, vouched(channel))
        elif finding not in sample.has and (sample.referable or finding is Finding.DISC):
            label(channel, logits[..., channel] > SURE_LOGIT)
    off_disc = logits[..., DISC] < 0
    if sample.has.get(Finding.DRUSEN):
        pale = logits[..., [EXUDATES, COTTON_WOOL]].max(axis=2) > LOOK_ALIKE_LOGIT
        sure = (pale | vouched(DRUSEN)) & off_disc
        target[..., DRUSEN], known[..., DRUSEN] = sure, sure | ((known[..., DRUSEN] > 0) & ~_grown(sure))
    if sample.has.get(Finding.SCARS):
        label(SCARS, (logits[..., SCARS] > 0) & off_disc)
        known[target[..., SCARS] > 0, EXUDATES] = 1
    known[target.any(axis=2), DISC + 1 :] = 1


def _grown(cells: np.ndarray) -> np.ndarray:
    return cv2.dilate(cells.view(np.uint8), np.ones((5, 5), np.uint8)) > 0


def paste_lesions(crop: Crop, donor: Crop, channels: list[int], rng: Rng) -> None:
    """Copy some of the donor's lesions, so that neither a camera nor its sharpness comes to mean a diagnosis."""
    green = cv2.resize(blurred(crop.contrast[..., 1].copy(), 2), (TARGET_PX, TARGET_PX))
    room = (green > -0.6) & (green < 1) & (green != 0)  # not on a vessel, the disc or the border
    lesions = recoloured(donor.contrast, rng) * rng.uniform(0.75, 1.35)
    if crop.resolution < donor.resolution:
        lesions = at_resolution(lesions, crop.resolution)
    for channel in channels:
        count, patches = cv2.connectedComponents((donor.target[..., channel] > 0.05).view(np.uint8))
        if count == 1:
            continue
        chosen = (rng.random(count) < rng.uniform(0.3, 1))[patches] & (patches > 0) & room
        alpha = np.clip(1.5 * blurred(cv2.dilate(chosen.astype(np.float32), np.ones((3, 3))), 0.8), 0, 1)
        own_side = (lesions[..., 1] < 0) == (channel in (HAEMORRHAGES, MICROANEURYSMS))
        crop.contrast += (cv2.resize(alpha, (CROP_PX, CROP_PX)) * own_side)[..., None] * lesions
        pasted = donor.target[..., channel] * chosen
        crop.target[..., channel] = np.maximum(crop.target[..., channel], pasted)
        crop.known[chosen] = 1


def as_another_camera(crop: Crop, strength: float, rng: Rng) -> Crop:
    """Change the camera and add look-alikes. `strength` scales how often, and is about 1."""
    if rng.random() < 0.12 * strength:  # dust dims all colours alike, where blood takes mostly green
        dust = look_alikes.lens_spots(CROP_PX, rng, largest_radius_px=12)
        _paint(crop, blurred(dust, 1.2) * log_uniform(0.04, 0.3, rng), np.zeros(3, np.float32))
    crop.contrast = recoloured(crop.contrast, rng)
    if rng.random() < 0.35 * strength:
        crop.contrast = with_sheen(crop.contrast, rng)
    if rng.random() < 0.06 * strength:
        spots = look_alikes.drusen(CROP_PX, rng)
        yellow = rng.uniform(0.5, 1.6) * np.array([rng.uniform(0.6, 1.5), 1, rng.uniform(0, 0.6)], np.float32)
        crop.contrast = crop.contrast + spots[..., None] * yellow
        _label(crop, DRUSEN, spots, covers=False)
    if rng.random() < 0.1 * strength:
        white = 255 * np.array([rng.uniform(0.85, 1), rng.uniform(0.9, 1), rng.uniform(0.65, 1)], np.float32)
        shape = look_alikes.lens_spots(CROP_PX, rng)
        opacity = min(1, log_uniform(0.08, 2, rng))
        _paint(crop, shape * opacity, white)
        _label(crop, REFLECTIONS, shape, covers=opacity > 0.4)
    if rng.random() < 0.1 * strength:
        shape = look_alikes.drawn_mark(CROP_PX, rng)
        if rng.random() < 0.15:  # an outline or a shadow
            _paint(crop, cv2.dilate(shape, np.ones((3, 3))), np.zeros(3, np.float32))
        _paint(crop, shape, look_alikes.ink(rng))
        _label(crop, MARKS, cv2.dilate(shape, np.ones((3, 3))), covers=True)
    contrast = crop.contrast * np.exp(0.12 * smooth_noise(CROP_PX, 150, rng))[..., None]
    if crop.resolution == 1 and rng.random() < 0.22 * strength:
        contrast = at_resolution(contrast, rng.uniform(0.42, 0.75))
    crop.contrast = (reshot(contrast, rng) if rng.random() < 0.8 * strength else contrast) * crop.retina
    crop.target *= crop.retina[::2, ::2]
    return crop


def _paint(crop: Crop, opacity: np.ndarray, colour: np.ndarray) -> None:
    painted = (colour - crop.lighting[..., :3]) * crop.lighting[..., 3:]
    crop.contrast = crop.contrast + opacity[..., None] * (painted - crop.contrast)


def _label(crop: Crop, channel: int, shape: np.ndarray, covers: bool) -> None:
    shape = cv2.resize(shape, (TARGET_PX, TARGET_PX), interpolation=cv2.INTER_AREA)
    inside = shape > 0.35
    if covers:
        crop.target[inside] = 0
        crop.known[inside] = 1
    crop.known[shape > 0.1, channel] = 0
    crop.target[inside, channel] = crop.known[inside, channel] = 1


def anywhere(rng: Rng) -> np.ndarray:
    """A point of the field, more often near its middle, where the macula is."""
    angle, radius = rng.uniform(0, 2 * np.pi), 0.47 * VIEW_PX * rng.random() ** 0.7
    return VIEW_PX / 2 + radius * np.array([np.cos(angle), 0.85 * np.sin(angle)])
