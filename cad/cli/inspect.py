"""`cad inspect`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from cad.cli import options
from cad.cli.text import printable
from cad.errors import CadError, ImageError, UsageError, WrongKind


def inspect(
    file: Annotated[Path, typer.Argument(metavar="FILE", readable=False)],
    as_json: options.Json = False,
    png: Annotated[
        Path | None, typer.Option("--png", metavar="FILE", help="Write the displayed image at full size.")
    ] = None,
) -> None:
    """Show what is read from a file, and why."""
    import cv2

    from cad.files import write_atomically
    from cad.images.mammogram import mammogram_frame
    from cad.images.read import read_scan

    if png and png.exists() and file.exists() and png.samefile(file):
        raise UsageError(f"--png {png} would overwrite the input")
    facts: dict[str, Any] = {"source": str(file), "status": "readable", "reason": None}
    scan = None
    try:
        scan = read_scan(file)
        facts |= {**asdict(scan.info), "warnings": list(scan.warnings), "why": scan.decisions}
        frame = mammogram_frame(scan)
        facts |= {"breast": frame.box_in_input, "warnings": [*scan.warnings, *frame.warnings]}
    except ImageError as error:
        facts |= {"status": "skipped" if isinstance(error, WrongKind) else "failed", "reason": str(error)}
    if scan and png:
        write_atomically(png, cv2.imencode(".png", scan.pixels)[1].tobytes())
    if as_json:
        print(json.dumps(facts))
    elif scan:
        _print(facts)
    if not scan:
        raise CadError(f"{file}: {facts['status']}: {facts['reason']}")


def _print(facts: dict[str, Any]) -> None:
    why = facts["why"]
    lines = {"source": facts["source"], "size": f"{facts['width']}×{facts['height']}"} | why
    for name in ("side", "view", "pixel_mm"):
        lines[name] = f"{facts[name] or 'unknown'} ({why.get(name, 'no header')})"
    lines["breast"] = (
        ",".join(map(str, facts["breast"])) if "breast" in facts else f"{facts['status']}: {facts['reason']}"
    )
    for name, value in [*lines.items(), *(("warning", warning) for warning in facts["warnings"])]:
        print(f"{name:<10} {printable(value)}")
