"""Reads settings from YAML, one file over another, and names the key that is wrong."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cad.errors import UsageError

Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    # Built on first use, so that a command pays only for the settings that it reads.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


AnySettings = TypeVar("AnySettings", bound=Settings)
Choice = TypeVar("Choice", bound=StrEnum)


def read_layers(*files: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for file in files:
        values = _overlaid(values, _read_yaml(file))
    return values


def validated(kind: type[AnySettings], values: dict[str, Any], user_file: Path | None) -> AnySettings:
    if user_file:
        values = _overlaid(values, _read_yaml(user_file))
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            known = _keys_beside(kind, problem["loc"])
            raise UsageError(f"{user_file}: unknown key '{key}'; the keys here are {known}") from error
        raise UsageError(f"{user_file}: '{key}' is {problem['input']!r}: {problem['msg']}") from error


def choice_of(kind: type[Choice], value: str) -> Choice:
    if value not in list(kind):
        raise UsageError(f"expected one of {', '.join(kind)}; got {value!r}")
    return kind(value)


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise UsageError(f"{path}: cannot read the config: {error.strerror}") from error
    except yaml.YAMLError as error:
        raise UsageError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise UsageError(f"{path}: expected `key: value` lines, got a {type(values).__name__}")
    return values


def _overlaid(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        is_section = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _overlaid(base[key], value) if is_section else value
    return merged


def _keys_beside(kind: Any, location: tuple[int | str, ...]) -> str:
    for section in location[:-1]:
        kind = kind.model_fields[section].annotation
    return ", ".join(kind.model_fields)
