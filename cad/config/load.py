"""Reads settings from YAML, one file over another, and names the key that is wrong."""

import reprlib
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cad.errors import CadError, UsageError

Share = Annotated[float, Field(ge=0, le=1)]

_MAX_YAML_BYTES = 200_000
_MAX_YAML_VALUES = 100_000


class Settings(BaseModel):
    # Built on first use, so that a command pays only for the settings that it reads.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


AnySettings = TypeVar("AnySettings", bound=Settings)
Choice = TypeVar("Choice", bound=StrEnum)


def read_layers(*files: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for file in files:
        values = _overlaid(values, _read_settings(file))
    return values


def validated(kind: type[AnySettings], values: dict[str, Any], user_file: Path | None) -> AnySettings:
    if user_file:
        values = _overlaid(values, _read_settings(user_file))
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            known = _keys_beside(kind, problem["loc"])
            raise UsageError(f"{user_file}: unknown key '{key}'; the keys here are {known}") from error
        raise UsageError(f"{user_file}: '{key}' is {reprlib.repr(problem['input'])}: {problem['msg']}") from error


def choice_of(kind: type[Choice], value: str) -> Choice:
    if value not in list(kind):
        raise UsageError(f"expected one of {', '.join(kind)}; got {value!r}")
    return kind(value)


def read_yaml(path: Path) -> Any:
    """The file's values, or a CadError. Small files can hold endless ones, by aliases of aliases."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_YAML_BYTES + 1)
        if len(content) > _MAX_YAML_BYTES:
            raise CadError(f"{path}: too large for settings; the limit is {_MAX_YAML_BYTES // 1000} kB")
        return yaml.load(content, _BoundedLoader)
    except OSError as error:
        raise CadError(f"{path}: cannot read the config: {error.strerror}") from error
    except RecursionError as error:
        raise CadError(f"{path}: not valid YAML: it is nested too deeply") from error
    except yaml.YAMLError as error:
        raise CadError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error


class _BoundedLoader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        pending, count = [node], 1
        while pending:
            inner = pending.pop()
            if isinstance(inner, yaml.CollectionNode):
                is_mapping = isinstance(inner, yaml.MappingNode)
                children = [part for pair in inner.value for part in pair] if is_mapping else inner.value
                pending += children
                count += len(children)
            if count > _MAX_YAML_VALUES:
                raise yaml.YAMLError(f"with its aliases written out, it has more than {_MAX_YAML_VALUES:,} values")
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, OverflowError) as error:
            kind = node.tag.rpartition(":")[2].replace("timestamp", "date")
            line = node.start_mark.line + 1
            raise yaml.YAMLError(f"line {line}: {reprlib.repr(node.value)} is not a possible {kind}") from error


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        values = read_yaml(path) or {}
    except CadError as error:
        raise UsageError(str(error)) from error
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
