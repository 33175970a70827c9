"""The server of `cad review`, the edits and their export, without a browser."""

import shutil
import socket
import sqlite3
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st
from reviewing import FALSE_BOX, add_results, analyse_again, make_results, phantom_of, result_of, save_view
from samples import iou, read_csv, save

from cad import read_results
from cad.findings import Box, Finding
from cad.images.read import read_scan
from cad.review.app import review_app
from cad.review.guard import TokenGuard
from cad.store.edits import Edits

HOSTILE_READER = '=cmd|"<b>Zoë</b>"'


class Tab:
    """Edits as the page does: each with the revisions that it last saw."""

    def __init__(self, client, key="e0", reader="Ames"):
        self.client, self.key, self.reader = client, key, reader
        self.exam = client.get("/api/exam", params={"key": key}).json()

    @property
    def revisions(self):
        return {image["sha256"]: image["revision"] for image in self.exam["images"]}

    @property
    def marks(self):
        return self.exam["images"][0]["marks"]

    def send(self, action, **fields):
        edit = {"exam": self.key, "reader": self.reader, "seen": self.revisions, "change": {"action": action, **fields}}
        answer = self.client.post("/api/edits", json=edit)
        if answer.is_success:
            self.exam = answer.json()
        return answer

    def mark(self, place, view=0, **fields):
        image = self.exam["images"][view]
        mark_id = None if place is None else image["marks"][place]["id"]
        return self.send("mark", image=image["sha256"], id=mark_id, **fields)

    def finish(self, decision="accepted"):
        ids = {one["sha256"]: [mark["id"] for mark in one["marks"] if not mark["own"]] for one in self.exam["images"]}
        self.send("decide open", decision=decision, ids=ids).raise_for_status()
        self.send("read").raise_for_status()


def client_of(folder, pipeline):
    app = TokenGuard(review_app(folder, pipeline), "right")
    return TestClient(app, "http://127.0.0.1:8000", headers={"Authorization": "Bearer right"})


@pytest.fixture
def folder(tmp_path):
    return make_results(tmp_path)


@pytest.fixture
def client(folder, pipeline):
    return client_of(folder, pipeline)


def test_every_address_needs_the_token_and_no_other_page_gets_in(client, folder, pipeline):
    assert client.get("/?token=right", headers={"Authorization": ""}).status_code == 200
    for path in (route.path for route in review_app(folder, pipeline).routes):
        for wrong in ("", "wrong", "é"):
            assert client.get(path, params={"token": wrong}, headers={"Authorization": ""}).status_code == 401
    for foreign in ({"Origin": "http://127.0.0.1:8001"}, {"Origin": "null"}, {"Host": "other.example:8000"}):
        assert client.get("/api/rows", headers=foreign).status_code == 403
        assert client.post("/api/edits", headers=foreign, json={}).status_code == 403
    headers = client.get("/", headers={"Origin": "http://127.0.0.1:8000"}).raise_for_status().headers
    assert (headers["X-Frame-Options"], headers["Cross-Origin-Resource-Policy"]) == ("DENY", "same-origin")
    assert not [name for name in headers if name.startswith(("access-control", "set-cookie"))]


def test_only_pictures_of_the_results_are_served(client, folder):
    outside = save(b"private", folder.parent / "private.png")
    save(b"picture", folder / "cad-report-pictures/ab/one.jpg")
    (folder / "cad-report-pictures/ab/link.png").symlink_to(outside)
    assert client.get("/cad-report-pictures/ab/one.jpg").content == b"picture"
    for name in ("ab/link.png", "%2e%2e/%2e%2e/private.png", f"/{outside}", "%2e%2e/.cad/store.sqlite", "ab", "%00"):
        assert client.get(f"/cad-report-pictures/{name}").status_code == 404
    image = Tab(client).exam["images"][0]["sha256"]
    assert client.get("/api/picture", params={"exam": "e0", "image": image, "path": str(outside)}).status_code == 404


def test_a_tile_is_the_sources_own_pixels_and_a_changed_source_is_refused(client, folder):
    def tile(key):
        image = record(key).result.sha256
        return client.get("/api/tile", params={"exam": key, "image": image, "column": 0, "row": 0})

    def record(key):
        with read_results(folder) as results:
            return results.record(key).files[0]

    pixels = cv2.imdecode(np.frombuffer(tile("e0").content, np.uint8), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(pixels, read_scan(record("e0").location).pixels)
    shutil.copy(record("e0").location, record("e1").location)
    assert (tile("e1").status_code, "has changed" in tile("e1").text) == (404, True)


@pytest.mark.slow
def test_a_drawn_box_is_outlined_and_scored_and_signed(client):
    tab = Tab(client, reader=HOSTILE_READER)
    box = phantom_of(0).box
    tab.mark(None, box=box).raise_for_status()
    own = tab.marks[0]["own"]
    assert iou([*np.min(own["outline"], axis=0), *np.max(own["outline"], axis=0)], box) > 0.5
    assert (0 <= own["malignancy"] <= 1, own["diameter_mm"] > 5, own["tool_box"]) == (True, True, None)
    assert (own["signed"]["reader"], own["signed"]["time"][-6:]) == (HOSTILE_READER, "+00:00")
    tab.mark(0, type="calcification")
    assert tab.marks[-1]["own"]["outline"] is None
    tab.mark(-1, decision="rejected")
    assert [mark["own"] for mark in tab.marks] == [None, None]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"box": [-9, -9, 1, 1]}, "at least 2 by 2"),
        ({"box": [50, 50, 10, 10]}, "at least 2 by 2"),
        ({"box": [1, 2, "NaN", 4]}, "finite"),
        ({"birads": "7"}, "birads"),
        ({"outline": []}, "outline"),
    ],
)
def test_a_wrong_edit_is_refused_with_its_cause(client, folder, fields, cause):
    answer = Tab(client).mark(0, **fields)
    assert (answer.is_client_error, cause in answer.json()["detail"]) == (True, True)
    assert Edits(folder).newest_number() == 0


def test_a_second_tab_cannot_overwrite_what_it_has_not_seen(client):
    first, second = Tab(client), Tab(client, reader="Bell")
    first.mark(0, pathology="malignant")
    refused = second.mark(0, view=1, decision="rejected")
    assert (refused.status_code, "by Ames" in refused.text) == (409, True)
    assert Tab(client).exam == first.exam


def test_an_exam_is_read_only_when_no_mark_is_open_and_until_a_view_is_added(client, folder):
    tab = Tab(client)
    assert "open mark" in tab.send("read").text
    tab.finish()
    assert client.get("/api/read").json() == ["e0"]
    add_results(folder.parent, [result_of(save_view(folder.parent, 0, "ML", 9), 0, 9)])
    assert (client.get("/api/read").json(), Tab(client).exam["read"]) == ([], None)
    assert tab.mark(0).status_code == 409


def test_edits_leave_the_tools_result_alone_and_outlive_new_findings(client, folder):
    with read_results(folder) as results:
        before = list(results), results.revision
        tab = Tab(client)
        tab.mark(0, pathology="malignant", birads="4c")
        tab.finish("rejected")
        assert (list(results), results.revision) == before
    new = Finding("mass", Box(60, 300, 80, 320), 0.5)
    analyse_again(folder, lambda found: (new, replace(found[0], box=Box(*np.add(found[0].box, 2.0).tolist()))))
    again = Tab(client)
    assert [(mark["finding"], mark["own"]) for mark in again.marks] == [
        (0, None),
        (1, tab.marks[0]["own"]),
        (None, tab.marks[1]["own"]),
    ]
    assert again.exam["read"]["reader"] == "Ames"


@pytest.mark.slow
def test_any_edits_can_be_taken_back_step_by_step(client):
    changes = [{"decision": "rejected"}, {}, {"pathology": "benign"}, {"birads": "3"}, {"birads": None}]

    def state(tab):
        return [image["marks"] for image in tab.exam["images"]]

    @settings(max_examples=8)
    @given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from(changes)), min_size=1, max_size=4))
    def check(steps):
        tab, history = Tab(client), []
        for view, fields in steps:
            history.append((tab.revisions, state(tab)))
            tab.mark(0, view, **fields).raise_for_status()
            assert fields.items() <= tab.exam["images"][view]["marks"][0]["own"].items()
        for revisions, earlier in reversed(history):
            tab.send("restore", revisions=revisions).raise_for_status()
            assert state(tab) == earlier

    check()


@pytest.mark.slow
def test_the_export_holds_what_was_read_and_passes_the_check(cad, client, folder, tmp_path):
    cad("data", "export", folder, "-o", "data").assert_one_line_error(1, "no exam is marked as read")
    tab = Tab(client, reader=HOSTILE_READER)
    tab.mark(0, pathology="malignant", birads="5")
    tab.finish("rejected")
    Tab(client, "e1").mark(0)
    assert cad("data", "export", folder, "-o", "data").status == 0
    images, (lesion,) = read_csv(tmp_path / "data/images.csv"), read_csv(tmp_path / "data/lesions.csv")
    assert [(row["exam"], row["view"], row["label"]) for row in images] == [
        ("e0", "CC", "malignant"),
        ("e0", "MLO", ""),
    ]
    assert {(row["annotated"], row["reader"]) for row in images} == {
        ("mass calcification distortion", f"'{HOSTILE_READER}")
    }
    assert [lesion[name] for name in ("pathology", "birads", "labelled_by", "mask_by")] == [
        "malignant",
        "5",
        "reader",
        "model",
    ]
    assert "secret" not in (tmp_path / "data/images.csv").read_text()
    assert cad("data", "check", "data").status == 0

    Tab(client, "e1").finish()
    (tmp_path / "in/0-MLO.dcm").write_bytes(b"other")
    again = cad("data", "export", folder, "-o", "data")
    again.assert_one_line_error(1, "0-MLO.dcm", "has changed")
    boxes = [Box(*(float(row[name]) for name in Box._fields)) for row in read_csv(tmp_path / "data/lesions.csv")]
    assert boxes == [phantom_of(0).box, phantom_of(2).box, FALSE_BOX, phantom_of(3).box]
    with (tmp_path / "data/lesions.csv").open("a") as table:
        table.write("my own row\n")
    cad("data", "export", folder, "-o", "data").assert_one_line_error(2, "choose another -o")


@pytest.mark.slow
def test_a_patient_keeps_one_split_as_the_export_grows(cad, pipeline, tmp_path):
    patients = ["ann", "bea", "cy", "di", "ann", "eve"]
    views = [save_view(tmp_path, exam, "CC", exam, patient) for exam, patient in enumerate(patients)]
    add_results(tmp_path, [result_of(view, exam, exam) for exam, view in enumerate(views)])
    client, splits = client_of(tmp_path / "out", pipeline), set()
    for exam in range(len(patients)):
        Tab(client, f"e{exam}").finish()
        assert cad("data", "export", "out", "-o", f"data{exam}").status == 0
        splits |= {(row["patient"], row["split"]) for row in read_csv(tmp_path / f"data{exam}/images.csv")}
        assert exam == 0 or {"train", "val"} <= {split for _, split in splits}
    assert len(splits) == len(set(patients))


def test_what_stops_the_command_is_named_in_one_line(cad, folder, monkeypatch):
    cad("review", "nowhere").assert_one_line_error(1, "not a folder of results")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cad("review", folder, "--port", taken.getsockname()[1]).assert_one_line_error(1, "cannot listen on 127.0.0.1")
    with sqlite3.connect(Edits(folder).path) as newer:
        newer.execute("PRAGMA user_version = 99")
    cad("review", folder).assert_one_line_error(1, "newer release")
    monkeypatch.delitem(sys.modules, "cad.review.app")
    monkeypatch.setitem(sys.modules, "fastapi", None)
    cad("review", folder).assert_one_line_error(1, "pip install '.[serve]'")
