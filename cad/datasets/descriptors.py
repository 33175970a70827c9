"""A labelled lesion's shape, margin and category, in the words of BI-RADS' fifth edition."""

from cad.datasets.cases import Lesion
from cad.findings import Margin, Shape

CATEGORIES = ("2", "3", "4", "5")
# The classes of each descriptor, by the name of its field in a finding.
DESCRIPTOR_CLASSES: dict[str, tuple[str, ...]] = {"shape": tuple(Shape), "margin": tuple(Margin), "birads": CATEGORIES}

# The most suspicious first: where a lesion has several, BI-RADS reports that one.
_SHAPES = {"irregular": Shape.IRREGULAR, "lobulated": Shape.OVAL, "oval": Shape.OVAL, "round": Shape.ROUND}
_MARGINS = {
    "spiculated": Margin.SPICULATED,
    "ill_defined": Margin.INDISTINCT,
    "microlobulated": Margin.MICROLOBULATED,
    "obscured": Margin.OBSCURED,
    "circumscribed": Margin.CIRCUMSCRIBED,
}


def described(lesion: Lesion) -> dict[str, str | None]:
    """The lesion's class for each of `DESCRIPTOR_CLASSES`, or None where its labels give none."""
    category = lesion.birads[:1]
    return {
        "shape": next((shape for word, shape in _SHAPES.items() if word in lesion.descriptors), None),
        "margin": next((margin for word, margin in _MARGINS.items() if word in lesion.descriptors), None),
        "birads": category if category in CATEGORIES else None,
    }
