"""Receives by C-STORE, and answers C-ECHO."""

import socket
import socketserver
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

from pydicom import Dataset
from pynetdicom import AE, Association, _config, evt
from pynetdicom.dsutils import create_file_meta, encode_file_meta
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from cad.errors import CadError
from cad.service.addresses import AllowedSender
from cad.service.inbox import Inbox, Upload
from cad.service.log import cause_of, log
from cad.service.settings import ServiceSettings
from cad.service.tls import listening_context

_PDU_BYTES = 2**20
_SILENT_SECONDS = 60
# The result, source and reason of an A-ASSOCIATE-RJ.
_UNKNOWN_CALLER = (1, 1, 3)


@contextmanager
def dicom_port(settings: ServiceSettings, inbox: Inbox) -> Iterator[int]:
    """Listens for as long as the block runs, and yields the port."""
    entity = AE(settings.ae_title)
    entity.add_supported_context(Verification)
    entity.maximum_associations, entity.maximum_pdu_size = settings.max_associations, _PDU_BYTES
    entity.network_timeout, entity.require_called_aet = _SILENT_SECONDS, bool(settings.allow)
    allowed, tls = settings.allowed_senders, listening_context(settings, checks_clients=True)
    try:
        server: Any = entity.make_server(
            (settings.dicom_host, settings.dicom_port),
            evt_handlers=_Receiver(inbox, allowed).handlers(),
            server_class=_Server,
            allowed=allowed,
            tls=tls,
        )
    except OSError as error:
        address = f"{settings.dicom_host}:{settings.dicom_port}"
        raise CadError(f"cannot listen for DICOM on {address}: {cause_of(error)}") from error
    # Every storage class is taken, private ones too, so that forwarding a whole study never fails.
    _config.UNRESTRICTED_STORAGE_SERVICE = True
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        server.stop()
        _config.UNRESTRICTED_STORAGE_SERVICE = False


class _Server(ThreadedAssociationServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, *arguments: Any, allowed: list[AllowedSender], tls: ssl.SSLContext | None, **more: Any) -> None:
        self._allowed, self._tls = allowed, tls
        super().__init__(*arguments, **more)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Nothing is read from an address that is not allowed."""
        if self._allowed and not any(sender.covers(client_address[0]) for sender in self._allowed):
            log("connection refused", "warning", address=client_address[0])
            return False
        return True

    def finish_request(self, request: Any, client_address: Any) -> None:
        """Runs in the connection's own thread. pynetdicom would start TLS where one silent client stops all others."""
        request.settimeout(_SILENT_SECONDS)
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            # A monitor that only tries the port would otherwise use up one of the associations for a while.
            if not request.recv(1, socket.MSG_PEEK):
                raise ConnectionAbortedError
            request = self._tls.wrap_socket(request, server_side=True) if self._tls else request
        except OSError as error:
            if isinstance(error, ssl.SSLError):
                log("TLS failed", "warning", address=client_address[0], cause=error.reason)
            request.close()
            return
        super().finish_request(request, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log("connection failed", "warning", address=client_address[0])

    def stop(self) -> None:
        """pynetdicom's own `shutdown` is for a server that it started itself."""
        socketserver.BaseServer.shutdown(self)
        self.server_close()
        for association in self.active_associations:
            association.abort()


class _Receiver:
    """Writes each object to the disk as it arrives. pynetdicom would hold all of it in memory, whatever its size."""

    def __init__(self, inbox: Inbox, allowed: list[AllowedSender]) -> None:
        self._inbox, self._allowed = inbox, allowed
        self._uploads: dict[Association, Upload] = {}

    def handlers(self) -> list[Any]:
        return [
            (evt.EVT_REQUESTED, self._check_caller),
            (evt.EVT_REJECTED, self._note_rejection),
            (evt.EVT_PDU_RECV, self._take_part),
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_CONN_CLOSE, self._drop_unfinished),
        ]

    def _check_caller(self, event: evt.Event) -> None:
        caller: Any = event.assoc.requestor
        title = caller.primitive.calling_ae_title.strip()
        if self._allowed and not any(
            one.title in (None, title) and one.covers(caller.address) for one in self._allowed
        ):
            event.assoc.acse.send_reject(*_UNKNOWN_CALLER)
            self._note_rejection(event)
            event.assoc.kill()

    def _note_rejection(self, event: evt.Event) -> None:
        answer: Any = event.assoc.acceptor.primitive
        log("association refused", "warning", address=event.assoc.requestor.address, cause=answer.reason_str)

    def _take_part(self, event: evt.Event) -> None:
        message = event.assoc.dimse.message
        if message and message.data_set and message.data_set.tell():
            self._move(event.assoc, message.command_set, message.context_id, message.data_set)

    def _store(self, event: evt.Event) -> int | Dataset:
        request: Any = event.request
        self._move(event.assoc, request, event.context.context_id, request.DataSet)
        refusal = self._inbox.accept(self._uploads.pop(event.assoc)).refusal
        if not refusal:
            return 0
        status = Dataset()
        status.Status, status.ErrorComment = refusal.dicom_status, refusal.text
        return status

    def _move(self, association: Association, command: Any, context_id: int | None, buffer: BytesIO) -> None:
        """Empties pynetdicom's buffer into the association's upload."""
        if association not in self._uploads:
            context = next(one for one in association.accepted_contexts if one.context_id == context_id)
            meta = create_file_meta(
                sop_class_uid=command.AffectedSOPClassUID,
                sop_instance_uid=command.AffectedSOPInstanceUID,
                transfer_syntax=context.transfer_syntax[0],
            )
            self._uploads[association] = self._inbox.begin()
            self._uploads[association].write(bytes(128) + b"DICM" + encode_file_meta(meta))
        self._uploads[association].write(buffer.getvalue())
        buffer.seek(0)
        buffer.truncate()

    def _drop_unfinished(self, event: evt.Event) -> None:
        if upload := self._uploads.pop(event.assoc, None):
            upload.discard()
