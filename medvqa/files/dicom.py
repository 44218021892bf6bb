"""The picture in a DICOM file. No tag is read but those that describe the pixels, and which eye it is."""

import io

import numpy as np
import pydicom
from PIL import Image
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels import apply_color_lut, pixel_array

from medvqa.errors import MedVQAError
from medvqa.files.limits import check_pixels, damaged
from medvqa.files.pixel_formats import eight_bit, picture_of_array, several_frames

LOSSLESS_JPEG = (uid.JPEGLossless, uid.JPEGLosslessSV1)
JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, *LOSSLESS_JPEG)
PLAIN = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.RLELossless)


EYES = {"L": "left", "R": "right", "OS": "left", "OD": "right"}


def open_dicom(data: bytes) -> tuple[Image.Image, str | None]:
    """The file's one picture, and its laterality: "left", "right", or None if the file doesn't name one eye."""
    if uid.DeflatedExplicitVRLittleEndian.encode() in data[:1024]:  # pydicom would inflate it without a limit
        raise _unsupported("deflate")
    dataset = pydicom.dcmread(io.BytesIO(data), force=True)
    return _picture(dataset), _laterality(dataset)


def _laterality(dataset: pydicom.Dataset) -> str | None:
    """The picture's own tag comes first: its series may hold both eyes."""
    written = dataset.get("ImageLaterality") or dataset.get("Laterality")
    return EYES.get(str(written).strip().upper())


def _picture(dataset: pydicom.Dataset) -> Image.Image:
    if "PixelData" not in dataset:
        raise MedVQAError("The DICOM file holds no picture: it is a report or an index, or it was cut short.")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise several_frames("DICOM")
    check_pixels(dataset.Columns, dataset.Rows, "photo")
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in PLAIN:
        return _picture_of_samples(pixel_array(dataset, index=0), dataset)
    if syntax in JPEG or syntax in uid.JPEG2000TransferSyntaxes:
        return _decompress(dataset)
    raise _unsupported("JPEG-LS" if syntax in uid.JPEGLSTransferSyntaxes else "a video or private")


def _decompress(dataset: pydicom.Dataset) -> Image.Image:
    """Decode with Pillow directly: pydicom's plug-in converts some YBR twice, and GDCM aborts on damaged data."""
    syntax, colours = dataset.file_meta.TransferSyntaxUID, dataset.PhotometricInterpretation
    if syntax in JPEG and dataset.BitsStored > 8:
        raise _unsupported("12- or 16-bit JPEG")
    frame = get_frame(dataset.PixelData, 0, number_of_frames=1)
    image = Image.open(io.BytesIO(frame), formats=("JPEG", "JPEG2000"))
    if image.size != (dataset.Columns, dataset.Rows):
        raise damaged("photo")
    if image.mode != "RGB":
        return _picture_of_samples(np.asarray(image), dataset)
    if image.format == "JPEG":
        states_its_colours = "jfif" in image.info or "adobe_transform" in image.info
        if syntax not in LOSSLESS_JPEG and (states_its_colours or colours != "RGB"):
            return image
        image.tile = [image.tile[0]._replace(args=("RGB", "RGB"))]  # the components as stored, not taken for YCbCr
    return Image.merge("YCbCr", image.split()).convert("RGB") if colours.startswith("YBR_FULL") else image


def _picture_of_samples(samples: np.ndarray, dataset: pydicom.Dataset) -> Image.Image:
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        samples = apply_color_lut(samples, dataset)
    elif dataset.PhotometricInterpretation == "MONOCHROME1":
        samples = 255 - eight_bit(samples)
    return picture_of_array(samples, "photo")


def _unsupported(compression: str) -> MedVQAError:
    return MedVQAError(
        f"The DICOM file uses {compression} compression, so export it uncompressed, or as JPEG or JPEG 2000."
    )
