import json
import shutil
import socket
import subprocess
import time
import urllib.request

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.pixels.processing import apply_modality_lut, apply_voi, apply_windowing
from samples import item, save

from cad import run_batch
from cad.findings import MAKER, DicomObject
from cad.images.polygons import polygon_mask
from cad.images.read import read_scan

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SOURCES = ("plain", "monochrome1", "stripped", "lookup-table", "odd", "no-findings")


def program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"{name} is not installed")


def build_source(kind, phantom):
    dataset, levels = phantom.to_dicom(), phantom.pixels.astype(np.uint16) * 16
    dataset.update(
        {"PatientID": kind, "PatientName": "Doe^Jane", "StudyDate": "20200229", "PatientOrientation": "A\\FR"}
    )
    if kind in ("monochrome1", "stripped"):
        dataset.set_pixel_data(4080 - levels, "MONOCHROME1", 12)
    if kind == "stripped":
        for keyword in [
            "Modality",
            "ImageLaterality",
            "ViewPosition",
            "ImagerPixelSpacing",
            "WindowCenter",
            "WindowWidth",
        ]:
            delattr(dataset, keyword)
        del dataset.PatientName, dataset.StudyDate, dataset.PatientOrientation
    if kind == "lookup-table":
        tables = [(np.linspace(0, 1, 4096) ** gamma * 4095).astype("<u2") for gamma in (0.9, 3)]
        dataset.VOILUTSequence = [item(LUTDescriptor=[4096, 0, 12], LUTData=table.tobytes()) for table in tables]
    if kind == "odd":
        dataset.update({"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë", "PatientSex": "W"})
        dataset.update({"PatientBirthDate": "00000000", "RescaleSlope": 2, "RescaleIntercept": -100})
        dataset.update({"WindowCenter": [4000, 10], "WindowWidth": [9000, 20], "VOILUTFunction": "SIGMOID"})
    return dataset


class Written:
    def __init__(self, source, folder):
        self.source_path, self.source = source, pydicom.dcmread(source)
        self.result = json.loads((folder / f"{source.name}.json").read_text())
        self.paths = {kind: folder / f"{source.name}.{kind}.dcm" for kind in DicomObject}
        self.objects = {kind: pydicom.dcmread(path) for kind, path in self.paths.items()}
        self.outlines = [finding["outline"] or corners(finding["box"]) for finding in self.result["findings"]]


def corners(box):
    x0, y0, x1, y1 = box
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]


@pytest.fixture(scope="module")
def outputs(phantom, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dicom-out")
    written = {}
    for kind in SOURCES:
        source = save(build_source(kind, phantom), folder / f"{kind}.dcm")
        options = {"min_confidence": 1} if kind == "no-findings" else {}
        run_batch(source, folder / "out", formats=["json", "dicom"], **options)
        written[kind] = Written(source, folder / "out")
        assert bool(written[kind].result["findings"]) == (kind != "no-findings")
    return written


@pytest.fixture(params=SOURCES)
def written(request, outputs):
    return outputs[request.param]


def errors_of(path):
    checked = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True, errors="replace")
    return {line for line in checked.stderr.splitlines() if line.startswith("Error")}


def rows(node, depth=0):
    """The content tree, an item a line: its depth, relationship, value type, concept and coded value."""
    for child in node.get("ContentSequence", []):
        if "ReferencedContentItemIdentifier" in child:
            parts = ["->", ".".join(map(str, child.ReferencedContentItemIdentifier))]
        else:
            coded = [child.get(key) for key in ("ConceptNameCodeSequence", "ConceptCodeSequence")]
            parts = [child.ValueType, *(codes[0].CodeValue for codes in coded if codes)]
        yield " ".join([">" * (depth + 1), child.RelationshipType, *parts])
        yield from rows(child, depth + 1)


def items(node, concept):
    for child in node.get("ContentSequence", []):
        if child.get("ConceptNameCodeSequence") and child.ConceptNameCodeSequence[0].CodeValue == concept:
            yield child
        yield from items(child, concept)


def algorithm(depth):
    return [f"{depth} HAS PROPERTIES TEXT {concept}" for concept in ("111001", "111003", "111002")]


def performed(summary, status, group, name, kinds):
    lines = [f"> CONTAINS CODE {summary} {status}", f">> INFERRED FROM CONTAINER {group}"]
    for kind in kinds:
        lines += [f">>> CONTAINS CODE {name} {kind}", *algorithm(">>>>"), ">>>> HAS PROPERTIES -> 1.2.1"]
    return lines


DETECTIONS = ("129793001", "129769006", "129792006")


def test_the_cad_report_follows_tid_4000_row_by_row(cad, phantom, tmp_path):
    save(build_source("plain", phantom), tmp_path / "a.dcm")
    (tmp_path / "boxes.csv").write_text(f"image,x0,y0,x1,y1,confidence\na.dcm,{phantom.box},0.5\n")
    assert cad("classify", "a.dcm", "--regions", "boxes.csv", "--format", "dicom").status == 0
    report = pydicom.dcmread("cad-results/a.dcm.cad-sr.dcm")
    assert report.SOPClassUID == uid.MammographyCADSRStorage
    assert report.ConceptNameCodeSequence[0].CodeValue == "111036"
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "4000"
    assert list(rows(report)) == [
        "> HAS CONCEPT MOD CODE 121049 en",
        "> CONTAINS CONTAINER 111028",
        ">> CONTAINS IMAGE",
        ">>> HAS ACQ CONTEXT CODE 111027 80248007",
        ">>> HAS ACQ CONTEXT CODE 111031 399162004",
        ">>> HAS ACQ CONTEXT TEXT 111044",
        ">>> HAS ACQ CONTEXT TEXT 111043",
        ">>> HAS ACQ CONTEXT DATE 111060",
        ">>> HAS ACQ CONTEXT NUM 111026",
        ">>> HAS ACQ CONTEXT NUM 111066",
        "> CONTAINS CODE 111017 111242",
        ">> INFERRED FROM CONTAINER 111034",
        ">>> HAS CONCEPT MOD CODE 111056 111150",
        ">>> CONTAINS CODE 111059 129793001",
        ">>>> HAS CONCEPT MOD CODE 111056 111150",
        *algorithm(">>>>"),
        ">>>> HAS PROPERTIES NUM 111012",
        ">>>> HAS PROPERTIES NUM 111047",
        ">>>> HAS PROPERTIES SCOORD 111010",
        ">>>>> SELECTED FROM -> 1.2.1",
        ">>>> HAS PROPERTIES SCOORD 111041",
        ">>>>> SELECTED FROM -> 1.2.1",
        ">>>> HAS PROPERTIES NUM 103339001",
        *performed("111064", "111222", "111063", "111022", DETECTIONS),
        *performed("111065", "111222", "111062", "111004", ["111233"]),
    ]


def test_no_findings_a_failure_and_given_regions_have_their_own_codes(cad, outputs, scan, tmp_path):
    def summaries(report):
        return [line for line in rows(report) if line.startswith("> CONTAINS CODE")]

    def expected(*values):
        return [f"> CONTAINS CODE {name} {value}" for name, value in zip((111017, 111064, 111065), values, strict=True)]

    assert summaries(outputs["no-findings"].objects["cad-sr"]) == expected(111241, 111222, 111222)
    cad("segment", scan, "--box", "300,600,420,720", "--format", "dicom", "-o", "given")
    assert summaries(pydicom.dcmread("given/scan.dcm.cad-sr.dcm")) == expected(111242, 111225, 111225)

    cad("run", scan, "--format", "dicom")
    scan.write_bytes(scan.read_bytes()[:-5000])
    assert cad("run", scan, "--format", "dicom").status == 1
    (path,) = (tmp_path / "cad-results").glob("*.dcm")
    assert list(rows(pydicom.dcmread(path)))[-25:] == [
        "> CONTAINS CODE 111017 111245",
        *performed("111064", "111224", "111025", "111022", DETECTIONS),
        *performed("111065", "111224", "111024", "111004", ["111233"]),
    ]
    assert errors_of(path) == set()


def test_each_object_joins_the_study_and_says_what_it_is(written):
    source = written.source
    assert len({one.SeriesInstanceUID for one in [source, *written.objects.values()]}) == 6
    for new in written.objects.values():
        assert (new.StudyInstanceUID, new.PatientID) == (source.StudyInstanceUID, source.PatientID)
        assert new.PatientName == source.get("PatientName", "")
        referenced = {element.value for element in new.iterall() if element.keyword == "ReferencedSOPInstanceUID"}
        assert referenced == {source.SOPInstanceUID}
        assert new.Manufacturer == MAKER
        assert written.result["model"]["sha256"][:12] in new.SoftwareVersions
        assert new.ContentQualification == "RESEARCH"
        assert "research" in new.SeriesDescription


def test_coordinates_and_scores_read_back_as_in_the_json(written):
    findings, objects = written.result["findings"], written.objects
    graphics = [
        graphic
        for mark in objects["presentation-state"].GraphicAnnotationSequence
        for graphic in mark.get("GraphicObjectSequence", [])
    ]
    for shapes in (items(objects["cad-sr"], "111041"), items(objects["measurements"], "111030"), graphics):
        for shape, outline in zip(shapes, written.outlines, strict=True):
            np.testing.assert_allclose(np.reshape(shape.GraphicData, (-1, 2)), [*outline, outline[0]], atol=1e-3)
    for centre, finding in zip(items(objects["cad-sr"], "111010"), findings, strict=True):
        np.testing.assert_allclose(centre.GraphicData, np.reshape(finding["box"], (2, 2)).mean(axis=0), atol=1e-3)
    for report in (objects["cad-sr"], objects["measurements"]):
        for concept, field in (("111012", "confidence"), ("111047", "malignancy")):
            values = [float(one.MeasuredValueSequence[0].NumericValue) / 100 for one in items(report, concept)]
            assert values == pytest.approx([finding[field] for finding in findings if finding[field] is not None])

    size = written.source.Columns, written.source.Rows
    segments = hd.seg.segread(written.paths["segmentation"]).get_pixels_by_source_instance(
        [written.source.SOPInstanceUID]
    )
    masks = [polygon_mask(outline, *size) > 0 for outline in written.outlines] or [np.zeros(size[::-1])]
    np.testing.assert_array_equal(segments[0], np.stack(masks, axis=-1))


def test_the_presentation_state_shows_the_image_as_it_was_analysed(written):
    state = written.objects["presentation-state"]
    values = apply_modality_lut(written.source.pixel_array, state)
    (voi,) = state.SoftcopyVOILUTSequence
    voi.update({"PhotometricInterpretation": "MONOCHROME2", "BitsStored": 16, "PixelRepresentation": 0})
    voi.file_meta = state.file_meta
    shown = (apply_voi if "VOILUTSequence" in voi else apply_windowing)(values, voi) / 257
    shown = 255 - shown if state.PresentationLUTShape == "INVERSE" else shown
    np.testing.assert_allclose(shown, read_scan(written.source_path).pixels, atol=1)


def test_the_secondary_capture_shows_the_marks_in_their_colours(outputs):
    for kind in ("plain", "no-findings"):
        pixels = outputs[kind].objects["secondary-capture"].pixel_array
        is_coloured = np.ptp(pixels, axis=2) > 100
        assert is_coloured.any() == (kind == "plain")
    first, pixels = outputs["plain"].result["findings"][0], outputs["plain"].objects["secondary-capture"].pixel_array
    x, y = np.rint(np.subtract(first["outline"][0], 0.5)).astype(int)
    assert (pixels[y, x, 0] > pixels[y, x, 2]) == (first["diagnosis"] == "malignant")


def test_dciodvfy_finds_no_error(written):
    assert errors_of(written.source_path), "the check can fail: the generated sources lack required attributes"
    assert {kind: errors for kind, path in written.paths.items() if (errors := errors_of(path))} == {}


def test_dsrdump_reads_the_reports(written):
    for kind in ("cad-sr", "measurements"):
        dump = subprocess.run(
            [program("dsrdump"), written.paths[kind]], capture_output=True, text=True, errors="replace"
        )
        assert dump.returncode == 0
        assert [line for line in dump.stderr.splitlines() if line.startswith(("E:", "F:"))] == []
        assert "Algorithm Name" in dump.stdout


def test_real_vendor_files_gain_no_error(real_data, tmp_path):
    run_batch(real_data / "dicom", tmp_path, formats=["dicom"])
    paths = sorted(tmp_path.glob("*.dcm"))
    assert len(paths) == 5 * len(DicomObject)
    for path in paths:
        assert errors_of(path) <= errors_of(real_data / "dicom" / path.name.rsplit(".", 2)[0]), path.name


@pytest.fixture
def orthanc(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    storage = str(tmp_path / "storage")
    settings = {"HttpPort": port, "DicomServerEnabled": False, "RemoteAccessAllowed": False}
    config = save(
        json.dumps({**settings, "StorageDirectory": storage, "IndexDirectory": storage}), tmp_path / "orthanc.json"
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path, content=None):
        with opener.open(f"http://127.0.0.1:{port}/{path}", content, timeout=60) as answer:
            return json.load(answer)

    with subprocess.Popen([program("Orthanc"), config], stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(300):
                try:
                    ask("system")
                    break
                except OSError:
                    time.sleep(0.1)
            yield ask
        finally:
            server.terminate()


def test_orthanc_stores_them_under_the_sources_study(orthanc, outputs):
    for written in outputs.values():
        study = orthanc("instances", written.source_path.read_bytes())["ParentStudy"]
        for path in written.paths.values():
            assert orthanc("instances", path.read_bytes())["ParentStudy"] == study
        modalities = [series["MainDicomTags"].get("Modality") for series in orthanc(f"studies/{study}/series")]
        assert sorted(kind for kind in modalities if kind not in ("MG", None)) == ["OT", "PR", "SEG", "SR", "SR"]
    assert len(orthanc("studies")) == len(outputs)


def test_a_second_run_gives_the_same_uids_and_other_settings_give_others(cad, scan):
    uids = []
    for folder, confidence in (("a", 0.1), ("b", 0.1), ("c", 1)):
        cad("run", scan, "--dicom-object", "cad-sr", "--min-confidence", confidence, "-o", folder)
        (path,) = scan.parent.glob(f"{folder}/*.dcm")
        uids.append(pydicom.dcmread(path).SOPInstanceUID)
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
    assert len(list(tmp_path.glob("out/*.dcm"))) == len(list(tmp_path.glob("out/b.dcm.*.dcm"))) == 4


def test_our_own_objects_are_never_analysed(pipeline, outputs):
    for path in outputs["plain"].paths.values():
        assert pipeline.run(path).reason == "a DICOM object that cad wrote"
