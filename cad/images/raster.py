"""PNG, JPEG, TIFF, PGM and BMP files, and arrays."""

import warnings
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, UnidentifiedImageError

from cad.errors import ImageError, WrongKind, first_line
from cad.images.levels import sample, tissue_range, to_bgr, to_display, to_grey
from cad.images.scan import MAX_PIXELS, Scan, check_size

RASTER_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"P2", b"P5", b"P6", b"BM")

_FORMATS = ("PNG", "JPEG", "TIFF", "PPM", "BMP")
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "F")


def read_raster(path: Path, keep_colour: bool = False) -> Scan:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            check_size(*image.size)
            if image.format == "TIFF" and (pages := getattr(image, "n_frames", 1)) > 1:
                raise WrongKind(f"a stack of {pages} images; only single 2D mammograms are analysed")
            if image.format == "PNG" and image.mode in ("RGB", "RGBA"):
                # Pillow would cut 16-bit colour to its top 8 bits, which leaves 16 levels of a 12-bit image.
                pixels = imagecodecs.png_decode(path.read_bytes())
            else:
                plain = image.mode in _PLAIN_MODES or image.mode.startswith("I;16")
                pixels = np.asarray(image if plain else image.convert("RGB"))
            file_format = "PGM" if image.format == "PPM" else str(image.format)
    except UnidentifiedImageError as error:
        raise ImageError("the image is damaged or truncated: its header cannot be read") from error
    except Image.DecompressionBombError as error:
        raise ImageError(f"the image is too large; the limit is {MAX_PIXELS // 10**6} million pixels") from error
    except (OSError, RuntimeError, ValueError, SyntaxError) as error:
        raise ImageError(f"the image is damaged or truncated: {first_line(error)}") from error
    return read_array(pixels, keep_colour, file_format)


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
    if pixels.dtype == np.uint8:
        return Scan(np.ascontiguousarray(pixels), decisions={"format": file_format, "display": "8 bits, as stored"})
    low, high = tissue_range(sample(pixels).ravel())
    displayed = to_display(pixels, lambda values: (values.astype(np.float32) - low) / (high - low))
    return Scan(displayed, decisions={"format": file_format, "display": f"tissue range {low:g} to {high:g}"})
