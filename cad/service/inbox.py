"""Puts each received object safely on the disk, under a name that no sender chose."""

import hashlib
import os
import secrets
import shutil
import threading
import time
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pydicom import Dataset

from cad.errors import CadError, ImageError
from cad.files import STATE_FOLDER
from cad.images.dicom import read_header
from cad.images.dicom_header import read_study, text_of
from cad.service.log import cause_of, log
from cad.service.metrics import Metrics
from cad.service.settings import ServiceSettings
from cad.store.queues import Queues, Received

OUT_OF_RESOURCES, CANNOT_UNDERSTAND, PROCESSING_FAILURE = 0xA700, 0xC000, 0x0110

# What is left free, so that the images already acknowledged can still get their results.
_RESERVE_BYTES, _RESERVE_SHARE = 500 * 10**6, 0.05
# The preamble, "DICM", and the element that holds the length of the file's meta information.
_META_START, _META_LENGTH_AT = b"DICM\x02\x00\x00\x00UL\x04\x00", 140


class Refusal(Enum):
    """Why an object was not stored, with its DICOM and its HTTP status."""

    DISK = ("the disk is full or cannot be written", OUT_OF_RESOURCES, 503)
    BACKLOG = ("too many images wait for analysis", OUT_OF_RESOURCES, 503)
    SIZE = ("the object is larger than the limit", OUT_OF_RESOURCES, 413)
    UNREADABLE = ("not a DICOM object with a readable header", CANNOT_UNDERSTAND, 409)
    OTHER_STUDY = ("the object is not of the study in the address", PROCESSING_FAILURE, 409)

    def __init__(self, text: str, dicom_status: int, http_status: int) -> None:
        self.text, self.dicom_status, self.http_status = text, dicom_status, http_status


class Receipt(NamedTuple):
    refusal: Refusal | None
    sop_class: str = ""
    sop_instance: str = ""


class Upload:
    """A file that is still arriving. After a refusal it takes the rest without keeping it, so that we can answer."""

    def __init__(self, path: Path, most_bytes: int, refusal: Refusal | None = None) -> None:
        self.path, self.refusal = path, refusal
        self._room = most_bytes
        self._file: BinaryIO | None = None
        try:
            self._file = path.open("xb")
        except OSError:
            self.refusal = Refusal.DISK

    def write(self, content: bytes | memoryview) -> None:
        self._room -= len(content)
        if self._room < 0:
            self.refusal = Refusal.SIZE
        if self._file and not self.refusal:
            try:
                self._file.write(content)
            except OSError:
                self.refusal = Refusal.DISK

    def complete(self) -> None:
        """Returns when the content is on the disk, or `refusal` is set."""
        if self._file:
            try:
                with self._file:
                    self._file.flush()
                    os.fsync(self._file.fileno())
            except OSError:
                self.refusal = Refusal.DISK

    def discard(self) -> None:
        with suppress(OSError):
            if self._file:
                self._file.close()
        with suppress(OSError):
            self.path.unlink()


class Inbox:
    """Any thread may use it."""

    def __init__(self, settings: ServiceSettings, queues: Queues, metrics: Metrics) -> None:
        self._settings, self._queues, self._metrics = settings, queues, metrics
        self._folder = settings.output / STATE_FOLDER / "received"
        self._arriving = self._folder / "arriving"
        # Held while a file and its row change together.
        self._lock = threading.Lock()
        self._folder.mkdir(mode=0o700, exist_ok=True)
        shutil.rmtree(self._arriving, ignore_errors=True)  # what a kill cut short, and was never acknowledged
        self._arriving.mkdir()

    def path_of(self, image: Received) -> Path:
        return self._folder / image.exam / f"{image.instance}.dcm"

    def obstacle(self) -> Refusal | None:
        """What keeps any new object from being taken now."""
        try:
            disk = shutil.disk_usage(self._folder)
            if disk.free < min(_RESERVE_BYTES, _RESERVE_SHARE * disk.total):
                return Refusal.DISK
            return Refusal.BACKLOG if self._queues.waiting_images() >= self._settings.max_backlog else None
        except (OSError, CadError):
            return Refusal.DISK

    def begin(self) -> Upload:
        return Upload(self._arriving / secrets.token_hex(8), self._settings.max_object_bytes, self.obstacle())

    def accept(self, upload: Upload, study: str | None = None) -> Receipt:
        """Keeps a whole upload, or says why not. Without a refusal, it survives a power cut.

        Args:
            upload: With all of a DICOM file written to it.
            study: The StudyInstanceUID that it must have, if any.
        """
        upload.complete()
        header = _header_of(upload.path)
        sop_class, sop_instance = (_uid(header, keyword) for keyword in ("SOPClassUID", "SOPInstanceUID"))
        refusal = upload.refusal
        if not refusal and not sop_instance:
            refusal = Refusal.UNREADABLE
        if not refusal and study and text_of(header, "StudyInstanceUID") != study:
            refusal = Refusal.OTHER_STUDY
        try:
            if not refusal:
                instance = hashlib.sha256(sop_instance.encode(errors="replace")).hexdigest()[:24]
                self._keep(upload.path, read_study(header) or instance, instance)
        except (OSError, CadError) as error:
            log("cannot store", "error", cause=cause_of(error))
            refusal = Refusal.DISK
        upload.discard()
        if refusal:
            self._metrics.refused.labels(refusal.name.lower()).inc()
            log("refused", "warning", cause=refusal.text)
        return Receipt(refusal, sop_class, sop_instance)

    def delete_expired(self, arrived_before: float, most: int) -> int:
        """Gives the number of files that it deleted. Their results stay."""
        with self._lock:
            images = self._queues.expired_images(arrived_before, most)
            for path in map(self.path_of, images):
                path.unlink(missing_ok=True)
                with suppress(OSError):  # it still holds files
                    path.parent.rmdir()
            self._queues.mark_deleted(images)
        return len(images)

    def _keep(self, file: Path, exam: str, instance: str) -> None:
        image = Received(exam, instance, _data_set_digest(file), time.time())
        path = self.path_of(image)
        with self._lock:
            if self._queues.has(image):
                self._metrics.repeated.inc()
                return
            path.parent.mkdir(exist_ok=True)
            file.replace(path)
            _sync_folders(path.parent, self._folder)
            self._queues.add(image)
        self._metrics.received.inc()
        log("received", exam=exam, image=instance)


def _header_of(path: Path) -> Dataset:
    try:
        return read_header(path)
    except ImageError:
        return Dataset()


def _uid(header: Dataset, keyword: str) -> str:
    return text_of(header, keyword) or text_of(getattr(header, "file_meta", Dataset()), f"MediaStorage{keyword}")


def _data_set_digest(path: Path) -> str:
    """Without the meta information, which differs with the way that an object came."""
    with path.open("rb") as file:
        start = file.read(_META_LENGTH_AT + 4)
        has_meta = start[:_META_LENGTH_AT].endswith(_META_START)
        file.seek(len(start) + int.from_bytes(start[_META_LENGTH_AT:], "little") if has_meta else 0)
        return hashlib.file_digest(file, "sha256").hexdigest()


def _sync_folders(*folders: Path) -> None:
    """A file's name is only on the disk once its folder is. Windows cannot open a folder, and needs no such step."""
    for folder in folders if os.name == "posix" else ():
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
