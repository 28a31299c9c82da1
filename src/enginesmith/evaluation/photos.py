"""Finding photos, reading them as 8-bit pixels, and preparing those for a model's input."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, TiffImagePlugin

from enginesmith.base import files, progress
from enginesmith.base.errors import UsageError

type Pixels = NDArray[np.uint8]

# Pillow knows these by name, but they hold no photo, or only another program decodes them.
NOT_PHOTOS = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
# Photos that Pillow does not decode: phones', cameras' raw files, and scientific ones.
UNSUPPORTED = {
    ".heic", ".heics", ".heif", ".hif", ".jxl", ".jxr", ".bpg", ".exr", ".hdr", ".pam", ".dcm", ".dicom",
    ".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".raw", ".rw2", ".srw",
}  # fmt: skip
# The values that stand for white, in files whose samples are wider than 8 bits.
WHITE_LEVELS = [2**bits - 1 for bits in (1, 8, 10, 12, 14, 16, 24, 31, 32)]
NEARLY_BLACK = 1 / 16
UNREADABLE = OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError


class Preparation(NamedTuple):
    """How one of a model's inputs wants an image."""

    height: int
    width: int
    channels: int
    is_planar: bool
    is_bgr: bool
    is_padded: bool
    mean: NDArray[np.float32]
    scale: NDArray[np.float32]
    dtype: str

    @staticmethod
    def fits(entry: Mapping[str, Any]) -> bool:
        """Whether this input of a signature is one grey or colour image."""
        return len(entry["shape"]) == 3 and entry["shape"][0 if entry["layout"] == "NCHW" else 2] in (1, 3)

    @classmethod
    def of(cls, entry: Mapping[str, Any], steps: Mapping[str, Any]) -> Self:
        """For an input that `fits`, with a recipe's `preprocessing`."""
        shape, is_planar = entry["shape"], entry["layout"] == "NCHW"
        height, width, channels = (*shape[1:], shape[0]) if is_planar else shape
        if len(steps["mean"]) > channels:
            raise UsageError("engine.preprocessing has three means, and the model takes grey images. Give one.")
        mean = np.array(steps["mean"], np.float32).reshape((-1, 1, 1) if is_planar else -1)
        is_bgr, is_padded = steps["channels"] == "BGR", steps["resize"] == "pad"
        scale = np.array(steps["scale"], np.float32)
        return cls(height, width, channels, is_planar, is_bgr, is_padded, mean, scale, entry["dtype"])

    def normalise(self, pixels: Pixels) -> NDArray[Any]:
        """The input's values for one prepared image, or for a batch."""
        values = (pixels - self.mean) * self.scale
        if np.issubdtype(self.dtype, np.integer):
            values, limits = values.round(), np.iinfo(self.dtype)
            if values.min() < limits.min or values.max() > limits.max:
                raise UsageError(f"engine.preprocessing gives values that {self.dtype} cannot hold. Correct it.")
        return values.astype(self.dtype)


def is_photo(path: Path) -> bool:
    """By its suffix or, if that says nothing, by its content."""
    suffix = path.suffix.lower()
    if kind := Image.registered_extensions().get(suffix):
        return kind in _formats()
    if suffix in UNSUPPORTED:
        return True
    try:
        with Image.open(path, formats=_formats()):
            return True
    except UNREADABLE:
        return False


def find(path: Path) -> list[Path]:
    """The photos in a folder and in all those below it. The other files are named on standard error."""
    if not path.is_dir():
        return [path]
    found, others = [], []
    for name, file in files.walk(path).items():
        if "/." not in f"/{name}" and not file.exists():
            raise UsageError(f"{file} is a link that leads nowhere. Mend or remove it.")
        if "/." not in f"/{name}" and file.is_file() and is_photo(file):
            found.append(file)
        else:
            others.append(name)
    if not found:
        raise UsageError(f"{path} holds no JPEG, PNG, TIFF or other image. Check the path.")
    for file in found:  # here, since not every photo of a large folder is read
        if file.suffix.lower() in UNSUPPORTED:
            raise _unsupported(file)
    if others:
        more = f" and {len(others) - 5} more" * (len(others) > 5)
        progress.say(f"Left out of {path}, as hidden or not images: {', '.join(others[:5])}{more}")
    return found


def prepare(path: Path, wanted: Preparation) -> Pixels:
    """A photo in the input's size, channel order and layout."""
    if path.suffix.lower() in UNSUPPORTED:
        raise _unsupported(path)
    size, method = (wanted.width, wanted.height), Image.Resampling.BILINEAR
    try:
        image = _read(path).convert("L" if wanted.channels == 1 else "RGB")
        image = ImageOps.pad(image, size, method) if wanted.is_padded else image.resize(size, method)
    except UNREADABLE as error:
        raise UsageError(f"{path} is not a readable image ({error}). Save it as PNG or JPEG, or remove it.") from None
    pixels = np.asarray(image).reshape(wanted.height, wanted.width, wanted.channels)
    pixels = pixels[..., ::-1] if wanted.is_bgr else pixels
    return pixels.transpose(2, 0, 1) if wanted.is_planar else pixels


def _formats() -> list[str]:
    Image.init()
    return [name for name in Image.ID if name not in NOT_PHOTOS]


def _unsupported(path: Path) -> UsageError:
    return UsageError(f"{path} is in a format that cannot be read. Save it as PNG or JPEG, or remove it.")


def _read(path: Path) -> Image.Image:
    """Upright, with 8 bits a channel, and white where it is transparent."""
    with Image.open(path, formats=_formats()) as opened:
        is_deep_colour = _deep_colour_order(opened) is not None
        is_unsigned = isinstance(opened, TiffImagePlugin.TiffImageFile) and 2 not in opened.tag_v2.get(339, ())
        image = ImageOps.exif_transpose(opened)
    if is_deep_colour:
        values = _colour_bytes(path, is_high=True).astype(np.uint16) << 8 | _colour_bytes(path, is_high=False)
        image = Image.fromarray(np.dstack([_to_8_bits(values[..., :3]), np.asarray(image)[..., 3:]]))
    elif image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        image = Image.fromarray(_to_8_bits(values.view(np.uint32) if is_unsigned and image.mode == "I" else values))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB") if image.mode == "LAB" else image


def _deep_colour_order(image: ImageFile.ImageFile) -> str | None:
    """The byte order, B or L, of a file with 16 bits for each colour."""
    for tile in image.tile[:1]:
        if tile.codec_name == "ppm" and tile.args == ("RGB", 65535):
            return "B"
        bands, _, order = str(tile.args[0] if isinstance(tile.args, tuple) else tile.args).partition(";16")
        if bands in ("RGB", "RGBA", "RGBX") and order in ("B", "L", "N"):
            return sys.byteorder[0].upper() if order == "N" else order
    return None


def _colour_bytes(path: Path, is_high: bool) -> Pixels:
    """Pillow keeps only the high byte of a 16-bit colour. Told the other byte order, it gives the low one."""
    with Image.open(path, formats=_formats()) as image:
        order = "B" if (_deep_colour_order(image) == "B") == is_high else "L"
        for index, tile in enumerate(image.tile):
            if tile.codec_name == "ppm":
                tile = tile._replace(codec_name="raw", args="RGB")
            mode, *rest = tile.args if isinstance(tile.args, tuple) else (tile.args,)
            mode = f"{str(mode).partition(';')[0]};16{order}"
            image.tile[index] = tile._replace(args=(mode, *rest) if rest else mode)
        return np.asarray(ImageOps.exif_transpose(image))


def _to_8_bits(samples: NDArray[Any]) -> Pixels:
    """White is the lowest usual level that holds the brightest sample. Other ranges are stretched."""
    values = samples.astype(np.float64)
    if not np.isfinite(values).all():
        raise ValueError("it holds NaN or infinity")
    black, peak = min(values.min(), 0), values.max()
    white = next((level for level in WHITE_LEVELS if peak <= level), peak)
    if black < 0 or peak < white * NEARLY_BLACK:
        white = peak
    pixels: Pixels = np.round((values - black) * 255 / (white - black or 1)).astype(np.uint8)
    return pixels
