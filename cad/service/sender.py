"""Empties the send queue, by C-STORE or STOW-RS. An object leaves it only when the destination has taken it."""

import secrets
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from io import BytesIO
from ssl import SSLContext

import httpx
import pydicom
from pydicom import uid
from pynetdicom import AE, evt
from pynetdicom.status import code_to_category

from cad.errors import CadError
from cad.service.addresses import DicomNode, WebNode, destination
from cad.service.log import cause_of, log
from cad.service.metrics import Metrics
from cad.service.settings import ServiceSettings
from cad.service.tls import sending_context
from cad.store.queues import Queues

# For each file in turn: None if it was taken, or why not. It may stop early, and raises CadError if nothing answers.
Transport = Callable[[Sequence[bytes]], Iterator[str | None]]

_OBJECTS_AT_ONCE = 16
_LONGEST_PAUSE_SECONDS = 30
_CONNECT_SECONDS, _ANSWER_SECONDS = 10, 60
# It counts as a refusal: it may be the object's doing, so the others go first next time.
_NO_ANSWER = "the destination hung up or did not answer"
_DOWN_STATUSES = (401, 403, 404, 429, 502, 503, 504)  # these say nothing about the object


class Sender:
    """One thread calls `step` again and again."""

    def __init__(self, transport: Transport, queues: Queues, metrics: Metrics) -> None:
        self._transport, self._queues, self._metrics = transport, queues, metrics
        self._failures = 0
        self._paused_until = 0.0
        self.problem: str | None = None  # of the latest attempt

    def step(self) -> bool:
        """Sends what is due, and says whether there was anything."""
        if time.monotonic() < self._paused_until:
            return False
        due = self._queues.due_objects(time.time(), _OBJECTS_AT_ONCE)
        if not due:
            return False
        unanswered = due[::-1]
        try:
            for refusal in self._transport([outgoing.content for outgoing in due]):
                outgoing, self._failures = unanswered.pop(), 0
                if refusal:
                    # It waits alone, so an object that the destination never takes holds up no other.
                    self._queues.mark_refused(outgoing, time.time() + _pause(outgoing.refusals))
                else:
                    self._queues.mark_sent(outgoing)
                self._note(refusal, exam=outgoing.exam)
        except CadError as error:
            self._note(str(error))
            self._paused_until = time.monotonic() + _pause(self._failures)
            self._failures += 1
        return True

    def _note(self, problem: str | None, **subject: str) -> None:
        self.problem = problem
        if problem:
            self._metrics.send_failures.inc()
            log("not sent", "warning", cause=problem, **subject)
        else:
            self._metrics.sent.inc()
            log("sent", **subject)


def transport_for(settings: ServiceSettings) -> Transport | None:
    """None without a destination."""
    if not settings.send_to:
        return None
    node = destination(settings.send_to)
    if isinstance(node, WebNode):
        return partial(_by_stow, node, sending_context(settings), settings.send_authorization)
    return partial(_by_c_store, node, sending_context(settings) if settings.send_tls else None, settings.ae_title)


def _pause(earlier_failures: int) -> float:
    return min(2 ** min(earlier_failures, 10), _LONGEST_PAUSE_SECONDS)


def _by_c_store(node: DicomNode, tls: SSLContext | None, title: str, files: Sequence[bytes]) -> Iterator[str | None]:
    datasets = [pydicom.dcmread(BytesIO(content)) for content in files]
    entity = AE(title)
    entity.connection_timeout, entity.dimse_timeout = _CONNECT_SECONDS, _ANSWER_SECONDS
    for sop_class in {dataset.SOPClassUID for dataset in datasets}:
        entity.add_requested_context(sop_class, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
    try:
        association = entity.associate(
            node.host,
            node.port,
            ae_title=node.title,
            tls_args=(tls, node.host) if tls else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, _without_delay)],
        )
    except OSError as error:
        raise CadError(f"cannot reach the destination: {cause_of(error)}") from error
    if association.is_rejected:
        raise CadError("the destination rejected the association; check both AE titles")
    if not association.is_established and not association.rejected_contexts:
        raise CadError("cannot reach the destination")
    try:
        taken = {context.abstract_syntax for context in association.accepted_contexts}
        for dataset in datasets:
            if dataset.SOPClassUID not in taken:
                yield f"the destination does not take {dataset.SOPClassUID.name}"
                continue
            status = association.send_c_store(dataset).get("Status") if association.is_established else None
            if status is None:
                yield _NO_ANSWER
                return
            is_stored = code_to_category(status) in ("Success", "Warning")
            yield None if is_stored else f"the destination answered with status {status:04X}"
    finally:
        association.release()


def _without_delay(event: evt.Event) -> None:
    """A C-STORE is several small writes, and each would wait for the acknowledgement of the one before."""
    event.assoc.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[union-attr]


def _by_stow(node: WebNode, tls: SSLContext, authorization: str | None, files: Sequence[bytes]) -> Iterator[str | None]:
    boundary = secrets.token_hex(16)
    headers = {
        "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
        "Accept": "application/dicom+json",
        **({"Authorization": authorization} if authorization else {}),
    }
    start, end = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode(), f"\r\n--{boundary}--\r\n".encode()
    timeout = httpx.Timeout(_ANSWER_SECONDS, connect=_CONNECT_SECONDS)
    # Patients' data goes to the address given: through no proxy of the environment, and after no redirection.
    with httpx.Client(headers=headers, verify=tls, timeout=timeout, trust_env=False) as client:
        for content in files:
            try:
                answer = client.post(node.studies_url, content=start + content + end)
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                raise CadError(f"cannot reach the destination: {cause_of(error)}") from error
            except httpx.HTTPError:
                yield _NO_ANSWER
                return
            problem = f"the destination answered with HTTP status {answer.status_code}"
            if answer.status_code in _DOWN_STATUSES:
                raise CadError(problem)
            # 202 means stored with a warning, unless the answer gives a Failure Reason.
            is_stored = answer.status_code == 200 or (answer.status_code == 202 and b"00081197" not in answer.content)
            yield None if is_stored else problem
