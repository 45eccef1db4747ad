"""Rewrites the JSON of an older version of the format as the next. The schema then checks the outcome."""

from collections.abc import Callable
from typing import Any


def _from_version_1(saved: Any) -> Any:
    """Version 1 wrapped what JSON lacks in an object with one key, such as {"$tuple": [1, 2]}."""
    match saved:
        case list(items) | {"$tuple": items}:
            return list(map(_from_version_1, items))
        case {"$type": name, **fields}:
            return _record(name, {field: _from_version_1(each) for field, each in fields.items()})
        case {"$array": array}:
            return array
        case {"$list": items}:
            return {"type": "List", "items": _from_version_1(items)}
        case {"$labels": position}:
            return {"type": "Labels", "position": position}
        case {"$float": text}:
            return {"type": "NonFinite", "text": text}
        case {"$fraction": text}:
            above, _, below = text.partition("/")
            return {"type": "Fraction", "numerator": int(above), "denominator": int(below or 1)}
        case {"$objects": values}:
            return {"type": "Fractions", "values": _from_version_1(values)}
        case {"$dict": items}:
            pairs = _from_version_1(items)
            return dict(pairs) if all(isinstance(key, str) for key, _ in pairs) else pairs
        case dict():
            return {key: _from_version_1(each) for key, each in saved.items()}
    return saved


def _record(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    if name in ("Result", "Frontier"):
        policies = [fields["closest"]] if name == "Result" else fields["policies"]
        criterion = {field: fields.pop(field) for field in ("discount", "horizon", "average")}
        fields["criterion"] = criterion | {"clocked": any(each.get("clocked") for each in policies)}
    if by_target := {"Result": "prices", "Certificate": "weights"}.get(name):
        fields[by_target] = fields[by_target] or []
    return {**fields, "type": "StateActionIndex" if name == "Board" else name}


# By the version that each reads. The file's "labels" are the same in all versions, and are not passed.
MIGRATIONS: dict[int, Callable[[Any], Any]] = {1: _from_version_1}
