"""Converts the outputs of weights in an older manifest format to those that the stages read."""

import numpy as np

from cad.images.heat import HEAT_SIZE
from cad.models import Model

_FIRST_NAMED_FORMAT = 3
_FIRST_FORMAT_WITH_THREE_HEADS = 4
# Of a detector with four heads: Model 1's calcifications, whose place the speck model has taken.
_UNUSED_ROWS = np.s_[5:10]


def named_outputs(model: Model, outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A detector's or a classifier's `outputs`, as the current format has them."""
    is_detector = model.path.stem == "detect"
    if model.manifest.format < _FIRST_NAMED_FORMAT:
        (only,) = outputs.values()
        outputs = {"boxes": only} if is_detector else _score_and_heat(only.ravel())
    if is_detector and model.manifest.format < _FIRST_FORMAT_WITH_THREE_HEADS:
        return outputs | {"boxes": np.delete(outputs["boxes"], _UNUSED_ROWS, axis=1)}
    return outputs


def _score_and_heat(row: np.ndarray) -> dict[str, np.ndarray]:
    """The heat map follows the score from format 2 on."""
    heat = {"heat": row[1:].reshape(1, HEAT_SIZE, HEAT_SIZE)} if len(row) > 1 else {}
    return {"malignancy": row[:1], **heat}
