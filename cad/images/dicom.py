"""A DICOM file or data set becomes a scan."""

import copy
import io
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset, FileMetaDataset, uid
from pydicom.pixels.processing import apply_color_lut

from cad.images import dicom_header as header
from cad.images.decoders import stored_pixels
from cad.images.dicom_display import display
from cad.images.dicom_file import parse, reading
from cad.images.dicom_kind import check_has_pixels, check_kind, unfamiliar_views
from cad.images.geometry import Turn
from cad.images.levels import to_bgr, to_grey
from cad.images.scan import Scan, pixels_sha256


def read_dicom(content: bytes, any_kind: bool) -> Scan:
    """`content` is a whole file."""
    with reading():
        return _read(parse(io.BytesIO(content), with_pixels=True), any_kind)


def check_dicom_header(file: BinaryIO, any_kind: bool) -> None:
    """Raises what `read_dicom` would raise on the header alone."""
    with reading():
        check_kind(parse(file, with_pixels=False), any_kind)


def read_dataset(dataset: Dataset, any_kind: bool = False) -> Scan:
    scan = _read(dataset, any_kind)
    return replace(scan, sha256=pixels_sha256(scan.pixels))


def _read(dataset: Dataset, any_kind: bool) -> Scan:
    with reading():
        dataset = _with_transfer_syntax(dataset)
        check_kind(dataset, any_kind)
        check_has_pixels(dataset)
        stored = stored_pixels(dataset)
        if header.text_of(dataset, "PhotometricInterpretation") == "PALETTE COLOR":
            stored = apply_color_lut(stored, dataset)
        if any_kind and (colours := to_bgr(stored)) is not None:
            return Scan(colours, study=header.read_study(dataset))
        shown = display(dataset, to_grey(stored), any_kind)
        side, side_source = header.read_side(dataset)
        view, view_source = header.read_view(dataset)
        pixel_mm, spacing_source = header.read_pixel_mm(dataset)
        turn = header.read_turn(dataset)
        decisions = {
            "format": f"DICOM, {dataset.file_meta.TransferSyntaxUID.name}, {dataset.BitsStored} bits",
            **shown.decisions,
            "turn": "none" if turn in (None, Turn()) else "upright for the analysis, by PatientOrientation",
            "side": side_source,
            "view": view_source,
            "pixel_mm": spacing_source,
        }
        unfamiliar = [] if any_kind else unfamiliar_views(dataset)
        cautions = []
        if unfamiliar:
            cautions.append(f"{', '.join(unfamiliar)} view: unlike the training images, so less reliable")
        if header.text_of(dataset, "QualityControlImage") == "YES":
            cautions.append("a synthetic or phantom image, not a patient's")
        return replace(
            shown,
            side=side,
            view=view,
            pixel_mm=pixel_mm,
            warnings=(*cautions, *shown.warnings),
            study=header.read_study(dataset),
            says_mammogram=header.text_of(dataset, "Modality") == "MG",
            is_special_view=bool(unfamiliar),
            turn=turn,
            decisions=decisions,
        )


def read_header(path: Path) -> Dataset:
    with reading(), path.open("rb") as file:
        return parse(file, with_pixels=False)


def _with_transfer_syntax(dataset: Dataset) -> Dataset:
    """Files without a preamble and data sets built in memory name none. The caller's object is left alone."""
    if getattr(dataset, "file_meta", {}).get("TransferSyntaxUID"):
        return dataset
    dataset = copy.copy(dataset)
    dataset.file_meta = FileMetaDataset()
    is_big_endian = dataset.original_encoding[1] is False
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian if is_big_endian else uid.ExplicitVRLittleEndian
    return dataset
