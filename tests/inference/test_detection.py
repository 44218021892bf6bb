"""From made-up network outputs to findings."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from medvqa.answers.query import Finding
from medvqa.findings import MAP_PX, distances_from
from medvqa.inference.image.detection import NEAR_MISS_SPOT_MARGIN, findings_of
from medvqa.inference.image.landmarks import Landmark
from medvqa.inference.image.reader import OverviewResult
from medvqa.networks.lesions import CHANNELS
from medvqa.retina.quality import Flaw, flaw_of
from medvqa.retina.view import VIEW_PX, Frame, View

EXUDATES = Finding.HARD_EXUDATES
VIEW = View(Frame(0, 0, VIEW_PX), np.full((VIEW_PX, VIEW_PX, 3), 99, np.uint8), np.ones((VIEW_PX, VIEW_PX), bool))
DISC, FOVEA, SPOT = (748, 448), (448, 448), (301, 401)


def found(model, spots, disc_radius=60, disc_present=1.0, fovea=FOVEA, view=VIEW):
    logits = {finding: np.full((MAP_PX, MAP_PX), -9, np.float32) for finding in CHANNELS}
    logits[Finding.DISC][distances_from(DISC) < disc_radius] = 9
    for finding, logit in spots.items():
        logits[finding] = np.maximum(logits[finding], logit - distances_from(SPOT))
    verdicts = {"fundus": 9, "one_field": 6, "other_disease": -9}
    landmarks = Landmark(DISC, disc_present, 1), Landmark(fovea, 1, 1)
    overview = OverviewResult(verdicts, *landmarks, np.full((5, 28, 28), 9, np.float32))
    return findings_of(view, overview, logits, model.thresholds)


@given(st.floats(0.01, 12), st.floats(-9, 9), st.floats(-9, 9))
def test_a_strong_spot_is_never_hidden(model, above, red, drusen):
    logit = model.thresholds.spots[EXUDATES] + NEAR_MISS_SPOT_MARGIN + above
    findings = found(model, {EXUDATES: logit, Finding.HAEMORRHAGES: red, Finding.DRUSEN: drusen})
    assert len(findings.spots(EXUDATES)) + len(findings.near_misses(EXUDATES)) + len(findings.spots(Finding.DRUSEN))


@given(st.sampled_from([Finding.MARKS, Finding.REFLECTIONS]), st.floats(0, 9))
def test_a_mark_or_reflection_is_outlined_and_never_an_exudate(model, artefact, logit):
    findings = found(model, {EXUDATES: logit, artefact: 12})
    assert len(findings.spots(artefact)) == 1
    assert len(findings.spots(EXUDATES)) == len(findings.near_misses(EXUDATES)) == 0


@pytest.mark.parametrize(
    ("colour", "is_plaque"), [((220, 190, 90), True), ((220, 190, 160), False), ((99,) * 3, False)]
)
def test_a_yellow_scar_is_a_possible_exudate(model, colour, is_plaque):
    pixels = VIEW.pixels.copy()
    pixels[300:500, 200:400] = colour
    findings = found(model, {Finding.SCARS: 95}, view=replace(VIEW, pixels=pixels))
    assert len(findings.near_misses(EXUDATES)) == is_plaque
    assert len(findings.spots(Finding.SCARS)) == (not is_plaque)


def test_a_scale_is_never_assumed(model):
    assert found(model, {}).has_scale and found(model, {}).disc_diameter == 120
    assert not found(model, {}, disc_present=0.1).has_scale
    assert not found(model, {}, disc_radius=20).has_scale  # a wide picture's disc, with a fovea where it usually is
    assert not found(model, {}, disc_radius=20, fovea=(648, 448)).has_scale


def test_a_picture_that_is_doubted_on_both_counts_is_declined():
    rng = np.random.default_rng(0)
    view = replace(VIEW, pixels=rng.integers((150, 60, 20), (200, 110, 60), VIEW.pixels.shape, np.uint8))
    assert flaw_of(view, fundus=6, one_field=3) is Flaw.FEATURELESS
    assert flaw_of(view, fundus=6, one_field=8) is flaw_of(view, fundus=9, one_field=3) is None
