"""Who may send to the service, and where it sends to."""

import ipaddress
import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from cad.errors import UsageError

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_AE_TITLE = re.compile(r"(?! )[ -\[\]-~]{1,16}")
_AE_ADDRESS = re.compile(r"(?P<title>.+)@\[?(?P<host>[\w.:%-]+?)\]?:(?P<port>[0-9]{1,5})")


class DicomNode(NamedTuple):
    title: str
    host: str
    port: int


class WebNode(NamedTuple):
    studies_url: str


class AllowedSender(NamedTuple):
    title: str | None  # None: any
    network: Network | None

    def covers(self, address: str) -> bool:
        peer = ipaddress.ip_address(address)
        return self.network is None or (getattr(peer, "ipv4_mapped", None) or peer) in self.network


def ae_title(text: str) -> str:
    if not _AE_TITLE.fullmatch(text):
        raise UsageError(f"an AE title has 1 to 16 ASCII characters, and no backslash; got {text!r}")
    return text.strip()


def destination(text: str) -> DicomNode | WebNode:
    """From AE@HOST:PORT, or from a DICOMweb root. No message repeats it, since it may hold a secret."""
    if text.lower().startswith(("http://", "https://")):
        with suppress(ValueError):
            url = urlsplit(text)
            if url.username or url.password or url.query:
                raise UsageError("--send-to must hold no password or query; put the secret in CAD_SEND_AUTHORIZATION")
            if url.hostname and url.port != 0:
                return WebNode(text.rstrip("/").removesuffix("/studies") + "/studies")
    elif (match := _AE_ADDRESS.fullmatch(text)) and 0 < int(match["port"]) < 2**16:
        return DicomNode(ae_title(match["title"]), match["host"], int(match["port"]))
    raise UsageError("--send-to takes AE@HOST:PORT, or a DICOMweb address such as https://pacs.example/dicom-web")


def allowed_sender(text: str) -> AllowedSender:
    """From AE@ADDRESS, or from either part alone. The address may be a network, as in 10.1.0.0/16."""
    title, at, address = text.rpartition("@")
    try:
        network = ipaddress.ip_network(address, strict=False)
    except ValueError:
        if at or "." in address:
            raise UsageError(f"--allow takes an IP address or network, as in PACS@10.1.2.3; got {text!r}") from None
        return AllowedSender(ae_title(text), None)
    return AllowedSender(ae_title(title) if at else None, network)
