import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from samples import dicom, item, save

from cad.errors import ImageError, WrongKind
from cad.images.read import read_scan

RAMP = np.arange(4096, dtype=np.uint16).reshape(64, 64)
WINDOW = {"WindowCenter": 2048, "WindowWidth": 1001}
DISTANCES = {"DistanceSourceToDetector": 660, "DistanceSourceToPatient": 330}


def shown(dataset):
    return read_scan(dataset).pixels.ravel().astype(int)


def test_a_linear_window():
    assert shown(dicom(RAMP, 12, **WINDOW))[[1500, 1798, 2048, 2600]].tolist() == [0, 64, 128, 255]


def test_the_first_sigmoid_window():
    dataset = dicom(RAMP, 12, WindowCenter=[2000, 100], WindowWidth=[900, 5], VOILUTFunction="SIGMOID")
    assert np.abs(shown(dataset) - 255 / (1 + np.exp(-4 * (np.arange(4096) - 2000) / 900))).max() <= 0.51


def test_a_twelve_bit_lut_wins_over_the_window():
    table = item(LUTDescriptor=[1000, 500, 12])
    table.add_new("LUTData", "US", np.linspace(0, 4095, 1000).astype(int).tolist())
    assert shown(dicom(RAMP, 12, VOILUTSequence=[table], **WINDOW))[[0, 750, 1499, 4095]].tolist() == [0, 64, 255, 255]


def test_the_rescale_comes_before_the_window():
    dataset = dicom(RAMP, 12, RescaleSlope=2, RescaleIntercept=-1000, **WINDOW)
    assert shown(dataset)[[1200, 1524, 1800]].tolist() == [0, 128, 255]


@pytest.mark.parametrize("extra", [{}, {"PresentationLUTShape": "INVERSE"}])
def test_monochrome1_is_inverted_once_and_its_padding_is_black(extra):
    dataset = dicom(RAMP, 12, "MONOCHROME1", **WINDOW, **extra)
    dataset.add_new("PixelPaddingValue", "US", 0)
    dataset.add_new("PixelPaddingRangeLimit", "US", 30)
    assert shown(dataset)[[0, 30, 31, 2600]].tolist() == [0, 0, 255, 0]


def test_without_a_voi_a_bright_label_does_not_darken_the_tissue():
    pixels = RAMP.copy()
    pixels[0, :8] = 65535
    assert shown(dicom(pixels))[4000] > 200


def test_signed_pixels():
    signed = dicom(RAMP.astype(np.int16) - 2048, 12, WindowCenter=0, WindowWidth=1001)
    assert np.array_equal(shown(signed), shown(dicom(RAMP, 12, **WINDOW)))


ENCODERS = {
    uid.JPEGLossless: lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True, predictor=4, bitspersample=12),
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=12),
    uid.JPEGExtended12Bit: lambda pixels: imagecodecs.jpeg8_encode(pixels, level=98, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEGLSNearLossless: lambda pixels: imagecodecs.jpegls_encode(pixels, level=1),
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", bitspersample=12),
    uid.JPEG2000: lambda pixels: imagecodecs.jpeg2k_encode(pixels, level=80, codecformat="j2k", bitspersample=12),
    uid.HTJ2KLossless: lambda pixels: imagecodecs.htj2k_encode(pixels, reversible=True),
}


def compressed(dataset, syntax, frame):
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = encapsulate([frame], fragments_per_frame=2, has_bot=False)
    return dataset


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_compressed_syntaxes(syntax, tmp_path):
    path = save(compressed(dicom(RAMP, 12, **WINDOW), syntax, ENCODERS[syntax](RAMP)), tmp_path / "IM0001")
    assert np.abs(shown(path) - shown(dicom(RAMP, 12, **WINDOW))).max() <= 2


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_compressed_signed_pixels(syntax):
    signed = RAMP.astype(np.int16) - 2048
    frame = ENCODERS[syntax](signed if syntax == uid.JPEG2000Lossless else signed.view(np.uint16) & 0xFFF)
    dataset = compressed(dicom(signed, 12, WindowCenter=0, WindowWidth=1001), syntax, frame)
    assert np.array_equal(shown(dataset), shown(dicom(RAMP, 12, **WINDOW)))


@pytest.mark.parametrize("colour", [False, True])
def test_baseline_jpeg(colour):
    grey = (RAMP // 16).astype(np.uint8)
    pixels = np.dstack([grey] * 3) if colour else grey
    dataset = dicom(pixels, 8, "YBR_FULL" if colour else "MONOCHROME2", WindowCenter=128, WindowWidth=256)
    compressed(dataset, uid.JPEGBaseline8Bit, imagecodecs.jpeg8_encode(pixels, level=98))
    assert np.abs(shown(dataset) - grey.ravel()).max() <= 2


@pytest.mark.parametrize("form", ["implicit", "big endian", "deflated", "RLE", "no preamble"])
def test_other_encodings(form, tmp_path):
    dataset, path = dicom(RAMP, 12, **WINDOW), tmp_path / "IMAGE.DCM"
    expected = shown(dataset)
    if form == "no preamble":
        del dataset.file_meta
        pydicom.dcmwrite(path, dataset, implicit_vr=True)
    else:
        if form == "RLE":
            dataset.compress(uid.RLELossless)
        elif form == "big endian":
            dataset.file_meta.TransferSyntaxUID, dataset.PixelData = uid.ExplicitVRBigEndian, RAMP.byteswap().tobytes()
        else:
            syntax = uid.ImplicitVRLittleEndian if form == "implicit" else uid.DeflatedExplicitVRLittleEndian
            dataset.file_meta.TransferSyntaxUID = syntax
        save(dataset, path)
    assert np.array_equal(shown(path), expected)


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGExtended12Bit, uid.JPEG2000Lossless])
def test_a_cut_off_stream_fails(syntax):
    frame = ENCODERS[syntax](RAMP)
    with pytest.raises(ImageError, match="truncated"):
        read_scan(compressed(dicom(RAMP, 12), syntax, frame[: len(frame) * 3 // 4]))


def test_a_file_cut_anywhere_fails_and_is_never_skipped(tmp_path):
    whole = save(dicom(RAMP, 12, **WINDOW), tmp_path / "whole.dcm").read_bytes()
    for length in [*range(1, 700, 7), len(whole) - 1]:
        with pytest.raises(ImageError) as raised:
            read_scan(save(whole[:length], tmp_path / "cut.dcm"))
        assert not isinstance(raised.value, WrongKind), length


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        (
            {"PixelSpacing": [0.25] * 2, "PixelSpacingCalibrationType": "FIDUCIAL", "ImagerPixelSpacing": [0.5] * 2},
            0.25,
        ),
        ({"ImagerPixelSpacing": [0.1] * 2, "EstimatedRadiographicMagnificationFactor": 1.25}, 0.08),
        ({"ImagerPixelSpacing": [0.1] * 2, "EstimatedRadiographicMagnificationFactor": 0.1}, 0.1),
        ({"ImagerPixelSpacing": [0.1] * 2, "PixelSpacing": [0.975] * 2}, 0.1),
        ({"ImagerPixelSpacing": [0.1] * 2, "PixelSpacing": [0.05] * 2}, 0.05),
        ({"ImagerPixelSpacing": [0.1] * 2, "PixelSpacing": [0.09] * 2, **DISTANCES}, 0.09),
        ({"ImagerPixelSpacing": [0.1] * 2, "PixelSpacing": [0.1] * 2, **DISTANCES}, 0.05),
        ({"ImagerPixelSpacing": [0.1] * 2, **DISTANCES, "DistanceSourceToPatient": 0}, 0.1),
        ({"ImagerPixelSpacing": [0.1] * 2, "EstimatedRadiographicMagnificationFactor": 1.25, **DISTANCES}, 0.08),
        ({"PixelSpacing": [0.07] * 2}, 0.07),
        ({"NominalScannedPixelSpacing": [0.05] * 2}, 0.05),
        ({"PixelSpacing": [46.0] * 2}, None),
        ({"PixelSpacing": [0, 0]}, None),
        ({}, None),
    ],
)
def test_pixel_size(attributes, expected):
    assert read_scan(dicom(RAMP, 12, **attributes)).pixel_mm == expected


@pytest.mark.parametrize(("code", "view"), [("R-10226", "MLO"), ("399368009", "MLO"), ("R-10224", "ML"), ("?", "CC")])
def test_the_view_code_wins_over_the_position(code, view):
    attributes = {"ViewCodeSequence": [item(CodeValue=code)], "ViewPosition": "CC"}
    scan = read_scan(dicom(RAMP, 12, ImageLaterality="R", Laterality="L", **attributes))
    assert (scan.side, scan.view) == ("R", view)


@pytest.mark.parametrize(
    ("attributes", "word"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "STEREO_SCOUT"]}, "stereotactic"),
        ({"ImageType": ["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"]}, "synthetic 2D"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "POSTMARKER"]}, "post-marker"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "TOMO_SCOUT"]}, "scout"),
        (DISTANCES, "magnification"),
        ({"BreastImplantPresent": "YES"}, "implant"),
        ({"ViewCodeSequence": [item(ViewModifierCodeSequence=[item(CodeValue="R-102D7")])]}, "spot"),
        ({"EstimatedRadiographicMagnificationFactor": 1.8}, "magnification"),
    ],
)
def test_unfamiliar_views_are_warned_of(attributes, word):
    assert word in read_scan(dicom(RAMP, 12, **attributes)).warnings[0]


@pytest.mark.parametrize(
    ("attributes", "word"),
    [
        ({"PresentationIntentType": "FOR PROCESSING"}, "FOR PROCESSING"),
        ({"SOPClassUID": uid.DigitalMammographyXRayImageStorageForProcessing}, "FOR PROCESSING"),
        ({"NumberOfFrames": 40}, "tomosynthesis"),
        ({"ImageType": ["DERIVED", "PRIMARY", "TOMO_PROJ", "NONE"]}, "projection"),
        ({"ImageType": ["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "NONE"]}, "slice"),
        ({"SOPClassUID": uid.BreastProjectionXRayImageStorageForPresentation}, "projection"),
        ({"ImageType": ["DERIVED", "PRIMARY", "POST_CONTRAST", "SUBTRACTION"]}, "contrast"),
        ({"ViewCodeSequence": [item(CodeValue="127457009")]}, "specimen"),
        ({"Modality": "CT"}, "CT"),
    ],
)
def test_other_kinds_are_skipped(attributes, word):
    with pytest.raises(WrongKind, match=word):
        read_scan(dicom(RAMP, 12, **attributes))


def test_fujis_side_and_view():
    scan = read_scan(dicom(RAMP, 12, AcquisitionDeviceProcessingDescription="L MAMMOGRAPHY,MLO"))
    assert (scan.side, scan.view) == ("L", "MLO")


def test_a_report_is_skipped():
    with pytest.raises(WrongKind, match="without pixels"):
        read_scan(item(SOPClassUID=uid.MammographyCADSRStorage))


def test_the_pixel_limit_is_checked_from_the_header():
    with pytest.raises(ImageError, match="limit is 120 million"):
        read_scan(dicom(RAMP, 12, Rows=60000, Columns=60000))
