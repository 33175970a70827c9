"""Rounds a layer's weights to whole numbers so that its output changes least, as in GPTQ (Frantar et al., 2023)."""

import torch
from torch import Tensor

# Of the inputs' mean variance. It keeps the rounding from relying on inputs that happened to agree in a few samples.
_DAMPING = 0.003


def rounded(weights: Tensor, covariance: Tensor, limit: int) -> Tensor:
    """Rounds one input's weights at a time. The inputs that vary with it make up for the error.

    Args:
        weights: (groups, outputs, inputs).
        covariance: Of each group's inputs, (groups, inputs, inputs).
        limit: The largest size of a rounded weight.
    """
    count = weights.shape[2]
    variance = covariance.diagonal(dim1=1, dim2=2).mean(dim=1)[:, None, None]
    damped = covariance.double() + (_DAMPING * variance + 1e-3) * torch.eye(count)
    factor = torch.linalg.cholesky(torch.linalg.inv(damped), upper=True)
    shares = (factor / factor.diagonal(dim1=1, dim2=2)[:, :, None]).float()
    weights = weights.clone()
    for index in range(count):
        whole = weights[:, :, index].round().clamp(-limit, limit)
        error = weights[:, :, index] - whole
        weights[:, :, index] = whole
        weights[:, :, index + 1 :] -= error[:, :, None] * shares[:, None, index, index + 1 :]
    return weights
