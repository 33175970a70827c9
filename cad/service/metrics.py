"""What Prometheus reads. Counts start at zero with each start of the service."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from cad.findings import Assessment, Status
from cad.store.queues import Queues

_SCORES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1)
_SECONDS = (0.5, 1, 2, 5, 10, 30, 60, 300, 1800, 7200)


class Metrics:
    def __init__(self, queues: Queues) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"cad_{name}", meaning, labels, registry=registry)

        self.received = counter("images_received", "New objects that were stored and acknowledged")
        self.repeated = counter("images_repeated", "Objects that had come before")
        self.refused = counter("images_refused", "Objects that were not stored", "reason")
        self.images = {status: counter(f"images_{status}", f"Objects whose result is `{status}`") for status in Status}
        self.exams = counter("exams_analysed", "Exams; a late view counts its exam again", "assessment")
        for assessment in Assessment:
            self.exams.labels(assessment)
        self.incomplete = counter("exams_incomplete", "Exams with an image that should have been read and was not")
        self.sent = counter("objects_sent", "Objects that the destination took")
        self.send_failures = counter("send_failures", "Attempts that did not reach the destination, or that it refused")

        lengths = (
            ("cad_analysis_queue_length", "Received objects that have no result yet", queues.waiting_images),
            ("cad_send_queue_length", "Objects that the destination has not taken yet", queues.unsent_objects),
        )
        for name, meaning, count in lengths:
            Gauge(name, meaning, registry=registry).set_function(count)

        self.latency = Histogram(
            "cad_exam_latency_seconds", "From the end of the wait to the result", buckets=_SECONDS, registry=registry
        )
        self.scores = Histogram("cad_exam_malignancy", "The exams' scores", buckets=_SCORES, registry=registry)
