"""The same breast gives the same findings, however it is stored."""

import cv2
import numpy as np
import pytest
from samples import dicom, iou, save

from cad import Box, Pipeline
from cad.images.geometry import AxisMap
from cad.images.read import read_scan

WINDOW = {"WindowCenter": 2040.5, "WindowWidth": 4081}
SAME = AxisMap((1, 1))


def twelve_bits(pixels):
    return pixels.astype(np.uint16) * 16


def shrunk(pixels, factor):
    small = cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    return small, "png", AxisMap((small.shape[1] / pixels.shape[1], small.shape[0] / pixels.shape[0]))


# Each gives the content, its file ending, and where a point of the original lands.
FORMS = {
    "MONOCHROME2": lambda pixels: (dicom(twelve_bits(pixels), 12, **WINDOW), "dcm", SAME),
    "MONOCHROME1": lambda pixels: (dicom(4080 - twelve_bits(pixels), 12, "MONOCHROME1", **WINDOW), "dcm", SAME),
    "mirrored": lambda pixels: (cv2.flip(pixels, 1), "png", AxisMap((-1, 1), (pixels.shape[1], 0))),
    "displayed PNG": lambda pixels: (pixels, "png", SAME),
    "16-bit PNG": lambda pixels: (pixels.astype(np.uint16) * 257, "png", SAME),
    "12 bits in a 16-bit PNG": lambda pixels: (twelve_bits(pixels), "png", SAME),
    "half size": lambda pixels: shrunk(pixels, 0.5),
    "the training data's size": lambda pixels: shrunk(pixels, 1152 / len(pixels)),
    "black border": lambda pixels: (np.pad(pixels, ((120, 77), (201, 330))), "png", AxisMap((1, 1), (201, 120))),
}


@pytest.fixture(scope="module", params=["phantom", "ge_sigmoid_lut", "film_secondary_capture"])
def original(request, phantom):
    is_phantom = request.param == "phantom"
    source = phantom.to_dicom() if is_phantom else request.getfixturevalue("real_data") / f"dicom/{request.param}.dcm"
    return read_scan(source).pixels, Pipeline().run(source).findings[0]


@pytest.mark.parametrize("form", FORMS)
def test_the_top_finding_stays(form, original, pipeline, tmp_path):
    pixels, expected = original
    content, ending, moved = FORMS[form](pixels)
    found = pipeline.run(save(content, tmp_path / f"image.{ending}")).findings[0]
    assert iou(found.box, moved.box(Box(*expected.box))) >= 0.7
    assert found.confidence == pytest.approx(expected.confidence, abs=0.1)
    assert found.malignancy == pytest.approx(expected.malignancy, abs=0.15)
