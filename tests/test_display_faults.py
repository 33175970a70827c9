"""Headers that give the wrong polarity, and windows and LUTs that do not fit their pixels."""

import cv2
import numpy as np
import pytest
from pydicom import uid
from samples import dicom, item, save

from cad.images.phantom import make_phantom
from cad.images.read import read_scan

BREAST = make_phantom(height=480).pixels
STORED = BREAST.astype(np.uint16) * 16
INVERSE = 4095 - STORED
WINDOW = {"WindowCenter": 2048, "WindowWidth": 4096}
RAMP = np.arange(4096)


def lut(entries, bits, vr="OW", dtype="<u2", count=4096):
    data = entries.astype(dtype).tobytes()
    table = item(LUTDescriptor=[count, 0, bits])
    table.add_new("LUTData", vr, data if vr == "OW" else np.frombuffer(data, "<u2").tolist())
    return [table]


def padded(dataset, value):
    dataset.add_new("PixelPaddingValue", "US", value)
    return dataset


def lettered(pixels):
    letters = cv2.putText(np.zeros_like(BREAST), "L CC", (270, 440), 0, 1, (255,), 3, cv2.LINE_AA)
    return np.maximum(pixels, letters.astype(np.uint16) * 257)


def assert_shows_the_breast(scan, *warned):
    shown, expected = scan.pixels[40:, :268].ravel(), BREAST[40:, :268].ravel()
    assert np.corrcoef(shown, expected)[0, 1] > 0.995
    assert len(np.unique(shown)) > 120
    assert len(scan.warnings) == len(warned)
    assert all(word in warning for word, warning in zip(warned, scan.warnings, strict=True))


INVERTED = {
    "pixels": lambda: dicom(INVERSE, 12, **WINDOW),
    "pixels without a window": lambda: dicom(INVERSE, 12),
    "photometric": lambda: dicom(STORED, 12, "MONOCHROME1", **WINDOW),
    "photometric with padding": lambda: padded(dicom(STORED, 12, "MONOCHROME1", **WINDOW), 0),
    "slope": lambda: dicom(STORED, 12, RescaleSlope=-1, RescaleIntercept=4095, **WINDOW),
    "presentation shape": lambda: dicom(INVERSE, 12, PresentationLUTShape="INVERSE", **WINDOW),
    "falling LUT": lambda: dicom(STORED, 12, VOILUTSequence=lut(4095 - RAMP, 12)),
    "8-bit array": lambda: 255 - BREAST,
    "16-bit array": lambda: 65535 - STORED,
}


@pytest.mark.parametrize("form", INVERTED)
def test_an_inverted_image_is_corrected_and_warned_of(form):
    assert_shows_the_breast(read_scan(INVERTED[form]()), "inverted")


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_an_inverted_picture_is_corrected(suffix, tmp_path):
    assert_shows_the_breast(read_scan(save(255 - BREAST, tmp_path / f"image{suffix}")), "inverted")


def test_the_letterbox_of_an_inverted_picture_stays_black():
    bars = ((0, 0), (60, 60))
    assert np.array_equal(read_scan(np.pad(255 - BREAST, bars)).pixels, np.pad(BREAST, bars))


def test_other_kinds_of_image_keep_their_polarity():
    assert np.array_equal(read_scan(255 - BREAST, any_kind=True).pixels, 255 - BREAST)


def test_a_crop_of_a_white_mass_keeps_its_polarity():
    crop = cv2.circle(BREAST[140:340, :200].copy(), (100, 100), 60, (255,), -1)
    assert np.array_equal(read_scan(crop).pixels, crop)


def test_a_mask_keeps_its_polarity():
    mask = (BREAST == 0).astype(np.uint8) * 255
    assert np.array_equal(read_scan(mask).pixels, mask)


SOUND = {
    "MONOCHROME1 padded with 0": lambda: padded(dicom(INVERSE * (BREAST > 0), 12, "MONOCHROME1", **WINDOW), 0),
    "falling LUT on falling values": lambda: dicom(INVERSE, 12, VOILUTSequence=lut(4095 - RAMP, 12)),
    "8 bits packed": lambda: dicom(STORED, 12, VOILUTSequence=lut(RAMP // 16, 8, dtype="u1")),
    "8 bits packed as numbers": lambda: dicom(STORED, 12, VOILUTSequence=lut(RAMP // 16, 8, "US", "u1")),
    "8 bits in words": lambda: dicom(STORED, 12, VOILUTSequence=lut(RAMP // 16, 8)),
    "narrower than declared": lambda: dicom(STORED, 12, VOILUTSequence=lut(RAMP, 16)),
    "one entry short": lambda: dicom(STORED, 12, VOILUTSequence=lut(RAMP[:-1], 12)),
    "12-bit modality LUT": lambda: dicom(STORED, 12, ModalityLUTSequence=lut(RAMP, 12), **WINDOW),
    "unknown function": lambda: dicom(STORED, 12, VOILUTFunction="GAMMA", **WINDOW),
    "16-bit text": lambda: dicom(lettered(STORED)),
}


@pytest.mark.parametrize("form", SOUND)
def test_unusual_headers_show_the_breast_without_a_warning(form, tmp_path):
    assert_shows_the_breast(read_scan(save(SOUND[form](), tmp_path / "image.dcm")))


def test_sixteen_bit_text_does_not_darken_a_picture():
    assert_shows_the_breast(read_scan(lettered(STORED)))


UNUSABLE = {
    "white": lambda: dicom(STORED, 12, WindowCenter=128, WindowWidth=256),
    "half white": lambda: dicom(STORED, 12, WindowCenter=900, WindowWidth=1800),
    "black": lambda: dicom(STORED, 12, WindowCenter=4000, WindowWidth=200),
    "black in MONOCHROME1": lambda: dicom(INVERSE, 12, "MONOCHROME1", WindowCenter=128, WindowWidth=256),
    "set by 16-bit text": lambda: dicom(lettered(STORED), WindowCenter=32768, WindowWidth=65536),
    "LUT that ends early": lambda: dicom(STORED, 12, VOILUTSequence=lut(RAMP[:256], 8, count=256), **WINDOW),
    "LUT wider than declared": lambda: dicom(STORED, 12, VOILUTSequence=lut(RAMP * 4, 12)),
}


@pytest.mark.parametrize("form", UNUSABLE)
def test_a_voi_that_hides_the_tissue_is_passed_over(form):
    assert_shows_the_breast(read_scan(UNUSABLE[form]()), "VOI")


def test_a_steep_window_is_kept():
    scan = read_scan(dicom(STORED, 12, WindowCenter=2200, WindowWidth=1800))
    assert (scan.warnings, scan.own_window) == ((), None)


def test_a_synthetic_view_is_read_from_its_functional_groups():
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=[0.4, 0.4])],
        PixelValueTransformationSequence=[item(RescaleSlope=2, RescaleIntercept=0)],
        FrameAnatomySequence=[item(FrameLaterality="R")],
    )
    frame = item(FrameVOILUTSequence=[item(WindowCenter=4096, WindowWidth=8192)])
    scan = read_scan(
        dicom(
            STORED,
            12,
            SOPClassUID=uid.BreastTomosynthesisImageStorage,
            ImageType=["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"],
            NumberOfFrames=1,
            SharedFunctionalGroupsSequence=[shared],
            PerFrameFunctionalGroupsSequence=[frame],
        )
    )
    assert (scan.pixel_mm, scan.side) == (0.4, "R")
    assert np.abs(scan.pixels.astype(int) - BREAST).max() <= 1
