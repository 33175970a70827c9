"""A head that learns where to look. A lesion fills little of an image, so it gets lost in the mean of a feature map."""

from torch import Tensor, nn

_GLANCES = 16  # with few, much depends on where they happen to look first
_INITIAL_SPREAD = 0.01  # so that every glance starts as the plain mean


class AttentionPooling(nn.Module):
    """(n, channels, rows, columns) to (n, glances × channels): several weighted means over the places."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.standardise = nn.BatchNorm2d(channels, affine=False)
        self.interest = nn.Linear(channels, _GLANCES)
        nn.init.normal_(self.interest.weight, std=_INITIAL_SPREAD)
        self.width = _GLANCES * channels

    def forward(self, maps: Tensor) -> Tensor:
        places, shares = self._places_and_shares(maps)
        return (shares.mT @ places).flatten(1)

    def heat(self, maps: Tensor, weights: Tensor) -> Tensor:
        """(n, 1, rows, columns), whose mean is the dot product of `weights` and the pooled features."""
        places, shares = self._places_and_shares(maps)
        evidence = places @ weights.unflatten(1, (_GLANCES, -1)).mT
        return (shares * evidence).sum(2).reshape(-1, 1, *maps.shape[2:]) * places.shape[1]

    def _places_and_shares(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """(n, places, channels), and (n, places, glances), which sums to 1 for each image."""
        places = self.standardise(maps).flatten(2).mT
        return places, self.interest(places).softmax(1) / _GLANCES
