"""TLS for the two ports, and for sending."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from cad.errors import UsageError
from cad.service.settings import ServiceSettings


def listening_context(settings: ServiceSettings, checks_clients: bool) -> ssl.SSLContext | None:
    """None without a certificate. With `checks_clients`, a client needs one from `tls_client_ca`, if that is set."""
    if not settings.tls_certificate:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _present_certificate(context, settings)
    if checks_clients and settings.tls_client_ca:
        with _naming("--tls-client-ca"):
            context.load_verify_locations(settings.tls_client_ca)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def sending_context(settings: ServiceSettings) -> ssl.SSLContext:
    """It checks the PACS's certificate and name, and shows ours to a PACS that asks."""
    with _naming("--send-ca"):
        context = ssl.create_default_context(cafile=settings.send_ca)
    _present_certificate(context, settings)
    return context


def _present_certificate(context: ssl.SSLContext, settings: ServiceSettings) -> None:
    if settings.tls_certificate:
        with _naming("--tls-certificate and its unencrypted --tls-key"):
            # Without a password, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")


@contextmanager
def _naming(option: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "expected the PEM format" if isinstance(error, ssl.SSLError) else error.strerror
        raise UsageError(f"cannot load {option}: {cause}") from error
