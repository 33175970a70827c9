import json
from dataclasses import fields

import jsonschema
import numpy as np
import pytest
from pycocotools.coco import COCO
from samples import save

from cad.evaluation.segmentation import dice
from cad.findings import Finding, Result
from cad.images.polygons import polygon_mask


@pytest.fixture
def results(cad, phantom, tmp_path):
    save(phantom.to_dicom(), tmp_path / "in/a.dcm")
    save(b"DICM", tmp_path / "in/b.dcm")
    save("notes", tmp_path / "in/c.txt")
    save(phantom.pixels[:, ::-1], tmp_path / "in/d.png")
    return cad("run", "in", "--format", "coco", "--min-confidence", 0.02, "--json", "-o", "out").results


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pycocotools_loads_the_findings_and_no_failure_reads_as_normal(results):
    coco = COCO("out/coco.json")
    assert [image["file_name"] for image in coco.imgs.values()] == ["in/a.dcm", "in/d.png"]
    assert [one["status"] for one in coco.dataset["not_analysed"]] == ["failed", "skipped"]
    for image, result in zip(coco.imgs.values(), (results[0], results[3]), strict=True):
        annotations = coco.imgToAnns[image["id"]]
        for annotation, finding in zip(annotations, result["findings"], strict=True):
            x, y, width, height = annotation["bbox"]
            np.testing.assert_allclose([x, y, x + width, y + height], finding["box"])
            assert coco.cats[annotation["category_id"]]["name"] == finding["type"]
            assert annotation["score"] == finding["confidence"]
        outline = polygon_mask(result["findings"][0]["outline"], image["width"], image["height"])
        assert dice(coco.annToMask(annotations[0]), outline) > 0.98
    assert len(coco.loadRes(coco.dataset["annotations"]).anns) == len(coco.anns)


def test_every_result_fits_the_schema_and_a_wrong_one_does_not(cad, results):
    schema = json.loads(cad("schema").out)
    for stage, more in (("detect", ()), ("classify", ("--box", "300,600,420,720"))):
        results += cad(stage, "in/a.dcm", *more, "--json").results
    for result in results:
        jsonschema.validate(result, schema)
    assert set(schema["properties"]) == {"schema", *(field.name for field in fields(Result))}
    described = set(schema["$defs"]["Finding"]["properties"])
    assert described == {field.name for field in fields(Finding)}
    for wrong in ({**results[1], "assessment": "normal"}, {**results[0], "findings": [{"type": "mass"}]}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, schema)
