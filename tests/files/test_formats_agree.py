"""However a clinic saves a photo, the shipped model gives it the answers of the clean JPEG."""

import io

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image
from pydicom.dataset import Dataset
from pydicom.pixels import convert_color_space
from pydicom.uid import SecondaryCaptureImageStorage

from medvqa.answers.reading import GRADE_QUESTION
from medvqa.files.photo import open_photo
from medvqa.teaching.cases import EXAMPLES
from tests.photos import orientation, saved


def dicom(pixels):
    data = Dataset()
    data.SOPClassUID = SecondaryCaptureImageStorage
    data.set_pixel_data(convert_color_space(pixels, "RGB", "YBR_FULL"), "YBR_FULL", 8)
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def heic(pixels):
    picture = pillow_heif.from_pillow(Image.fromarray(pixels))
    picture.save(file := io.BytesIO(), quality=70, enc_params={"preset": "ultrafast"})
    return file.getvalue()


def white_border(pixels):
    border = cv2.dilate((cv2.medianBlur(pixels[..., 0].copy(), 5) < 25).astype(np.uint8), np.ones((5, 5), np.uint8))
    return saved(np.where(border[..., None], np.uint8(255), pixels), "PNG", compress_level=0)


def screenshot(pixels):
    screen = np.pad(pixels, ((160, 60), (420, 200), (0, 0)), constant_values=236)
    screen[:70] = (40, 70, 130)
    return saved(
        cv2.putText(screen, "Viewer: DOE, Jane", (20, 130), cv2.FONT_HERSHEY_SIMPLEX, 1.2, (0, 0, 0), 2), "BMP"
    )


SAVERS = {
    "sideways progressive": lambda p: saved(
        np.rot90(p).copy(), "JPEG", quality=95, progressive=True, exif=orientation(6)
    ),
    "CMYK": lambda pixels: saved(Image.fromarray(pixels).convert("CMYK"), "JPEG", quality=95),
    "16-bit TIFF": lambda pixels: cv2.imencode(".tif", pixels[..., ::-1].astype(np.uint16) * 257)[1].tobytes(),
    "WebP": lambda pixels: saved(pixels, "WEBP", quality=90, method=0),
    "HEIC": heic,
    "YBR DICOM": dicom,
    "white border": white_border,
    "screenshot": screenshot,
}


def answers(reading):
    return [
        reading.ask(question).value
        for question in (GRADE_QUESTION, "Which eye is this?", "Any exudates in the macula?")
    ]


@pytest.fixture(scope="module", params=["simulated grade 1", "IDRiD_001", "IDRiD_200"])
def clean(request, model):
    path = EXAMPLES[1].path
    if request.param.startswith("IDRiD"):
        path = next(request.getfixturevalue("data").glob(f"idrid/B*/1*/a*/{request.param}.jpg"))
    return open_photo(path).pixels, answers(model.read(path))


@pytest.mark.parametrize("name", SAVERS)
def test_the_same_answers(model, clean, name):
    pixels, expected = clean
    assert None not in expected
    assert answers(model.read(SAVERS[name](pixels))) == expected
