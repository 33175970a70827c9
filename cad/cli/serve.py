"""`cad serve`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cad.cli import options
from cad.errors import MissingExtra
from cad.findings import DicomObject, OperatingPoint, Preset

app = typer.Typer()


def _option(metavar: str | None, help_text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_text, show_default=False)


# No option has a default here, so that one which is not given leaves the file's value.
@app.command()
def serve(
    config: Annotated[Path | None, _option("FILE", "YAML with any of these options as keys.")] = None,
    output: Annotated[Path | None, _option("DIR", "Where to write. [default: cad-results]", "--output", "-o")] = None,
    dicom_port: Annotated[int | None, _option("N", "For C-STORE and C-ECHO. [default: 11112]")] = None,
    http_port: Annotated[int | None, _option("N", "For the page, STOW-RS and monitoring. [default: 8080]")] = None,
    wait: Annotated[float | None, _option("SECONDS", "Analyse an exam after this pause. [default: 30]")] = None,
    send_to: Annotated[str | None, _option("AE@HOST:PORT|URL", "Where to send results. [default: nowhere]")] = None,
    dicom_object: Annotated[
        list[DicomObject] | None, _option("NAME", f"What to send: {', '.join(DicomObject)}. [default: cad-sr]")
    ] = None,
    keep_days: Annotated[float | None, _option("DAYS", "Delete finished images after this. [default: never]")] = None,
    ae_title: Annotated[str | None, _option("AE", "Our own title. [default: CAD]")] = None,
    dicom_host: Annotated[str | None, _option("ADDRESS", "Any but 127.0.0.1 needs --allow.")] = None,
    allow: Annotated[list[str] | None, _option("AE@ADDRESS", "A sender that may connect; repeatable.")] = None,
    http_host: Annotated[str | None, _option("ADDRESS", "Any but 127.0.0.1 needs a token.")] = None,
    token_file: Annotated[Path | None, _option("FILE", "Holds the HTTP token. [default: $CAD_TOKEN]")] = None,
    tls_certificate: Annotated[Path | None, _option("FILE", "PEM; turns on TLS for both ports.")] = None,
    tls_key: Annotated[Path | None, _option("FILE", "PEM; the certificate's private key.")] = None,
    tls_client_ca: Annotated[Path | None, _option("FILE", "DICOM senders need a certificate from this.")] = None,
    send_tls: Annotated[bool | None, _option(None, "Send to the AE with TLS.", "--send-tls")] = None,
    send_ca: Annotated[Path | None, _option("FILE", "Vouches for the destination. [default: the system's]")] = None,
    send_authorization_file: Annotated[
        Path | None, _option("FILE", "Holds DICOMweb's Authorization header. [default: $CAD_SEND_AUTHORIZATION]")
    ] = None,
    max_object_mb: Annotated[int | None, _option("N", "Refuse larger objects. [default: 4000]")] = None,
    max_associations: Annotated[int | None, _option("N", "Refuse more at once. [default: 16]")] = None,
    max_backlog: Annotated[int | None, _option("N", "Refuse images while so many wait. [default: 20000]")] = None,
    formats: options.Formats = None,
    identifiers: Annotated[bool | None, _option(None, "Put patient ids in the tables.", "--identifiers")] = None,
    weights: options.Weights = None,
    preset: Annotated[Preset | None, _option(None, "As for cad run.")] = None,
    operating_point: Annotated[OperatingPoint | None, _option(None, "As for cad run.")] = None,
    min_confidence: options.MinConfidence = None,
    jobs: options.Jobs = None,
    device: Annotated[str | None, _option("NAME", "As for cad run.")] = None,
) -> None:
    """Take exams from a PACS, and send reports back."""
    given = dict(locals())
    given["format"] = given.pop("formats")
    del given["config"]
    try:
        from cad.service import run
        from cad.service.settings import service_settings
    except ModuleNotFoundError as error:
        raise MissingExtra("cad serve", "serve") from error
    run.serve(service_settings(given, config))
