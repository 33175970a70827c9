"""Listens on a port, with a web application behind its token."""

import secrets
import socket
from collections.abc import Collection
from typing import Any
from urllib.parse import quote

import uvicorn
from starlette.types import ASGIApp

from cad.errors import CadError
from cad.review.guard import TokenGuard, is_loopback


class WebServer:
    """Takes its port at once, so that `address` can be opened as soon as it is known.

    Args:
        app: What it serves.
        host: The name or address to listen on.
        port: 0 takes any that is free.
        token: The secret that requests must hold. Without one, a new one is drawn.
        open_paths: As for `TokenGuard`.
        tls: uvicorn's `ssl_certfile` and `ssl_keyfile`, to serve HTTPS.
    """

    def __init__(
        self,
        app: ASGIApp,
        host: str,
        port: int,
        token: str | None = None,
        open_paths: Collection[str] = (),
        **tls: Any,
    ) -> None:
        self._socket = _listening(host, port)
        bound, self.port = self._socket.getsockname()[:2]
        self.is_local = is_loopback(bound)
        token = token or secrets.token_urlsafe(24)
        name = socket.gethostname() if bound in ("0.0.0.0", "::") else bound
        place = f"[{name}]:{self.port}" if ":" in name else f"{name}:{self.port}"
        self.address = f"{'https' if any(tls.values()) else 'http'}://{place}/?token={quote(token, safe='')}"
        guarded = TokenGuard(app, token, self.is_local, open_paths)
        # An access log would hold the token.
        self._server = uvicorn.Server(uvicorn.Config(guarded, log_level="warning", access_log=False, ws="none", **tls))

    def run(self) -> None:
        """Until Ctrl-C, or `stop` from another thread."""
        self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise CadError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from error
    # Otherwise each small answer waits 40 ms for more to send.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
