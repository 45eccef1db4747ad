"""Rewrites the JSON of an older version of the format as the next. The schema then checks the outcome."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
import numpy as np

from saddlepoint.formats.saved import schema
from saddlepoint.formats.saved.records import Floats, Indices, Integers, built, recorded
from saddlepoint.problems.arrays import owners, sums_by
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.state_action_index import StateActionIndex
from saddlepoint.sources.counts import Counts


def _from_version_1(saved: Any, names: list[Labels]) -> Any:
    """Version 1 wrapped what JSON lacks in an object with one key, such as {"$tuple": [1, 2]}."""
    migrated = partial(_from_version_1, names=names)
    match saved:
        case list(items) | {"$tuple": items}:
            return list(map(migrated, items))
        case {"$type": kind, **fields}:
            return _record(kind, migrated(fields), names)
        case {"$array": array}:
            return array
        case {"$list": items}:
            return {"type": "List", "items": migrated(items)}
        case {"$labels": position}:
            return {"type": "Labels", "position": position}
        case {"$float": text}:
            return {"type": "NonFinite", "text": text}
        case {"$fraction": text}:
            above, _, below = text.partition("/")
            return {"type": "Fraction", "numerator": int(above), "denominator": int(below or 1)}
        case {"$objects": values}:
            return {"type": "Fractions", "values": migrated(values)}
        case {"$dict": items}:
            pairs = migrated(items)
            return dict(pairs) if all(isinstance(key, str) for key, _ in pairs) else pairs
        case dict():
            return {key: migrated(each) for key, each in saved.items()}
    return saved


def _record(kind: str, fields: dict[str, Any], names: list[Labels]) -> dict[str, Any]:
    def take(source: dict[str, Any], **types: Any) -> list[Any]:
        return [built(msgspec.convert(source.pop(name), each), names) for name, each in types.items()]

    def observed(
        index: StateActionIndex, pair: np.ndarray, starts: np.ndarray, *columns: Any
    ) -> dict[str, Any]:
        if np.any(pair < 0):
            raise ValueError("an outcome belongs to no state and action")
        order = np.argsort(pair, kind="stable")
        columns = (owners(index.first_pair)[pair], index.action[pair], *columns)
        counts = Counts(*(column[..., order] for column in columns))
        return msgspec.to_builtins(recorded({"index": index, "counts": counts, "starts": starts}, names))

    if kind in ("Result", "Frontier"):
        policies = [fields["closest"]] if kind == "Result" else fields["policies"]
        criterion = {name: fields.pop(name) for name in ("discount", "horizon", "average")}
        fields["criterion"] = criterion | {"clocked": any(each.get("clocked") for each in policies)}
    if by_target := {"Result": "prices", "Certificate": "weights"}.get(kind):
        fields[by_target] = fields[by_target] or []
    if kind == "Experience":
        # A reset was counted as the pair -1, and rewards as sums and sums of squares.
        layout = take(fields, states=schema.Labels, actions=schema.Labels, first_pair=Indices, action=Indices)
        pair, successor, count, sums, squares = take(
            fields.pop("counts"), pair=Indices, successor=Indices, count=Floats, sums=Floats, squares=Floats
        )
        index, reset = StateActionIndex.alone(*layout), pair == -1
        if not (np.all(count >= 1) and np.all((successor >= -1) & (successor < len(index.states)))):
            raise ValueError("the counted outcomes do not fit their states")
        starts = sums_by(successor[reset] % (len(index.states) + 1), count[reset], len(index.states) + 1)
        columns = (successor, count, sums / count, (squares - sums**2 / count).clip(0))
        fields |= observed(index, pair[~reset], starts, *(column[..., ~reset] for column in columns))
    if kind == "Tally":
        index, pair, starts = take(fields, board=schema.StateActionIndex, pair=Indices, starts=Floats)
        successor, count, *moments = take(
            fields, successor=Indices, count=Integers, means=Floats, squares=Floats
        )
        fields |= observed(index, pair, np.append(starts, 0), successor, count.astype(float), *moments)
    return {_RENAMED.get(name, name): each for name, each in fields.items()} | {
        "type": _RENAMED.get(kind, kind)
    }


_RENAMED = {"Board": "StateActionIndex", "board": "index", "Tally": "Observations", "tally": "observed"}

# By the version that each reads. It is also given the file's sets of names, and may add to them.
MIGRATIONS: dict[int, Callable[[Any, list[Labels]], Any]] = {1: _from_version_1}
