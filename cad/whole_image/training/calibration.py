"""Temperature scaling: one factor on the logits, which changes how sure a model is and never what it calls."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

_FACTORS = (0.02, 4.0)


def calibrating_factor(logits: np.ndarray, labels: np.ndarray, patients: int) -> float:
    """The factor that makes the labels likeliest.

    Args:
        logits: (images, classes), from networks that did not train on these images.
        labels: Each image's class, as an index.
        patients: How many patients or groups the images show. A few of them, all called rightly, prove no certainty.
    """
    classes = logits.shape[1]
    # Laplace's rule of succession.
    targets = (patients * np.eye(classes)[labels] + 1) / (patients + classes)

    def loss(factor: float) -> float:
        return -float((targets * log_softmax(factor * logits, axis=1)).sum(axis=1).mean())

    return float(minimize_scalar(loss, bounds=_FACTORS).x)
