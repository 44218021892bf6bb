import io
import struct
import subprocess
import sys
import zlib
from functools import partial
from pathlib import Path

import cv2
import jpeg_ls as jpeg_ls_codec
import numpy as np
import pillow_heif
import pydicom
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from pydicom import uid
from pydicom.encaps import encapsulate

from medvqa import MedVQAError
from medvqa.files import limits
from medvqa.files.limits import MAX_FILE_BYTES
from medvqa.files.photo import open_photo
from tests.photos import mangled, orientation, retina, saved

EYE = np.ascontiguousarray(retina()[20:180])
IMAGE = Image.fromarray(EYE)
YBR = np.asarray(IMAGE.convert("YCbCr"))
INDEXED = IMAGE.quantize()
PALETTE_PNG = saved(INDEXED, "PNG")
DEEP = EYE.astype(np.uint16) * 257


def tiff(*pages, **options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for page in pages:
            writer.write(page, photometric="rgb", **options)
    return file.getvalue()


def by_opencv(extension, pixels):
    return cv2.imencode(extension, pixels[..., ::-1])[1].tobytes()


def heic(image, **options):
    file = io.BytesIO()
    pillow_heif.from_pillow(image).save(file, quality=90, **options)
    return file.getvalue()


def dicom(pixel_data, colours="RGB", syntax=uid.ExplicitVRLittleEndian, **tags):
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.update(
        {
            "SOPClassUID": uid.OphthalmicPhotography8BitImageStorage,
            "SOPInstanceUID": "1.2.3",
            "PatientName": "Doe^Jane",
            "Rows": EYE.shape[0],
            "Columns": EYE.shape[1],
            "SamplesPerPixel": 3,
            "PhotometricInterpretation": colours,
            "PlanarConfiguration": 0,
            "BitsAllocated": 8,
            "BitsStored": 8,
            "PixelRepresentation": 0,
            "PixelData": encapsulate([pixel_data]) if syntax.is_compressed else pixel_data,
        }
        | tags
    )
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def jpeg_ls(pixels, colours="RGB", interleave=2, **tags):
    stored = pixels if interleave else np.ascontiguousarray(pixels.transpose(2, 0, 1))
    return dicom(
        bytes(jpeg_ls_codec.encode_array(stored, interleave_mode=interleave)), colours, uid.JPEGLSLossless, **tags
    )


def jpeg_2000(pixels):
    return cv2.imencode(".jp2", pixels[..., ::-1], [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000])[1].tobytes()


def imagej(pixels, axes="CYX", order=(0, 1, 2), **metadata):
    file = io.BytesIO()
    channels = pixels.transpose(2, 0, 1)[list(order)]
    tifffile.imwrite(
        file, channels, imagej=True, byteorder=">", metadata={"axes": axes, "mode": "composite", **metadata}
    )
    return file.getvalue()


def ramps(*colours):
    return [np.outer(colour, np.arange(256)).astype(np.uint8) for colour in colours]


def lossless_jpeg(pixels):
    """JPEG process 14 with the first predictor. Each difference's size has a five-bit Huffman code, itself."""
    samples = pixels.astype(int)
    predicted = np.full_like(samples, 128)
    predicted[:, 1:], predicted[1:, 0] = samples[:, :-1], samples[:-1, 0]
    codes = {0: "00000"}
    for step in range(1, 256):
        size = step.bit_length()
        codes[step], codes[-step] = f"{size:05b}{step:b}", f"{size:05b}{2**size - 1 - step:0{size}b}"
    bits = "".join(codes[step] for step in (samples - predicted).ravel().tolist())
    bits += "1" * (-len(bits) % 8)
    return b"".join(
        [
            b"\xff\xd8\xff\xc3" + struct.pack(">HBHHB", 17, 8, *pixels.shape) + b"\1\x11\0\2\x11\0\3\x11\0",
            b"\xff\xc4\0\x1c\0" + bytes([0, 0, 0, 0, 9] + [0] * 11) + bytes(range(9)),
            b"\xff\xda\0\x0c\3\1\0\2\0\3\0\1\0\0",
            int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0") + b"\xff\xd9",
        ]
    )


JPEG = saved(EYE, "JPEG", quality=95)
ADOBE_JPEG = JPEG[:2] + b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0\1" + JPEG[20:]
YBR_422 = np.dstack([YBR[:, ::2, 0], YBR[:, 1::2, 0], YBR[:, ::2, 1:]])
JP2_12_BIT = jpeg_2000(DEEP >> 4)
EXACT = {
    "png": saved(EYE, "PNG"),
    "png alpha": saved(IMAGE.convert("RGBA"), "PNG"),
    "png unused alpha": saved(np.dstack([EYE, 0 * EYE[..., 0]]), "PNG"),
    "png 16-bit": by_opencv(".png", DEEP),
    "png 12 of 16 bits": by_opencv(".png", DEEP >> 4),
    "tiff lzw": saved(EYE, "TIFF", compression="tiff_lzw"),
    "tiff 16-bit lzw": by_opencv(".tif", DEEP),
    "tiff 12 of 16 bits": tiff(DEEP >> 4),
    "tiff 16-bit deflate": tiff(DEEP, compression="zlib"),
    "tiff planar": tiff(EYE.transpose(2, 0, 1), planarconfig="separate"),
    "tiff 16-bit alpha": tiff(np.dstack([DEEP, np.full(EYE.shape[:2], 65535, np.uint16)])),
    "tiff thumbnail first": tiff(EYE[::4, ::4], EYE),
    "tiff 16-bit thumbnail first": tiff(DEEP[::4, ::4], DEEP),
    "tiff thumbnail last": tiff(EYE, EYE[::4, ::4]),
    "imagej composite": imagej(EYE),
    "imagej composite 12 of 16 bits": imagej(DEEP >> 4),
    "imagej composite in another order": imagej(EYE, order=(2, 0, 1), LUTs=ramps((0, 0, 1), (1, 0, 0), (0, 1, 0))),
    "jpeg 2000 16-bit": jpeg_2000(DEEP),
    "jpeg 2000 12 of 16 bits": JP2_12_BIT,
    "ppm 12 of 16 bits": by_opencv(".ppm", DEEP >> 4),
    "bmp": saved(EYE, "BMP"),
    "webp lossless": saved(EYE, "WEBP", lossless=True),
    "dicom": dicom(EYE.tobytes()),
    "dicom no preamble": dicom(EYE.tobytes())[132:],
    "dicom implicit": dicom(EYE.tobytes(), syntax=uid.ImplicitVRLittleEndian),
    "dicom planar": dicom(EYE.transpose(2, 0, 1).tobytes(), PlanarConfiguration=1),
    "dicom 12-bit": dicom((DEEP >> 4).tobytes(), BitsAllocated=16, BitsStored=12),
    "dicom lossless jpeg": dicom(lossless_jpeg(EYE), syntax=uid.JPEGLosslessSV1),
    "dicom jpeg-ls": jpeg_ls(EYE),
    "dicom jpeg-ls by line": jpeg_ls(EYE, interleave=1),
    "dicom jpeg-ls by channel": jpeg_ls(EYE, interleave=0),
    "dicom jpeg-ls 12-bit": jpeg_ls(DEEP >> 4, BitsAllocated=16, BitsStored=12),
    "dicom jpeg 2000 12 of 16 bits": dicom(
        JP2_12_BIT[JP2_12_BIT.index(b"jp2c") + 4 :], syntax=uid.JPEG2000Lossless, BitsAllocated=16, BitsStored=16
    ),
    "dicom jpeg 2000": dicom(saved(EYE, "JPEG2000", no_jp2=True, mct=1), "YBR_RCT", uid.JPEG2000Lossless),
}
LOSSY = {
    "jpeg": JPEG,
    "jpeg with a trailer": JPEG + b"motion photo",
    "jpeg progressive": saved(EYE, "JPEG", quality=95, progressive=True),
    "jpeg cmyk": saved(IMAGE.convert("CMYK"), "JPEG", quality=95),
    "jpeg with a phone's gain map": saved(EYE, "MPO", quality=95, save_all=True, append_images=[IMAGE.reduce(2)]),
    "webp": saved(EYE, "WEBP", quality=95),
    "heic": heic(IMAGE, thumbnails=[64]),
    "dicom ybr": dicom(YBR.tobytes(), "YBR_FULL"),
    "dicom ybr 422": dicom(YBR_422.tobytes(), "YBR_FULL_422"),
    "dicom jpeg": dicom(JPEG, "YBR_FULL_422", uid.JPEGBaseline8Bit),
    "dicom jpeg mislabelled rgb": dicom(JPEG, "RGB", uid.JPEGBaseline8Bit),
    "dicom adobe jpeg": dicom(ADOBE_JPEG, "YBR_FULL_422", uid.JPEGBaseline8Bit),
    "dicom rgb jpeg": dicom(saved(EYE, "JPEG", quality=95, keep_rgb=True), "RGB", uid.JPEGBaseline8Bit),
    "dicom jpeg-ls ybr": jpeg_ls(YBR, "YBR_FULL"),
    "dicom lossless ybr": dicom(lossless_jpeg(YBR), "YBR_FULL", uid.JPEGLosslessSV1),
}


def difference(photo, expected=EYE):
    assert photo.pixels.shape == expected.shape and photo.pixels.dtype == np.uint8
    assert photo.size == expected.shape[1::-1]
    return np.abs(photo.pixels.astype(int) - expected).mean()


@pytest.mark.parametrize("name", EXACT)
def test_lossless_files_give_the_same_pixels(name):
    assert difference(open_photo(EXACT[name])) == 0


@pytest.mark.parametrize("name", LOSSY)
def test_lossy_files_give_nearly_the_same_pixels(name):
    assert difference(open_photo(LOSSY[name])) < 2.5


@pytest.mark.parametrize("colour", [(65535,) * 3, (50000,) * 3, (65535, 65535, 0)])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("save", [tiff, jpeg_2000, partial(by_opencv, ".png")])
def test_a_label_does_not_decide_a_photos_depth(save, bits, colour):
    ink = cv2.putText(np.zeros(EYE.shape[:2], np.uint8), "Doe, J. OD", (2, 30), 0, 0.9, 255, 2, cv2.LINE_AA)
    ink[:12, :60] = 255
    opacity = ink[..., None] / 255
    labelled = ((DEEP >> 16 - bits) * (1 - opacity) + opacity * colour).round().astype(np.uint16)
    pixels = open_photo(save(labelled)).pixels
    assert np.array_equal(pixels[ink == 0], EYE[ink == 0]) and pixels[0, 0, 0] > 190


def test_a_dark_16_bit_photo_stays_dark():
    assert difference(open_photo(tiff((EYE // 8).astype(np.uint16) * 257)), EYE // 8) == 0


@pytest.mark.parametrize(
    ("tags", "eye"),
    [
        ({}, None),
        ({"ImageLaterality": "L"}, "left"),
        ({"Laterality": "R", "ImageLaterality": ""}, "right"),
        ({"Laterality": "R", "ImageLaterality": "L"}, "left"),
        ({"Laterality": "R", "ImageLaterality": "B"}, None),
    ],
)
def test_a_dicom_file_says_which_eye_it_shows(tags, eye):
    assert open_photo(dicom(EYE.tobytes(), **tags)).laterality == eye


def test_a_palette_file_gives_its_palettes_colours():
    colours = np.reshape(INDEXED.getpalette(), (-1, 3))[np.asarray(INDEXED)]
    assert difference(open_photo(PALETTE_PNG), colours) == 0


@pytest.mark.parametrize("number", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "HEIC", "16-bit TIFF", "16-bit PNG"])
def test_exif_orientation_is_applied_once(format, number):
    stored = IMAGE.copy()
    stored.info["exif"] = orientation(number).tobytes()
    if format == "HEIC":
        data = heic(IMAGE, exif=stored.info["exif"])
    elif format == "16-bit TIFF":
        data = tiff(DEEP, extratags=[(274, "H", 1, number)])
    elif format == "16-bit PNG":
        data = by_opencv(".png", DEEP)
        data = data[:33] + png_chunk(b"eXIf", stored.info["exif"][6:]) + data[33:]
    else:
        data = saved(EYE, format, exif=orientation(number), **({} if format == "TIFF" else {"quality": 95}))
    assert difference(open_photo(data), np.asarray(ImageOps.exif_transpose(stored))) < 2.5


def png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


@pytest.mark.parametrize("format", ["JPEG", "BMP"])
@pytest.mark.parametrize(("size", "reduced"), [((2900, 2799), (2900, 2799)), ((3001, 2801), (1501, 1401))])
def test_large_photos_are_reduced_by_a_power_of_two(format, size, reduced):
    data = saved(IMAGE.resize(size, Image.Resampling.NEAREST), format)
    photo = open_photo(data)
    assert (photo.size, photo.pixels.shape[1::-1]) == (size, reduced)
    assert open_photo(data, full_size=True).pixels.shape[1::-1] == size


def test_a_reduced_sideways_photo_has_its_upright_size():
    photo = open_photo(saved(Image.new("RGB", (3000, 2800)), "JPEG", exif=orientation(6)))
    assert (photo.size, photo.pixels.shape) == ((2800, 3000), (1500, 1400, 3))


def test_every_kind_of_source(tmp_path):
    path = tmp_path / "œil droit é.JPG"
    path.write_bytes(EXACT["dicom"])
    for source in (path, str(path), IMAGE, EYE, DEEP, EYE / 255, EYE.astype(np.int64), open_photo(EYE)):
        photo = open_photo(source)
        assert difference(photo) == 0 and not photo.pixels.flags.writeable


def test_a_callers_image_and_array_are_left_alone():
    image, array = Image.open(io.BytesIO(saved(Image.new("RGB", (2800, 2800)), "JPEG"))), EYE.copy()
    assert open_photo(image).pixels.shape == (1400, 1400, 3) and image.size == (2800, 2800)
    photo = open_photo(array)
    array[:] = 0
    assert difference(photo) == 0


def test_transparent_parts_are_black():
    pixels = np.full((4, 4, 4), 255, np.uint8)
    pixels[0, :, 3] = 0
    assert open_photo(saved(pixels, "PNG")).pixels[:, 0, 0].tolist() == [0, 255, 255, 255]


def test_greyscale_decodes_unclipped():
    grey = EYE[..., 0]
    inverted = dicom((255 - grey).tobytes(), "MONOCHROME1", SamplesPerPixel=1)
    for data in (saved(grey, "PNG"), saved(DEEP[..., 0], "PNG"), saved(DEEP[..., 0] >> 4, "TIFF"), inverted):
        assert difference(open_photo(data), np.dstack([grey] * 3)) == 0


def huge_png(side):
    return EXACT["png"][:8] + png_chunk(b"IHDR", struct.pack(">II5B", side, side, 8, 2, 0, 0, 0)) + EXACT["png"][33:]


REFUSED = {
    "is empty": [b""],
    "known format": [b"Doe, Jane"],
    "PDF": [b"%PDF-1.7"],
    "cut short": [
        *(data[: len(data) // 2] for data in (*EXACT.values(), *LOSSY.values(), PALETTE_PNG)),
        JPEG[:3000].ljust(3 * len(JPEG), b"\0"),
    ],
    "several frames": [
        tiff(EYE, EYE),
        imagej(EYE, axes="ZYX"),
        saved(EYE, "PNG", save_all=True, append_images=[ImageOps.mirror(IMAGE)]),
        dicom(EYE.tobytes() * 2, NumberOfFrames=2),
    ],
    "100 megapixels": [huge_png(10_001), huge_png(60_000), dicom(b"00", Rows=20_000, Columns=20_000)],
    "channel by channel": [tiff(DEEP.transpose(2, 0, 1), planarconfig="separate")],
    "JPEG 2000's limit": [dicom(b"00", syntax=uid.JPEG2000, Rows=8_000, Columns=8_000)],
    "aren't red, green and blue": [imagej(EYE, LUTs=ramps((0, 1, 1), (1, 0, 1), (1, 1, 0)))],
    "deflate": [dicom(EYE.tobytes(), syntax=uid.DeflatedExplicitVRLittleEndian)],
    "shaped": [np.zeros((3, 9, 9)), np.zeros(9)],
    "no pixels": [np.zeros((0, 9, 3))],
    "not found": [Path("Doe.jpg"), "Doe\0.jpg"],
    "is a folder": [Path()],
    "not NoneType": [None],
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_cause_and_not_the_patient(cause):
    for source in REFUSED[cause]:
        with pytest.raises(MedVQAError, match=cause) as refusal:
            open_photo(source)
        assert "Doe" not in str(refusal.value)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's record of peak memory")
def test_the_largest_photo_opens_quietly_in_bounded_memory(tmp_path):
    width, height, rows = 11_000, 9_000, zlib.compressobj(1)
    row = b"\0" + np.full((width, 3), (3000, 1500, 700), ">u2").tobytes()
    content = b"".join(rows.compress(row) for _ in range(height)) + rows.flush()
    chunks = {b"IHDR": struct.pack(">II5B", width, height, 16, 2, 0, 0, 0), b"IDAT": content, b"IEND": b""}
    (tmp_path / "large.png").write_bytes(EXACT["png"][:8] + b"".join(map(png_chunk, chunks, chunks.values())))
    script = (
        "import sys; from medvqa.files.photo import open_photo; print(*open_photo(sys.argv[1]).pixels[0, 0]);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    command = [sys.executable, "-c", script, tmp_path / "large.png"]
    run = subprocess.run(command, capture_output=True, text=True, check=True, cwd=Path(__file__).parents[2])
    colour, peak_kb = run.stdout.splitlines()
    assert (colour, run.stderr) == ("187 93 44", "") and int(peak_kb) < 1.5e6  # which leaves room for the model


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", ["PNG", "TIFF", "JPEG"])
def test_pillows_lower_limit_gives_no_warning(monkeypatch, format):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", EYE[..., 0].size - 1)
    monkeypatch.setattr(limits, "LARGE_PIXELS", 1)
    assert difference(open_photo(saved(EYE, format, **({"quality": 95} if format == "JPEG" else {})))) < 2.5


def test_a_file_over_the_limit_is_not_read(tmp_path):
    with (tmp_path / "large.tif").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(MedVQAError, match="limit of 150 MB"):
        open_photo(tmp_path / "large.tif")


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=400)
@given(mangled([*EXACT.values(), *LOSSY.values(), PALETTE_PNG]) | st.binary(max_size=200))
def test_a_mangled_file_decodes_or_is_refused(data):
    try:
        photo = open_photo(data)
    except MedVQAError:
        return
    assert photo.pixels.dtype == np.uint8 and photo.pixels.shape[2] == 3 and photo.pixels.size
