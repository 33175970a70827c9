"""DICOM output as the commands write it. The objects' content is tested in test_dicom_objects.py."""

import subprocess

import numpy as np
import pydicom
import pytest
from dicom_samples import errors_of, exam_of, free_port, orthanc, program, referenced, rows
from samples import save

from cad import run_batch
from cad.findings import DicomObject

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.slow]


@pytest.fixture(scope="module")
def folder(phantom, tmp_path_factory):
    """A four-view exam under `in`, and all its objects under `out`."""
    folder = tmp_path_factory.mktemp("dicom-out")
    for number, dataset in enumerate(exam_of(phantom)):
        save(dataset, folder / f"in/{number}.dcm")
    run_batch(folder / "in", folder / "out", formats=["dicom"], jobs=1)
    return folder


def report_in(folder):
    (path,) = folder.rglob("*.cad-sr.dcm")
    return pydicom.dcmread(path)


def test_storescu_sends_everything_into_the_sources_study(folder, tmp_path):
    port = free_port()
    with orthanc(tmp_path, DicomPort=port) as ask:
        for path in folder.glob("in/*"):
            study = ask("instances", path.read_bytes())["ParentStudy"]
        files = sorted(folder.glob("out/**/*.dcm"))
        options = ["-R", "+sd", "+r", "+sp", "*.dcm", "-aec", "PACS"]
        subprocess.run([program("storescu"), *options, "127.0.0.1", str(port), folder / "out"], check=True)
        assert ask("studies") == [study]
        assert len(ask("instances")) == 4 + len(files)
        modalities = {series["MainDicomTags"]["Modality"] for series in ask(f"studies/{study}/series")}
        assert (len(ask("series")), modalities) == (4 + 5, {"MG", "OT", "PR", "SEG", "SR"})


def test_our_own_objects_are_never_analysed(pipeline, folder):
    assert {pipeline.run(path).reason for path in folder.glob("out/**/*.dcm")} == {"a DICOM object that cad wrote"}


def test_given_regions_were_not_detected_even_with_a_confidence(cad, phantom, scan, tmp_path):
    (tmp_path / "boxes.csv").write_text(f"image,x0,y0,x1,y1,confidence\nscan.dcm,{phantom.box},0.5\n")
    assert cad("classify", scan, "--regions", "boxes.csv", "--dicom-object", "cad-sr").status == 0
    assert "> CONTAINS CODE 111064 111225" in rows(report_in(tmp_path))


def test_a_file_that_breaks_leaves_only_a_report_of_failure(cad, scan, tmp_path):
    cad("run", scan, "--format", "dicom")
    scan.write_bytes(scan.read_bytes()[:-5000])
    assert cad("run", scan, "--format", "dicom").status == 1
    (path,) = (tmp_path / "cad-results").rglob("*.dcm")
    assert "> CONTAINS CODE 111017 111245" in rows(pydicom.dcmread(path))
    assert errors_of(path) == set()


def test_real_vendor_files_gain_no_error(real_data, tmp_path):
    sources = {pydicom.dcmread(path, force=True).get("SOPInstanceUID"): path for path in real_data.glob("dicom/*")}
    run_batch(real_data / "dicom", tmp_path, formats=["dicom"])
    assert len(list(tmp_path.rglob("*.measurements.dcm"))) >= 4
    for path in tmp_path.rglob("*.dcm"):
        own_errors = set().union(*(errors_of(sources[one]) for one in referenced(pydicom.dcmread(path))))
        assert errors_of(path) <= own_errors, path.name


def test_a_second_run_gives_the_same_uids_and_other_settings_give_others(cad, scan, tmp_path):
    uids = []
    for folder, confidence in (("a", 0.1), ("b", 0.1), ("c", 1)):
        scan = scan.rename(tmp_path / f"{folder}.dcm")
        cad("run", scan, "--dicom-object", "cad-sr", "--min-confidence", confidence, "-o", folder)
        uids.append(report_in(tmp_path / folder).SOPInstanceUID)
    assert uids[0] == uids[1] != uids[2]


def test_an_input_that_cannot_give_an_object_says_so_and_gets_the_rest(cad, phantom, tmp_path):
    save(phantom.pixels, tmp_path / "in/a.png")
    colour, homeless = phantom.to_dicom(), phantom.to_dicom()
    colour.set_pixel_data(np.dstack([phantom.pixels] * 3), "RGB", 8)
    del colour.WindowCenter, homeless.StudyInstanceUID
    save(colour, tmp_path / "in/b.dcm")
    save(homeless, tmp_path / "in/c.dcm")
    call = cad("run", "in", "--format", "dicom", "--format", "overlay", "--json", "-o", "out")
    assert call.status == 0
    for result, cause in zip(call.results, ("no DICOM file", "in colour", "StudyInstanceUID"), strict=True):
        assert cause in result["warnings"][-1]
        assert cause in call.err
    assert len(list(tmp_path.glob("out/*.overlay.png"))) == 3
    kinds = {path.name.split(".")[-2] for path in tmp_path.glob("out/**/*.dcm")}
    assert kinds == set(DicomObject) - {DicomObject.PRESENTATION_STATE}
