"""Lets in only requests that hold the token, and none that another web page sent."""

import ipaddress
import secrets
from collections.abc import Collection

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SAFETY_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def is_loopback(host: str) -> bool:
    """Whether a host's name or address means this machine alone."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class TokenGuard:
    """ASGI middleware. The token comes as `?token=` or as `Authorization: Bearer`.

    It is never a cookie, which a browser would also send for other pages, and to other ports of this machine.

    Args:
        app: What it guards.
        token: The secret.
        is_local: Whether the server listens on loopback. A request under another name then comes from a page
            that has pointed its own name at this machine.
        open_paths: Those that need no token, with all that lies below them.
    """

    def __init__(self, app: ASGIApp, token: str, is_local: bool = True, open_paths: Collection[str] = ()) -> None:
        self._app, self._token, self._is_local, self._open_paths = app, token.encode(), is_local, open_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SAFETY_HEADERS)
            await send(message)

        refusal = None if scope["type"] == "lifespan" else self._refusal(HTTPConnection(scope))
        await (refusal or self._app)(scope, receive, send_safely)

    def _refusal(self, request: HTTPConnection) -> JSONResponse | None:
        host = request.headers.get("host", "")
        name = host if host.endswith("]") else host.rsplit(":", 1)[0]
        if self._is_local and not is_loopback(name):
            return JSONResponse({"detail": "this server answers only as localhost"}, 403)
        if request.headers.get("origin", f"//{host}").partition("//")[2] != host:
            return JSONResponse({"detail": "another web page may not use this server"}, 403)
        given = request.query_params.get("token") or request.headers.get("authorization", "").removeprefix("Bearer ")
        is_open = any(f"{request.scope['path']}/".startswith(f"{path}/") for path in self._open_paths)
        if is_open or secrets.compare_digest(given.encode(), self._token):
            return None
        detail = "the token is missing or wrong: open the whole address that the server printed"
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
