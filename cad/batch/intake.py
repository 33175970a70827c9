"""Enters a run's files into the store before any is analysed, so that each exam knows what it still waits for."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cad.batch.discovery import Input, path_parts
from cad.batch.given_exams import Absent, ExamTable
from cad.batch.job import NO_SUCH_FILE
from cad.files import file_sha256, fingerprint_of
from cad.findings import Result, Status, Unread
from cad.images.belonging import Belonging, read_belonging
from cad.store.identity import Identity
from cad.store.records import Assignment, Entry, StoredFile
from cad.store.writer import Writer
from cad.threads import map_in_threads

_FILES_AT_ONCE = 256
_AWAITED = "no run has analysed it yet"


class Look(NamedTuple):
    """What a file shows without being read whole."""

    fingerprint: str | None  # None if it cannot be opened
    belonging: Belonging


class Intake:
    def __init__(self, writer: Writer, table: ExamTable, keeps_identifiers: bool) -> None:
        self._writer, self._table, self._keeps_identifiers = writer, table, keeps_identifiers
        self._last_id = writer.fact("last id", 0)
        self._gone: dict[tuple[str | None, str | None], list[StoredFile]] = {}

    def enter(self, inputs: Sequence[Input]) -> Iterator[Entry]:
        """Each input's entry, in their order."""
        with self._writer.transaction():
            self._forget_mistyped()
        for start in range(0, len(inputs), _FILES_AT_ONCE):
            some = inputs[start : start + _FILES_AT_ONCE]
            untouched = {given: self._untouched(given) for given in some}
            others = [given for given in some if not untouched[given]]
            looks = dict(zip(others, map_in_threads(_look_at, others), strict=True))
            with self._writer.transaction():
                entries = [untouched[given] or self._entered(given, looks[given]) for given in some]
            yield from entries
        with self._writer.transaction():
            self._await_absent(inputs)

    def _forget_mistyped(self) -> None:
        """A path that named no file was listed by its own run, and is no exam for ever after."""
        for file in self._writer.files_with(None, None, self._last_id):
            if file.result.reason == NO_SUCH_FILE and not (file.result.study or file.assignment.exam):
                self._writer.forget(file)

    def _untouched(self, given: Input) -> Entry | None:
        """Its entry, if neither the file nor this run could add anything to it."""
        if self._table.assignments or self._keeps_identifiers:
            return None
        return self._writer.untouched_at(given.location, given.path)

    def _entered(self, given: Input, look: Look) -> Entry:
        writer, location = self._writer, Path(given.location)
        earlier = writer.file_at(location)
        assignment = self._table.assignments.get(given)
        if earlier and _is_unchanged(earlier, look):
            file = earlier
        elif moved := self._moved_here(location, look, assignment):
            if earlier:
                writer.forget(earlier)
            earlier = moved
            file = replace(moved, location=location, name=writer.free_name(given.name, moved.id))
        else:
            file = self._awaited(given, look, earlier)

        assignment = assignment or file.assignment
        identity = file.identity
        if look.belonging.identifiers or assignment.columns:
            keeps_clear = self._keeps_identifiers or bool(identity.clear)
            identity = Identity.of(look.belonging.identifiers, assignment.columns, keeps_clear)
        # Distances from the nipple are measured along a line that depends on the view.
        is_other_view = assignment.view not in (None, file.result.view)
        file = replace(
            file,
            result=assignment.applied_to(replace(file.result, source=self._source(given, file, assignment))),
            fingerprint=look.fingerprint or file.fingerprint,
            setup=None if is_other_view else file.setup,
            identity=identity,
            assignment=assignment,
        )
        writer.put(earlier, file)
        return Entry(file.id, file.exam)

    def _awaited(self, given: Input, look: Look, earlier: StoredFile | None) -> StoredFile:
        """A new file, or new content in the place of `earlier`."""
        known = look.belonging
        if earlier and not known.study:
            # Damaged beyond its header, it must still count against the exam that it was in.
            known = Belonging(earlier.result.study, earlier.result.side, earlier.result.view)
        unread = Unread(side=known.side, view=known.view)
        stand_in = Result(given.path, Status.SKIPPED, _AWAITED, study=known.study, unread=unread, maker=known.maker)
        number = earlier.id if earlier else self._writer.new_id()
        name = earlier.name if earlier and not earlier.is_awaited else self._writer.free_name(given.name, number)
        assignment = earlier.assignment if earlier else Assignment()
        return StoredFile(number, Path(given.location), name, stand_in, is_awaited=True, assignment=assignment)

    def _source(self, given: Input, file: StoredFile, assignment: Assignment) -> str:
        """A lone image's path is its exam's name, so the same path from another current folder cannot serve again."""
        is_lone = not (assignment.exam or file.result.study)
        key = assignment.applied_to(replace(file.result, source=given.path)).exam
        return given.location if is_lone and self._writer.is_exam_of_another(str(key), file.id) else given.path

    def _moved_here(self, location: Path, look: Look, assignment: Assignment | None) -> StoredFile | None:
        """The row of a file with this content that is no longer where it was."""
        if not (self._last_id and look.fingerprint):
            return None
        keys: list[tuple[str | None, str | None]] = [(look.fingerprint, None)]
        # Rows taken over from release 0.3 have a hash but no fingerprint.
        if fingerprints := [one for one in (look.fingerprint, None) if self._writer.has_hashed_file(one)]:
            sha256 = file_sha256(location)
            keys = [*((one, sha256) for one in fingerprints if sha256), *keys]
        for key in keys:
            if key not in self._gone:
                self._gone[key] = list(filter(_is_gone, self._writer.files_with(*key, self._last_id)))[::-1]
            while self._gone[key]:
                file = self._gone[key].pop()
                is_other_exam = assignment and file.assignment.exam not in (None, assignment.exam)
                if not is_other_exam and self._writer.file_at(file.location) == file:
                    return file
        return None

    def _await_absent(self, inputs: Sequence[Input]) -> None:
        """An exam waits for the images that the table gives it, unless an earlier run brought them."""
        if not self._table.assignments:
            return
        absent_of: dict[str | None, list[Absent]] = {one.exam: [] for one in self._table.assignments.values()}
        for absent in self._table.absent:
            absent_of[absent.assignment.exam].append(absent)
        present = {given.location for given in inputs}
        for exam in filter(None, absent_of):
            locations = {absent.location for absent in absent_of[exam]}
            endings: set[tuple[str, ...]] = set()
            for file in self._writer.files_of(exam):
                if not file.is_awaited or file.fingerprint or str(file.location) in present:
                    endings.update(file.location.parts[start:] for start in range(len(file.location.parts)))
                elif str(file.location) not in locations:
                    self._writer.forget(file)  # the table no longer lists it, or it has turned up elsewhere
            for absent in absent_of[exam]:
                if path_parts(absent.written) not in endings:
                    self._await(absent)

    def _await(self, absent: Absent) -> None:
        earlier = self._writer.file_at(Path(absent.location))
        given = Input(absent.written, Path(absent.location).name, True, absent.location)
        file = earlier or self._awaited(given, Look(None, Belonging()), None)
        result = absent.assignment.applied_to(file.result)
        self._writer.put(earlier, replace(file, result=result, assignment=absent.assignment))


def _look_at(given: Input) -> Look:
    path = Path(given.location)
    return Look(fingerprint_of(path), read_belonging(path))


def _is_unchanged(file: StoredFile, look: Look) -> bool:
    """As far as a look can tell: the worker compares the whole content. A file that is gone keeps its result."""
    if look.fingerprint is None:
        return True
    is_from_release_0_3 = file.fingerprint is None and not file.is_awaited
    return file.fingerprint == look.fingerprint or (is_from_release_0_3 and file.result.study == look.belonging.study)


def _is_gone(file: StoredFile) -> bool:
    if file.fingerprint is None:
        return not os.path.lexists(file.location)
    return fingerprint_of(file.location) != file.fingerprint
