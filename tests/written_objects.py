"""An exam's DICOM objects, made from given results."""

import io
from dataclasses import replace

import pydicom
from dicom_samples import items, rows
from samples import save

from cad.analysis import Analysis
from cad.exams import make_exam
from cad.findings import (
    Assessment,
    Bearing,
    Box,
    Diagnosis,
    DicomObject,
    Finding,
    LesionType,
    Margin,
    ModelInfo,
    Result,
    Shape,
    Stage,
    Status,
    Unread,
)
from cad.images.phantom import make_phantom
from cad.images.read import read_scan
from cad.outputs.dicom.objects import REFERENCE, exam_objects, image_objects

PHANTOM = make_phantom(height=256)
MASS = Finding(
    LesionType.MASS,
    Box(40, 100, 70, 140),
    confidence=0.5,
    outline=((40, 120), (55, 100), (70, 121.5), (55, 140)),
    diameter_mm=20.0,
    malignancy=0.8,
    diagnosis=Diagnosis.MALIGNANT,
)
DESCRIBED = replace(MASS, cancer_probability=0.123, shape=Shape.IRREGULAR, margin=Margin.SPICULATED, birads="5")
CLEAR = {"assessment": Assessment.NORMAL, "malignancy": 0.004}
CANCER = {"assessment": Assessment.MALIGNANT, "malignancy": 0.4, "findings": (MASS,)}
FOCUS = {"assessment": Assessment.INDETERMINATE, "malignancy": 0.05, "focus": Box(20, 60, 60, 90)}
FAILED = {"status": Status.FAILED, "unread": Unread(Bearing.MISSED, "R", "MLO")}


class Written:
    """Every object of an exam whose images have the given outcomes."""

    def __init__(self, folder, datasets, outcomes, stage=Stage.RUN, links=(), earlier=None, kinds=tuple(DicomObject)):
        self.sources, self.scans, self.files, results, references = datasets, [], {}, [], []
        for number, (dataset, outcome) in enumerate(zip(datasets, outcomes, strict=True)):
            path = save(dataset, folder / f"{number}.dcm")
            self.scans.append(read_scan(path))
            result = Result(
                str(path), Status.ANALYSED, image=self.scans[-1].info, model=ModelInfo("default", "ab" * 32)
            )
            results.append(replace(result, **outcome))
            files, warnings = image_objects(Analysis(results[-1], self.scans[-1]), path, stage, kinds)
            assert warnings == []
            references.append(files.pop(REFERENCE))
            self.files |= {f"{number}{ending}": content for ending, content in files.items()}
        self.exam = replace(make_exam("exam", results), links=links)
        files, warnings = exam_objects(self.exam, references, kinds, earlier.files.get if earlier else {}.get)
        assert warnings == []
        self.files |= files
        self.objects = {name: pydicom.dcmread(io.BytesIO(content)) for name, content in self.files.items()}
        self.paths = {name: save(content, folder / f"out{name}") for name, content in self.files.items()}
        self.report, self.measurements, self.state = (
            self.objects.get(f".{kind}.dcm") for kind in ("cad-sr", "measurements", "presentation-state")
        )


def summaries(report):
    return [line.split()[-1] for line in rows(report) if line.startswith("> CONTAINS CODE")]


def numbers(report, concept):
    return [float(one.MeasuredValueSequence[0].NumericValue) for one in items(report, concept)]


def values(report, concept):
    return [one.ConceptCodeSequence[0].CodeValue for one in items(report, concept)]
