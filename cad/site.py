"""A site's own thresholds: the `site.json` that `cad calibrate` writes into a weights folder."""

import json
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from cad.errors import CadError
from cad.files import write_atomically

SITE_FILE = "site.json"
FORMAT = 1

_Threshold = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Site(BaseModel, frozen=True):
    """Where the assessment changes at one site. It holds for one set of models, and names no exam or patient."""

    format: int = FORMAT
    model_sha256: str  # `model.sha256` of the results that it was set on
    cleared_below: _Threshold
    malignant_from: _Threshold
    basis: dict[str, int | float] = {}  # the targets and the size of the sample, for the record

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.cleared_below > self.malignant_from:
            raise ValueError("cleared_below is above malignant_from")
        return self

    def write(self, folder: Path) -> None:
        write_atomically(folder / SITE_FILE, self.model_dump_json(indent=1) + "\n")


def read_site(folder: Path | None, model_sha256: str) -> Site | None:
    """The thresholds in a weights folder, or None if it has none.

    Args:
        folder: What `--weights` names.
        model_sha256: The hash of the models that will run. Other models score on another scale, and are refused.
    """
    if folder is None or not (path := folder / SITE_FILE).exists():
        return None
    try:
        fields = json.loads(path.read_bytes())
        if isinstance(fields, dict) and fields.get("format", FORMAT) != FORMAT:
            raise CadError(f"{path}: these thresholds need a newer release of cad")
        site = Site.model_validate(fields)
    except OSError as error:
        raise CadError(f"{path}: cannot read the thresholds: {error.strerror}") from error
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join([*map(str, problem["loc"]), problem["msg"]])
        raise CadError(f"{path}: the thresholds are damaged: {cause}") from error
    except ValueError as error:
        raise CadError(f"{path}: the thresholds are damaged: {error}") from error
    if site.model_sha256 != model_sha256:
        raise CadError(f"{path}: it was set for other weights or another preset; delete it, and calibrate again")
    return site
