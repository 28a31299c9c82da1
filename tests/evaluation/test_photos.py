import struct
import zlib

import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

from enginesmith.base.errors import UsageError
from enginesmith.base.files import files_under
from enginesmith.evaluation import photos
from enginesmith.store.cache import Store

STEPS = {"mean": [0.0], "scale": 1.0, "channels": "RGB", "resize": "stretch"}
INPUT = {"shape": [16, 16, 3], "layout": "NHWC", "dtype": "uint8"}
RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)
GREY = np.dstack([RAMP] * 3)
COLOUR = np.dstack([RAMP, RAMP.T, 255 - RAMP])


def read(path):
    return photos.prepare(path, photos.Preparation.of(INPUT, STEPS)).astype(int)


@pytest.mark.parametrize(
    "name", ["a.jfif", "a.JPE", "a.avif", "a.gif", "a.jp2", "a.tga", "a.qoi", "a.pnm", "a.pcx", "a.webp"]
)
def test_every_format_of_pillow_is_found_and_read(tmp_path, name):
    Image.fromarray(GREY).save(tmp_path / name)
    assert photos.find(tmp_path) == [tmp_path / name]
    assert np.abs(read(tmp_path / name) - GREY).mean() < 4


def test_a_photo_is_known_by_its_content_and_other_files_are_named(tmp_path, caplog):
    caplog.set_level("INFO")
    Image.fromarray(GREY).save(tmp_path / "frame.0001", "PNG")
    (tmp_path / "labels.txt").write_text("cat")
    (tmp_path / "net.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    assert photos.find(tmp_path) == [tmp_path / "frame.0001"]
    assert "labels.txt, net.h5" in caplog.text


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        *(("uint16", 0, 2**bits - 1) for bits in (8, 10, 12, 14, 16)),
        *(("int32", 0, 2**bits - 1) for bits in (8, 12, 16, 20, 31)),
        ("int32", -1024, 3071),
        *(("float32", 0, white) for white in (0.001, 1, 1.02, 255, 65535)),
        ("float32", -1, 1),
    ],
)
def test_deep_grey_keeps_its_contrast(tmp_path, dtype, black, white):
    Image.fromarray((black + RAMP / 255 * (white - black)).astype(dtype)).save(tmp_path / "a.tif")
    assert np.abs(read(tmp_path / "a.tif") - GREY).max() <= 1


def write_tiff(path, values, compression=1):
    content = zlib.compress(values.tobytes()) if compression == 8 else values.tobytes()
    channels = values.size // 256
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags.update({256: 16, 257: 16, 258: (values.itemsize * 8,) * channels, 259: compression, 262: 1 + (channels > 1)})
    tags.update({273: 0, 277: channels, 278: 16, 279: len(content)})
    with open(path, "wb") as file:
        tags.save(file)
        file.write(content)


def write_png(path, values):
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 16, 16, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_colour_keeps_its_contrast(tmp_path, bits):
    values = np.round(COLOUR / 255 * (2**bits - 1)).astype("<u2")
    write_png(tmp_path / "a.png", values)
    write_tiff(tmp_path / "plain.tif", values)
    write_tiff(tmp_path / "deflated.tif", values, compression=8)
    (tmp_path / "a.ppm").write_bytes(b"P6 16 16 65535\n" + values.astype(">u2").tobytes())
    assert [np.array_equal(read(path), COLOUR) for path in photos.find(tmp_path)] == [True] * 4


def test_unsigned_32_bits_do_not_wrap(tmp_path):
    write_tiff(tmp_path / "a.tif", RAMP.astype("<u4") * 0x01010101)
    assert np.array_equal(read(tmp_path / "a.tif"), GREY)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_black_drawing_on_a_transparent_ground_is_seen(tmp_path, mode):
    drawing = Image.new("RGBA", (16, 16))
    drawing.putpixel((0, 0), (0, 0, 0, 255))
    drawing.convert(mode).save(tmp_path / "a.png")
    assert read(tmp_path / "a.png")[0, :2, 0].tolist() == [0, 255]


def test_what_cannot_be_read_is_named(tmp_path):
    Image.fromarray(np.full((2, 2), np.nan, np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(UsageError, match=r"a\.tif .*NaN"):
        read(tmp_path / "a.tif")
    (tmp_path / "IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(UsageError, match=r"IMG_1\.HEIC is in a format that cannot be read"):
        photos.find(tmp_path)
    (tmp_path / "cats").symlink_to("unmounted")
    with pytest.raises(UsageError, match="cats is a link that leads nowhere"):
        photos.find(tmp_path)


def test_linked_folders_are_read_once_and_are_in_the_digest(tmp_path):
    for name in ("set/own/a.png", "elsewhere/b.png", "unrelated/c.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        Image.fromarray(GREY).save(tmp_path / name)
    links = {"set/alias": "own", "set/linked": "../elsewhere", "set/up": "..", "elsewhere/back": "../set"}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    folder = tmp_path / "set"
    assert photos.find(folder) == list(files_under(folder).values()) == [folder / "linked/b.png", folder / "own/a.png"]
    before = Store().digest(folder)
    Image.fromarray(COLOUR).save(tmp_path / "elsewhere/b.png")
    assert Store().digest(folder) != before


def test_whole_numbers_do_not_wrap():
    with pytest.raises(UsageError, match="uint8 cannot hold"):
        photos.Preparation.of(INPUT, STEPS | {"mean": [127.5]}).normalise(GREY)
