"""The picture in a DICOM file. No tag is read but those that describe the pixels, and which eye it is."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pydicom
from PIL import Image
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels import apply_color_lut, get_decoder, pixel_array

from medvqa.errors import MedVQAError
from medvqa.files.limits import damaged, room_for, several_frames
from medvqa.files.picture_formats import decoded_deep_colour, has_deep_colour, identified
from medvqa.files.pixel_formats import eight_bit, picture_of_array

FILE_META_BYTES = 1024
JPEG_LS_FRAME_HEADER = b"\xff\xf7"
LOSSLESS_JPEG = (uid.JPEGLossless, uid.JPEGLosslessSV1)
JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, *LOSSLESS_JPEG)
PLAIN = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.RLELossless)
EYES = {"L": "left", "R": "right", "OS": "left", "OD": "right"}


@contextmanager
def opened_dicom(data: bytes) -> Iterator[tuple[Image.Image, str | None]]:
    """Yield the file's one picture, to decode within the block, and its laterality: "left", "right" or None."""
    if uid.DeflatedExplicitVRLittleEndian.encode() in data[:FILE_META_BYTES]:  # pydicom inflates without a limit
        raise _unsupported("deflate")
    dataset = pydicom.dcmread(io.BytesIO(data), force=True)
    if "PixelData" not in dataset:
        raise MedVQAError("The DICOM file holds no picture: it is a report or an index, or it was cut short.")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise several_frames("DICOM")
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    is_jpeg_2000 = dataset.file_meta.TransferSyntaxUID in uid.JPEG2000TransferSyntaxes
    with room_for(dataset.Columns, dataset.Rows, "photo", is_jpeg_2000=is_jpeg_2000):
        yield _picture(dataset), _laterality(dataset)


def _laterality(dataset: pydicom.Dataset) -> str | None:
    """The picture's own tag comes first: its series may hold both eyes."""
    written = dataset.get("ImageLaterality") or dataset.get("Laterality")
    return EYES.get(str(written).strip().upper())


def _picture(dataset: pydicom.Dataset) -> Image.Image:
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in JPEG or syntax in uid.JPEG2000TransferSyntaxes:
        return _decompress(dataset)
    if syntax in uid.JPEGLSTransferSyntaxes:
        if "pyjpegls" not in get_decoder(syntax).available_plugins:
            raise MedVQAError("The DICOM file uses JPEG-LS, so run `pip install pyjpegls`, or export it uncompressed.")
        _check_jpeg_ls_size(dataset)
    elif syntax not in PLAIN:
        raise _unsupported("a video or private")
    samples = pixel_array(dataset, index=0, raw=True, decoding_plugin="pyjpegls" if syntax not in PLAIN else "")
    return _picture_of_samples(samples, dataset)


def _check_jpeg_ls_size(dataset: pydicom.Dataset) -> None:
    """The decoder trusts the size in the compressed data, not the one in the tags that the limit was checked on."""
    frame = get_frame(dataset.PixelData, 0, number_of_frames=1)
    *_, rows, columns, channels = struct.unpack_from(">HHBHHB", frame, frame.index(JPEG_LS_FRAME_HEADER))
    if (rows, columns, channels) != (dataset.Rows, dataset.Columns, dataset.SamplesPerPixel):
        raise damaged("photo")


def _decompress(dataset: pydicom.Dataset) -> Image.Image:
    """Decode with Pillow directly: pydicom's plug-in converts some YBR twice, and GDCM aborts on damaged data."""
    syntax, colours = dataset.file_meta.TransferSyntaxUID, dataset.PhotometricInterpretation
    if syntax in JPEG and dataset.BitsStored > 8:
        raise _unsupported("12- or 16-bit JPEG")
    frame = get_frame(dataset.PixelData, 0, number_of_frames=1)
    image = identified(frame, "photo")
    if image.format != ("JPEG" if syntax in JPEG else "JPEG2000") or image.size != (dataset.Columns, dataset.Rows):
        raise damaged("photo")
    if has_deep_colour(frame, image):
        return decoded_deep_colour(frame, image, "photo")
    if image.mode != "RGB":
        return _picture_of_samples(np.asarray(image), dataset)
    if image.format == "JPEG":
        states_its_colours = "jfif" in image.info or "adobe_transform" in image.info
        if syntax not in LOSSLESS_JPEG and (states_its_colours or colours != "RGB"):
            return image
        image.tile = [image.tile[0]._replace(args=("RGB", "RGB"))]  # the components as stored, not taken for YCbCr
    return _in_rgb(image, dataset)


def _in_rgb(image: Image.Image, dataset: pydicom.Dataset) -> Image.Image:
    """Pillow converts YBR in bytes, where pydicom would take floats of several times the picture's size."""
    is_ybr = dataset.PhotometricInterpretation.startswith("YBR_FULL")
    return Image.merge("YCbCr", image.split()).convert("RGB") if is_ybr else image


def _picture_of_samples(samples: np.ndarray, dataset: pydicom.Dataset) -> Image.Image:
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        samples = apply_color_lut(samples, dataset)
    elif dataset.PhotometricInterpretation == "MONOCHROME1":
        samples = 255 - eight_bit(samples)
    return _in_rgb(picture_of_array(samples, "photo"), dataset)


def _unsupported(compression: str) -> MedVQAError:
    return MedVQAError(
        f"The DICOM file uses {compression} compression, so export it uncompressed, or as JPEG or JPEG 2000."
    )
