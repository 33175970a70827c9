"""The service's settings, from its options over one YAML file, and the rules that keep them safe."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError

from cad.config.load import Settings, read_layers
from cad.errors import UsageError
from cad.findings import DicomObject, Format, OperatingPoint, Preset
from cad.review.guard import is_loopback
from cad.service import addresses

Port = Annotated[int, Field(ge=0, lt=2**16)]  # 0 takes any free one
Count = Annotated[int, Field(ge=1)]
Span = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_LISTS = ("allow", "dicom_object", "format")
_SHORTEST_TOKEN = 8


class ServiceSettings(Settings):
    """Each is named as its option is."""

    output: Path = Path("cad-results")
    dicom_host: str = "127.0.0.1"
    dicom_port: Port = 11112
    ae_title: str = "CAD"
    allow: tuple[str, ...] = ()
    http_host: str = "127.0.0.1"
    http_port: Port = 8080
    token_file: Path | None = None
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    wait: Span = 30
    keep_days: Span | None = None
    send_to: str | None = None
    dicom_object: tuple[DicomObject, ...] = ()
    send_tls: bool = False
    send_ca: Path | None = None
    send_authorization_file: Path | None = None
    max_object_mb: Count = 4000
    max_associations: Count = 16
    max_backlog: Count = 20_000
    format: tuple[Format, ...] = ()
    identifiers: bool = False
    weights: Path | None = None
    preset: Preset = Preset.DEFAULT
    operating_point: OperatingPoint = OperatingPoint.BALANCED
    min_confidence: float | None = None
    jobs: Count | None = None
    device: str = "cpu"
    pipeline: dict[str, Any] = Field(default_factory=dict)  # what `cad run --config` takes

    @property
    def token(self) -> str | None:
        return _secret(self.token_file, "CAD_TOKEN")

    @property
    def send_authorization(self) -> str | None:
        return _secret(self.send_authorization_file, "CAD_SEND_AUTHORIZATION")

    @property
    def allowed_senders(self) -> list[addresses.AllowedSender]:
        return [addresses.allowed_sender(entry) for entry in self.allow]

    @property
    def max_object_bytes(self) -> int:
        return self.max_object_mb * 10**6


def service_settings(options: dict[str, Any], config: Path | None = None) -> ServiceSettings:
    """Raises UsageError for settings that are wrong or unsafe.

    Args:
        options: Those of the command line, by their names with underscores. None means that one was not given.
        config: A YAML file of the same names. Its paths are relative to it.
    """
    in_file = _read(config) if config else {}
    given = {name: value for name, value in options.items() if value not in (None, [])}
    settings = _parsed(in_file | given, lambda name: f"--{name.replace('_', '-')}")
    _check(settings)
    return settings


def _read(config: Path) -> dict[str, Any]:
    values = {str(key).replace("-", "_"): value for key, value in read_layers(config).items()}
    values |= {name: [values[name]] for name in _LISTS if isinstance(values.get(name), str)}
    values = {name: value for name, value in values.items() if value is not None}
    if unknown := [name for name in values if name not in ServiceSettings.model_fields]:
        raise UsageError(
            f"{config}: unknown key '{unknown[0]}'; the keys are {', '.join(ServiceSettings.model_fields)}"
        )
    settings = _parsed(values, lambda name: f"{config}: '{name}'")
    chosen = {name: getattr(settings, name) for name in values}
    return {name: config.parent / value if isinstance(value, Path) else value for name, value in chosen.items()}


def _parsed(values: dict[str, Any], label: Callable[[str], str]) -> ServiceSettings:
    """A message never quotes the value, which may be a misplaced secret."""
    try:
        return ServiceSettings.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        raise UsageError(f"{label(str(problem['loc'][0]))}: {problem['msg']}") from error


def _check(settings: ServiceSettings) -> None:
    addresses.ae_title(settings.ae_title)
    if not settings.allowed_senders and not is_loopback(settings.dicom_host):
        raise UsageError("other machines can reach --dicom-host, so name those that may send with --allow AE@ADDRESS")
    if not settings.token and not is_loopback(settings.http_host):
        raise UsageError("other machines can reach --http-host, so give a token in CAD_TOKEN or by --token-file")
    if settings.token and len(settings.token) < _SHORTEST_TOKEN:
        raise UsageError(f"the token is too short: it needs at least {_SHORTEST_TOKEN} characters")
    if (settings.tls_key or settings.tls_client_ca) and not settings.tls_certificate:
        raise UsageError("--tls-key and --tls-client-ca need --tls-certificate")
    target = addresses.destination(settings.send_to) if settings.send_to else None
    is_https = isinstance(target, addresses.WebNode) and target.studies_url.lower().startswith("https")
    is_encrypted = is_https or (isinstance(target, addresses.DicomNode) and settings.send_tls)
    if (settings.send_tls or settings.send_ca) and not is_encrypted:
        raise UsageError("to send with TLS, give --send-to an https address, or AE@HOST:PORT with --send-tls")


def _secret(file: Path | None, variable: str) -> str | None:
    """Never from the command line, which every user of the machine can see."""
    secret = (file.read_text(encoding="utf-8-sig", errors="replace") if file else os.environ.get(variable, "")).strip()
    if (file and not secret) or not (secret.isascii() and secret.isprintable()):
        raise UsageError(f"{file or variable}: expected one line of ASCII text")
    return secret or None
