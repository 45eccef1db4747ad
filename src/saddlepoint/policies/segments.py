"""A policy for states that are rows of numbers and categories: a tree of segments, with chances in each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from saddlepoint.policies.policy import Actor, Policy, Randomness, TablePolicy
from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.input.rows import SUM_TOLERANCE
from saddlepoint.problems.labels import TRUTHS, Labels, as_label, spelled_by

if TYPE_CHECKING:
    import polars as pl

# How exports write a missing number.
BLANKS = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan")


def _text(part: Any) -> str:
    """pandas gives NaN or its own NA for a blank among text."""
    blank = part is None or (isinstance(part, float) and np.isnan(part)) or type(part).__name__ == "NAType"
    return "" if blank else str(part).strip()


def is_category(part: Any, category: str) -> bool:
    """Text must be the same. A number or a truth may be spelled in any way."""
    value = as_label(part)
    return _text(part) == category or (isinstance(value, int | float) and value == spelled_by(category))


@dataclass(frozen=True, eq=False)
class Segments:
    """A binary tree. Node 0 is the root, children come after their parent, and leaves count in that order."""

    names: tuple[str, ...]  # of the state's columns
    column: Indices  # (nodes,) the one that is tested; -1 in a leaf
    threshold: Floats  # (nodes,) a number passes if it is at most this, and a missing one fails
    category: tuple[str | None, ...]  # where there is one, only this text passes
    passing: Indices  # (nodes,) the child for those that pass; the next node is for the others

    def __post_init__(self) -> None:
        size, inner = len(self.category), np.flatnonzero(self.column >= 0)
        if not (
            self.column.shape == self.threshold.shape == self.passing.shape == (max(size, 1),)
            and self.column.max() < len(self.names)
            and np.all(self.passing[inner] > inner)
            and sorted([*self.passing[inner], *self.passing[inner] + 1]) == list(range(1, size))
        ):
            raise InputError("The segments of this policy do not form a tree.")

    def __len__(self) -> int:
        return int(np.count_nonzero(self.column < 0))

    def of(self, state: Any) -> int:
        """The segment of a state: its parts in order, or a dict of them by name."""
        parts, node = self._parts(state), 0
        while (column := self.column[node]) >= 0:
            if (category := self.category[node]) is None:
                passes = self._number(parts[column], self.names[column]) <= self.threshold[node]
            else:
                passes = is_category(parts[column], category)
            node = self.passing[node] + (not passes)
        return int(np.count_nonzero(self.column[:node] < 0))

    def _parts(self, state: Any) -> list[Any]:
        if isinstance(state, Mapping):
            for name in (name for name in self.names if name not in state):
                raise InputError(f"The state has no {quoted(name)}. Give all of {quoted(list(self.names))}.")
            return [state[name] for name in self.names]
        parts = list(state) if np.iterable(state) and not isinstance(state, str) else [state]
        if len(parts) != len(self.names) and self.names:
            raise InputError(
                f"The state must have {len(self.names)} parts ({quoted(list(self.names))}), named or in "
                f"order, not {quoted(state)}."
            )
        return parts

    @staticmethod
    def _number(part: Any, name: str) -> float:
        text = _text(part)
        try:
            return np.nan if text in BLANKS else float(TRUTHS.get(text.lower(), part))
        except (TypeError, ValueError):
            raise InputError(f"The state's {quoted(name)} must be a number, not {quoted(part)}.") from None

    def merged(self, chances: Floats) -> tuple["Segments", Floats]:
        """Without the splits below which all segments have the same `chances` (segments, A)."""
        alike: dict[int, Floats] = dict(zip(np.flatnonzero(self.column < 0).tolist(), chances, strict=True))
        for node in np.flatnonzero(self.column >= 0)[::-1].tolist():
            one, other = (alike.get(self.passing[node] + side) for side in (0, 1))
            if one is not None and other is not None and np.array_equal(one, other):
                alike[node] = one
        kept, passing = [0], []
        for node in kept:
            passing.append(0 if node in alike else len(kept))
            kept += [] if node in alike else [self.passing[node], self.passing[node] + 1]
        column = np.where(np.array(passing) > 0, self.column[kept], -1).astype(np.int32)
        categories = tuple(self.category[node] for node in kept)
        fewer = Segments(self.names, column, self.threshold[kept], categories, np.array(passing, np.int32))
        return fewer, np.array([alike[node] for node in kept if node in alike])

    def described(self) -> list[str]:
        """Each segment's conditions, in words."""
        paths: dict[int, dict[Any, str]] = {0: {}}
        for node in np.flatnonzero(self.column >= 0).tolist():
            name, category = self.names[self.column[node]], self.category[node]
            signs = ("<=", ">") if category is None else ("is", "is not")
            shown = repr(float(self.threshold[node])) if category is None else f'"{category}"'
            for side, sign in enumerate(signs):  # A later bound on a number replaces a looser one.
                paths[self.passing[node] + side] = paths[node] | {
                    (name, sign, category): f"{name} {sign} {shown}"
                }
        return [
            " and ".join(paths[leaf].values()) or "all" for leaf in np.flatnonzero(self.column < 0).tolist()
        ]


@dataclass(frozen=True, eq=False, repr=False)
class SegmentPolicy(Policy):
    segments: Segments
    actions: Labels
    chances: Floats  # (segments, A)

    def __post_init__(self) -> None:
        chances = self.chances
        if chances.shape != (len(self.segments), len(self.actions)) or not (
            np.all(chances >= 0) and np.all(np.abs(chances.sum(axis=1) - 1) <= SUM_TOLERANCE)
        ):
            raise InputError("Each segment of a policy needs a chance for each action, and 1 in all.")

    def __call__(self, state: Any, rng: Randomness = None, *, step: int | None = None) -> Any:
        running = np.cumsum(self.chances[self.segments.of(state)])
        return self.actions[
            int(np.searchsorted(running, running[-1] * np.random.default_rng(rng).random(), "right"))
        ]

    def episode(self, rng: Randomness = None) -> Actor:
        generator = np.random.default_rng(rng)
        return lambda state, paid=None: self(state, generator)

    def chances_for(self, state: Any) -> dict[Any, float]:
        """The chance of each action that may be drawn in a state, to be logged as its propensity."""
        chances = self.chances[self.segments.of(state)]
        return {self.actions[action]: float(chances[action]) for action in np.flatnonzero(chances).tolist()}

    @property
    def probabilities(self) -> Floats:
        raise InputError(
            "A policy by segments has no table of states. Call it on a state, see "
            "policy.chances_for(state), or list it with policy.to_frame()."
        )

    def to_frame(self) -> "pl.DataFrame":
        """Columns `segment`, `action` and `probability`."""
        import polars as pl

        segment, action = np.nonzero(self.chances)
        columns = {
            "segment": pl.Series(self.segments.described()).gather(segment),
            "action": self.actions.column().gather(action),
            "probability": self.chances[segment, action],
        }
        return pl.DataFrame(columns)

    def as_table(self, states: Labels, terminal: Mask) -> TablePolicy:
        """For these states, whose parts are the policy's columns."""
        segment = [
            0 if ended else self.segments.of(state) for state, ended in zip(states, terminal, strict=True)
        ]
        return TablePolicy.from_probabilities(self.chances[segment], states, self.actions, terminal)

    def listed(self) -> list[str]:
        """A line for each segment."""
        lines = []
        for conditions, chances in zip(self.segments.described(), self.chances, strict=True):
            used = np.flatnonzero(chances).tolist()
            draws = [
                f"{self.actions[at]}" + f" ({100 * chances[at]:.3g} %)" * (len(used) > 1) for at in used[:6]
            ]
            lines.append(f"  {conditions}: action {' or '.join(draws)}{' ...' * (len(used) > 6)}")
        return lines

    def __repr__(self) -> str:
        return f"Policy({len(self.segments):,} segments, {len(self.actions):,} actions)"
