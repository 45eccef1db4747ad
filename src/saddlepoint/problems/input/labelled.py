"""Reads pandas objects by their labels, since a pivot or a grouping orders those as it likes."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from saddlepoint.problems.errors import InputError


@dataclass
class Axis:
    """The order of some states or actions: that of the given names, or else of the first labels seen."""

    names: Any = None

    def positions(self, index: Any) -> list[int] | slice:
        """Where each of the names stands in a pandas index. Other labels than those say nothing."""
        labels, numbered = index.tolist(), index.dtype.kind in "iu"
        if self.names is None:
            self.names = sorted(labels) if numbered else labels
        position = {label: at for at, label in enumerate(labels)}
        names = self.names = list(self.names)
        if names == labels or len(position) != len(names) or position.keys() != set(names):
            return slice(None)
        if numbered and labels == list(range(len(labels))):  # The index that pandas gives by default.
            return slice(None)
        if numbered:
            raise InputError(
                f"A pandas index runs {', '.join(map(str, labels[:4]))}, ..., which may name states or "
                "actions, or be left from sorting. Pass it after .sort_index(), or .to_numpy() as it stands."
            )
        return [position[name] for name in names]


def aligned(given: Any, *axes: Axis) -> Any:
    """A Series or frame in the order of the axes, and anything else as it is."""
    if not hasattr(given, "iloc"):
        return given
    order = [axis.positions(index) for axis, index in zip(axes, given.axes, strict=False)]
    return given.iloc[tuple(order) if len(order) > 1 else order[0]]


def aligned_arrays(arrays: list[Any], layout: str, options: Any) -> list[Any]:
    """A model's arrays: each (S,), (S, A), a list of matrices in the `layout`, or a dict of those."""
    if "pandas" not in sys.modules:
        return arrays
    for key in ("state_names", "action_names"):
        if isinstance(options.get(key), Iterator):
            options[key] = list(options[key])
    states, actions = Axis(options.get("state_names")), Axis(options.get("action_names"))

    def one(given: Any) -> Any:
        if isinstance(given, Mapping):
            return {name: one(each) for name, each in given.items()}
        if isinstance(given, list | tuple) and given and hasattr(given[0], "iloc"):
            if given[0].ndim == 1:
                return [aligned(each, actions) for each in given]
            if states.names is not None and set(given[0].columns) != set(states.names):  # One for each step.
                return [aligned(each, states, actions) for each in given]
            return [aligned(each, states if layout == "ASS" else actions, states) for each in given]
        return aligned(given, states, actions)

    return [one(each) for each in arrays]
