"""The log: a JSON object on each line of stderr. Nothing that a sender wrote reaches it."""

import json
import logging
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from cad.errors import CadError


def log(event: str, level: str = "info", **fields: Any) -> None:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    # A log on a full disk must not keep a sender from its answer.
    with suppress(OSError):
        sys.stderr.write(json.dumps({"time": time, "level": level, "event": event, **fields}) + "\n")


def cause_of(error: BaseException) -> str:
    """Our own messages and the system's are safe. A library's may quote a header, so only its type is given."""
    if isinstance(error, CadError):
        return str(error)
    return error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__


class _WithoutText(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        # The sender reports a destination that is down. Only a TLS failure, which has an exception, adds to that.
        if (record.name, record.funcName) == ("pynetdicom.transport", "connect") and not error:
            return
        log("library error", "warning", library=record.name, cause=cause_of(error) if error else record.funcName)


def take_over_logging() -> None:
    """Libraries log UIDs and header values, so of their errors only the place is kept, and of the rest nothing."""
    logging.captureWarnings(True)
    threading.excepthook = lambda ended: log("error", "error", cause=ended.exc_type.__name__)
    # uvicorn has given itself handlers that write plain text.
    logging.getLogger("uvicorn").handlers.clear()
    logging.getLogger("uvicorn").propagate = True
    logging.basicConfig(handlers=[_WithoutText(logging.ERROR)], level=logging.ERROR, force=True)
