"""Shows the store: the tables, the page and COCO for the whole folder, and DICOM objects for each exam."""

from collections.abc import Collection, Sequence
from typing import Any

from cad.exams import Exam
from cad.files import text_file
from cad.findings import DicomObject, Format
from cad.outputs.coco import coco_file
from cad.outputs.per_exam import update_exam_objects
from cad.outputs.report.entries import PageEntry, page_entry
from cad.outputs.report.page import write_page
from cad.outputs.tables import COLUMNS, Tables
from cad.store.records import ExamRecord, StoredFile
from cad.store.writer import Writer

PAGE_ROW, PAGE_DETAIL = "page row", "page detail"

_PAGE, _COCO = "report.html", "coco.json"
_FILES = {Format.CSV: tuple(COLUMNS), Format.HTML: (_PAGE,), Format.COCO: (_COCO,)}
_EXAMS_AT_ONCE = 500


class Publisher:
    """It keeps up what the folder has from earlier runs too, whichever formats this run asks for.

    Args:
        writer: The open store.
        formats: Those that the run asks for.
        dicom_objects: Likewise.
        identifiers: Whether the tables show them.
    """

    def __init__(
        self, writer: Writer, formats: Collection[Format], dicom_objects: Collection[DicomObject], identifiers: bool
    ) -> None:
        self._writer, self._dicom_objects = writer, dicom_objects
        self._tables = Tables(writer.fact("further columns", []), identifiers)
        there = {name for name in writer.fact("published", []) if (writer.folder / name).exists()}
        wanted = {*formats, *writer.fact("owed", [])}
        self.formats = [kind for kind, names in _FILES.items() if kind in wanted or there.intersection(names)]
        self.report = writer.folder / _PAGE if Format.HTML in self.formats else None
        self._is_owed = False

    def prepare(self, further_columns: Sequence[str], about: dict[str, Any]) -> None:
        """Comes before a run's first change to the store."""
        further = list(dict.fromkeys([*self._tables.further, *further_columns]))
        self._tables = Tables(further, self._tables.has_identifiers)
        with self._writer.transaction():
            self._writer.set_fact("owed", self.formats)
            self._writer.set_fact("further columns", further)
            self._writer.set_fact("about", about)
            self._writer.render_as(vars(self._tables))
        self._is_owed = True

    def finish_exam(self, key: str) -> tuple[Exam | None, list[str]]:
        """For an exam whose files all have their results. Gives it, and warnings about its DICOM objects."""
        with self._writer.transaction():
            record = self._writer.settle(key, self._render)
            warnings = update_exam_objects(self._writer, key, record, self._dicom_objects)
        return record.exam if record else None, warnings

    def publish(self) -> None:
        """Writes the files that are about the whole folder, if the store may have changed since they were."""
        if not self._is_owed:
            return
        writer = self._writer
        stale = writer.stale_exams()
        for start in range(0, len(stale), _EXAMS_AT_ONCE):
            with writer.transaction():
                for key in stale[start : start + _EXAMS_AT_ONCE]:
                    update_exam_objects(writer, key, writer.settle(key, self._render), ())
                    writer.drop_if_empty(key)
        with writer.transaction():
            writer.set_fact("published", [name for kind in self.formats for name in _FILES[kind]])
        if Format.CSV in self.formats:
            self._write_tables()
        if self.report:
            entries = map(PageEntry, writer.rendered(PAGE_ROW), writer.rendered(PAGE_DETAIL))
            write_page(self.report, writer.about["title"], entries, writer.about)
        if Format.COCO in self.formats:
            with coco_file(writer.folder / _COCO) as add:
                for result in writer.images():
                    add(result)
        with writer.transaction():
            writer.set_fact("owed", [])
        self._is_owed = False

    def _write_tables(self) -> None:
        for table in COLUMNS:
            with text_file(self._writer.folder / table) as file:
                file.write(self._tables.header(table))
                file.writelines(self._writer.rendered(table))

    def _render(self, files: Sequence[StoredFile], record: ExamRecord | None) -> dict[str, str]:
        """Whatever the formats: a later run may ask for others, and `cad review` takes the page's rows."""
        parts = self._tables.parts(files, record) if files else {}
        if record:
            entry = page_entry(record.exam, [file.pictures for file in record.files])
            parts |= {PAGE_ROW: entry.row, PAGE_DETAIL: entry.detail}
        return parts
