from dataclasses import replace

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image

from medvqa.answers.query import Finding
from medvqa.findings import CERTAIN, MAP_PX
from medvqa.networks.lesions import CHANNELS
from train.grounded.vision import survey
from train.grounded.vision.corpus import NO_LESIONS, Sample, decode
from train.grounded.vision.crops import HAEMORRHAGES, SCARS, cut_crop

DUST, BLEED = (300, 120), (150, 200)  # (row, column) in a map


@pytest.mark.parametrize(("healthy_eyes_with_it", "is_dust"), [(15, True), (2, False)])
def test_a_spot_that_many_healthy_eyes_share_is_not_taught_as_a_haemorrhage(
    tmp_path, monkeypatch, healthy_eyes_with_it, is_dust
):
    def found(network, sample):
        logits = np.full((len(CHANNELS), MAP_PX, MAP_PX), -CERTAIN, np.float32)
        if sample.referable or sample in healthy[:healthy_eyes_with_it]:
            logits[HAEMORRHAGES][DUST] = 4
        logits[HAEMORRHAGES][BLEED] = 4 if sample.referable else -CERTAIN
        return logits

    healthy = [Sample(f"camera/{n}", "train", tmp_path, tmp_path, "normal", NO_LESIONS, False) for n in range(16)]
    diseased = Sample("camera/diseased", "train", tmp_path, tmp_path, "referable", referable=True)
    elsewhere = replace(diseased, name="other-camera/diseased")
    monkeypatch.setattr(survey, "logits_on_retina", found)
    marks = survey.survey(None, [diseased, *healthy, elsewhere], tmp_path)

    def is_marked(sample, cell):
        return survey.as_logits(marks.levels(sample)[cell])[HAEMORRHAGES] > 0

    assert is_marked(diseased, DUST) != is_dust
    assert is_marked(diseased, BLEED) and is_marked(elsewhere, DUST)
    assert is_marked(healthy[0], DUST)  # as a hard negative


def test_the_pale_patch_of_a_scarred_eye_is_taught_as_a_scar(tmp_path, monkeypatch):
    pixels, centre = skimage.data.retina().copy(), (900, 900)
    Image.fromarray(cv2.circle(pixels, centre, 50, (240, 200, 160), -1)).save(tmp_path / "eye.png")
    sample = Sample("camera/eye", "train", tmp_path / "eye.png", tmp_path, "look-alike", {Finding.SCARS: True})
    assert decode(sample)
    nothing = np.full((len(CHANNELS), MAP_PX, MAP_PX), -CERTAIN, np.float32)
    monkeypatch.setattr(survey, "logits_on_retina", lambda *_: nothing)
    marks = survey.survey(None, [sample], tmp_path / "marks")
    crop = cut_crop(sample, np.array(sample.frame.to_view(*centre)), marks, np.random.default_rng(0))
    scar = crop.target[..., SCARS] > 0
    assert 0.02 < scar.mean() < 0.2
    assert np.median(crop.contrast[::2, ::2, 1][scar]) > 1
    assert crop.known[scar, 0].all() and not crop.target[..., 0].any()
