from dataclasses import replace

import numpy as np
import pytest
from PIL import ImageColor

from medvqa.answers.query import Finding
from medvqa.findings import CERTAIN, MAP_PX
from medvqa.teaching import steps
from medvqa.teaching.cases import EXAMPLES


@pytest.fixture(scope="module")
def reading(model):
    return model.read(EXAMPLES[0].path)


def test_the_maps_show_lesions_and_unreadable_parts_where_they_are(reading):
    margin = np.full((MAP_PX, MAP_PX), -CERTAIN, np.float32)
    margin[100:110, 300:310] = CERTAIN
    findings = replace(reading.findings, margins={Finding.HARD_EXUDATES: margin}, readability=-margin)
    lesions = steps.lesion_map(reading.view, findings, {Finding.HARD_EXUDATES: "#00e5ff"})
    assert lesions[105, 305].tolist() == pytest.approx(ImageColor.getrgb("#00e5ff"), abs=1)
    assert len(set(lesions[305, 105])) == 1, "elsewhere it is grey"
    red, _, blue = steps.readability_map(reading.view, findings).transpose(2, 0, 1)
    assert red[105, 305] > blue[105, 305] and red[305, 105] < blue[305, 105]


def test_a_model_without_a_readability_map_is_not_given_one(reading):
    findings = replace(reading.findings, readability=np.full((MAP_PX, MAP_PX), CERTAIN, np.float32))
    assert steps.readability_map(reading.view, findings) is None
