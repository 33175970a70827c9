"""Writes records as a data set: the two tables and the masks. The images stay where they are."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cad.datasets.importers.records import ImageRecord, LesionRecord
from cad.datasets.table import BOX_COLUMNS
from cad.files import csv_table, write_atomically
from cad.findings import LesionType

_IMAGE_COLUMNS = (
    *("image", "patient", "split", "side", "view", "pixel_mm", "label", "annotated"),
    *("density", "birads", "exam"),
)
_LESION_COLUMNS = (
    *("image", "type", *BOX_COLUMNS, "mask", "pathology", "birads", "shape", "margins"),
    *("labelled_by", "mask_by"),
)


def write_dataset(records: Sequence[ImageRecord], output: Path) -> None:
    """Replaces the tables in `output`.

    Args:
        records: Each needs its `path`. One without a `split` gets its patient's stable split when it is read.
        output: The data set's folder, which is made if need be.
    """
    further = list(dict.fromkeys(name for record in records for name in record.columns if name not in _IMAGE_COLUMNS))
    folder = output.resolve()
    # images.csv lands last: its presence says that the data set is complete.
    with (
        csv_table(output / "images.csv", (*_IMAGE_COLUMNS, *further)) as add_images,
        csv_table(output / "lesions.csv", _LESION_COLUMNS) as add_lesions,
    ):
        for index, record in enumerate(records, 1):
            assert record.path is not None
            image = Path(os.path.relpath(record.path.resolve(), folder)).as_posix()
            add_images([(image, *_image_cells(record), *(record.columns.get(name, "") for name in further))])
            for number, lesion in enumerate(record.lesions, 1):
                mask = ""
                if lesion.mask_png:
                    mask = f"masks/{index:05d}-{number}.png"
                    write_atomically(output / mask, lesion.mask_png)
                add_lesions([(image, *_lesion_cells(lesion, mask))])


def _image_cells(record: ImageRecord) -> tuple[Any, ...]:
    annotated = " ".join(kind for kind in LesionType if kind in record.annotated)
    facts = (record.side, record.view, record.pixel_mm, record.label)
    return record.patient, record.split, *facts, annotated, record.density, record.birads, record.exam


def _lesion_cells(lesion: LesionRecord, mask: str) -> tuple[Any, ...]:
    corners = (round(float(corner), 1) for corner in lesion.box)
    labels = (lesion.pathology, lesion.birads, lesion.shape, lesion.margins)
    return lesion.type, *corners, mask, *labels, lesion.labelled_by, lesion.mask_by if mask else ""
