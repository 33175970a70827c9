"""The words in which radiologists describe a breast and its lesions."""

from enum import StrEnum


class Density(StrEnum):
    """BI-RADS breast composition, from almost entirely fatty to extremely dense."""

    A = "a"
    B = "b"
    C = "c"
    D = "d"


class Shape(StrEnum):
    ROUND = "round"
    OVAL = "oval"
    IRREGULAR = "irregular"


class Margin(StrEnum):
    CIRCUMSCRIBED = "circumscribed"
    OBSCURED = "obscured"
    MICROLOBULATED = "microlobulated"
    INDISTINCT = "indistinct"
    SPICULATED = "spiculated"


class Pattern(StrEnum):
    """How calcifications lie. Only a cluster is suspicious."""

    CLUSTER = "cluster"
    COARSE = "coarse"
    SCATTERED = "scattered"


class Quadrant(StrEnum):
    UPPER_OUTER = "upper outer"
    UPPER_INNER = "upper inner"
    LOWER_OUTER = "lower outer"
    LOWER_INNER = "lower inner"
    CENTRAL = "central"
