"""Findings in DICOM's codes and shapes."""

import numpy as np
from highdicom.color import CIELabColor
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from cad.findings import Diagnosis, Finding, LesionType
from cad.images.heat import COLOURS
from cad.stages.roi import box_corners

# CID 6014, in which a mass seen on one view is a density.
FINDING_CODES = {
    LesionType.MASS: codes.cid6014.MammographyBreastDensity,
    LesionType.CALCIFICATION: codes.cid6014.CalcificationCluster,
    LesionType.DISTORTION: codes.cid6014.ArchitecturalDistortionOfBreast,
}
BREAST_CODES = {"L": codes.cid6022.LeftBreast, "R": codes.cid6022.RightBreast}
PERCENT = Code("%", "UCUM", "Percent")
MILLIMETRE = Code("mm", "UCUM", "millimeter")


def closed_outline(finding: Finding) -> np.ndarray:
    """(column, row) points, the last equal to the first. The box stands in where there is no outline."""
    points = finding.outline or box_corners(finding.box)
    return np.array([*points, points[0]], np.float64)


def percentages(finding: Finding) -> list[tuple[Code, float]]:
    shares = ((codes.DCM.CertaintyOfFinding, finding.confidence), (codes.DCM.ProbabilityOfCancer, finding.malignancy))
    return [(name, round(100 * share, 2)) for name, share in shares if share is not None]


def colour_of(diagnosis: Diagnosis | None) -> CIELabColor:
    return CIELabColor.from_rgb(*COLOURS[diagnosis][::-1])
