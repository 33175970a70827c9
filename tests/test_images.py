import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from samples import save

from cad.errors import ImageError
from cad.findings import Box
from cad.images.breast import find_breast
from cad.images.frame import FRAME_HEIGHT
from cad.images.geometry import AxisMap
from cad.images.mammogram import mammogram_frame
from cad.images.polygons import polygon_mask
from cad.images.read import read_scan
from cad.stages.roi import ROI_SIZE, box_corners, cut_roi
from cad.stages.segment import outline

scales = st.floats(0.05, 20) | st.floats(-20, -0.05)
offsets = st.floats(-5000, 5000)
maps = st.builds(AxisMap, st.tuples(scales, scales), st.tuples(offsets, offsets), st.booleans())


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".pgm", ".bmp"])
def test_eight_bit_files_are_shown_as_stored(suffix, phantom, tmp_path):
    path = save(phantom.pixels, tmp_path / f"image{suffix}").rename(tmp_path / "no extension")
    assert np.abs(read_scan(path).pixels.astype(int) - phantom.pixels).mean() < 1


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
@pytest.mark.parametrize("gain", [16, 257])
def test_sixteen_bit_files_use_the_display_range(suffix, gain, phantom, tmp_path):
    shown = read_scan(save(phantom.pixels.astype(np.uint16) * gain, tmp_path / f"image{suffix}")).pixels
    assert shown.max() > 220
    assert np.corrcoef(shown.ravel(), phantom.pixels.ravel())[0, 1] > 0.999


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P"])
def test_grey_saved_as_colour(mode, phantom, tmp_path):
    Image.fromarray(phantom.pixels).convert(mode).save(tmp_path / "image.png")
    assert np.array_equal(read_scan(tmp_path / "image.png").pixels, phantom.pixels)


def test_twelve_bits_saved_as_rgb_keep_their_levels(phantom, tmp_path):
    grey = phantom.pixels.astype(np.uint16) * 16
    path = save(np.dstack([grey] * 3), tmp_path / "image.png")
    assert np.array_equal(read_scan(path).pixels, read_scan(grey).pixels)
    with pytest.raises(ImageError, match="truncated"):
        read_scan(save(path.read_bytes()[:50_000], path))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".pgm", ".bmp"])
def test_truncated_files_fail(suffix, phantom, tmp_path):
    whole = save(phantom.pixels, tmp_path / f"image{suffix}").read_bytes()
    with pytest.raises(ImageError, match="truncated"):
        read_scan(save(whole[: len(whole) // 2], tmp_path / f"cut{suffix}"))


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_the_pixel_limit_is_checked_from_the_header(side, tmp_path):
    png = bytearray(save(np.zeros((8, 8), np.uint8), tmp_path / "small.png").read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(ImageError, match="limit is 120 million"):
        read_scan(save(bytes(png), tmp_path / "huge.png"))


@given(maps, maps, st.tuples(offsets, offsets))
def test_maps_compose_and_invert(first, second, point):
    both = first.then(second)
    np.testing.assert_allclose(both.points(point), second.points(first.points(point)), atol=1e-6)
    np.testing.assert_allclose(both.inverse().points(both.points(point)), point, atol=1e-5)


@pytest.mark.parametrize("mirrored", [False, True])
def test_the_frame_and_roi_put_a_dot_where_their_maps_say(mirrored, phantom):
    pixels = np.minimum(np.pad(phantom.pixels, ((40, 9), (70, 3))), 150)
    pixels[800:806, 300:306] = 255
    dot = Box(300, 800, 306, 806)
    if mirrored:
        pixels, dot = pixels[:, ::-1], Box(pixels.shape[1] - 306, 800, pixels.shape[1] - 300, 806)
    frame = mammogram_frame(read_scan(pixels))
    roi = cut_roi(frame, dot)
    assert frame.pixels.shape[0] == FRAME_HEIGHT
    assert roi.pixels.shape == (ROI_SIZE, ROI_SIZE)
    assert frame.tissue[:, 40].mean() > 0.8 > frame.tissue[:, -40].mean()
    for view in (frame, roi):
        centre = np.argwhere(view.pixels > 250).mean(axis=0)[::-1] + 0.5
        np.testing.assert_allclose(view.from_input.inverse().points(centre), dot.centre, atol=0.8)


def test_the_crop_leaves_out_labels_and_film_edges(phantom):
    film = np.maximum(phantom.pixels, 25)
    film[:20] = film[:, -20:] = 255
    frame = mammogram_frame(read_scan(film))
    crop = frame.from_input.inverse().box(Box(0, 0, *frame.pixels.shape[::-1]))
    assert 850 < crop.x1 < 920


def test_a_large_image_gets_its_reduced_copys_crop_and_its_mirrors_frame(phantom):
    height, width = phantom.pixels.shape
    large = cv2.resize(phantom.pixels, (3 * width + 1, 3 * height + 1))
    small, found = find_breast(phantom.pixels), find_breast(large)
    np.testing.assert_allclose(np.array(found.box) / 3, small.box, atol=0.005 * height)
    np.testing.assert_allclose(found.levels, small.levels, atol=2)
    plain, mirrored = (mammogram_frame(read_scan(pixels)).pixels for pixels in (large, large[:, ::-1]))
    np.testing.assert_allclose(plain, mirrored, atol=3)


def test_fat_that_is_nearly_black_stays_in_the_crop(phantom):
    dark = phantom.pixels // 20
    dark[500:1000, :400] = phantom.pixels[500:1000, :400]
    assert find_breast(dark).box.height > 1300


@given(st.integers(100, 500), st.integers(400, 900), st.integers(20, 300), st.integers(20, 300))
def test_a_mask_maps_back_onto_its_place(phantom, x, y, width, height):
    frame, box = mammogram_frame(read_scan(phantom.pixels[::2, ::2])), Box(*np.array([x, y, x + width, y + height]) / 2)
    points = np.array(outline(frame, box, lambda roi: roi[:, 1:] - 127))
    np.testing.assert_allclose([*points.min(axis=0), *points.max(axis=0)], box, atol=0.3 + max(width, height) / 150)


def test_a_polygon_fills_exactly_its_pixels():
    assert cv2.boundingRect(polygon_mask(box_corners(Box(3, 4, 13, 9)), 20, 20)) == (3, 4, 10, 5)
