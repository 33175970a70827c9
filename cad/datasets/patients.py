"""Says who a patient is, however her id is spelt and wherever it is written."""

import hashlib
import re
from pathlib import Path

from cad.errors import ImageError
from cad.images.read import is_dicom_file

# Copies of the public sets change the letter case and the separators, and add prefixes and suffixes.
_CBIS_DDSM = re.compile(r"(?<![a-z0-9])p[-_ ](\d{5})(?!\d)")
_INBREAST = re.compile(r"(?<!\d)\d{8}[-_ ]([0-9a-f]{16})(?![0-9a-z])")
_MIAS = re.compile(r"(?<![a-z])mdb[-_ ]?(\d{3})(?!\d)")
_RSNA = re.compile(r"rsna[-_ ]?(\d+)")
# What anonymisers leave in the place of an id.
_NOBODY = re.compile(r"(anon(ymous|ymi[sz]ed)?|unknown|none|null|n/?a|removed|patient|id|[\W_0x])*")
_PSEUDONYM = re.compile(r"patient-[0-9a-f]{16}")


def canonical_patient(patient: str) -> str:
    """One spelling for each patient. Compare two ids only after both have passed through here."""
    lower = patient.strip().casefold()
    if rsna := _RSNA.fullmatch(lower):
        return f"rsna{rsna[1]}"
    return (public_patient(lower) or lower).casefold()


def public_patient(name: str) -> str | None:
    """The CBIS-DDSM, INbreast or MIAS patient whom a file name or an id names, as the importers spell her."""
    lower = name.casefold()
    if found := _CBIS_DDSM.search(lower):
        return f"P_{found[1]}"
    if found := _INBREAST.search(lower):
        return found[1]
    if found := _MIAS.search(lower):
        return mias_patient(int(found[1]))
    return None


def mias_patient(image_number: int) -> str:
    """Two consecutive images are one woman's."""
    return f"mias{(image_number + 1) // 2:03d}"


def pseudonym(patient: str) -> str:
    """A hash of the id. A pseudonym stays as it is, so it equals that of the id that it hides."""
    canonical = canonical_patient(patient)
    if _PSEUDONYM.fullmatch(canonical):
        return canonical
    return f"patient-{hashlib.sha256(canonical.encode(errors='replace')).hexdigest()[:16]}"


def patient_in_file(image: Path, exam_is_known: bool = False) -> str | None:
    """The patient by the DICOM header or a public set's file name, else the header's study.

    A header's id comes back as a pseudonym, since it ends up in tables and messages.

    Args:
        image: Any file. One that cannot be read names nobody.
        exam_is_known: The caller has a better stand-in for the patient than the study.
    """
    patient_id, study = _read_identity(image)
    if not _NOBODY.fullmatch(patient_id.casefold()):
        return public_patient(patient_id) or pseudonym(patient_id)
    return public_patient(image.name) or (f"study {study}" if study and not exam_is_known else None)


def _read_identity(image: Path) -> tuple[str, str | None]:
    if not is_dicom_file(image):
        return "", None
    # pydicom takes a fifth of a second to import, which a PNG need not pay.
    from cad.images.dicom import read_header
    from cad.images.dicom_header import read_study, text_of

    try:
        header = read_header(image)
    except ImageError:
        return "", None
    return text_of(header, "PatientID"), read_study(header)
