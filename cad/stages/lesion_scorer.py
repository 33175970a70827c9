"""Outlines and scores the findings of one image, each with the models for its type."""

from dataclasses import dataclass, replace
from functools import cached_property

from cad.findings import SOFT_TISSUE, Diagnosis, Finding
from cad.images.fine_frame import FineFrame
from cad.images.frame import Frame
from cad.images.heat import HeatMap
from cad.images.scan import Scan
from cad.stages.cancer_map import CancerMap
from cad.stages.classify import score
from cad.stages.regions import Regions
from cad.stages.roi import box_corners
from cad.stages.segment import outline
from cad.stages.stage_models import StageModels


@dataclass(frozen=True)
class LesionScorer:
    models: StageModels
    scan: Scan
    frame: Frame
    cancer_map: CancerMap | None

    def outlined(self, finding: Finding, regions: Regions) -> Finding:
        """A mass or distortion gets an outline, unless it has one. `regions` are those that it came with."""
        if finding.type not in SOFT_TISSUE or finding.outline:
            return finding
        return replace(finding, outline=outline(self.frame, regions.box_to_outline(finding), self.models.segment))

    def scored(self, finding: Finding, regions: Regions) -> tuple[Finding, HeatMap | None]:
        """With its malignancy, if there is a model for it, and the map of what drove that."""
        if finding.type not in SOFT_TISSUE:
            return self._scored_calcifications(finding)
        finding, models = self.outlined(finding, regions), self.models
        if not finding.outline:
            return finding, None
        box, classes = regions.box_to_score(finding), models.classifier.manifest.descriptors
        malignancy, heat, descriptors = score(self.frame, box, finding.outline, models.classify.outputs, classes)
        threshold = models.classifier.threshold("malignant")
        if self.cancer_map:
            malignancy = round(models.scoring.lesion(malignancy, self.cancer_map.within(box)), 4)
            threshold = models.scoring.lesion_malignant_from
        return replace(_diagnosed(finding, malignancy, threshold), **descriptors), heat

    def _scored_calcifications(self, finding: Finding) -> tuple[Finding, HeatMap | None]:
        """The box stands for the outline, as in training: a data set's clusters have no counted specks."""
        classifier, network = self.models.cluster_classifier, self.models.classify_cluster
        if finding.is_plainly_benign:
            return finding, None
        if not classifier or not network or not self._fine_frame:
            # An earlier result may bring the score of other weights.
            return replace(finding, malignancy=None, diagnosis=None), None
        malignancy, heat, _ = score(self._fine_frame, finding.box, box_corners(finding.box), network.outputs, {})
        return _diagnosed(finding, malignancy, classifier.threshold("malignant")), heat

    @cached_property
    def _fine_frame(self) -> Frame | None:
        fine = FineFrame.of(self.scan, self.frame)
        return fine.normalised() if fine.can_show_specks else None


def _diagnosed(finding: Finding, malignancy: float, threshold: float) -> Finding:
    diagnosis = Diagnosis.MALIGNANT if malignancy >= threshold else Diagnosis.BENIGN
    return replace(finding, malignancy=malignancy, diagnosis=diagnosis)
