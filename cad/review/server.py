"""Listens on a port, with the review behind its token."""

import socket

import uvicorn
from starlette.types import ASGIApp

from cad.errors import CadError
from cad.review.guard import TokenGuard, is_loopback, new_token


class ReviewServer:
    """Takes its port at once, so that `address` can be opened as soon as it is known.

    Args:
        app: What `review_app` gave.
        host: The name or address to listen on.
        port: 0 takes any that is free.
    """

    def __init__(self, app: ASGIApp, host: str, port: int) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family)
        except (OSError, TypeError, UnicodeError) as error:
            raise CadError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from error
        # Otherwise each small answer waits 40 ms for more to send.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        token = new_token()
        bound, port = self._socket.getsockname()[:2]
        self.is_local = is_loopback(bound)
        name = socket.gethostname() if bound in ("0.0.0.0", "::") else f"[{bound}]" if ":" in bound else bound
        self.address = f"http://{name}:{port}/?token={token}"
        # An access log would hold the token.
        guarded = TokenGuard(app, token, self.is_local)
        self._server = uvicorn.Server(uvicorn.Config(guarded, log_level="warning", access_log=False, ws="none"))

    def run(self) -> None:
        """Until Ctrl-C, or `stop` from another thread."""
        self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True
