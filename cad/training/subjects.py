"""What a lesion classifier is about: masses and distortions, or calcifications."""

from collections.abc import Iterable
from dataclasses import dataclass

from cad.datasets.cases import Case, Lesion
from cad.findings import SOFT_TISSUE, LesionType, Split
from cad.training.outcomes import BIRADS_RISK


@dataclass(frozen=True)
class Subject:
    types: tuple[LesionType, ...]
    noun: str  # for messages

    def has_pathology(self, lesion: Lesion) -> bool:
        return lesion.type in self.types and lesion.malignant is not None

    def has_label(self, lesion: Lesion) -> bool:
        """A BI-RADS category alone teaches the networks too: it is all that the public digital images have."""
        return self.has_pathology(lesion) or (lesion.type in self.types and lesion.birads in BIRADS_RISK)

    def has_pathology_in(self, cases: Iterable[Case]) -> bool:
        """Whether any train lesion has one."""
        return any(self.has_pathology(one) for case in cases if case.split == Split.TRAIN for one in case.lesions)


MASSES = Subject(SOFT_TISSUE, "mass or distortion")
CALCIFICATIONS = Subject((LesionType.CALCIFICATION,), "calcification")
