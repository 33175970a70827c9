"""docs/python.md, against the code."""

import inspect
import re
from dataclasses import fields
from pathlib import Path

import pytest
from dicom_samples import VIEWS, exam_of
from samples import save

import cad
from cad.batch.summary import Summary

PAGE = (Path(__file__).parents[1] / "docs/python.md").read_text(encoding="utf-8")


def test_it_names_every_public_class_argument_and_field():
    names = {*cad.__all__, *(field.name for kind in (cad.Exam, cad.Breast, Summary) for field in fields(kind))}
    names.update(inspect.signature(cad.Pipeline).parameters, inspect.signature(cad.run_batch).parameters)
    assert {name for name in names if f"`{name}`" not in PAGE} == {"pipeline_options"}


@pytest.mark.slow
def test_its_examples_run(phantom, scan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for (side, view), dataset in zip(VIEWS, exam_of(phantom), strict=True):
        save(dataset, tmp_path / f"{side}-{view}.dcm".lower())
    for dataset in exam_of(phantom, VIEWS[:2]):
        save(dataset, tmp_path / f"archive/{dataset.ViewPosition}.dcm")
    save(phantom.pixels, tmp_path / "lesion.png")

    names = {}
    first, *others = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    exec(first, names)
    exam = names["exam"]
    assert [breast.views for breast in exam.breasts] == [("CC", "MLO")] * 2
    assert exam.complete
    assert exam.malignancy == max(breast.malignancy for breast in exam.breasts)
    assert names["scored"] == names["result"]
    assert names["outlined"].findings[0].outline

    for example in others:
        exec(example, names)
    assert (names["summary"].succeeded, names["failed"]) == (True, [])
    assert [image.view for image in names["exam"].images] == ["CC", "MLO"]
