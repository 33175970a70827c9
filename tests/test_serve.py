"""`cad serve`, from a sender's side and a PACS's."""

import copy
import json
import random
import ssl
import subprocess
import threading
import time
from pathlib import Path

import imagecodecs
import pydicom
import pytest
from dicom_samples import VIEWS, exam_of, free_port, items, orthanc, program, referenced, rows, until
from pydicom import encaps, uid
from samples import read_csv, save
from serving import HOST, Pacs, Service, as_file, c_store, stow

from cad import read_results, run_batch
from cad.images.phantom import make_phantom
from cad.store.identity import id_hash

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

PHANTOM = make_phantom(height=384)
QUICK = ("--wait", 1, "--jobs", 1)


@pytest.fixture(scope="module")
def pacs():
    with Pacs() as pacs:
        yield pacs


@pytest.fixture(scope="module")
def service(pacs, tmp_path_factory):
    with Service(tmp_path_factory.mktemp("serve"), *QUICK, "--send-to", pacs.address) as service:
        yield service
        lines = [json.loads(line) for line in service.log.splitlines()]
        assert not [line for line in lines if line["level"] == "error"]
        assert not [secret for secret in ("Doe", "secret-id", uid.PYDICOM_ROOT_UID) if secret in service.log]
        service.process.terminate()
        assert service.process.wait(60) == 0


def uids(datasets):
    return {dataset.SOPInstanceUID for dataset in datasets}


def test_an_exam_from_storescu_comes_back_as_cad_run_reports_it(service, pacs, tmp_path):
    exam = exam_of(PHANTOM)
    files = [save(dataset, tmp_path / f"in/{number}.dcm") for number, dataset in enumerate(exam)]
    target = ["-aec", "CAD", HOST, str(service.dicom_port)]
    subprocess.run([program("echoscu"), *target], check=True)
    subprocess.run([program("storescu"), "-R", *target, *files], check=True)
    (report,) = until(lambda: pacs.of(exam[0]))
    assert (report.SOPClassUID, referenced(report)) == (uid.MammographyCADSRStorage, uids(exam))

    run_batch(files, tmp_path / "run", formats=["json"], dicom_objects=["cad-sr"], jobs=1)
    by_run = pydicom.dcmread(next(tmp_path.glob("run/exams/*.dcm")))
    assert (report.SOPInstanceUID, report.ContentSequence) == (by_run.SOPInstanceUID, by_run.ContentSequence)
    with read_results(tmp_path / "run") as results:
        (expected,) = results
    for name in (expected.key, exam[0].StudyInstanceUID):
        served = service.http.get(f"/exams/{name}").json()
        assert (served["assessment"], served["malignancy"]) == (expected.assessment, expected.malignancy)
    table = service.output / "exams.csv"
    until(lambda: table.exists() and expected.key in [row["exam"] for row in read_csv(table)])


def test_a_late_view_replaces_the_report_and_repeats_and_echoes_are_no_work(service, pacs):
    first, late = exam_of(PHANTOM, VIEWS[:2])
    assert c_store(service.dicom_port, [first]) == [0]
    (earlier,) = until(lambda: pacs.of(first))
    assert stow(service.http, [as_file(late)]).status_code == 200
    (later,) = until(lambda: pacs.of(first)[1:])
    assert referenced(later.PredecessorDocumentsSequence[0]) == {earlier.SOPInstanceUID}
    assert referenced(later) > uids([first, late])

    until(service.is_idle)
    counts = [service.metric(f"cad_{name}_total") for name in ("images_analysed", "exams_analysed", "objects_sent")]
    assert c_store(service.dicom_port, [late, earlier, later]) == [0, 0, 0]
    assert stow(service.http, [as_file(first)]).status_code == 200
    until(service.is_idle)
    assert [
        service.metric(f"cad_{name}_total") for name in ("images_analysed", "exams_analysed", "objects_sent")
    ] == counts
    assert service.metric("cad_images_repeated_total") == 2
    assert len(pacs.of(first)) == 2


def test_a_result_that_returns_to_an_earlier_one_is_sent_as_the_latest(service, pacs):
    (whole,) = exam_of(PHANTOM, VIEWS[:1])
    damaged = copy.deepcopy(whole)
    damaged.PixelData = damaged.PixelData[:1000]
    for count, image in enumerate([whole, damaged, whole]):
        assert stow(service.http, [as_file(image)]).status_code == 200
        until(lambda count=count: pacs.of(whole)[count:])
    first, second, third = pacs.of(whole)
    assert third.ContentSequence == first.ContentSequence != second.ContentSequence
    assert third.SOPInstanceUID != first.SOPInstanceUID
    assert referenced(third.PredecessorDocumentsSequence[0]) == {second.SOPInstanceUID}


def test_a_whole_study_is_taken_and_a_damaged_view_leaves_it_incomplete(service, pacs):
    compressed, damaged, other, private = study = exam_of(PHANTOM)
    stream = imagecodecs.jpeg8_encode(compressed.pixel_array, lossless=True, bitspersample=12)
    compressed.PixelData, compressed.file_meta.TransferSyntaxUID = encaps.encapsulate([stream]), uid.JPEGLosslessSV1
    compressed["PixelData"].VR, compressed["PixelData"].is_undefined_length = "OB", True
    damaged.PixelData = damaged.PixelData[:1000]
    other.Modality, other.SOPClassUID = "US", uid.UltrasoundImageStorage
    private.SOPClassUID, private.Modality = "1.2.826.0.1.3680043.9.9999.1", "OT"
    del private.PixelData, private.Rows, private.Columns
    assert c_store(service.dicom_port, study) == [0] * 4
    (report,) = until(lambda: pacs.of(compressed))
    assert "INCOMPLETE" in next(items(report, "111033")).TextValue
    served = service.http.get(f"/exams/{compressed.StudyInstanceUID}").json()
    assert [image["status"] for image in served["images"]] == ["analysed", "failed", "skipped", "skipped"]


def test_one_file_is_analysed_by_post_and_not_kept(service, pipeline):
    (dataset,) = exam_of(PHANTOM, VIEWS[:1])
    expected = pipeline.run(dataset)
    for body in ({"content": as_file(dataset)}, {"files": {"file": ("a.dcm", as_file(dataset))}}):
        result = service.http.post("/analyse", **body).json()
        assert (result["source"], result["malignancy"]) == ("upload", pytest.approx(expected.malignancy, abs=1e-3))
    refused = service.http.post("/analyse", content=b"no image")
    assert (refused.status_code, refused.json()["status"]) == (422, "failed")
    assert service.http.get(f"/exams/{dataset.StudyInstanceUID}").status_code == 404
    assert not list(service.output.glob(".cad/received/arriving/*"))


def test_the_live_page_needs_its_token_and_monitoring_does_not(service):
    assert service.http.get("/").status_code == 401
    page = service.events("listening")[0]["page"]
    assert "<html" in service.http.get(page).text
    (dataset,) = exam_of(PHANTOM, VIEWS[:1])
    stow(service.http, [as_file(dataset)])
    until(lambda: id_hash(dataset.StudyInstanceUID) in service.http.get(page.replace("/?", "/api/rows?")).text)
    assert service.http.get("/health").json()["status"] == "ok"
    assert {"/analyse", "/health", "/dicom-web/studies"} <= set(service.http.get("/openapi.json").json()["paths"])
    assert "cad_exam_malignancy_bucket" in service.http.get("/metrics").text
    assert service.http.post("/analyse", headers={"Origin": "http://localhost:1"}).status_code == 403


def test_a_second_writer_is_refused(service, cad):
    cad("serve", "-o", service.output, "--dicom-port", 0, "--http-port", 0).assert_one_line_error(1, "another run")


def test_kills_and_a_pacs_that_is_down_lose_and_double_nothing(tmp_path):
    chance = random.Random(0)
    exams = [exam_of(PHANTOM, VIEWS[:2]) for _ in range(3)]
    unacknowledged = [dataset for exam in exams for dataset in exam]
    pacs = Pacs()

    def send(count):
        statuses = c_store(service.dicom_port, unacknowledged[:count])
        unacknowledged[:count] = [one for one, status in zip(unacknowledged, statuses, strict=False) if status != 0]

    with Service(tmp_path, "--wait", 2, "--jobs", 1, "--send-to", pacs.address, "--keep-days", 0) as service:
        # While receiving.
        sending = threading.Thread(target=send, args=(len(unacknowledged),))
        sending.start()
        until(lambda: service.events("received"))
        service.kill()
        sending.join()
        service.start()
        if unacknowledged:
            send(len(unacknowledged))
        # While analysing.
        until(lambda: service.events("analysed"))
        time.sleep(chance.uniform(0, 0.3))
        service.kill()
        service.start()
        # While the PACS is down.
        until(lambda: service.http.get("/health").json()["waiting_images"] == 0 and service.events("not sent"))
        until(lambda: service.http.get("/health").json()["status"] == "degraded")
        assert len(list(service.output.glob(".cad/received/*/*.dcm"))) == 6
        service.kill()
        with pacs:
            service.start()
            until(service.is_idle)
        until(lambda: not list(service.output.glob(".cad/received/*/*.dcm")))
    for exam in exams:
        assert len(uids(pacs.of(exam[0]))) == 1
        assert referenced(pacs.of(exam[0])[0]) >= uids(exam)
    with read_results(service.output) as results:
        assert [exam.complete for exam in results] == [True] * 3


@pytest.mark.parametrize("protocol", ["dicom", "dicom-web"])
def test_orthanc_forwards_an_exam_and_gets_one_report_in_its_study(tmp_path, protocol):
    plugin = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
    if not plugin.exists():
        pytest.skip("Orthanc's DICOMweb plugin is not installed")
    dicom_port, http_port = free_port(), free_port()
    back = f"ORTHANC@{HOST}:{dicom_port}" if protocol == "dicom" else f"http://{HOST}:{http_port}/dicom-web"
    exam = exam_of(PHANTOM)
    with Service(tmp_path, "--wait", 3, "--jobs", 1, "--send-to", back) as service:
        settings = {
            "DicomPort": dicom_port,
            "HttpPort": http_port,
            "DicomModalities": {"cad": ["CAD", HOST, service.dicom_port]},
            "Plugins": [str(plugin)],
            "DicomWeb": {"Servers": {"cad": [f"http://{HOST}:{service.http_port}/dicom-web/"]}},
        }
        if protocol == "dicom":
            manual = (Path(__file__).parents[1] / "docs/serve.md").read_text()
            settings["LuaScripts"] = [str(save(manual.split("```lua")[1].split("```")[0], tmp_path / "forward.lua"))]
        with orthanc(tmp_path / "pacs", **settings) as ask:
            (study,) = {ask("instances", as_file(dataset))["ParentStudy"] for dataset in exam}

            def forward():
                address = "modalities/cad/store" if protocol == "dicom" else "dicom-web/servers/cad/stow"
                ask(address, json.dumps({"Resources": [study], "Synchronous": True}).encode())

            if "LuaScripts" not in settings:
                forward()
            until(lambda: len(ask("instances")) > 4)
            # The study now holds our report, as a rule that forwards whole studies would find it.
            forward()
            until(service.is_idle)
            assert (ask("studies"), len(ask("instances"))) == ([study], 5)
            (found,) = ask("tools/find", b'{"Level": "Instance", "Query": {"Modality": "SR"}}')
            report = pydicom.dcmread(save(ask(f"instances/{found}/file"), tmp_path / "report.dcm"))
    assert referenced(report) == uids(exam)
    # The small phantom is too coarse for calcifications, so the detections succeeded only in part.
    assert "> CONTAINS CODE 111064 111223" in rows(report)
    assert report.CompletionFlag == "COMPLETE"


def test_tls_a_token_and_a_list_of_senders_from_one_file(tmp_path):
    certificate, key = tmp_path / "cad.pem", tmp_path / "cad.key"
    request = (
        f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=cad -addext subjectAltName=IP:{HOST}"
    )
    subprocess.run([program("openssl"), *request.split(), "-out", certificate, "-keyout", key], check=True)
    anonymous, client = (ssl.create_default_context(cafile=certificate) for _ in range(2))
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    for context in (client, server):
        context.load_cert_chain(certificate, key)
    (dataset,) = exam_of(PHANTOM, VIEWS[:1])
    with Pacs(tls=server) as pacs:
        settings = {
            **{"tls-certificate": "cad.pem", "tls_key": "cad.key", "tls_client_ca": "cad.pem"},
            **{"send_to": pacs.address, "send_tls": True, "send_ca": "cad.pem", "allow": f"SCANNER@{HOST}"},
            **{"wait": 0, "jobs": 1, "dicom_object": ["measurements", "segmentation"]},
        }
        config = save(json.dumps(settings), tmp_path / "serve.yaml")
        token = {"CAD_TOKEN": "a-long-enough-token"}
        with Service(tmp_path, "--config", config, environment=token, verify=anonymous) as service:
            for options in ({}, {"tls": anonymous}, {"tls": client, "title": "OTHER"}, {"tls": client, "called": "X"}):
                assert c_store(service.dicom_port, [dataset], **options) == [None]
            assert stow(service.http, [as_file(dataset)]).status_code == 401
            assert service.http.get("/metrics").status_code == 401
            assert c_store(service.dicom_port, [dataset], tls=client) == [0]
            assert stow(service.http, [as_file(dataset)], Authorization="Bearer a-long-enough-token").status_code == 200
            until(service.is_idle)
            assert "a-long-enough-token" not in service.log
    assert sorted(one.Modality for one in pacs.objects) == ["SEG", "SR"]
