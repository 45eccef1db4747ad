"""A decision tree on the parts of a state, as data that can be printed, saved and exported."""

import math
import numbers
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.wording import printable

# A formula's value is raised by this share of the actions' spacing, so that halves round up in any
# arithmetic.
NUDGE = 1e-7
_NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?")

Columns = Sequence[np.ndarray]  # (n,) for each part


@dataclass(frozen=True)
class Leaf:
    action: int


@dataclass(frozen=True)
class Formula:
    """The action whose number is nearest to a linear function of the parts."""

    constant: float
    coefficients: tuple[float, ...]


@dataclass(frozen=True)
class AtMost:
    coefficients: tuple[float, ...]
    threshold: float

    def holds(self, columns: Columns) -> Mask:
        return weighted_sum(self.coefficients, columns) <= self.threshold

    def text(self, names: Sequence[str]) -> str:
        """For a person, and also Python and SQL."""
        return f"{linear_text(self.coefficients, names)} <= {exact_text(self.threshold)}"


@dataclass(frozen=True)
class Equals:
    part: int
    text: str

    def holds(self, columns: Columns) -> Mask:
        return np.equal(columns[self.part], np.array(self.text, dtype=object))


@dataclass(frozen=True)
class Split:
    test: AtMost | Equals
    yes: "Node"
    no: "Node"


Node = Leaf | Formula | Split


def weighted_sum(coefficients: Sequence[float], columns: Columns, constant: float = 0.0) -> Floats:
    """Term by term from the left, as exported code adds them."""
    terms = (weight * column for weight, column in zip(coefficients, columns, strict=True) if weight)
    return sum(terms, np.full(len(columns[0]), constant))


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in (node.yes, node.no) if isinstance(node, Split) else ():
        yield from walk(child)


def count_leaves(node: Node) -> int:
    return count_leaves(node.yes) + count_leaves(node.no) if isinstance(node, Split) else 1


def _shortened(node: Any) -> Any:
    if isinstance(node, Split):
        return Split(*map(_shortened, (node.test, node.yes, node.no)))
    return replace(node, coefficients=node.coefficients[:-1]) if isinstance(node, AtMost | Formula) else node


def amounts_of(actions: Labels) -> Floats | None:
    """(A,) the actions as numbers, if that is what they are. A table holds them as text, such as "3"."""
    amounts = [
        float(each) if isinstance(each, str) and _NUMERAL.fullmatch(each) else each for each in actions
    ]
    real = all(
        isinstance(each, numbers.Real) and type(each) is not bool and math.isfinite(each) for each in amounts
    )
    return np.array(amounts, dtype=np.float64) if real and len(set(amounts)) == len(amounts) else None


def nearest_available(available: Mask, actions: Labels) -> np.ndarray:
    """(n, A) each action, or the nearest available one: by number or else position, the lower of two."""
    amounts = amounts_of(actions)
    amounts = np.arange(float(len(actions))) if amounts is None else amounts
    order, nearest = (
        np.argsort(amounts),
        np.tile(np.arange(len(actions), dtype=np.int32), (len(available), 1)),
    )
    for action in np.flatnonzero(~available.all(axis=0)):
        lacking = ~available[:, action]
        distance = np.where(available[lacking][:, order], np.abs(amounts[order] - amounts[action]), np.inf)
        nearest[lacking, action] = order[distance.argmin(axis=1)]
    return nearest


def linear_text(coefficients: Sequence[float], names: Sequence[str], constant: float = 0.0) -> str:
    """Such as "17.5 - 0.5 * stock + due", which is also Python and SQL."""
    text = exact_text(constant) if constant or not any(coefficients) else ""
    for weight, name in zip(coefficients, names, strict=True):
        if weight:
            sign = (" - " if weight < 0 else " + ") if text else "-" * (weight < 0)
            text += sign + (name if abs(weight) == 1 else f"{exact_text(abs(weight))} * {name}")
    return text


def exact_text(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


@dataclass(frozen=True, eq=False)
class DecisionTree:
    parts: tuple[str, ...]  # of the state; if `timed`, the step follows them
    actions: Labels
    root: Node
    timed: bool = False
    by_name: bool = False  # the one part is the state's name

    def __post_init__(self) -> None:
        if not all(map(self._fits, walk(self.root))):
            raise InputError("The nodes of this tree do not fit its parts and actions.")

    def _fits(self, node: Node) -> bool:
        if isinstance(node, Leaf):
            return 0 <= node.action < len(self.actions)
        own = node.test if isinstance(node, Split) else node
        if isinstance(own, Equals):
            return 0 <= own.part < len(self.parts)
        return len(own.coefficients) == len(self.names) and (own is not node or self._amounts is not None)

    @property
    def names(self) -> tuple[str, ...]:
        return self.parts + ("step",) * self.timed

    @property
    def leaves(self) -> int:
        return count_leaves(self.root)

    @cached_property
    def _amounts(self) -> Floats | None:
        return amounts_of(self.actions)

    @cached_property
    def scale(self) -> tuple[np.ndarray, Floats]:
        """The actions in rising order, and the values of a formula from which each but the first is taken."""
        assert self._amounts is not None
        order = np.argsort(self._amounts)
        rising = self._amounts[order]
        return order, rising[:-1] + (0.5 - NUDGE) * np.diff(rising)

    def choose(self, columns: Columns, node: Node | None = None) -> np.ndarray:
        """(n,) the number of each action, available or not. Text parts are arrays of objects."""
        node = node or self.root
        if isinstance(node, Leaf):
            return np.full(len(columns[0]), node.action)
        if isinstance(node, Formula):
            order, edges = self.scale
            return order[
                np.searchsorted(edges, weighted_sum(node.coefficients, columns, node.constant), "right")
            ]
        return np.where(
            node.test.holds(columns), self.choose(columns, node.yes), self.choose(columns, node.no)
        )

    def without_idle_formulas(self, columns: Columns) -> "DecisionTree":
        """The same in these states, with a plain action for each formula that gives only one in its leaf."""

        def plain(node: Node, here: Mask) -> Node:
            if isinstance(node, Split):
                holds = node.test.holds(columns)
                return Split(node.test, plain(node.yes, here & holds), plain(node.no, here & ~holds))
            taken = np.unique(self.choose(columns, node)[here])
            return Leaf(int(taken[0])) if len(taken) == 1 else node

        return replace(self, root=plain(self.root, np.ones(len(columns[0]), np.bool_)))

    def without_idle_step(self) -> "DecisionTree":
        """The same, but not `timed` if nothing in it looks at the step."""
        linear = (each.test if isinstance(each, Split) else each for each in walk(self.root))
        if not self.timed or any(
            each.coefficients[-1] for each in linear if isinstance(each, AtMost | Formula)
        ):
            return self
        return replace(self, root=_shortened(self.root), timed=False)

    def columns_of(self, parts: Sequence[Any]) -> Columns:
        """For one state."""
        return [
            np.array([each], float) if isinstance(each, numbers.Real) else np.array([str(each)], object)
            for each in parts
        ]

    def lines(self, node: Node | None = None, opening: str = "if") -> list[str]:
        """The tree for a person to read."""
        node, names = node or self.root, list(map(printable, self.names))
        if isinstance(node, Leaf):
            return [f"action {printable(self.actions[node.action])}"]
        if isinstance(node, Formula):
            return [f"action nearest to {linear_text(node.coefficients, names, node.constant)}"]
        if isinstance(test := node.test, Equals):
            asked = f'{names[test.part]} is "{printable(test.text)}"'
        else:
            asked = test.text(names)
        lines = [f"{opening} {asked}:", *("    " + line for line in self.lines(node.yes))]
        if isinstance(node.no, Split):
            return lines + self.lines(node.no, "else if")
        return [*lines, "else:", *("    " + line for line in self.lines(node.no))]

    def __str__(self) -> str:
        return "\n".join(self.lines())
