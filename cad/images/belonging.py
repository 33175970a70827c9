"""Whose image a file is, and which view, by its header alone: it is known even if the pixels cannot be read."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from cad.images.read import Source, is_dicom_file

# As the tables name them.
IDENTIFIERS = {
    "patient_id": "PatientID",
    "accession_number": "AccessionNumber",
    "study_uid": "StudyInstanceUID",
    "study_date": "StudyDate",
}
_LONGEST_VALUE = 64


@dataclass(frozen=True)
class Belonging:
    study: str | None = None  # as in `Result`
    side: str | None = None
    view: str | None = None
    maker: str | None = None
    identifiers: dict[str, str] = field(default_factory=dict, repr=False)


def read_belonging(source: Source) -> Belonging:
    """Empty for what is no DICOM, or is damaged beyond its header."""
    is_path = isinstance(source, str | os.PathLike)
    if not (is_dicom_file(Path(source)) if is_path else hasattr(source, "dir")):  # type: ignore[arg-type]
        return Belonging()
    # pydicom takes a fifth of a second to import, which a PNG need not pay.
    from cad.images import dicom_header as header
    from cad.images.dicom import Dataset, read_header
    from cad.images.silence import silenced

    def plain(dataset: Dataset, keyword: str) -> str:
        text = " ".join(str(value).strip() for value in header.values_of(dataset, keyword))
        # A damaged length makes a value swallow the ones that follow, such as the patient's name.
        return text if text.isprintable() and len(text) <= _LONGEST_VALUE else ""

    try:
        with silenced():
            dataset = source if isinstance(source, Dataset) else read_header(Path(source))  # type: ignore[arg-type]
            return Belonging(
                header.read_study(dataset),
                header.read_side(dataset)[0],
                header.read_view(dataset)[0],
                plain(dataset, "Manufacturer") or None,
                {name: value for name, keyword in IDENTIFIERS.items() if (value := plain(dataset, keyword))},
            )
    except Exception:  # a damaged file can make the parser raise anything; reading its pixels will say so
        return Belonging()
