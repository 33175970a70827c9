"""Reads results back. `Result.to_json` writes them."""

import json
from pathlib import Path

from pydantic import ValidationError

from cad.errors import CadError
from cad.files import walk
from cad.findings import Result, result_from_dict


def read_json_results(path: Path) -> list[Result]:
    """From one result's file, from the lines that `--json` printed, or from a folder of such files."""
    if path.is_dir():
        files = [file for file in walk(path) if file.suffix == ".json" and file.is_file() and _starts_as_result(file)]
        return [result for file in files for result in read_json_results(file)]
    try:
        text = path.read_text(encoding="utf-8-sig").strip()
        results, position, decoder = [], 0, json.JSONDecoder()
        while position < len(text):
            value, position = decoder.raw_decode(text, position)
            results += [result_from_dict(one) for one in (value if isinstance(value, list) else [value])]
            while text[position : position + 1].isspace():
                position += 1
    except OSError as error:
        raise CadError(f"{path}: cannot read the results: {error.strerror}") from error
    except ValidationError as error:
        problem = error.errors()[0]
        raise CadError(
            f"{path}: not a result of cad: {'.'.join(map(str, problem['loc']))}: {problem['msg']}"
        ) from error
    except ValueError as error:
        raise CadError(f"{path}: not a result of cad: {error}") from error
    return results


def _starts_as_result(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"schema"' in file.read(32)
