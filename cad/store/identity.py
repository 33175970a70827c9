"""What ties an image to a patient and to a row of the user's records, without naming either."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Identity:
    patient: str | None = None  # these three are hashes
    accession: str | None = None
    bare_accession: str | None = None  # without leading zeros, which spreadsheets drop
    clear: dict[str, str] = field(default_factory=dict)  # by the tables' column; only with --identifiers

    @classmethod
    def of(cls, identifiers: Mapping[str, str], columns: Mapping[str, str], keep_clear: bool) -> "Identity":
        """Hashes an image's identifiers.

        Args:
            identifiers: Those in its header.
            columns: Its further cells in the `--exams` table, which count before the header.
            keep_clear: Whether the header's values are kept too.
        """
        patient = columns.get("patient") or columns.get("patient_id") or identifiers.get("patient_id")
        accession = columns.get("accession") or columns.get("accession_number") or identifiers.get("accession_number")
        return cls(
            id_hash(patient) if patient else None,
            id_hash(accession) if accession else None,
            bare_id_hash(accession) if accession else None,
            dict(identifiers) if keep_clear else {},
        )


def id_hash(text: str) -> str:
    """Of a StudyInstanceUID, this is `Result.study`."""
    return hashlib.sha256(text.strip().upper().encode(errors="replace")).hexdigest()[:16]


def bare_id_hash(text: str) -> str:
    return id_hash(text.strip().lstrip("0"))
