import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from medvqa.networks.lesions import CHANNELS
from train.grounded.vision.crops import CROP_PX, EXUDATES, TARGET_PX, Crop, defocus


@given(st.integers(0, 10_000))
def test_a_lesion_that_is_blurred_away_is_not_taught_but_the_clear_retina_is(seed):
    contrast = np.zeros((CROP_PX, CROP_PX, 3), np.float32)
    target = np.zeros((TARGET_PX, TARGET_PX, len(CHANNELS)), np.float32)
    contrast[100:104, 100:104], target[50:52, 50:52, EXUDATES] = 3, 1
    crop = Crop(contrast, None, None, target, np.ones_like(target), 1)
    defocus(crop, np.random.default_rng(seed))
    assume(crop.contrast.max() < 1.5)
    assert not crop.known[50:52, 50:52, EXUDATES].any()
    assert crop.known[:30].all()
