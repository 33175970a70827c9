"""A pydicom plugin that decodes with imagecodecs: the fastest for lossless JPEG, and it reads 12-bit JPEG."""

import threading

import cv2
import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import get_decoder, pixel_array
from pydicom.pixels.decoders.base import DecodeRunner
from pydicom.pixels.utils import get_expected_length

from cad.errors import ImageError
from cad.images.dicom_file import DAMAGED
from cad.images.dicom_header import numbers_of
from cad.images.scan import check_size
from cad.images.streams import check_jpeg, claimed_shape

_PLUGIN = "cad-imagecodecs"
_PLUGIN_LOCK = threading.Lock()
_CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(
        (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K), "jpeg2k_decode"
    ),
}
_END_OF_IMAGE = b"\xff\xd9"
_MAX_PADDING_BYTES = 4096


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


def decode_frame(encoded: bytes, runner: DecodeRunner) -> memoryview:
    codec = _CODECS[runner.transfer_syntax]
    # A batch's workers have set OpenCV's count to their share of the cores.
    threads = {"numthreads": cv2.getNumThreads()} if codec == "jpeg2k_decode" else {}
    decoded = getattr(imagecodecs, codec)(encoded, **threads)
    if runner.samples_per_pixel == 3:
        runner.set_option("photometric_interpretation", "RGB")
        runner.set_option("planar_configuration", 0)
    decoded = decoded.astype(runner.pixel_dtype, copy=False)
    if runner.pixel_representation == 1 and runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        # JPEG-LS knows no sign, and pydicom looks for it at the stream's precision, which may exceed BitsStored.
        unused_bits = runner.bits_allocated - runner.bits_stored
        decoded = decoded << unused_bits >> unused_bits
    # pydicom copies it anyway.
    return memoryview(decoded.reshape(-1).view(np.uint8))


def stored_pixels(dataset: Dataset) -> np.ndarray:
    """The one frame of a 2D image. Nothing larger than the header's size is ever decoded."""
    for keyword in ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored"):
        if len(numbers_of(dataset, keyword)) != 1:
            raise ImageError(f"{DAMAGED}: it has no valid {keyword}")
    check_size(dataset.Columns, dataset.Rows)
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in (*_CODECS, *uid.UncompressedTransferSyntaxes, uid.RLELossless):
        raise ImageError("the DICOM file's transfer syntax is unknown or not supported")
    try:
        if syntax in _CODECS:
            return _decompressed(dataset, syntax)
        if syntax != uid.RLELossless:
            _check_length(dataset)
        return pixel_array(dataset, index=0)
    except ImageError:
        raise
    except Exception:  # a codec can raise anything, and pydicom's messages quote the header
        raise ImageError(f"{DAMAGED}: its pixel data cannot be decoded") from None


def _check_length(dataset: Dataset) -> None:
    """With too few rows in the header, the rest of the breast would go unseen."""
    expected = get_expected_length(dataset)
    if not expected <= len(dataset.PixelData) <= expected + max(_MAX_PADDING_BYTES, expected // 100):
        raise ImageError(f"{DAMAGED}: its pixel data does not have the length that its header states")


def _decompressed(dataset: Dataset, syntax: uid.UID) -> np.ndarray:
    (stream,) = generate_frames(dataset.PixelData, number_of_frames=1)
    rows, columns, channels = claimed_shape(stream)
    check_size(columns, rows)
    if (rows, columns, channels) != (dataset.Rows, dataset.Columns, dataset.SamplesPerPixel) or channels > 3:
        raise ImageError(f"{DAMAGED}: its compressed stream and its header disagree on the image's size")
    if _END_OF_IMAGE not in stream.rstrip(b"\0")[-16:]:
        raise ImageError(f"{DAMAGED}: its compressed stream ends early")
    decoder = get_decoder(syntax)
    with _PLUGIN_LOCK:
        if _PLUGIN not in decoder.available_plugins:
            decoder.add_plugin(_PLUGIN, (__name__, decode_frame.__name__))
    pixels = pixel_array(dataset, decoding_plugin=_PLUGIN)
    if syntax in uid.JPEGTransferSyntaxes:
        check_jpeg(stream, pixels)
    return pixels
