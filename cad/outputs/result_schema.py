"""The JSON Schema of a result, made from the types. configs/result.schema.json is what `cad schema` prints."""

from typing import Any

from cad.findings import SCHEMA, Status, result_adapter

_SHARE = {"minimum": 0, "maximum": 1}
# What the types cannot say, by type and field.
_LIMITS: dict[str, dict[str, dict[str, Any]]] = {
    "Result": {"malignancy": _SHARE, "sha256": {"pattern": "^[0-9a-f]{64}$"}, "made": {"format": "date-time"}},
    "Finding": {
        "confidence": _SHARE,
        "malignancy": _SHARE,
        "cancer_probability": _SHARE,
        "diameter_mm": {"minimum": 0},
        "specks": {"minimum": 0},
    },
    "ImageInfo": {
        "width": {"minimum": 1},
        "height": {"minimum": 1},
        "side": {"enum": ["L", "R", None]},
        "pixel_mm": {"exclusiveMinimum": 0},
    },
    "ModelInfo": {"sha256": {"pattern": "^[0-9a-f]{64}$"}},
}
# Every release has written these. A field that came later is optional, so that older results stay valid.
_ALWAYS = ["schema", "source", "status", "reason", "warnings", "image", "assessment", "malignancy", "findings", "model"]


def result_schema() -> dict[str, Any]:
    schema = result_adapter().json_schema()
    types = schema["$defs"] | {"Result": schema}
    for name, fields in _LIMITS.items():
        for field, limits in fields.items():
            types[name]["properties"][field] |= limits
    null = {"type": "null"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The result of cad for one image",
        "description": "Coordinates are (x, y) in pixels of the input, from the top-left corner of the top-left pixel. "
        "Later releases may add fields.",
        "type": "object",
        "required": _ALWAYS,
        "properties": {"schema": {"const": SCHEMA}, **schema["properties"]},
        "if": {"properties": {"status": {"const": Status.ANALYSED}}},
        "then": {"properties": {"reason": null, "image": {"type": "object"}, "assessment": {"type": "string"}}},
        "else": {
            "properties": {
                "reason": {"type": "string"},
                "assessment": null,
                "malignancy": null,
                "findings": {"maxItems": 0},
            }
        },
        "$defs": schema["$defs"],
    }
