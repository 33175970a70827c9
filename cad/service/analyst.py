"""Has each exam analysed once it has been quiet for long enough, and queues its objects."""

import time
from collections.abc import Iterator, Sequence

from cad.batch.session import Session
from cad.batch.summary import Summary
from cad.exams import exam_key, shows_a_breast
from cad.files import STATE_FOLDER
from cad.findings import DicomObject, Result, Status
from cad.outputs.dicom.objects import instance_uid
from cad.service.inbox import Inbox
from cad.service.log import cause_of, log
from cad.service.metrics import Metrics
from cad.service.settings import ServiceSettings
from cad.store.queues import Queues, Received
from cad.store.results import Results

_EXAMS_AT_ONCE = 32
_RETRY_SECONDS = 30
# Writing the tables takes longer as the folder grows, so it gets at most this share of the time.
_PUBLISHING_SHARE = 0.02
_DELETED_AT_ONCE, _DELETING_PAUSE_SECONDS = 200, 2
_SECONDS_PER_DAY = 86_400


class Analyst:
    """One thread calls `step` again and again."""

    def __init__(
        self,
        settings: ServiceSettings,
        session: Session,
        results: Results,
        queues: Queues,
        inbox: Inbox,
        metrics: Metrics,
        kinds_to_send: Sequence[DicomObject],
    ) -> None:
        self._settings, self._session, self._results = settings, session, results
        self._queues, self._inbox, self._metrics = queues, inbox, metrics
        self._endings_to_send = tuple(f".{kind}.dcm" for kind in kinds_to_send)
        self._started = time.monotonic()
        self._publish_from = self._delete_from = 0.0
        self._exams_at_once = _EXAMS_AT_ONCE

    def step(self) -> bool:
        """Does what is due, and says whether there was an exam."""
        now, wait = time.time(), self._settings.wait
        # A sender that was cut off by a restart gets a whole wait to bring the rest of its exam.
        is_settled = time.monotonic() - self._started >= wait
        exams = self._queues.quiet_exams(now - wait, now, self._exams_at_once) if is_settled else []
        if exams:
            self._try(exams)
        self._publish()
        self._delete_expired()
        return bool(exams)

    def _try(self, exams: list[list[Received]]) -> None:
        """After an error the exams go singly, so that one which provokes it holds up no other."""
        try:
            self._analyse(exams)
            self._exams_at_once = _EXAMS_AT_ONCE
        except Exception as error:  # the images are acknowledged, so whatever it is, they must be tried again
            log("analysis postponed", "error", cause=cause_of(error))
            self._exams_at_once = 1
            if len(exams) == 1:
                self._queues.postpone(exams[0][0].exam, time.time() + _RETRY_SECONDS)

    def _analyse(self, exams: list[list[Received]]) -> None:
        unfinished = exams[::-1]
        results: list[Result] = []

        def collect(result: Result, _: Summary) -> None:
            results.append(result)
            if len(results) == len(unfinished[-1]):
                self._finish(dict(zip(unfinished.pop(), results, strict=True)))
                results.clear()

        paths = [self._inbox.path_of(image) for images in exams for image in images]
        summary = self._session.analyse(paths, collect, root=self._settings.output / STATE_FOLDER)
        for warning in summary.warnings:
            log("warning", "warning", cause=warning)

    def _finish(self, results: dict[Received, Result]) -> None:
        # Our own objects that come back, and other reports, change nothing about their exam.
        key = next((exam_key(result) for result in results.values() if shows_a_breast(result)), None)
        statuses = {image: result.status for image, result in results.items()}
        self._queues.finish(statuses, list(self._objects_of(key)) if key else [])

        for image, result in results.items():
            self._metrics.images[result.status].inc()
            if result.status != Status.ANALYSED:
                level = "warning" if shows_a_breast(result) else "info"
                log(result.status, level, exam=image.exam, image=image.instance, cause=result.reason)
        if key and (exam := self._results.exam(key)):
            last = max(results, key=lambda image: image.arrived)
            latency = max(time.time() - last.arrived - self._settings.wait, 0)
            self._metrics.exams.labels(exam.assessment).inc()
            self._metrics.incomplete.inc(not exam.complete)
            self._metrics.latency.observe(latency)
            if exam.malignancy is not None:
                self._metrics.scores.observe(exam.malignancy)
            log("analysed", exam=last.exam, images=len(results), complete=exam.complete, seconds=round(latency, 3))

    def _objects_of(self, key: str) -> Iterator[tuple[str, bytes]]:
        for path in self._session.exam_files(key):
            # A user may have removed the objects of an exam's earlier images.
            if path.name.endswith(self._endings_to_send) and path.exists():
                content = path.read_bytes()
                yield instance_uid(content), content

    def _publish(self) -> None:
        if (start := time.monotonic()) >= self._publish_from:
            self._session.publish()
            self._publish_from = start + (time.monotonic() - start) / _PUBLISHING_SHARE

    def _delete_expired(self) -> None:
        if self._settings.keep_days is None or time.monotonic() < self._delete_from:
            return
        count = self._inbox.delete_expired(time.time() - self._settings.keep_days * _SECONDS_PER_DAY, _DELETED_AT_ONCE)
        if count:
            log("deleted", images=count)
        if count < _DELETED_AT_ONCE:
            self._delete_from = time.monotonic() + _DELETING_PAUSE_SECONDS
