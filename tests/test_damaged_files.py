"""Damage fails in one line, within bounds, and gives nothing of the header away."""

import hashlib
import io
import logging
import struct
import threading
import tracemalloc
import warnings

import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from samples import dicom, save

from cad.errors import ImageError, OtherForm, WrongKind
from cad.images import streams
from cad.images.dicom import read_header
from cad.images.lossless_jpeg import accounts_for_stream
from cad.images.phantom import make_phantom
from cad.images.read import read_scan
from cad.images.silence import silenced

BREAST = make_phantom(height=384).pixels
DEEP = BREAST.astype(np.uint16) * 16
STREAMS = {
    uid.JPEGBaseline8Bit: imagecodecs.jpeg8_encode(BREAST, level=95),
    uid.JPEGExtended12Bit: imagecodecs.jpeg8_encode(DEEP, level=90, bitspersample=12),
    uid.JPEGLosslessSV1: imagecodecs.jpeg8_encode(DEEP, lossless=True, bitspersample=12),
    uid.JPEGLossless: imagecodecs.jpeg8_encode(DEEP, lossless=True, predictor=6, bitspersample=16),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode(DEEP),
}
DAMAGE = {
    "zeros": lambda stream, at: stream[:at] + bytes(2048) + stream[at + 2048 :],
    "gap": lambda stream, at: stream[:at] + stream[at + 1024 :],
    "repeat": lambda stream, at: stream[:at] + stream[at - 1024 :],
}


def holding(stream, syntax):
    dataset = dicom(BREAST) if syntax == uid.JPEGBaseline8Bit else dicom(DEEP, 12)
    dataset.file_meta.TransferSyntaxUID, dataset.PixelData = syntax, encapsulate([stream])
    return dataset


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("syntax", STREAMS, ids=lambda syntax: syntax.keyword)
def test_a_stream_that_is_corrupt_in_the_middle_fails(syntax, damage):
    stream = STREAMS[syntax]
    assert read_scan(holding(stream, syntax)).pixels.shape == BREAST.shape
    with pytest.raises(ImageError, match="damaged"):
        read_scan(holding(DAMAGE[damage](stream, len(stream) // 2), syntax))


def is_accounted_for(stream):
    return accounts_for_stream(imagecodecs.jpeg8_decode(stream), stream, list(streams._segments(stream)))


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_a_whole_lossless_stream_needs_no_second_decoding(bits):
    random = np.random.default_rng(bits)
    for _ in range(20):
        pixels = random.integers(2 ** random.integers(1, bits + 1), size=random.integers(2, 40, 2), dtype=np.uint16)
        # In 16 bits this step is the one difference that is coded without further bits.
        pixels[0, :2] = 0, 2 ** (bits - 1)
        assert is_accounted_for(imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=bits))


def test_damage_that_the_strict_decoder_finds_upsets_the_account_too():
    random, refused = np.random.default_rng(0), 0
    for _ in range(200):
        stream = bytearray(STREAMS[uid.JPEGLosslessSV1])
        start = random.integers(200, len(stream) - 200)
        stream[start : start + random.integers(40)] = random.integers(255, size=random.integers(40), dtype="u1").data
        if streams._is_corrupt(stream):
            refused += 1
            assert not is_accounted_for(bytes(stream))
    assert refused > 50


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_corrupt_jpeg_file_fails(damage, tmp_path):
    stream = STREAMS[uid.JPEGBaseline8Bit]
    with pytest.raises(ImageError, match="corrupt"):
        read_scan(save(DAMAGE[damage](stream, len(stream) // 2), tmp_path / "image.jpg"))


@pytest.mark.parametrize(
    ("syntax", "marker", "offset", "layout"),
    [
        (uid.JPEGBaseline8Bit, b"\xff\xc0", 5, ">HH"),
        (uid.JPEGLosslessSV1, b"\xff\xc3", 5, ">HH"),
        (uid.JPEGLSLossless, b"\xff\xf7", 5, ">HH"),
        (uid.JPEG2000Lossless, b"\xff\x4f\xff\x51", 8, ">II"),
    ],
)
@pytest.mark.parametrize(("side", "message"), [(60_000, "limit is 120 million"), (10_000, "disagree")])
def test_a_stream_larger_than_its_header_is_not_decoded(syntax, marker, offset, layout, side, message):
    stream = bytearray(STREAMS.get(syntax) or imagecodecs.jpeg2k_encode(DEEP[:64, :64]))
    struct.pack_into(layout, stream, stream.index(marker) + offset, side, side)
    with pytest.raises(ImageError, match=message):
        read_scan(holding(bytes(stream), syntax))


def test_a_header_with_too_few_rows_fails():
    with pytest.raises(ImageError, match="length"):
        read_scan(dicom(DEEP, 12, Rows=256))


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 10**6


@pytest.mark.slow
def test_a_deflated_header_is_read_without_its_pixels(tmp_path):
    dataset = dicom(DEEP, 12, PixelData=bytes(80 * 10**6))
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    path = save(dataset, tmp_path / "image.dcm")
    assert read_header(path).Rows == 384
    assert peak_megabytes(lambda: read_header(path)) < 50


def test_a_volume_of_gigabytes_is_skipped_on_its_header(tmp_path):
    path = save(dicom(DEEP, 12, NumberOfFrames=80), tmp_path / "volume.dcm")
    with path.open("r+b") as file:
        file.truncate(2 * 10**9)

    def skip():
        with pytest.raises(OtherForm):
            read_scan(path)

    assert peak_megabytes(skip) < 10


def test_the_hash_is_that_of_the_file_or_of_the_pixels(tmp_path):
    for path in (save(BREAST, tmp_path / "image.png"), save(dicom(DEEP, 12), tmp_path / "image.dcm")):
        assert read_scan(path).sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    for wrap in (np.asarray, dicom):
        first, again, other = (read_scan(wrap(pixels)).sha256 for pixels in (BREAST, BREAST.copy(), BREAST[1:]))
        assert first == again != other


@pytest.mark.slow
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_no_flipped_bit_gives_the_patient_away(syntax, tmp_path, caplog, recwarn):
    caplog.set_level(logging.DEBUG)
    patient = {"PatientName": "SECRET^ANN", "PatientID": "SECRET77", "PatientBirthDate": "19570311"}
    dataset = dicom(DEEP[100:116, :16].copy(), 12, Manufacturer="X", BodyPartExamined="BREAST", **patient)
    dataset.file_meta.TransferSyntaxUID, buffer = syntax, io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    whole, said = buffer.getvalue(), []
    for position in range(132, whole.index(b"19570311")):
        for bit in (0x10, 0x40):
            flipped = bytearray(whole)
            flipped[position] ^= bit
            try:
                scan = read_scan(save(bytes(flipped), tmp_path / "image.dcm"))
                said += [*scan.warnings, *scan.decisions.values()]
            except ImageError as error:
                said.append(str(error))
    everything = " ".join([*said, caplog.text, *(str(warning.message) for warning in recwarn)]).upper()
    assert "DAMAGED" in everything
    assert "SECRET" not in everything and "1957" not in everything


def test_a_garbled_modality_fails_rather_than_being_skipped():
    with pytest.raises(ImageError, match="Modality") as raised:
        read_scan(dicom(DEEP, 12, Modality="MF"))
    assert not isinstance(raised.value, WrongKind)


def test_silence_holds_for_one_thread_only(recwarn):
    with silenced():
        warnings.warn("from the silenced thread", stacklevel=1)
        other = threading.Thread(target=warnings.warn, args=["from another thread"])
        other.start()
        other.join()
    warnings.warn("afterwards", stacklevel=1)
    assert [str(warning.message) for warning in recwarn] == ["from another thread", "afterwards"]
