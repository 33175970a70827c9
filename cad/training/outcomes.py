"""What an image's labels teach the cancer map, the density and the view."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from cad.datasets.cases import Case, Lesion
from cad.findings import Box, Density
from cad.stages.cancer_map import MAP_STRIDE, cells_of

UNKNOWN = -1.0
# Near the top of each category's range, as befits sets in which most lesions went to biopsy.
BIRADS_RISK = {"2": 0.02, "3": 0.1, "4a": 0.2, "4b": 0.45, "4": 0.5, "4c": 0.75, "5": 0.95, "6": 0.98}

_REGIONS = 16  # the last is the rest of the breast
_UNTAUGHT_RIM = 1.5  # cells around a lesion: its spicules reach that far
_SUSPICIOUS = 0.3
_OBLIQUE = {"CC": 0.0, "MLO": 1.0}
# Certainty would drive the odds without end, and labels are not that sure.
_TARGET_RANGE = (0.01, 0.95)
_FAR_BELOW = -40.0  # log odds that add nothing


def lesion_risk(lesion: Lesion) -> float:
    """The chance that a lesion is a cancer, by its pathology or else its BI-RADS category."""
    return BIRADS_RISK.get(lesion.birads, UNKNOWN) if lesion.malignant is None else float(lesion.malignant)


def image_risk(case: Case) -> float:
    """The chance that an image's breast has a cancer, by its outcome, its BI-RADS category or its lesions."""
    if case.malignant is not None:
        return float(case.malignant)
    if case.birads == "1":
        return 0.0
    return BIRADS_RISK.get(case.birads, max(map(lesion_risk, case.lesions), default=UNKNOWN))


def is_cancer(case: Case) -> bool:
    return image_risk(case) >= BIRADS_RISK["5"]


def is_cancer_free(case: Case) -> bool:
    return 0 <= image_risk(case) <= BIRADS_RISK["2"]


def has_both_outcomes(cases: Sequence[Case]) -> bool:
    return any(map(is_cancer, cases)) and any(map(is_cancer_free, cases))


def scanner_of(case: Case) -> tuple[str, str]:
    """The data set, and the optional `machine` column."""
    return case.dataset, case.columns.get("machine", "")


def may_hide_a_cancer(case: Case) -> bool:
    """Whether a closer look could leave out a cancer that has no box."""
    return image_risk(case) > _SUSPICIOUS and not case.lesions


def map_targets(
    case: Case, placed: Sequence[tuple[Lesion, Box]], size: tuple[int, int], is_whole: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The region of each cell of the map (-1 for none), and each region's risk.

    A lesion of known risk teaches its own cells. The rest of the breast is healthy if a lesion explains the outcome.
    Otherwise it carries the outcome itself, and the network must find out where the cancer is.

    Args:
        case: The labelled image.
        placed: Its lesions, each with its box in the sample.
        size: The sample's width and height.
        is_whole: Whether the sample shows the whole breast.
    """
    shape = (size[1] // MAP_STRIDE, size[0] // MAP_STRIDE)
    risk = image_risk(case)
    # A model's box may be wrong, so wherever the outcome can teach in its place, it does.
    known = [(one, box) for one, box in placed if lesion_risk(one) >= 0 and not (one.model_labelled and is_whole)]
    is_explained = any(lesion_risk(one) >= min(risk, 0.5) and not one.model_labelled for one, _ in known)
    risks = np.full(_REGIONS, UNKNOWN, np.float32)
    if is_explained:
        risks[-1] = 0.0
    elif is_whole or risk <= _SUSPICIOUS:
        risks[-1] = risk

    regions = np.full(shape, _REGIONS - 1, np.int8)
    for _, box in placed if is_explained else known:
        regions[cells_of(_in_cells(box), shape, _UNTAUGHT_RIM)] = -1
    largest_first = sorted(known, key=lambda pair: -pair[1].width * pair[1].height)
    for region, (lesion, box) in enumerate(largest_first[: _REGIONS - 1]):
        if Box(0, 0, *size).contains(box.centre):
            regions[cells_of(_in_cells(box), shape)] = region
            risks[region] = lesion_risk(lesion)
    return regions, risks


def trait_targets(case: Case, is_whole: bool) -> np.ndarray:
    """The density's grade, and whether the view is oblique. A closer look shows neither."""
    grade = list(Density).index(case.density) if case.density else UNKNOWN
    return np.array([grade, _OBLIQUE.get(case.view or "", UNKNOWN)] if is_whole else [UNKNOWN] * 2, np.float32)


def map_loss(log_odds: Tensor, regions: Tensor, risks: Tensor) -> Tensor:
    """`log_odds` is the network's map. The other two are batches of what `map_targets` gives."""
    members = regions[:, None] == torch.arange(_REGIONS, device=regions.device)[:, None, None]
    totals = log_odds[:, None].masked_fill(~members, _FAR_BELOW).logsumexp(dim=(2, 3))
    is_taught = (risks >= 0) & members.flatten(2).any(2)
    losses = binary_cross_entropy_with_logits(totals, risks.clamp(*_TARGET_RANGE), reduction="none")
    return (losses * is_taught).sum() / len(log_odds)


def trait_loss(density: Tensor, oblique: Tensor, targets: Tensor) -> Tensor:
    """`targets` is a batch of what `trait_targets` gives."""
    grade, is_oblique = targets.T
    density_losses = smooth_l1_loss(density, grade, reduction="none", beta=0.5) * (grade >= 0)
    view_losses = binary_cross_entropy_with_logits(oblique, is_oblique.clamp(min=0), reduction="none") * (
        is_oblique >= 0
    )
    return (density_losses + 0.25 * view_losses).mean()


def _in_cells(box: Box) -> Box:
    return Box(*(corner / MAP_STRIDE for corner in box))
