"""How the breast lies in its picture: turned, stretched, cropped, beside another, or around an implant."""

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from samples import dicom

from cad.errors import UnusableImage
from cad.findings import Box
from cad.images.mammogram import mammogram_frame, unchecked_frame
from cad.images.phantom import make_phantom
from cad.images.polygons import mask_box
from cad.images.raster import upright_size
from cad.images.read import read_scan

PHANTOM = make_phantom(height=480)
BREAST, OTHER = PHANTOM.pixels, make_phantom(1, height=480).pixels
CLOSE_CROP = BREAST[20:460, :268]


def frame_of(source):
    return mammogram_frame(read_scan(source))


def mammogram(pixels, **attributes):
    return dicom(np.ascontiguousarray(pixels), WindowCenter=128, WindowWidth=256, **attributes)


# How an image that hangs as A\F is stored, by its PatientOrientation.
TURNS = {
    "F A": lambda pixels: pixels.T,
    "H A": lambda pixels: pixels[::-1].T,
    "F P": lambda pixels: pixels.T[::-1],
    "H P": lambda pixels: pixels[::-1].T[::-1],
    "P H": lambda pixels: pixels[::-1, ::-1],
    "L A": lambda pixels: pixels[::-1].T,
    "R P": lambda pixels: pixels.T[::-1],
}


@pytest.mark.parametrize("orientation", TURNS)
def test_a_turned_dicom_gives_the_upright_frame_and_stored_coordinates(orientation):
    turn, upright = TURNS[orientation], frame_of(BREAST)
    scan = read_scan(mammogram(turn(BREAST), PatientOrientation=orientation.split(), ImageLaterality="L"))
    stored_mask = np.ascontiguousarray(turn(PHANTOM.mask))
    for frame in (mammogram_frame(scan), unchecked_frame(scan)):
        np.testing.assert_allclose(frame.pixels, upright.pixels, atol=3)
        assert (frame.input_size, frame.warnings) == (stored_mask.shape[::-1], ())
        np.testing.assert_allclose(frame.from_input.box(mask_box(stored_mask)), upright.from_input.box(PHANTOM.box))
        in_frame = frame.from_input.image(stored_mask, *frame.pixels.shape[::-1])
        np.testing.assert_allclose(mask_box(in_frame), upright.from_input.box(PHANTOM.box), atol=2.5)


def test_a_region_beside_a_turned_breast_widens_the_frame():
    region = Box(200, 320, 240, 350)
    frame = mammogram_frame(read_scan(mammogram(BREAST.T, PatientOrientation=["F", "A"])), [region])
    assert frame.box_in_input.contains(region.centre)


@pytest.mark.parametrize(("pixels", "orientation"), [(BREAST, "F A"), (BREAST.T, "A F"), (BREAST.T, "")])
def test_the_pixels_overrule_a_wrong_or_missing_orientation(pixels, orientation):
    frame = frame_of(mammogram(pixels, PatientOrientation=orientation.split()))
    assert np.array_equal(frame.pixels, frame_of(BREAST).pixels)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_upright_by_exif(orientation, suffix, tmp_path):
    path, exif = tmp_path / f"image{suffix}", Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(BREAST[::4, ::4]).save(path, exif=exif)
    expected = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE)  # as ultralytics reads it
    assert np.array_equal(read_scan(path).pixels, expected)
    with Image.open(path) as image:
        assert upright_size(image) == expected.shape[::-1]


PAIRS = {
    "back to back": np.hstack([BREAST[:, ::-1], OTHER]),
    "facing": np.hstack([BREAST, OTHER[:, ::-1]]),
    "touching": np.hstack([CLOSE_CROP[:, :255], CLOSE_CROP]),
    "stacked": np.vstack([BREAST, OTHER]),
    "four": np.block([[BREAST[:, ::-1], OTHER], [OTHER[:, ::-1], BREAST]]),
    "inverted": 255 - np.hstack([BREAST, OTHER]),
}


@pytest.mark.parametrize("wrap", [np.asarray, mammogram])
@pytest.mark.parametrize("layout", PAIRS)
def test_several_views_in_one_picture_are_refused(layout, wrap):
    with pytest.raises(UnusableImage, match="two or more views"):
        frame_of(wrap(PAIRS[layout]))


def test_a_closely_cropped_breast_is_read_whole():
    frame = frame_of(CLOSE_CROP)
    assert frame.box_in_input.height > 0.95 * len(CLOSE_CROP)
    assert frame.warnings == ()


def test_a_stretched_breast_is_narrowed_again(phantom):
    slim = phantom.pixels[60:1480, :880]
    frame = frame_of(cv2.resize(slim, (1200, 800), interpolation=cv2.INTER_AREA))
    across, down = frame.from_input.scale
    assert 0.4 < across / down < 0.8
    assert "stretched" in frame.warnings[0]


def test_a_breast_that_fills_the_picture_is_read_whole_with_a_warning(phantom):
    frame = frame_of(phantom.pixels[380:1150, :560])
    assert frame.box_in_input == (0, 0, 560, 770)
    assert "fills the picture" in frame.warnings[0]


def test_a_crop_of_one_lesion_is_no_mammogram(phantom):
    x, y = map(int, phantom.box.centre)
    with pytest.raises(UnusableImage):
        frame_of(phantom.pixels[y - 120 : y + 120, x - 120 : x + 120])


@pytest.mark.parametrize("attributes", [{}, {"BreastImplantPresent": "YES"}])
@pytest.mark.parametrize("pixels", [cv2.convertScaleAbs(BREAST, alpha=4), (BREAST > 0).astype(np.uint8) * 90])
def test_no_header_excuses_a_breast_without_tissue(pixels, attributes):
    with pytest.raises(UnusableImage, match="flat"):
        frame_of(mammogram(pixels, **attributes))


def test_a_partly_saturated_breast_is_warned_of():
    assert (
        "saturated" in frame_of(np.minimum(BREAST, np.percentile(BREAST[BREAST > 0], 80).astype(np.uint8))).warnings[0]
    )


def test_an_implant_is_warned_of_and_a_mass_is_not():
    with_implant = cv2.ellipse(BREAST.copy(), (0, 240), (150, 130), 0, 0, 360, (250,), -1)
    assert ["implant" in warning for warning in frame_of(with_implant).warnings] == [True]
    assert frame_of(BREAST).warnings == ()
