"""The page. Its exams stream into it as JSON, and its script shows users' text only as text."""

import base64
import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import Template

import cad
from cad.files import text_file
from cad.outputs.report.entries import Fields, PageEntry, inert_json

STATIC = Path(__file__).parent / "static"

_IMPORT = re.compile(r'^import \{[^}]*\} from "(.+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def write_page(path: Path, title: str, entries: Iterable[PageEntry], about: Fields | None = None) -> None:
    """Writes the page that needs no server. Memory does not grow with the number of exams.

    Args:
        path: Where to write. The pictures' paths start from its folder.
        title: The page's heading.
        entries: The exams, in any order.
        about: Further facts for the script, such as the thresholds of the latest run.
    """
    head, tail = page_parts(STATIC / "offline.js", {**(about or {}), "title": title})
    with text_file(path) as file:
        file.write(head)
        file.writelines(f',\n{{"row":{entry.row},"exam":{entry.detail}}}' for entry in entries)
        file.write(tail)


def page_parts(main: Path, about: Fields, styles: Sequence[Path] = ()) -> tuple[str, str]:
    """The page before and after its exams, with its script and styles inside.

    Args:
        main: The script's first module.
        about: What the script is told of the whole page.
        styles: Style sheets besides the common one.
    """
    script = "".join(_modules(main.resolve(), {}).values())
    page = Template((STATIC / "page.html").read_text(encoding="utf-8")).substitute(
        style="".join(sheet.read_text(encoding="utf-8") for sheet in (STATIC / "page.css", *styles)),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=f"[{inert_json({**about, 'version': cad.__version__})}\0]",
    )
    head, tail = page.split("\0")
    return head, tail


def _modules(path: Path, found: dict[Path, str]) -> dict[Path, str]:
    """A module after those that it imports, to be joined into one: a page that is a file can import nothing."""
    if path not in found:
        text = path.read_text(encoding="utf-8")
        for imported in _IMPORT.findall(text):
            _modules((path.parent / imported).resolve(), found)
        found[path] = _EXPORT.sub("", _IMPORT.sub("", text))
    return found
