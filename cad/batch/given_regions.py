"""`--regions`, `--box` and `--crop`: which boxes belong to which input."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cad.batch.discovery import Input, InputFinder
from cad.batch.plan import PathLike, Plan
from cad.datasets.cases import TYPES
from cad.datasets.table import BOX_COLUMNS, Row, read_table
from cad.errors import CadError, UsageError, first_few
from cad.files import file_sha256
from cad.findings import Finding, LesionType, Result, Status
from cad.outputs.result_json import read_json_results
from cad.stages.regions import Regions, parse_box
from cad.store.results import holds_results, read_results
from cad.threads import map_in_threads

# A region needs no type, and an asymmetry is outlined like a mass.
_TYPES = {**TYPES, "": LesionType.MASS, "asymmetry": LesionType.MASS}


class MatchedRegions(NamedTuple):
    by_input: dict[Input, Regions]
    warnings: list[str]


@dataclass(frozen=True)
class RegionSource:
    file: Path | None = None  # a table, or earlier results
    for_all: Regions | None = None

    @classmethod
    def of(cls, plan: Plan, regions: PathLike | None, box: str | Sequence[float] | None, crop: bool) -> "RegionSource":
        given = (regions is not None) + (box is not None) + crop
        if given and plan.whole_image_model is not None:
            raise UsageError("--model classifies whole images: regions do not apply")
        if given and not plan.needs_regions:
            raise UsageError(f"{plan.stage} finds its own regions; give them to segment or classify")
        if plan.needs_regions and given != 1:
            raise UsageError(
                f"`cad {plan.stage}` needs one of --regions, --box or --crop; to find the lesions too, use `cad run`"
            )
        if box is not None:
            return cls(for_all=Regions.parse([parse_box(box)], crop=False))
        return cls(None if regions is None else Path(regions), Regions(is_crop=True) if crop else None)

    def matched_to(self, inputs: Sequence[Input]) -> MatchedRegions:
        if self.file is None:
            return MatchedRegions(dict.fromkeys(inputs, self.for_all) if self.for_all else {}, [])
        matched = (_from_results if _holds_results(self.file) else _from_table)(self.file, inputs)
        if not matched.by_input:
            raise CadError(f"{self.file}: none of its entries names one of the inputs")
        return matched


def _from_table(path: Path, inputs: Sequence[Input]) -> MatchedRegions:
    """Only boxes and types are read: never masks or pathology."""
    finder, findings, unmatched = InputFinder(path, inputs), defaultdict(list), []
    for row in read_table(path, ("image", *BOX_COLUMNS)):
        finding, named = _finding(row), finder.find(row.required("image"), [path.parent, Path()])
        for given in named:
            findings[given].append(finding)
        if not named:
            unmatched.append(row.text("image"))
    regions = {given: Regions(tuple(boxes)) for given, boxes in findings.items()}
    return MatchedRegions(regions, _unmatched_warning(path, unmatched, "rows"))


def _from_results(path: Path, inputs: Sequence[Input]) -> MatchedRegions:
    """A result belongs to the bytes that it was made of, wherever they are now. Its path only settles the rest."""
    results = _earlier_results(path)
    by_content = {result.sha256: result for result, _ in results if result.sha256}
    hashes = map_in_threads(lambda given: file_sha256(Path(given.location)), inputs)
    content_of = dict(zip(inputs, hashes, strict=True))
    earlier = {given: by_content[sha256] for given, sha256 in content_of.items() if sha256 in by_content}
    contents, by_location = set(content_of.values()), {given.location: given for given in inputs}

    finder, unmatched, unproven = InputFinder(path, inputs), [], 0
    for result, location in results:
        if location in by_location:
            named = [by_location[location]]
        else:
            named = [] if result.sha256 and result.sha256 in contents else finder.find(result.source, [Path()])
        for given in named:
            # If the bytes differ, it is kept all the same: the image then fails, with that as the reason.
            if given not in earlier or (result.sha256 and result.sha256 == content_of[given]):
                earlier[given] = result
                unproven += result.status == Status.ANALYSED and not result.sha256
        if not named and result.status == Status.ANALYSED and not (result.sha256 and result.sha256 in contents):
            unmatched.append(result.source)
    warnings = _unmatched_warning(path, unmatched, "results")
    if unproven:
        warnings.append(f"{path}: {unproven} of its results hold no hash of their image, and were matched by name")
    return MatchedRegions({given: Regions(result.findings, result) for given, result in earlier.items()}, warnings)


def _earlier_results(path: Path) -> list[tuple[Result, str | None]]:
    """Each with the location of its input, where that is known."""
    if holds_results(path):
        with read_results(path) as stored:
            # The store is empty if this very run has just made it, in a folder of JSON files.
            if files := list(stored.files()):
                return [(file.result, str(file.location)) for file in files]
    return [(result, None) for result in read_json_results(path)]


def _unmatched_warning(path: Path, names: Sequence[str], what: str) -> list[str]:
    examples = first_few(names)
    return [f"{path}: {len(names)} of its {what} match no input, and were not used: {examples}"] if names else []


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
