"""`--regions`: which boxes belong to which input."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from cad.batch.discovery import Input
from cad.datasets.cases import TYPES
from cad.datasets.table import BOX_COLUMNS, Row, read_table
from cad.errors import CadError
from cad.findings import Finding, LesionType
from cad.outputs.result_json import read_results
from cad.stages.regions import Regions

# A region needs no type, and an asymmetry is outlined like a mass.
_TYPES = {**TYPES, "": LesionType.MASS, "asymmetry": LesionType.MASS}


def regions_by_input(path: Path, inputs: Sequence[Input]) -> dict[Input, Regions]:
    """Only boxes and types are read from a table: never its masks or pathology."""
    by_path: dict[Path, list[Input]] = defaultdict(list)
    by_name: dict[str, list[Input]] = defaultdict(list)
    for given in inputs:
        by_path[Path(given.path).resolve()].append(given)
        by_name[Path(given.path).name].append(given)

    def inputs_named(name: str, bases: Sequence[Path]) -> list[Input]:
        written = Path(name if Path(name).exists() else name.replace("\\", "/"))
        for base in bases:
            if (base / written).exists():
                return by_path.get((base / written).resolve(), [])
        # The file is not where the entry says, so the end of its path has to identify it.
        ending = [
            one
            for one in by_name[written.name]
            if Path(one.path).absolute().parts[-len(written.parts) :] == written.parts
        ]
        if len(ending) > 1:
            raise CadError(f"{path}: '{name}' fits {len(ending)} of the inputs; give more of its path")
        return ending

    if _holds_results(path):
        found = {
            given: Regions(result.findings, result)
            for result in read_results(path)
            for given in inputs_named(result.source, [Path()])
        }
    else:
        findings = defaultdict(list)
        for row in read_table(path, ("image", *BOX_COLUMNS)):
            finding = _finding(row)
            for given in inputs_named(row.required("image"), [path.parent, Path()]):
                findings[given].append(finding)
        found = {given: Regions(tuple(boxes)) for given, boxes in findings.items()}
    if not found:
        raise CadError(f"{path}: none of its entries names one of the inputs")
    return found


def _finding(row: Row) -> Finding:
    confidence = row.number("confidence") if row.text("confidence") else None
    if confidence is not None and not 0 <= confidence <= 1:
        raise row.error(f"confidence is {confidence:g}; expected 0 to 1")
    return Finding(row.choice("type", _TYPES), row.box(), confidence)


def _holds_results(path: Path) -> bool:
    if not path.is_file():
        if not path.is_dir():
            raise CadError(f"{path}: no such table or results")
        return True
    with path.open("rb") as file:
        return file.read(64).lstrip(b"\xef\xbb\xbf \r\n").startswith((b"{", b"["))
