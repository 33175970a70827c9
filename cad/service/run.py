"""Starts the service's parts, and stops them in the reverse order."""

import gc
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

import cad
from cad.batch.plan import Plan
from cad.batch.session import Session
from cad.errors import CadError
from cad.findings import DicomObject, Format
from cad.pipeline import Pipeline
from cad.review.app import review_app
from cad.review.server import WebServer
from cad.service.analyst import Analyst
from cad.service.dicom_port import dicom_port
from cad.service.inbox import Inbox
from cad.service.log import cause_of, log, take_over_logging
from cad.service.metrics import Metrics
from cad.service.sender import Sender, transport_for
from cad.service.settings import ServiceSettings
from cad.service.tls import listening_context
from cad.service.web import HEALTH, PROGRAM_PATHS, service_app
from cad.store.queues import Queues
from cad.store.results import read_results

_IDLE_SECONDS, _SECONDS_AFTER_AN_ERROR = 0.05, 5
_SECONDS_TO_STOP = 3


def serve(settings: ServiceSettings) -> None:
    """Runs until SIGTERM or Ctrl-C. What is then unanalysed or unsent is taken up at the next start."""
    transport = transport_for(settings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as parts:
        plan = _plan(settings, Path(parts.enter_context(TemporaryDirectory())))
        session = parts.enter_context(Session(plan, settings.jobs, keep_warm=True))
        results = parts.enter_context(read_results(settings.output))
        queues = parts.enter_context(closing(Queues(settings.output)))
        metrics = Metrics(queues)
        inbox = Inbox(settings, queues, metrics)
        sender = Sender(transport, queues, metrics) if transport else None
        analyst = Analyst(settings, session, results, queues, inbox, metrics, plan.dicom_objects if sender else ())

        page = review_app(settings.output, Pipeline(**plan.pipeline_options))
        health = partial(_health, inbox, queues, sender)
        web = _web_server(settings, service_app(settings.output, inbox, metrics, health, session.examine, page))
        take_over_logging()
        # pynetdicom has the collector search everything every few seconds, and the libraries' objects are most of it.
        gc.freeze()
        port = parts.enter_context(dicom_port(settings, inbox))
        parts.enter_context(_beside(web.run, web.stop))
        stopping = threading.Event()
        if sender:
            parts.enter_context(_beside(partial(_repeat, sender.step, stopping), stopping.set))
        # A token that the user chose is theirs to keep. One that was drawn opens nothing after this run.
        address = web.address.partition("?")[0] if settings.token else web.address
        log("listening", version=cad.__version__, dicom_port=port, http_port=web.port, page=address)
        _repeat(analyst.step, stopping)
    log("stopped")


def _plan(settings: ServiceSettings, scratch: Path) -> Plan:
    config = scratch / "pipeline.yaml" if settings.pipeline else None
    if config:
        config.write_text(yaml.safe_dump(settings.pipeline), encoding="utf-8")
    by_default = list(DicomObject) if Format.DICOM in settings.format else [DicomObject.CAD_SR]
    return Plan.of(
        settings.output,
        formats=settings.format,
        dicom_objects=settings.dicom_object or by_default,
        identifiers=settings.identifiers,
        weights=settings.weights,
        preset=settings.preset,
        operating_point=settings.operating_point,
        min_confidence=settings.min_confidence,
        device=settings.device,
        config=config,
    )


def _web_server(settings: ServiceSettings, app: Any) -> WebServer:
    tls = {}
    # Loading it here turns a bad file into one line. In the server's thread it would be a traceback.
    if listening_context(settings, checks_clients=False):
        tls = {"ssl_certfile": settings.tls_certificate, "ssl_keyfile": settings.tls_key}
    open_paths = (HEALTH,) if settings.token else PROGRAM_PATHS
    return WebServer(app, settings.http_host, settings.http_port, settings.token, open_paths, **tls)


def _health(inbox: Inbox, queues: Queues, sender: Sender | None) -> dict[str, Any]:
    """An idle service is healthy."""
    try:
        lengths = {"waiting_images": queues.waiting_images(), "unsent_objects": queues.unsent_objects()}
        faults = [refusal.text] if (refusal := inbox.obstacle()) else []
        if queues.postponed_images():
            faults.append("an analysis met an error, and will be tried again")
    except CadError:
        return {"status": "failing", "problems": ["the store cannot be read"]}
    delays = [sender.problem] if sender and sender.problem and lengths["unsent_objects"] else []
    return {"status": "failing" if faults else "degraded" if delays else "ok", "problems": faults + delays, **lengths}


def _repeat(step: Callable[[], bool], stopping: threading.Event) -> None:
    """`step` says whether it had work."""
    pause = 0.0
    while not stopping.wait(pause):
        try:
            pause = 0 if step() else _IDLE_SECONDS
        except Exception as error:  # nobody is there to restart it, and a full disk passes
            log("error", "error", cause=cause_of(error))
            pause = _SECONDS_AFTER_AN_ERROR


@contextmanager
def _beside(run: Callable[[], None], stop: Callable[[], None]) -> Iterator[None]:
    """A thread that does not stop in time is left behind, which is as safe as a kill."""
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop()
        thread.join(_SECONDS_TO_STOP)
