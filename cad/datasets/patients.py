"""Says who a patient is, however her id is spelt and wherever it is written."""

import hashlib
import re
from collections.abc import Collection, Iterable
from pathlib import Path, PurePath
from typing import Protocol

from cad.errors import ImageError
from cad.images.read import is_dicom_file

# Copies of the public sets change the letter case and the separators, and add prefixes and suffixes.
_CBIS_DDSM = re.compile(r"(?<![a-z0-9])p(?:_|[- ]?(?=\d{5}[-_ ](?:left|right)))(\d{5})(?!\d)")
_INBREAST = re.compile(r"(?<![0-9a-z])(?:\d{8}[-_ ]([0-9a-f]{16})(?![0-9a-z])|([0-9a-f]{16})[-_ ]mg[-_ ])")
_MIAS = re.compile(r"(?<![a-z])mdb[-_ ]?(\d{3})(?!\d)")
_RSNA = re.compile(r"rsna[-_ ]?(\d+)")
# The patient's number, then the image's, which is not a date.
_RSNA_FILE = re.compile(r"(?:^|/)([1-9]\d{0,4})[_@/](?!(?:19|20)\d{6}\D)[1-9]\d{5,9}(?:[._][^/]*)$")
# Some copies keep only the image's number or its series UID, and neither tells the patient.
_INBREAST_IMAGE = re.compile(r"(?<![0-9a-z])\d{8}(?![0-9a-z])")
_CBIS_DDSM_UID = re.compile(r"1\D3\D6\D1\D4\D1\D9590\D100\D1\D2\D\d{20}")
_TELLING_PARTS = 4  # of a path: the CBIS-DDSM archive names the patient three folders above the file
# What anonymisers leave in the place of an id.
_NOBODY = re.compile(r"(anon(ymous|ymi[sz]ed)?|unknown|none|null|n/?a|removed|patient|id|[\W_0x])*")
_PSEUDONYM = re.compile(r"patient-[0-9a-f]{16}")


class PatientsImage(Protocol):
    @property
    def patient(self) -> str: ...

    @property
    def image(self) -> Path: ...


def canonical_patient(patient: str) -> str:
    """One spelling for each patient. Compare two ids only after both have passed through here."""
    # pandas writes 7 as 7.0 once the column has a gap.
    lower = re.sub(r"^(\d+)\.0$", r"\1", patient.strip().casefold())
    if rsna := _RSNA.fullmatch(lower):
        return f"rsna{rsna[1]}"
    return (public_patient(lower) or lower).casefold()


def public_patient(name: str) -> str | None:
    """The CBIS-DDSM, INbreast or MIAS patient whom a name or an id points to, as the importers spell her."""
    lower = name.casefold()
    if found := _CBIS_DDSM.search(lower):
        return f"P_{found[1]}"
    if found := _INBREAST.search(lower):
        return found[1] or found[2]
    if found := _MIAS.search(lower):
        return mias_patient(int(found[1]))
    return None


def public_patient_of(image: PurePath) -> str | None:
    """The public set's patient whom the file's name, or a folder just above it, points to."""
    for part in reversed(image.parts[-_TELLING_PARTS:]):
        if patient := public_patient(part):
            return patient
    return f"rsna{found[1]}" if (found := _RSNA_FILE.search(image.as_posix())) else None


def names_to_record(images: Iterable[PatientsImage]) -> set[str]:
    """A manifest's `public_patients_seen`: the patients, and the INbreast image numbers that stand for them."""
    names = set()
    for one in images:
        names.add(one.patient)
        if _INBREAST.search(one.image.name.casefold()):
            names |= _inbreast_numbers(one.image)
    return names - {""}


def seen_patients(images: Iterable[PatientsImage], public_patients_seen: Collection[str]) -> set[str]:
    """Those of the images' `patient` values that a manifest lists, under any spelling or by an image's name.

    A CBIS-DDSM image that shows only its series UID may be anyone's, so it counts as seen if any of that set was.
    """
    seen = set(map(canonical_patient, public_patients_seen))
    saw_cbis_ddsm = any(map(_CBIS_DDSM.fullmatch, seen))

    def is_seen(one: PatientsImage) -> bool:
        by_file = public_patient_of(one.image)
        names = {canonical_patient(one.patient), canonical_patient(by_file or ""), *_inbreast_numbers(one.image)}
        if names & seen:
            return True
        is_nameless = not by_file and not public_patient(one.patient)
        return saw_cbis_ddsm and is_nameless and bool(_CBIS_DDSM_UID.search(one.image.as_posix()))

    return {one.patient for one in images if is_seen(one)}


def mias_patient(image_number: int) -> str:
    """Two consecutive images are one woman's."""
    return f"mias{(image_number + 1) // 2:03d}"


def pseudonym(patient: str) -> str:
    """A hash of the id. A pseudonym stays as it is, so it equals that of the id that it hides."""
    canonical = canonical_patient(patient)
    if _PSEUDONYM.fullmatch(canonical):
        return canonical
    return f"patient-{hashlib.sha256(canonical.encode(errors='replace')).hexdigest()[:16]}"


def patient_in_file(image: Path, or_study: bool = True) -> str | None:
    """The patient by the DICOM header or a public set's file name, else the header's study.

    A header's id comes back as a pseudonym, since it ends up in tables and messages.

    Args:
        image: Any file. One that cannot be read names nobody.
        or_study: False if the caller has a better stand-in for the patient.
    """
    patient_id, study = _read_identity(image)
    if not _NOBODY.fullmatch(patient_id.casefold()):
        return public_patient(patient_id) or pseudonym(patient_id)
    return public_patient_of(image) or (f"study {study}" if study and or_study else None)


def _inbreast_numbers(image: Path) -> set[str]:
    return {f"inbreast image {number}" for number in _INBREAST_IMAGE.findall(image.name.casefold())}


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
