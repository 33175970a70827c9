"""PNG, JPEG, TIFF, PGM and BMP files, and arrays."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from cad.errors import ImageError, WrongKind
from cad.images.levels import sample, tissue_range, to_bgr, to_display, to_grey
from cad.images.polarity import INVERTED_WARNING, is_inverted, without_white_border
from cad.images.scan import MAX_PIXELS, Depth, Scan, check_size
from cad.images.silence import silenced
from cad.images.streams import check_jpeg

RASTER_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"P2", b"P5", b"P6", b"BM")

_FORMATS = ("PNG", "JPEG", "TIFF", "PPM", "BMP")
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "F")
# The EXIF orientations that need each step, in this order, to become upright.
_EXIF_TRANSPOSED, _EXIF_UPSIDE_DOWN, _EXIF_MIRRORED = (5, 6, 7, 8), (3, 4, 7, 8), (2, 3, 6, 7)


def read_raster(content: bytes, keep_colour: bool) -> Scan:
    """`content` is a whole file. The image is turned as its EXIF orientation says."""
    with _opened(io.BytesIO(content)) as image:
        if image.format == "PNG" and image.mode in ("RGB", "RGBA"):
            # Pillow would cut 16-bit colour to its top 8 bits, which leaves 16 levels of a 12-bit image.
            pixels = imagecodecs.png_decode(content)
        else:
            plain = image.mode in _PLAIN_MODES or image.mode.startswith("I;16")
            pixels = np.asarray(image if plain else image.convert("RGB"))
            if image.format in ("JPEG", "MPO"):
                check_jpeg(content, pixels)
        pixels = _upright(pixels, _exif_orientation(image))
        file_format = "PGM" if image.format == "PPM" else str(image.format)
    return read_array(pixels, keep_colour, file_format)


def check_raster_header(file: BinaryIO, any_kind: bool) -> None:
    """Raises what `read_raster` would raise on the header alone."""
    with _opened(file):
        pass


def upright_size(image: Image.Image) -> tuple[int, int]:
    """The width and height that results and labels refer to, without decoding the opened file."""
    return image.size[::-1] if _exif_orientation(image) in _EXIF_TRANSPOSED else image.size


def _exif_orientation(image: Image.Image) -> int:
    # Pillow turns a TIFF by itself. The base class's method spares a PNG the decoding that its own would start.
    orientation = 1 if image.format == "TIFF" else Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    return orientation if isinstance(orientation, int) else 1


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in _EXIF_TRANSPOSED:
        pixels = pixels.swapaxes(0, 1)
    if orientation in _EXIF_UPSIDE_DOWN:
        pixels = pixels[::-1]
    if orientation in _EXIF_MIRRORED:
        pixels = pixels[:, ::-1]
    return np.ascontiguousarray(pixels)


@contextmanager
def _opened(file: BinaryIO) -> Iterator[Image.Image]:
    try:
        with silenced(), Image.open(file, formats=_FORMATS) as image:
            check_size(*image.size)
            if image.format == "TIFF" and (pages := getattr(image, "n_frames", 1)) > 1:
                raise WrongKind(f"a stack of {pages} images; only single 2D mammograms are analysed")
            yield image
    except ImageError:
        raise
    except UnidentifiedImageError:
        raise ImageError("the image is damaged or truncated: its header cannot be read") from None
    except Image.DecompressionBombError:
        raise ImageError(f"the image is too large; the limit is {MAX_PIXELS // 10**6} million pixels") from None
    except Exception:  # a decoder can raise anything, and may quote the file's bytes
        raise ImageError("the image is damaged or truncated: its pixel data cannot be decoded") from None


def read_array(pixels: np.ndarray, keep_colour: bool = False, file_format: str = "array") -> Scan:
    is_image = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    if not is_image or pixels.size == 0 or pixels.dtype.kind not in "uif":
        raise ImageError(f"expected a 2D array of numbers, got shape {pixels.shape} of {pixels.dtype}")
    check_size(pixels.shape[1], pixels.shape[0])
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise ImageError("the image holds NaN or infinite values")
    if keep_colour and (colours := to_bgr(pixels)) is not None:
        return Scan(colours)
    pixels = to_grey(pixels)
    examples = sample(pixels)
    # Only mammograms are known to have a dark background.
    inverted = not keep_colour and is_inverted(_displayed(examples, examples, inverted=False)[0])
    displayed, how, depth = _displayed(pixels, examples, inverted)
    return Scan(
        without_white_border(displayed) if inverted else displayed,
        warnings=(INVERTED_WARNING,) if inverted else (),
        inverted=inverted,
        depth=depth,
        decisions={"format": file_format, "display": how, "inversion": "once, by the pixels" if inverted else "none"},
    )


def _displayed(pixels: np.ndarray, examples: np.ndarray, inverted: bool) -> tuple[np.ndarray, str, Depth | None]:
    if pixels.dtype == np.uint8:
        return 255 - pixels if inverted else np.ascontiguousarray(pixels), "8 bits, as stored", None
    low, high = tissue_range(examples, inverted)
    black, white = (high, low) if inverted else (low, high)
    depth = Depth(pixels, lambda values: (values.astype(np.float32) - black) / (white - black))
    return to_display(pixels, depth.brightness), f"tissue range {low:g} to {high:g}", depth
