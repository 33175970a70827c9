"""Findings and verdicts in DICOM's codes and shapes."""

from collections.abc import Iterator

import numpy as np
from highdicom.color import CIELabColor
from highdicom.sr import CodedConcept
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from cad.exams import SIDES, Breast, Exam
from cad.findings import Box, Density, Diagnosis, Finding, LesionType, Margin, Pattern, Quadrant, Shape
from cad.images.dicom_header import text_of, values_of
from cad.images.heat import COLOURS
from cad.outputs.overlay import FOCUS_COLOUR, verdict_text
from cad.stages.roi import box_corners

DCM, SCT = codes.DCM, codes.SCT

# CID 6014, in which a mass seen on one view is a density.
FINDING_CODES = {
    LesionType.MASS: codes.cid6014.MammographyBreastDensity,
    LesionType.CALCIFICATION: codes.cid6014.CalcificationCluster,
    LesionType.DISTORTION: codes.cid6014.ArchitecturalDistortionOfBreast,
}
BREAST_CODES = {"L": codes.cid6022.LeftBreast, "R": codes.cid6022.RightBreast}
DENSITY_CODES = {
    Density.A: codes.cid6000.AlmostEntirelyFat,
    Density.B: codes.cid6000.ScatteredFibroglandularDensities,
    Density.C: codes.cid6000.HeterogeneouslyDense,
    Density.D: codes.cid6000.ExtremelyDense,
}
BIRADS_CODES = {
    "2": Code("397141009", "SCT", "2 - Benign"),
    "3": Code("397143007", "SCT", "3 - Probably Benign"),
    "4": Code("397144001", "SCT", "4 - Suspicious"),
    "5": Code("397145000", "SCT", "5 - Highly Suggestive of Malignancy"),
}
_SHAPE_CODES = {
    Shape.ROUND: codes.cid6004.RoundShape,
    Shape.OVAL: codes.cid6004.OvoidShapeOval,
    Shape.IRREGULAR: codes.cid6004.Irregular,
}
_MARGIN_CODES = {
    Margin.CIRCUMSCRIBED: codes.cid6006.CircumscribedLesion,
    Margin.OBSCURED: codes.cid6006.ObscuredLesion,
    Margin.MICROLOBULATED: codes.cid6006.MicrolobulatedLesion,
    Margin.INDISTINCT: codes.cid6006.IndistinctLesion,
    Margin.SPICULATED: codes.cid6006.SpiculatedLesion,
}
_PATTERN_CODES = {
    Pattern.CLUSTER: (DCM.CalcificationDistribution, codes.cid6012.GroupedCalcificationDistribution),
    Pattern.SCATTERED: (DCM.CalcificationDistribution, codes.cid6012.DiffuseCalcificationDistribution),
    Pattern.COARSE: (DCM.CalcificationType, codes.cid6010.Macrocalcifications),
}
# Each with the name that it is a value of.
QUADRANT_CODES = {
    Quadrant.UPPER_OUTER: (DCM.QuadrantLocation, codes.cid6020.UpperOuterQuadrantOfBreast),
    Quadrant.UPPER_INNER: (DCM.QuadrantLocation, codes.cid6020.UpperInnerQuadrantOfBreast),
    Quadrant.LOWER_OUTER: (DCM.QuadrantLocation, codes.cid6020.LowerOuterQuadrantOfBreast),
    Quadrant.LOWER_INNER: (DCM.QuadrantLocation, codes.cid6020.LowerInnerQuadrantOfBreast),
    Quadrant.CENTRAL: (DCM.ClockfaceOrRegion, codes.cid6018.CentralRegionOfBreast),
}
PERCENT = Code("%", "UCUM", "Percent")
MILLIMETRE = Code("mm", "UCUM", "millimeter")
NO_UNITS = Code("1", "UCUM", "no units")
_CALCIFICATIONS = Code("{calcifications}", "UCUM", "calcifications")
_SHAPE = Code("107644003", "SCT", "Shape")

# The standard has no codes for these. A verdict of cad is no BI-RADS category, so it must not borrow those.
OWN_SCHEME = "99CAD"
MALIGNANCY = Code("malignancy", OWN_SCHEME, "Malignancy score")
ASSESSMENT = Code("assessment", OWN_SCHEME, "CAD assessment")


def finding_code(finding: Finding) -> Code:
    """CID 6014."""
    return codes.cid6014.IndividualCalcification if finding.pattern == Pattern.COARSE else FINDING_CODES[finding.type]


def closed_outline(region: Finding | Box) -> np.ndarray:
    """(column, row) points, the last equal to the first. The box stands in where there is no outline."""
    points = box_corners(region) if isinstance(region, Box) else region.outline or box_corners(region.box)
    return np.array([*points, points[0]], np.float64)


def percentages(finding: Finding) -> list[tuple[Code, float, Code]]:
    """Name, value and unit. The probability of cancer allows for a mark that is no lesion at all."""
    cancer = finding.cancer_probability
    if cancer is None and finding.malignancy is not None:
        cancer = finding.malignancy * (1 if finding.confidence is None else finding.confidence)
    shares = ((DCM.CertaintyOfFinding, finding.confidence), (DCM.ProbabilityOfCancer, cancer))
    return [(name, round(100 * share, 2), PERCENT) for name, share in shares if share is not None]


def descriptors(finding: Finding) -> Iterator[tuple[Code, Code]]:
    if finding.shape:
        yield _SHAPE, _SHAPE_CODES[finding.shape]
    if finding.margin:
        yield DCM.Margins, _MARGIN_CODES[finding.margin]
    if finding.pattern:
        yield _PATTERN_CODES[finding.pattern]


def counts(finding: Finding) -> list[tuple[Code, float, Code]]:
    """Name, value and unit."""
    return [(DCM.NumberOfCalcifications, finding.specks, _CALCIFICATIONS)] if finding.specks else []


def processing_summary(exam: Exam) -> Code:
    """CID 6047. It is by this code that a workstation tells "nothing found" from "not read"."""
    has_findings = any(result.findings or result.focus for result in exam.images)
    if exam.complete and all(result.calcifications_assessed is not False for result in exam.images):
        return DCM.AllAlgorithmsSucceededWithFindings if has_findings else DCM.AllAlgorithmsSucceededWithoutFindings
    if has_findings:
        return DCM.NotAllAlgorithmsSucceededWithFindings
    if any(result.assessment for result in exam.images):
        return DCM.NotAllAlgorithmsSucceededWithoutFindings
    return DCM.NoAlgorithmsSucceededWithoutFindings


def verdicts(exam: Exam) -> list[str]:
    """A sentence for the exam, and one for each breast."""
    named: list[tuple[str, Exam | Breast]] = [("Exam", exam)]
    named += [(f"{SIDES[breast.side].capitalize()} breast", breast) for breast in exam.breasts]
    return [
        f"{name}: {'' if part.complete else 'INCOMPLETE, '}{verdict_text(part.assessment, part.malignancy)}."
        for name, part in named
    ]


def impression(exam: Exam) -> str:
    density = [f"Density: {exam.density}."] if exam.density else []
    note = [f"Note: {exam.note}."] if exam.note else []
    return " ".join([*verdicts(exam), *density, *note])


def view_modifiers(header: Dataset) -> list[Code]:
    """Those of CID 4015 that the header names, also by their older SRT codes."""
    given = [
        Code(text_of(item, "CodeValue"), "SCT" if text_of(item, "CodeValue").isdigit() else "SRT", "")
        for view in values_of(header, "ViewCodeSequence")
        for item in values_of(view, "ViewModifierCodeSequence")
    ]
    return [code for code in codes.cid4015.concepts.values() if code in given]


def code_item(code: Code) -> Dataset:
    return CodedConcept.from_code(code)


def colour_of(diagnosis: Diagnosis | None) -> CIELabColor:
    return CIELabColor.from_rgb(*COLOURS[diagnosis][::-1])


def focus_colour() -> CIELabColor:
    return CIELabColor.from_rgb(*FOCUS_COLOUR[::-1])
