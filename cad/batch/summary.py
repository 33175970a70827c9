"""What a run did. The store holds that, and what earlier runs did too."""

import bisect
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from cad.exams import Exam, suspicion
from cad.findings import Assessment, Result, Status

MOST_LISTED = 12

Subject = TypeVar("Subject", Exam, Result)


@dataclass
class Summary:
    total: int  # files
    statuses: Counter[Status] = field(default_factory=Counter)
    assessments: Counter[Assessment] = field(default_factory=Counter)  # of the images
    resumed: int = 0  # analysed by an earlier run, and not again
    exams: list[str] = field(default_factory=list)  # the keys of those that the files belong to
    exam_assessments: Counter[Assessment] = field(default_factory=Counter)
    incomplete: int = 0  # exams
    most_suspicious: list[Exam] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # those that are about no one image
    report: Path | None = None

    @property
    def succeeded(self) -> bool:
        return self.statuses[Status.ANALYSED] > 0 and self.statuses[Status.FAILED] == 0

    def add(self, result: Result, was_resumed: bool) -> None:
        self.statuses[result.status] += 1
        if result.assessment:
            self.assessments[result.assessment] += 1
        self.resumed += was_resumed

    def add_exam(self, exam: Exam) -> None:
        self.exams.append(exam.key)
        self.exam_assessments[exam.assessment] += 1
        self.incomplete += not exam.complete
        rank_among(self.most_suspicious, exam)


def rank_among(most_suspicious: list[Subject], subject: Subject) -> None:
    """Keeps the list at the `MOST_LISTED` highest, in their order. Of two that are level, the earlier leads."""
    bisect.insort(most_suspicious, subject, key=lambda one: -suspicion(one))
    del most_suspicious[MOST_LISTED:]
