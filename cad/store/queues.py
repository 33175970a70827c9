"""What `cad serve` has received and what it has to send. Every change is on the disk when its call returns."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from cad.findings import Status
from cad.store.database import connect, explained


class Received(NamedTuple):
    exam: str
    instance: str
    digest: str
    arrived: float


class Outgoing(NamedTuple):
    id: int
    exam: str
    refusals: int
    content: bytes


class Queues:
    """Any thread may use it. The folder's writer must have made the store."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._connection = connect(folder)
        # A sender forgets an image once we have acknowledged it, so even a power cut must not lose the row.
        self._connection.execute("PRAGMA synchronous = FULL")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def has(self, image: Received) -> bool:
        """Whether this very content came before. An image that failed gets another try."""
        query = "SELECT 1 FROM received WHERE exam = ? AND instance = ? AND digest = ? AND state != 'failed'"
        return bool(self._rows(query, *image[:3]))

    def add(self, image: Received) -> None:
        self._rows("REPLACE INTO received VALUES (?, ?, ?, ?, 0, 'waiting')", *image)

    def waiting_images(self) -> int:
        return int(self._rows("SELECT count(*) FROM received WHERE state = 'waiting'")[0][0])

    def quiet_exams(self, since: float, now: float, most: int) -> list[list[Received]]:
        """The waiting images of the exams of which nothing has come after `since`, the longest waiting first."""
        exams = self._rows(
            "SELECT exam FROM received WHERE state = 'waiting' GROUP BY exam"
            " HAVING max(arrived) <= ? AND max(not_before) <= ? ORDER BY max(arrived) LIMIT ?",
            *(since, now, most),
        )
        query = "SELECT exam, instance, digest, arrived FROM received WHERE state = 'waiting' AND exam = ? ORDER BY 4"
        return [[Received(*row) for row in self._rows(query, exam)] for (exam,) in exams]

    def postpone(self, exam: str, until: float) -> None:
        self._rows("UPDATE received SET not_before = ? WHERE state = 'waiting' AND exam = ?", until, exam)

    def postponed_images(self) -> int:
        return int(self._rows("SELECT count(*) FROM received WHERE state = 'waiting' AND not_before")[0][0])

    def finish(self, statuses: Mapping[Received, Status], objects: Iterable[tuple[str, bytes]]) -> None:
        """Ends one exam's wait and queues its objects, both or neither.

        Args:
            statuses: Of its images. One that was replaced meanwhile goes on waiting.
            objects: The SOP Instance UID and the file of each. One that was ever queued is left out.
        """
        exam = next(iter(statuses)).exam
        with self._transaction() as connection:
            connection.executemany(
                "UPDATE received SET state = ? WHERE exam = ? AND instance = ? AND digest = ?",
                [(status.value, *image[:3]) for image, status in statuses.items()],
            )
            connection.executemany(
                "INSERT OR IGNORE INTO outbox (uid, exam, content) VALUES (?, ?, ?)",
                [(uid, exam, content) for uid, content in objects],
            )

    def unsent_objects(self) -> int:
        return int(self._rows("SELECT count(*) FROM outbox WHERE NOT is_sent")[0][0])

    def due_objects(self, now: float, most: int) -> list[Outgoing]:
        query = (
            "SELECT id, exam, refusals, content FROM outbox WHERE NOT is_sent AND not_before <= ? ORDER BY id LIMIT ?"
        )
        return [Outgoing(*row) for row in self._rows(query, now, most)]

    def mark_sent(self, outgoing: Outgoing) -> None:
        self._rows("UPDATE outbox SET is_sent = 1, content = NULL WHERE id = ?", outgoing.id)

    def mark_refused(self, outgoing: Outgoing, until: float) -> None:
        self._rows("UPDATE outbox SET refusals = refusals + 1, not_before = ? WHERE id = ?", until, outgoing.id)

    def expired_images(self, arrived_before: float, most: int) -> list[Received]:
        """Those that are done with. An image that failed is not, nor any of an exam with work or objects pending."""
        rows = self._rows(
            "SELECT exam, instance, digest, arrived FROM received AS image"
            " WHERE state IN ('analysed', 'skipped') AND arrived < ?"
            " AND NOT EXISTS (SELECT 1 FROM received WHERE state = 'waiting' AND exam = image.exam)"
            " AND NOT EXISTS (SELECT 1 FROM outbox WHERE NOT is_sent AND exam = image.exam) LIMIT ?",
            *(arrived_before, most),
        )
        return [Received(*row) for row in rows]

    def mark_deleted(self, images: Iterable[Received]) -> None:
        with self._transaction() as connection:
            query = "UPDATE received SET state = 'deleted' WHERE exam = ? AND instance = ?"
            connection.executemany(query, [image[:2] for image in images])

    def _rows(self, statement: str, *values: Any) -> list[Any]:
        with self._transaction() as connection:
            return connection.execute(statement, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, explained(self._folder), self._connection:
            yield self._connection
