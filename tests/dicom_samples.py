"""Generated exams, readers of a report's tree, and a PACS for the tests."""

import json
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager

import pytest
from pydicom import uid
from samples import save

VIEWS = (("L", "CC"), ("L", "MLO"), ("R", "CC"), ("R", "MLO"))


def program(name):
    # pynetdicom installs programs with the names of DCMTK's, so the system's folders come first.
    found = shutil.which(name, path="/usr/bin:/usr/sbin") or shutil.which(name)
    return found or pytest.skip(f"{name} is not installed")


def exam_of(phantom, views=VIEWS, **attributes):
    """A data set for each view, all in one study. Each has a series of its own, as many scanners write them."""
    study, datasets = uid.generate_uid(), []
    for side, view in views:
        dataset = phantom.to_dicom()
        dataset.update({"StudyInstanceUID": study, "ImageLaterality": side, "ViewPosition": view})
        dataset.update({"PatientID": "secret-id", "PatientName": "Doe^Jane", "StudyDate": "20200229", **attributes})
        datasets.append(dataset)
    return datasets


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


def referenced(dataset):
    return {element.value for element in dataset.iterall() if element.keyword == "ReferencedSOPInstanceUID"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=120, pause=0.1):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return value


@contextmanager
def orthanc(folder, **settings):
    """Runs Orthanc, and yields a function that calls its REST API.

    It has no setting for the address to listen on, so it is told to refuse every host but this one.
    """
    settings = {
        "HttpPort": free_port(),
        "RemoteAccessAllowed": False,
        "DicomServerEnabled": "DicomPort" in settings,
        "DicomModalities": {"dcmtk": ["STORESCU", "127.0.0.1", 1]},
        "DicomCheckModalityHost": True,
        "DicomAlwaysAllowEcho": False,
        "DicomAlwaysAllowStore": False,
        **settings,
    }
    storage = str(folder / "storage")
    config = save(json.dumps({**settings, "StorageDirectory": storage, "IndexDirectory": storage}), folder / "o.json")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path, content=None):
        with opener.open(f"http://127.0.0.1:{settings['HttpPort']}/{path}", content, timeout=60) as answer:
            return answer.read() if path.endswith("/file") else json.load(answer)

    def is_up():
        try:
            return ask("system")
        except OSError:
            return None

    with subprocess.Popen([program("Orthanc"), config], stderr=subprocess.DEVNULL, env={}) as server:
        try:
            until(is_up, 30)
            yield ask
        finally:
            server.terminate()
