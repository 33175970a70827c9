"""The page. Its entries stream into it as JSON, and its script shows users' text only as text."""

import base64
import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from string import Template
from typing import Any

import cad
from cad.files import text_file
from cad.findings import Result
from cad.outputs.report.pictures import Pictures
from cad.pipeline import Pipeline
from cad.whole_image import WholeImageClassifier

Entry = dict[str, Any]

_PARTS = Path(__file__).parent / "static"
_SCRIPTS = ("elements.js", "worklist.js", "viewer.js", "findings.js", "main.js")


def entry(result: Result, pictures: Pictures | None, study: str | None, side: str | None) -> Entry:
    """Images of one `study` hang together."""
    fields = result.to_dict()
    del fields["schema"], fields["candidates"], fields["model"]
    return fields | {"study": study, "side": side, "view": result.image and result.image.view, "pictures": pictures}


@contextmanager
def report_page(path: Path, title: str, analyser: Pipeline | WholeImageClassifier) -> Iterator[Callable[[Entry], None]]:
    """Yields a function that adds an entry."""
    script = "".join(_part(name) for name in _SCRIPTS)
    about = {"title": title, "version": cad.__version__, "model": asdict(analyser.model), **analyser.decisive}
    page = Template(_part("page.html")).substitute(
        style=_part("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        entries="\0",
    )
    head, tail = page.split("\0")
    with text_file(path) as file:
        file.write(f"{head}[{_inert_json(about)}")
        yield lambda added: file.writelines((",\n", _inert_json(added)))
        file.write(f"]{tail}")


def _part(name: str) -> str:
    return (_PARTS / name).read_text(encoding="utf-8")


def _inert_json(value: Any) -> str:
    """Without a `<`, no file name can end the element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
