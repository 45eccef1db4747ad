"""A result's fields as plain JSON for other programs. Unlike a saved result, it is not read back."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.goal import TargetKey
from saddlepoint.problems.labels import Labels
from saddlepoint.results.result import Result

# These are as large as the model, or of use only to saddlepoint.
_ONLY_WHEN_SAVED = ("closest", "q_values", "experience", "found", "model_options")
_OF_MEMORY = ("memory", "rows", "branches", "gauges")  # likewise, in a certificate


def result_fields(result: Result) -> dict[str, Any]:
    """Targets are keyed as in the goal: {"at_least": {"volume": 40}, "at_most": {}}."""
    names = (field.name for field in dataclasses.fields(result) if field.name not in _ONLY_WHEN_SAVED)
    fields = {name: getattr(result, name) for name in names}
    goal, certificate = result.goal, result.certificate
    fields["goal"] = {
        "maximize" if goal.maximize else "minimize": goal.objective,
        **by_kind({target.key: target.number for target in goal.targets}),
        "per_step": goal.per_step,
    }
    fields["values"] = result.values | {
        text: result.values[text] for text in goal.quantities if text in result.values
    }
    del fields["criterion"]
    fields |= {"discount": result.discount, "horizon": result.horizon, "average": result.average}
    if result.criterion.duration is not None:
        fields["duration"] = result.criterion.duration
    fields["prices"] = by_kind(result.prices)
    if certificate is not None:
        own = {name: each for name, each in vars(certificate).items() if name not in _OF_MEMORY}
        fields["certificate"] = own | {"weights": by_kind(certificate.weights)}
    if fields.pop("cases") is not None:
        fields["cases"] = {name: each for name, each in vars(result.cases).items() if name != "worst"}
    if result.form is not None:  # Its proofs are as large as the model, many times over.
        shown = {
            name: getattr(result.form, name) for name in ("kind", "ideal", "ladder", "tried", "exhaustive")
        }
        fields["form"] = shown | {
            "rule": None if result.form.kind == "deterministic" else repr(result.closest)
        }
    fields["states"] = result.closest.states if isinstance(result.closest, TablePolicy) else None
    fields["policy"] = result.closest if result.status == "met" and result.method != "work list" else None
    return fields


def by_kind(numbers: Mapping[TargetKey, Any]) -> dict[str, dict[str, Any]]:
    return {
        kind: {name: number for (name, own), number in numbers.items() if own == kind}
        for kind in ("at_least", "at_most")
    }


def as_json(value: Any) -> str:
    """Strict JSON: an infinity or NaN becomes null, a policy its rows, and any other label its text."""
    return json.dumps(_plain(value), allow_nan=False)


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, np.ndarray | np.generic):
        listed = value.tolist()
        return listed if value.dtype.kind in "biuf" and np.isfinite(value).all() else _plain(listed)
    if isinstance(value, Policy):
        return _plain(value.to_frame().to_dicts())
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | Labels):
        return list(map(_plain, value))
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return str(value)
