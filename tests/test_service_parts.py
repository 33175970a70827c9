"""The parts of `cad serve`, without its models."""

import errno
import json
import logging
import os
import shutil
import socket
import time
from contextlib import closing
from types import SimpleNamespace

import pydicom
import pytest
from dicom_samples import VIEWS, exam_of, until
from fastapi import FastAPI
from fastapi.testclient import TestClient
from pydicom import uid
from pynetdicom import build_context, evt
from samples import save
from serving import HOST, Pacs, as_file, associate, c_store, stow

from cad.errors import UsageError
from cad.findings import Status
from cad.images.phantom import make_phantom
from cad.service.addresses import DicomNode, WebNode, allowed_sender, destination
from cad.service.dicom_port import dicom_port
from cad.service.inbox import Inbox
from cad.service.log import _WithoutText
from cad.service.metrics import Metrics
from cad.service.sender import Sender, transport_for
from cad.service.settings import service_settings
from cad.service.web import service_app
from cad.store.queues import Queues, Received
from cad.store.writer import Writer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PHANTOM = make_phantom(height=192)
OUT_OF_RESOURCES = 0xA700


@pytest.fixture
def queues(tmp_path):
    with closing(Writer(tmp_path / "out")), closing(Queues(tmp_path / "out")) as queues:
        yield queues


@pytest.fixture
def ports(queues, tmp_path):
    limits = {"max_object_mb": 1, "max_backlog": 3, "max_associations": 2}
    settings = service_settings({"output": tmp_path / "out", "dicom_port": 0, **limits})
    metrics = Metrics(queues)
    inbox = Inbox(settings, queues, metrics)
    with dicom_port(settings, inbox) as port:
        http = TestClient(service_app(settings.output, inbox, metrics, dict, None, FastAPI()))
        yield SimpleNamespace(dicom=port, http=http, files=lambda: list(tmp_path.glob("out/.cad/received/*/*")))


def test_what_is_acknowledged_is_on_the_disk_under_a_name_of_ours(ports, queues, tmp_path):
    # Large enough to come in several parts.
    by_dicom, by_web = exam_of(make_phantom(height=700), VIEWS[:2], StudyInstanceUID="../../study")
    by_dicom.SOPInstanceUID, by_web.SOPInstanceUID = "../a", "../b"
    assert c_store(ports.dicom, [by_dicom]) == [0]
    answer = stow(ports.http, [as_file(by_web)])
    assert (answer.status_code, list(answer.json())) == (200, ["00081199"])
    assert queues.waiting_images() == 2
    stored = {pydicom.dcmread(path).SOPInstanceUID: pydicom.dcmread(path) for path in ports.files()}
    assert stored == {"../a": by_dicom, "../b": by_web}
    assert all((path.parent.name + path.stem).isalnum() for path in ports.files())


@pytest.mark.slow
def test_the_limits_are_refused_cleanly(ports):
    small = exam_of(PHANTOM)
    (large,) = exam_of(make_phantom(height=1500), VIEWS[:1])
    assert c_store(ports.dicom, [large, small[0]]) == [OUT_OF_RESOURCES, 0]
    assert stow(ports.http, [as_file(large)]).status_code == 413
    assert ports.http.post("/analyse", content=as_file(large)).status_code == 413
    assert c_store(ports.dicom, small[1:]) == [0, 0, OUT_OF_RESOURCES]
    answer = stow(ports.http, [as_file(small[3])])
    assert (answer.status_code, answer.json()["00081198"]["Value"][0]["00081197"]["Value"]) == (503, [OUT_OF_RESOURCES])
    assert len(ports.files()) == 3


def test_an_association_too_many_is_rejected_and_probes_of_the_port_do_not_count(ports):
    for _ in range(3):
        socket.create_connection((HOST, ports.dicom)).close()
    associations = [associate(ports.dicom, exam_of(PHANTOM, VIEWS[:1])) for _ in range(3)]
    assert [one.is_rejected for one in associations] == [False, False, True]
    for association in associations:
        association.release()


@pytest.mark.parametrize("fault", ["nearly full", "full while writing"])
def test_a_full_disk_answers_out_of_resources_and_recovers(ports, queues, monkeypatch, fault):
    def no_space(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    datasets = exam_of(PHANTOM, VIEWS[:1])
    with monkeypatch.context() as patch:
        if fault == "nearly full":
            patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**12, free=10**6))
        else:
            patch.setattr(os, "fsync", no_space)
        assert c_store(ports.dicom, datasets) == [OUT_OF_RESOURCES]
        assert stow(ports.http, [as_file(datasets[0])]).status_code == 503
    assert (ports.files(), queues.waiting_images()) == ([], 0)
    assert c_store(ports.dicom, datasets) == [0]


@pytest.mark.slow
def test_an_object_that_is_cut_off_leaves_nothing(ports, queues):
    (dataset,) = exam_of(make_phantom(height=1500), VIEWS[:1])
    association = associate(ports.dicom, [dataset])
    parts = []

    def hang_up(event):
        parts.append(event.pdu)
        if len(parts) == 3:
            until(ports.files)
            association.dul.socket.close()

    association.bind(evt.EVT_PDU_SENT, hang_up)
    assert "Status" not in association.send_c_store(dataset)
    until(lambda: not ports.files())
    assert queues.waiting_images() == 0


def test_stow_names_what_it_cannot_take(ports):
    good, other = (as_file(dataset) for dataset in exam_of(PHANTOM, VIEWS[:2]))
    assert ports.http.post("/dicom-web/studies", content=good).status_code == 415
    assert stow(ports.http, []).status_code == 400
    assert stow(ports.http, [good], end=b"").status_code == 400
    assert stow(ports.http, [good], path="/dicom-web/studies/1.2.3").status_code == 409
    assert ports.files() == []
    mixed = stow(ports.http, [b"no DICOM", other])
    assert (mixed.status_code, sorted(mixed.json())) == (202, ["00081198", "00081199"])
    assert len(ports.files()) == 1


def test_an_exam_waits_for_its_latest_image_and_one_replaced_meanwhile_waits_on(queues):
    first, second, other = Received("a", "1", "x", 10), Received("a", "2", "x", 50), Received("b", "1", "x", 20)
    for image in (first, second, other):
        queues.add(image)
    assert queues.quiet_exams(30, 60, 9) == [[other]]
    assert queues.quiet_exams(50, 80, 9) == [[other], [first, second]]
    queues.postpone("b", 100)
    queues.add(replacement := second._replace(digest="y"))
    queues.finish({first: Status.ANALYSED, second: Status.ANALYSED}, [])
    assert queues.quiet_exams(50, 80, 9) == [[replacement]]


def test_only_images_that_are_analysed_and_sent_expire(queues):
    done, failed, unsent, before_a_late_view, late, recent = images = [
        *(Received(exam, instance, "x", 10) for exam, instance in ("a1", "a2", "b1", "c1", "c2")),
        Received("d", "1", "x", 90),
    ]
    for image in images:
        queues.add(image)
    queues.finish({done: Status.ANALYSED, failed: Status.FAILED}, [])
    queues.finish({unsent: Status.ANALYSED}, [("1.2", b"report")])
    for image in (before_a_late_view, recent):
        queues.finish({image: Status.ANALYSED}, [])
    assert queues.expired_images(50, 9) == [done]
    queues.mark_sent(*queues.due_objects(0, 9))
    queues.finish({late: Status.SKIPPED}, [("1.2", b"the same report")])
    assert set(queues.expired_images(50, 9)) == {done, unsent, before_a_late_view, late}


@pytest.mark.slow
def test_a_refused_object_stays_queued_and_holds_up_no_other(queues, capsys):
    unwanted, wanted = exam_of(PHANTOM, VIEWS[:2])
    unwanted.SOPClassUID = uid.SecondaryCaptureImageStorage
    objects = [(dataset.SOPInstanceUID, as_file(dataset)) for dataset in (unwanted, wanted)]
    queues.finish({Received("a", "1", "x", 0): Status.ANALYSED}, objects)
    with Pacs([build_context(wanted.SOPClassUID)]) as pacs:
        sender = Sender(transport_for(service_settings({"send_to": pacs.address})), queues, Metrics(queues))
        pacs.status = OUT_OF_RESOURCES
        start = time.time()
        assert sender.step()
        assert (queues.unsent_objects(), queues.due_objects(start, 9)) == (2, [])
        assert "A700" in sender.problem
        pacs.status = 0
        until(lambda: sender.step() and pacs.objects)
    assert (pacs.objects, queues.unsent_objects()) == ([wanted], 1)
    assert '"event": "sent", "exam": "a"' in capsys.readouterr().err


def test_a_destination_that_is_down_is_one_line_of_the_log(queues, capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger("pynetdicom"), "handlers", [_WithoutText(logging.ERROR)])
    (dataset,) = exam_of(PHANTOM, VIEWS[:1])
    queues.finish({Received("a", "1", "x", 0): Status.ANALYSED}, [(dataset.SOPInstanceUID, as_file(dataset))])
    with socket.socket() as not_listening:
        not_listening.bind((HOST, 0))
        settings = service_settings({"send_to": f"PACS@{HOST}:{not_listening.getsockname()[1]}"})
        Sender(transport_for(settings), queues, Metrics(queues)).step()
    assert [json.loads(line)["event"] for line in capsys.readouterr().err.splitlines()] == ["not sent"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dicom_host": "0.0.0.0"}, "--allow"),
        ({"dicom_host": ""}, "--allow"),
        ({"http_host": "0.0.0.0"}, "CAD_TOKEN"),
        ({"send_to": "pacs:104"}, "AE@HOST:PORT"),
        ({"send_to": "PACS@localhost:99999"}, "AE@HOST:PORT"),
        ({"send_to": "https://me:hidden@localhost/dicom-web"}, "CAD_SEND_AUTHORIZATION"),
        ({"send_to": "http://localhost/dicom-web", "send_tls": True}, "https"),
        ({"allow": ["PACS@pacs.example"]}, "IP address"),
        ({"ae_title": "A" * 17}, "AE title"),
        ({"tls_key": "key.pem"}, "--tls-certificate"),
        ({"wait": -1}, "--wait"),
        ({"keep_days": float("nan")}, "--keep-days"),
    ],
)
def test_unsafe_and_wrong_settings_are_refused(options, cause, monkeypatch):
    monkeypatch.delenv("CAD_TOKEN", raising=False)
    with pytest.raises(UsageError, match=cause) as refusal:
        service_settings(options)
    assert "hidden" not in str(refusal.value)


def test_options_go_over_the_file_and_the_defaults_are_safe(cad, tmp_path):
    defaults = service_settings({})
    assert (defaults.dicom_host, defaults.http_host, transport_for(defaults)) == ("127.0.0.1", "127.0.0.1", None)
    config = save("wait: 5\nkeep-days: 7\noutput: results\ntoken_file: token\n", tmp_path / "etc/serve.yaml")
    save("from-a-file\r\n", tmp_path / "etc/token")
    settings = service_settings({"wait": 0, "keep_days": None}, config)
    assert (settings.wait, settings.keep_days, settings.token) == (0, 7, "from-a-file")
    assert settings.output == tmp_path / "etc/results"
    cad("serve", "--config", save("wiat: 5", config)).assert_one_line_error(2, "wiat", "wait")


def test_addresses():
    assert destination("MY PACS@[::1]:104") == DicomNode("MY PACS", "::1", 104)
    assert destination("https://localhost/web/") == WebNode("https://localhost/web/studies")
    network = allowed_sender("PACS@127.0.1.0/24")
    assert network.title == "PACS"
    assert [network.covers(one) for one in ("127.0.1.9", "::ffff:127.0.1.9", "127.0.0.1", "::1")] == [1, 1, 0, 0]
