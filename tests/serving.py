"""`cad serve` in a process of its own, a sender and a small PACS, all on 127.0.0.1."""

import io
import json
import os
import subprocess
import sys

import httpx
from dicom_samples import free_port, until
from prometheus_client.parser import text_string_to_metric_families
from pynetdicom import AE, AllStoragePresentationContexts, evt

HOST = "127.0.0.1"


class Service:
    """It keeps its ports and its log when it is started again."""

    def __init__(self, folder, *options, environment=None, verify=None):
        self.output, self._log = folder / "out", folder / "log.jsonl"
        self.dicom_port, self.http_port = free_port(), free_port()
        ports = ["--dicom-port", self.dicom_port, "--http-port", self.http_port]
        self._command = [sys.executable, "-m", "cad", "serve", "-o", self.output, *ports, *options]
        self._environment = {**os.environ, "CAD_TOKEN": "", **(environment or {})}
        address = f"{'https' if verify else 'http'}://{HOST}:{self.http_port}"
        self.http = httpx.Client(base_url=address, trust_env=False, timeout=120, verify=verify or False)
        folder.mkdir(parents=True, exist_ok=True)
        self._log.touch()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.http.close()

    def start(self):
        starts = len(self.events("listening"))
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(list(map(str, self._command)), stderr=log, env=self._environment)
        until(lambda: self.process.poll() is not None or len(self.events("listening")) > starts)
        assert self.process.poll() is None, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text()

    def events(self, name):
        return [
            json.loads(line) for line in self.log.splitlines(True) if f'"event": "{name}"' in line and "}\n" in line
        ]

    def metric(self, name):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return sum(sample.value for family in families for sample in family.samples if sample.name == name)

    def is_idle(self):
        health = self.http.get("/health").json()
        return health["waiting_images"] == health["unsent_objects"] == 0


class Pacs:
    """Keeps what it is sent. It can be stopped and started again."""

    def __init__(self, contexts=AllStoragePresentationContexts, tls=None):
        self.port, self.objects, self.status = free_port(), [], 0
        self.address = f"PACS@{HOST}:{self.port}"
        self._entity, self._tls = AE("PACS"), tls
        self._entity.supported_contexts = contexts

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        handlers = [(evt.EVT_C_STORE, self._store)]
        self._entity.start_server((HOST, self.port), block=False, ssl_context=self._tls, evt_handlers=handlers)

    def stop(self):
        self._entity.shutdown()

    def of(self, source):
        return [one for one in self.objects if one.StudyInstanceUID == source.StudyInstanceUID]

    def _store(self, event):
        if not self.status:
            dataset = event.dataset
            dataset.file_meta = event.file_meta
            self.objects.append(dataset)
        return self.status


def associate(port, datasets, title="SCANNER", called="CAD", tls=None):
    entity = AE(title)
    for sop_class, syntax in {(one.SOPClassUID, one.file_meta.TransferSyntaxUID) for one in datasets}:
        entity.add_requested_context(sop_class, syntax)
    return entity.associate(HOST, port, ae_title=called, tls_args=tls and (tls, HOST))


def c_store(port, datasets, **options):
    """The status of each, or None where there was no answer."""
    association, statuses = associate(port, datasets, **options), []
    for dataset in datasets:
        try:
            statuses.append(association.send_c_store(dataset).get("Status"))
        except RuntimeError:  # the association is gone
            statuses.append(None)
    association.release()
    return statuses


def as_file(dataset):
    content = io.BytesIO()
    dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()


def stow(client, files, path="/dicom-web/studies", end=b"--part--\r\n", **headers):
    parts = [b"--part\r\nContent-Type: application/dicom\r\n\r\n" + content + b"\r\n" for content in files]
    headers["Content-Type"] = 'multipart/related; type="application/dicom"; boundary=part'
    return client.post(path, content=b"".join(parts) + end, headers=headers)
