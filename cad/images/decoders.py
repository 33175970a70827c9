"""A pydicom plugin that decodes with imagecodecs: the fastest for lossless JPEG, and it reads 12-bit JPEG."""

import cv2
import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder, pixel_array
from pydicom.pixels.decoders.base import DecodeRunner

_PLUGIN = "cad-imagecodecs"
_CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(
        (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K), "jpeg2k_decode"
    ),
}
_END_OF_IMAGE = b"\xff\xd9"


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


def decode_frame(encoded: bytes, runner: DecodeRunner) -> memoryview:
    # libjpeg fills the rest of a cut-off stream with grey and reports nothing.
    if _END_OF_IMAGE not in encoded.rstrip(b"\0")[-16:]:
        raise ValueError("the compressed stream ends early")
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
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in _CODECS:
        return pixel_array(dataset)
    decoder = get_decoder(syntax)
    if _PLUGIN not in decoder.available_plugins:
        decoder.add_plugin(_PLUGIN, (__name__, decode_frame.__name__))
    return pixel_array(dataset, decoding_plugin=_PLUGIN)
