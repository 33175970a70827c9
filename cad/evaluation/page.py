"""The page of an evaluation or a comparison. It has no script, and users' text is escaped where it enters."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

import cad
from cad.evaluation.intervals import Figure, interval_text, value_text
from cad.evaluation.section import Section, counts_text
from cad.evaluation.subjects import Subject, Subjects, widest_level
from cad.files import text_file

PAGE_FILE = "report.html"
MOST_LISTED = 200

_MOST_SIDE_BY_SIDE = 5
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src 'self' file: data:; \
style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
"""


class Html(str):
    """Markup. Any other text is escaped."""


def write_page(
    folder: Path,
    title: str,
    by_dataset: Mapping[str, Sequence[Section]],
    plots: Sequence[str],
    notes: Sequence[str],
    ending: Iterable[Html],
) -> None:
    """Opens with the first figures beside the first plot. The notes, the other plots and the rest follow.

    Args:
        folder: It holds the plots.
        title: The heading.
        by_dataset: The figures.
        plots: The plots' names.
        notes: What a reader must know of the figures.
        ending: The lists of single cases.
    """
    tables = [table for name, sections in by_dataset.items() for table in _figure_tables(name, sections)]
    first, further = tables[:1], tables[1:]
    pictures = [Html(f'<img src="{name}.svg" alt="The {name} plot">') for name in plots]
    parts = [
        _element("title", title),
        _element("style", Html(Path(__file__).with_name("page.css").read_text(encoding="utf-8"))),
        _element("h1", title),
        _element("p", f"cad {cad.__version__}. For research; not a medical device.", kind="quiet"),
        _element("div", _element("div", *first), *pictures[:1], kind="opening"),
        _element("ul", *(_element("li", note) for note in notes), kind="notes"),
        _element("div", *pictures[1:], kind="plots"),
        *([_element("h2", "Further figures"), *further] if further else []),
        *ending,
    ]
    with text_file(folder / PAGE_FILE) as file:
        file.write(_HEAD + "\n".join(parts) + "\n")


def error_lists(by_dataset: Mapping[str, Subjects], viewer: str | None) -> Iterator[Html]:
    """The missed cancers, lowest score first, and the false alarms, highest first.

    Args:
        by_dataset: The subjects. Those of each data set's widest level are listed.
        viewer: The address of a page that shows the images.
    """
    if viewer:
        yield _element("p", _link("All images, with their marks", viewer))
    for dataset, subjects in by_dataset.items():
        if not (level := widest_level(subjects)):
            continue
        for is_cancer, heading in ((True, "Missed cancers"), (False, "False alarms")):
            kind = [one for one in subjects[level] if one.is_cancer == is_cancer]
            wrong = sorted((one for one in kind if one.is_wrong), key=lambda one: one.score, reverse=not is_cancer)
            if kind:
                whole = f"{level.plural} with cancer" if is_cancer else f"cancer-free {level.plural}"
                rows = [(_named(one, viewer), _score_text(one), one.call) for one in wrong[:MOST_LISTED]]
                title = f"{heading} in {dataset}: {len(wrong)} of {len(kind)} {whole}"
                yield from listing(title, (level, "malignancy", "call"), rows, len(wrong), "predictions.csv")


def listing(title: str, columns: Sequence[str], rows: Sequence[Sequence[str]], total: int, file: str) -> Iterator[Html]:
    """`rows` are the first of `total`, all of which are in `file`."""
    yield _element("h2", title)
    if total > len(rows):
        yield _element("p", f"These are the first {len(rows)}. All are in ", _link(file, file), ".", kind="quiet")
    if rows:
        yield _table("", columns, rows)


def _figure_tables(dataset: str, sections: Sequence[Section]) -> Iterator[Html]:
    """Sections in a row that have the same figures share a table."""
    for _, run in groupby(sections, key=lambda section: (section.family, list(section.figures)[:1])):
        alike = list(run)
        for start in range(0, len(alike), _MOST_SIDE_BY_SIDE):
            shown = alike[start : start + _MOST_SIDE_BY_SIDE]
            heads = [_two_lines(section.name, counts_text(section.counts)) for section in shown]
            names = dict.fromkeys(name for section in shown for name in section.figures)
            rows = [(name, *(_figure(section.figures.get(name)) for section in shown)) for name in names]
            yield _table(dataset, ("value and 95% interval", *heads), rows)


def _figure(figure: Figure | None) -> str:
    return Html(f"{value_text(figure)} {_element('small', interval_text(figure))}") if figure else ""


def _two_lines(first: str, second: str) -> Html:
    return Html(f"{escape(first)}<br>{_element('small', second)}")


def _score_text(subject: Subject) -> str:
    return "" if subject.malignancy is None else f"{subject.malignancy:.3f}"


def _named(subject: Subject, viewer: str | None) -> str:
    if not viewer or not subject.image:
        return subject.title
    return _link(subject.title, f"{viewer}#image={quote(subject.image, errors='replace')}")


def _link(text: str, address: str) -> Html:
    return Html(f'<a href="{escape(address)}">{escape(text)}</a>')


def _table(caption: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    head = _element("tr", *(_element("th", column) for column in columns))
    body = [_element("tr", *(_element("td", cell) for cell in row)) for row in rows]
    return _element("div", _element("table", _element("caption", caption), head, *body), kind="table")


def _element(tag: str, *content: str, kind: str = "") -> Html:
    inner = "".join(part if isinstance(part, Html) else escape(part) for part in content)
    return Html(f'<{tag} class="{kind}">{inner}</{tag}>' if kind else f"<{tag}>{inner}</{tag}>")
