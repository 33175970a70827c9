"""What an evaluation counts: exams, breasts, images and lesions, each with its outcome and what cad made of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from cad.evaluation.ranking import worst_score
from cad.findings import Assessment


class Level(StrEnum):
    EXAM = "exam"
    BREAST = "breast"
    IMAGE = "image"
    LESION = "lesion"

    @property
    def plural(self) -> str:
        return f"{self}s"


SCREENING_LEVELS = (Level.EXAM, Level.BREAST, Level.IMAGE)


class Call(StrEnum):
    """An assessment as the figures count it."""

    CLEARED = "cleared"
    INDETERMINATE = "indeterminate"
    MALIGNANT = "malignant"
    NOT_READ = "not read"

    @classmethod
    def of(cls, assessment: Assessment | None, malignancy: float | None, complete: bool = True) -> "Call":
        if not complete or malignancy is None or assessment is None:
            return cls.NOT_READ
        return cls.CLEARED if assessment in (Assessment.NORMAL, Assessment.BENIGN) else cls(assessment)


@dataclass(frozen=True, slots=True)
class Subject:
    name: str  # the exam's, or an image's path; never a patient's id
    side: str | None
    patient: str  # what the bootstrap draws; it is never written
    is_cancer: bool
    malignancy: float | None
    call: Call
    groups: Mapping[str, str] = field(default_factory=dict)  # its value in each column of `--by`
    image: str | None = None  # one of its images, for a link
    lines: tuple[int, ...] = ()  # of the sheet that gave its outcome

    @property
    def score(self) -> float:
        """A view that was not read might have changed the score either way, so the worst is assumed."""
        if self.call == Call.NOT_READ or self.malignancy is None:
            return worst_score(self.is_cancer)
        return self.malignancy

    @property
    def is_wrong(self) -> bool:
        """A missed cancer, or a false alarm."""
        return self.call == Call.NOT_READ or self.is_cancer == (self.call == Call.CLEARED)

    @property
    def title(self) -> str:
        return f"{self.name} {self.side}" if self.side else self.name


Subjects = dict[Level, list[Subject]]


def widest_level(subjects: Subjects) -> Level | None:
    """Exams if there are any, else breasts, else images."""
    return next((level for level in SCREENING_LEVELS if subjects.get(level)), None)
