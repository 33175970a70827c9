"""A data set's optional table of single calcifications. It need not be complete."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from cad.datasets.cases import dataset_folder
from cad.datasets.table import BOX_COLUMNS, read_table
from cad.findings import Box

TABLE = "calcification_marks.csv"


def read_speck_marks(folders: Iterable[Path]) -> dict[Path, list[Box]]:
    """The boxes of single calcifications by image, from those of the data set `folders` that have the table."""
    marks = defaultdict(list)
    for table in dict.fromkeys(dataset_folder(folder) / TABLE for folder in folders):
        for row in read_table(table, ("image", *BOX_COLUMNS)) if table.exists() else ():
            marks[row.path("image")].append(row.box())
    return dict(marks)
