import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medvqa.answers.query import Finding
from medvqa.files.photo import open_photo
from medvqa.teaching.camera import another_eye
from medvqa.teaching.grades import Grade, grade_by_rule
from medvqa.teaching.simulated_cases import SIMULATED_CASES, SimulatedCase, drawn
from medvqa.teaching.simulation import SimulatedRetina, healthy_pixels


@pytest.mark.parametrize("case", SIMULATED_CASES, ids=lambda case: case.title)
def test_a_case_shows_what_its_reference_says(case):
    pixels, retina = drawn(case.eye, np.random.default_rng(case.seed))
    nearest = retina.nearest_exudate_dd()
    assert nearest == pytest.approx(case.eye.nearest_dd, abs=0.03)
    assert (retina.disc[0] > retina.fovea[0]) == (case.eye.side == "right")
    assert retina.mask(Finding.DRUSEN).any() == case.eye.drusen
    assert retina.mask(Finding.HAEMORRHAGES).any() == bool(case.eye.haemorrhages)
    if case.reference is not Grade.UNGRADABLE:
        assert grade_by_rule(nearest) is case.reference
        exudates = retina.mask(Finding.HARD_EXUDATES)
        assert (pixels[exudates, 0] > 0).sum() >= 0.8 * exudates.sum(), "they lie in the field"


def test_the_cases_vary_and_only_the_retina_tells_the_grade():
    assert len(SIMULATED_CASES) >= 24
    assert all(case.simulated for case in SIMULATED_CASES)
    assert set(Counter(case.reference for case in SIMULATED_CASES[:10])) == set(Grade)
    for grade in Grade:
        eyes = [case.eye for case in SIMULATED_CASES if case.reference is grade]
        assert {eye.side for eye in eyes} == {"left", "right"}
        assert len({eye.colour for eye in eyes}) >= 4
        assert any(eye.haemorrhages for eye in eyes)
    near_circle = [case.reference for case in SIMULATED_CASES if abs(case.eye.nearest_dd - 1) < 0.2]
    assert Counter(near_circle) == {Grade.ONE: 3, Grade.TWO: 3}


def test_a_case_is_the_same_every_time():
    case = SIMULATED_CASES[0]
    assert SimulatedCase(case.title, case.eye, case.seed).source == case.source
    assert SimulatedCase(case.title, case.eye, case.seed + 1).source != case.source
    pixels, mask = open_photo(case.source).pixels, case.exudate_mask()
    assert pixels[mask, 1].mean() > 1.25 * np.median(pixels[..., 1]), "the mask lies on the yellow spots"


def test_the_model_finds_the_landmarks_where_the_simulation_has_them(model):
    retina = another_eye(np.random.default_rng(0), right=True)
    reading = model.read(retina.rgb())
    for found, known in ((reading.findings.fovea, retina.fovea), (reading.findings.disc, retina.disc)):
        assert math.dist(reading.view.frame.to_photo(*found), known) < 0.15 * retina.disc_diameter


@settings(max_examples=25)
@given(st.tuples(*[st.floats(-200, 600)] * 2), st.sampled_from(["exudates", "drusen", "haemorrhage", "microaneurysm"]))
def test_a_lesion_anywhere_stays_local_and_off_the_border(centre, kind):
    small = healthy_pixels()[::4, ::4]
    retina = SimulatedRetina.healthy(small)
    getattr(retina, f"add_{kind}")(centre, np.random.default_rng(0))
    rows, columns = np.nonzero((retina.rgb() != small).any(axis=2))
    assert (np.hypot(columns - centre[0], rows - centre[1]) < 0.6 * retina.disc_diameter).all()
    assert (small[rows, columns, 0] > 20).all()
