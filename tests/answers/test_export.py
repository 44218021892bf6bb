"""Taking the findings out: masks, records, measurements, the picture, and notebooks."""

import dataclasses
import gc
import io
import json
import pickle
import weakref
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor

from medvqa.answers.answer import Answer
from medvqa.answers.measurements import COLUMNS
from medvqa.answers.query import LESIONS
from medvqa.answers.reading import Reading
from medvqa.errors import MedVQAError
from medvqa.files.idrid import read_idrid
from medvqa.findings import Correction
from medvqa.overlay import draw_overlay, layers_of
from medvqa.retina.quality import Flaw
from medvqa.retina.view import VIEW_PX
from tests.answers.scenes import DD, PHOTO_SIZE, at, blob, in_photo, obscured, scene
from train.data.protocol import read_marks

EYE = scene(hard_exudates=[(-1.5, 0.3, 0.25), (0.5, 0, 0.015)], drusen=[(0, -1)], **obscured(blob(2, 2, 0.5)))


def test_a_mask_lies_where_its_lesion_does_in_the_photo():
    mask = EYE.mask("hard exudates")
    assert (mask.shape, mask.dtype) == (PHOTO_SIZE[::-1], bool)
    rows, columns = np.nonzero(mask[:, :900])
    assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx(in_photo(-1.5, 0.3), abs=0.3)
    assert len(rows) == pytest.approx(np.pi * (0.25 * 2 * DD) ** 2, rel=0.02)
    assert EYE.mask("unreadable")[tuple(map(int, in_photo(2, 2)))[::-1]]
    assert [name for name in EYE.mask_names if EYE.mask(name).any()] == ["hard_exudates", "drusen", "unreadable"]


def test_records_and_measurements_are_plain_values_in_the_photos_pixels():
    large, small = sorted(EYE.lesions("Hard Exudates"), key=lambda record: -record["area_px"])
    assert (large["x"], large["y"]) == pytest.approx(in_photo(-1.5, 0.3), abs=0.3)
    assert large["right"] - large["left"] == pytest.approx(0.5 * 2 * DD, abs=4)
    assert (large["area_da"], large["subfield"], small["subfield"]) == (0.25, "outer temporal", "inner nasal")
    row = EYE.measurements()
    assert tuple(row) == COLUMNS and json.loads(json.dumps([row, large])) == [row, large]
    assert (row["fovea_x"], row["fovea_y"], row["disc_diameter_px"]) == (*in_photo(0, 0), 2 * DD)
    assert (row["eye"], row["dme_grade"], row["hard_exudates_count_inner_nasal"]) == ("right", 2, 1)


def test_exports_follow_corrections():
    corrected = EYE.corrected(Correction("dismiss lesion", *in_photo(0.5, 0), "hard exudates"))
    row = corrected.measurements()
    assert (row["corrected"], row["dme_grade"], len(corrected.lesions("exudates"))) == (True, 1, 1)
    assert not corrected.mask("hard exudates")[:, 900:].any()


def test_what_cannot_be_exported_is_named():
    flawed = replace(EYE, findings=None, flaw=Flaw.SMALL)
    assert tuple(flawed.measurements()) == COLUMNS and flawed.measurements()["hard_exudates_count"] is None
    for call, cause in [
        (lambda: flawed.mask("hard exudates"), "too small"),
        (lambda: EYE.mask("vessels"), "isn't known"),
        (lambda: scene(kinds=LESIONS).lesions("drusen"), "doesn't find drusen"),
    ]:
        with pytest.raises(MedVQAError, match=cause):
            call()


def test_a_reading_without_findings_raises_our_own_error():
    @dataclasses.dataclass(frozen=True, eq=False)
    class Plain(Reading):
        def _answer(self, question, region):
            return Answer("1", 0.8, None, "", "DME risk grade 1.")

    reading = Plain(PHOTO_SIZE, EYE.view, None)
    assert repr(reading) == "<Reading of a 2000 × 1800 photo: DME risk grade 1>" and reading._repr_png_()
    for call in (lambda: reading.corrected(Correction("move disc", 1, 1)), reading.measurements):
        with pytest.raises(MedVQAError, match="paper's model"):
            call()


def test_a_circle_is_three_numbers():
    x, y = in_photo(0.5, 0)
    for region in ((x, y, 30), [x, y, 30], np.array([x, y, 30]), (np.int64(x), np.float32(y), 30)):
        assert EYE.ask("count of=hard_exudates", region) == EYE.ask("count of=hard_exudates", f"circle:{x},{y},30")
    for region in ((x, y), ("a", "b", "c"), (x, y, -1), 5):
        with pytest.raises(MedVQAError, match="circle"):
            EYE.ask("count of=hard_exudates", region)


def test_the_picture_has_a_scale_bar_and_a_caption_and_leaves_small_lesions_in_sight():
    answer = EYE.ask("grade")
    picture = np.asarray(draw_overlay(EYE, answer))
    column, row = map(int, at(0.5, 0))
    assert (picture[row - 2 : row + 2, column - 2 : column + 2] == EYE.view.pixels[row, column]).all()
    assert (picture[VIEW_PX - 16] == 255).all(1).sum() == DD
    assert (picture[row - 30 : row - 8, column + 8 : column + 40] == 255).all(2).any() or (
        picture[row + 8 : row + 30, column + 8 : column + 40] == 255
    ).all(2).any()  # the arrow
    for layer in layers_of(EYE, answer):
        assert (picture[VIEW_PX:] == ImageColor.getrgb(layer.colour)).all(2).any()  # the legend
    assert len(np.asarray(draw_overlay(EYE, EYE.ask("describe")))) > len(picture) > VIEW_PX


def test_they_print_briefly_and_display_as_the_picture():
    answer = EYE.ask("presence of=drusen")
    assert repr(EYE) == "<Reading of a 2000 × 1800 photo: right eye, DME risk grade 2>"
    assert repr(answer).startswith("<Answer 'yes', confidence 99%: Are there drusen in this photo? Yes")
    assert all(Image.open(io.BytesIO(shown._repr_png_())).width == VIEW_PX for shown in (EYE, answer))
    assert pickle.loads(pickle.dumps(answer)) == answer


def test_a_reading_is_freed_without_the_cycle_collector():
    reading = scene(hard_exudates=[(1, 1)])
    gc.disable()
    try:
        repr(reading), reading.measurements(), layers_of(reading, reading.ask("describe"))
        findings = weakref.ref(reading.findings)
        del reading
        assert findings() is None
    finally:
        gc.enable()


def test_masks_match_idrids_marks_at_full_size(model, data):
    photos = [photo for photo in read_idrid(data / "idrid") if photo.masks and photo.split == "val"][:3]
    shared = total = 0
    for photo in photos:
        mask, marks = model.read(photo.path).mask("hard exudates"), read_marks(photo.masks[LESIONS[0]])
        shared, total = shared + (mask & marks).sum(), total + mask.sum() + marks.sum()
    assert 2 * shared / total > 0.65
