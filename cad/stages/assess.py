"""One image's score and assessment, from its cancer map and its scored marks."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from cad.findings import SOFT_TISSUE, Assessment, Box, Diagnosis, Finding, OperatingPoint, Result, Scale, assess
from cad.scoring import Scoring
from cad.stages.cancer_map import CancerMap
from cad.verdict import assessment_at

_DECIMALS = 6
_TINY = 1e-4


@dataclass(frozen=True)
class Assessor:
    scoring: Scoring
    scale: Scale
    calcification_risk: float  # a cluster's place on the scale, for each unit of its confidence
    cluster_malignant_from: float = 1.0  # the threshold of the classifier of calcifications, if there is one

    def assessed(self, result: Result, cancer_map: CancerMap | None, score: Callable[[Finding], Finding]) -> Result:
        """`result` with its malignancy and all that follows from it.

        Args:
            result: Its findings are scored, and its candidates are not.
            cancer_map: The detector's, if it has one.
            score: Outlines and scores a candidate.
        """
        riskiest = riskiest_mark(result, score, self.scoring.least_risk)
        cluster = self._riskiest_cluster(result, score)
        malignancy = self._malignancy(cancer_map, riskiest, cluster)
        assessment = assessment_at(malignancy, self.scale, bool(result.findings))
        is_cleared = malignancy < self.scale.cleared_below
        findings = tuple(self._on_the_scale(finding, cancer_map, is_cleared) for finding in result.findings)
        result = replace(result, findings=findings, malignancy=malignancy, assessment=assessment, scale=self.scale)
        return result if is_cleared else replace(result, focus=self._focus(result, cancer_map, riskiest, cluster))

    def before_scoring(self, result: Result, cancer_map: CancerMap | None) -> Result:
        """The detector's own assessment: normal only if it marks nothing and its map clears the image."""
        cluster = self._riskiest_cluster(result, lambda unscored: unscored)
        if self._malignancy(cancer_map, None, cluster) >= self.scale.cleared_below:
            focus = self._focus(result, cancer_map, None, cluster)
            return replace(result, assessment=Assessment.INDETERMINATE, focus=focus)
        return replace(result, assessment=assess(result.findings))

    def _malignancy(self, cancer_map: CancerMap | None, riskiest: Finding | None, cluster: Finding | None) -> float:
        soft_tissue = self.scoring.cancer_probability(risk_of(riskiest), cancer_map.total() if cancer_map else 0.0)
        return round(max(soft_tissue, self._cluster_probability(cluster)), _DECIMALS)

    def _riskiest_cluster(self, result: Result, score: Callable[[Finding], Finding]) -> Finding | None:
        clusters = [*filter(_is_cluster, result.findings), *map(score, filter(_is_cluster, result.candidates))]
        return max(clusters, key=self._cluster_risk, default=None)

    def _cluster_risk(self, cluster: Finding) -> float:
        """A scored cluster counts for less than an unscored one if it is called benign, and for more if malignant."""
        weight = 1 if cluster.malignancy is None else cluster.malignancy / max(self.cluster_malignant_from, _TINY)
        return (cluster.confidence or 0.0) * weight

    def _cluster_probability(self, cluster: Finding | None) -> float:
        """However sure the mark is, at the default point it asks for a look and makes no image malignant."""
        risk = self._cluster_risk(cluster) if cluster else 0.0
        return min(risk * self.calcification_risk, sum(self.scoring.limits[OperatingPoint.BALANCED]) / 2)

    def _on_the_scale(self, finding: Finding, cancer_map: CancerMap | None, is_cleared: bool) -> Finding:
        if finding.type not in SOFT_TISSUE:
            return replace(finding, diagnosis=Diagnosis.BENIGN) if is_cleared and finding.diagnosis else finding
        own_map = cancer_map.within(finding.box) if cancer_map else 0.0
        # To be a cancer, it must be a lesion and be malignant.
        probability = min(self.scoring.cancer_probability(risk_of(finding), own_map), risk_of(finding))
        diagnosis = Diagnosis.BENIGN if is_cleared else finding.diagnosis
        return replace(finding, cancer_probability=round(probability, _DECIMALS), diagnosis=diagnosis)

    def _focus(
        self, result: Result, cancer_map: CancerMap | None, riskiest: Finding | None, cluster: Finding | None
    ) -> Box | None:
        """Where the score comes from, unless a mark already shows it."""
        assert result.image is not None
        soft_tissue = self.scoring.cancer_probability(risk_of(riskiest), cancer_map.total() if cancer_map else 0.0)
        if cluster and self._cluster_probability(cluster) > soft_tissue:
            source = cluster.box
        elif cancer_map:
            source = cancer_map.peak()
        elif riskiest:
            source = riskiest.box
        else:
            return None
        if any(source.contains(one.box.centre) or one.box.contains(source.centre) for one in result.findings):
            return None
        return Box(*(round(float(corner), 1) for corner in source.clipped(result.image.width, result.image.height)))


def risk_of(finding: Finding | None) -> float:
    """The chance that a mark is a lesion, times the chance that such a lesion is malignant."""
    return (finding.confidence or 0.0) * (finding.malignancy or 0.0) if finding else 0.0


def riskiest_mark(result: Result, score: Callable[[Finding], Finding], least_risk: float) -> Finding | None:
    """Among the findings and the candidates, so that the score does not depend on which marks are shown."""
    riskiest = max((one for one in result.findings if one.type in SOFT_TISSUE), key=risk_of, default=None)
    for candidate in result.candidates:
        # A risk never exceeds the confidence, so most candidates need no scoring.
        if candidate.type in SOFT_TISSUE and (candidate.confidence or 0) > max(risk_of(riskiest), least_risk):
            riskiest = max(riskiest, score(candidate), key=risk_of)
    return riskiest


def _is_cluster(finding: Finding) -> bool:
    """A calcification of unknown pattern, as in an older result, counts as one."""
    return finding.type not in SOFT_TISSUE and not finding.is_plainly_benign
