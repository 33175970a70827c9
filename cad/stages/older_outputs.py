"""Models of manifest formats 1 and 2 give one array without a name. Here it gets the names that the stages read."""

import numpy as np

from cad.images.heat import HEAT_SIZE
from cad.models import Model

_FIRST_NAMED_FORMAT = 3


def named_outputs(model: Model, outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A detector's or a classifier's `outputs`, as the current format names them."""
    if model.manifest.format >= _FIRST_NAMED_FORMAT:
        return outputs
    (only,) = outputs.values()
    if model.path.stem == "detect":
        return {"boxes": only}
    # The score, and from format 2 on the heat map after it.
    row = only.ravel()
    heat = {"heat": row[1:].reshape(1, HEAT_SIZE, HEAT_SIZE)} if len(row) > 1 else {}
    return {"malignancy": row[:1], **heat}
