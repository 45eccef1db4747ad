"""A game of two players who each choose once."""

import numbers
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, as_floats
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.input.labelled import Axis, aligned
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import LARGEST_REWARD

PLAYERS = ("Player 1", "Player 2")

_LEAST_SPREAD = 1e-3  # as a share of the payoffs' size; below it, rounding them blurs their differences


@dataclass(frozen=True, eq=False, init=False, repr=False)
class MatrixGame:
    """Payoffs that were validated once and never change.

    `A` (m, n) pays the player who picks the row, and `B` (m, n) the one who picks the column. Both maximise.
    Without `B` the game is zero-sum. Integers, `Fraction`s and `Decimal`s are kept exactly.
    `action_names` holds the names of the rows and the names of the columns.
    """

    A: Floats
    B: Floats
    actions: tuple[Labels, Labels]
    players: tuple[str, str]
    title: str
    given: tuple[np.ndarray, np.ndarray | None]  # A and B, as exact numbers where they came as such
    shifted: tuple[Floats, Floats]  # A and B less `offsets`, which were taken off before rounding
    offsets: tuple[float, float]  # 0, unless floats cannot hold the differences between exact payoffs

    def __init__(
        self,
        A: Any,
        B: Any = None,
        *,
        action_names: tuple[Iterable[Any] | None, Iterable[Any] | None] | None = None,
        player_names: tuple[str, str] = PLAYERS,
        title: str = "",
    ) -> None:
        if hasattr(A, "iloc") or hasattr(B, "iloc"):
            given = _one_each((None, None) if action_names is None else action_names, "action_names")
            rows, columns = (list(each) if isinstance(each, Iterator) else each for each in given)
            action_names, axes = (rows, columns), (Axis(rows), Axis(columns))
            A, B = aligned(A, *axes), aligned(B, *axes)
        fields = vars(self)
        fields["A"], first = _checked(A, "A")
        shifted, offset = _shifted(self.A, first)
        if B is None:
            fields["B"], second = _negated(self.A), None
            other_shifted, other_offset = self.B if shifted is self.A else _negated(shifted), 0.0 - offset
        else:
            fields["B"], second = _checked(B, "B")
            other_shifted, other_offset = _shifted(self.B, second)
            if second.shape != first.shape:
                raise InputError(
                    f"A has shape {first.shape} but B has shape {second.shape}. "
                    "In both, rows are the first player's actions and columns the second's."
                )
        if action_names is None:
            actions = _numbered(*first.shape)
        else:
            rows, columns = _one_each(action_names, "action_names")
            actions = (
                Labels.checked(rows, first.shape[0], "row"),
                Labels.checked(columns, first.shape[1], "column"),
            )
        if player_names is not PLAYERS:
            one, other = _one_each(player_names, "player_names")
            player_names = (str(one), str(other))
        fields.update(actions=actions, players=player_names, title=str(title), given=(first, second))
        fields.update(shifted=(shifted, other_shifted), offsets=(offset, other_offset))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.A.shape

    @property
    def zero_sum(self) -> bool:
        if self.given[1] is None:
            return True
        return np.array_equal(self.A, -self.B) and np.array_equal(self.shifted[0], -self.shifted[1])

    def __repr__(self) -> str:
        title = f"{self.title!r}, " if self.title else ""
        kind = "zero-sum" if self.zero_sum else "general-sum"
        return f"MatrixGame({title}{self.shape[0]:,} by {self.shape[1]:,}, {kind})"


@lru_cache(maxsize=64)
def _numbered(rows: int, columns: int) -> tuple[Labels, Labels]:
    return Labels(range(rows), "row"), Labels(range(columns), "column")


def _one_each(pair: Any, what: str) -> tuple[Any, Any]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError(f"{what} must be a pair, with one entry for each player.")
    return pair[0], pair[1]


def _negated(payoffs: Floats) -> Floats:
    negated = 0.0 - payoffs
    negated.setflags(write=False)
    return negated


def _shifted(floats: Floats, given: np.ndarray) -> tuple[Floats, float]:
    """The payoffs less an offset, and that offset: the first payoff if they are exact and close, else 0."""
    size = abs(floats.item(0))
    may_be_rounded = given.dtype.kind == "O" or (given.dtype.kind in "iu" and size >= 2**52)
    if not may_be_rounded or np.ptp(floats) >= _LEAST_SPREAD * size:
        return floats, 0.0
    exact = [Fraction(each.item() if isinstance(each, np.generic) else each) for each in given.flat]
    shifted = np.array([float(each - exact[0]) for each in exact]).reshape(floats.shape)
    shifted.setflags(write=False)
    return shifted, floats.item(0)


def _checked(payoffs: Any, name: str) -> tuple[Floats, np.ndarray]:
    """Read-only copies of one player's payoffs: as floats, and as given."""
    if isinstance(payoffs, np.ma.MaskedArray) and np.ma.is_masked(payoffs):
        raise InputError(f"The payoffs {name} have masked entries. Fill them in, or leave those actions out.")
    try:
        given = np.array(payoffs, order="C")
    except ValueError:
        raise InputError(f"The payoffs {name} are ragged: give rows of numbers, all of one length.") from None
    if given.ndim != 2 or not given.size:
        advice = " Only two players are supported: pass one matrix for each." if given.ndim > 2 else ""
        raise InputError(
            f"The payoffs {name} must be a matrix with at least one row and one column, "
            f"not of shape {given.shape}.{advice}"
        )
    if given.dtype.kind not in "fiub":
        cells = np.array(payoffs, dtype=object)  # NumPy turns the numbers beside a text into text.
        for kind in dict.fromkeys(kinds := list(map(type, cells.flat))):
            if not issubclass(kind, float | np.floating | numbers.Rational | Decimal):
                row, column = divmod(kinds.index(kind), cells.shape[1])
                raise InputError(
                    f"{name}[{row}, {column}] is {quoted(cells[row, column])}, not a real number."
                )
    floats = given if given.dtype == np.float64 else as_floats(given, f"The payoffs {name}")
    sizes = np.abs(floats)
    if not sizes.item(worst := sizes.argmax()) <= LARGEST_REWARD:  # argmax finds a NaN first
        row, column = divmod(int(worst), floats.shape[1])
        raise InputError(
            f"{name}[{row}, {column}] is {floats[row, column]}. "
            f"Payoffs must be finite and at most {LARGEST_REWARD:g} in size."
        )
    given.setflags(write=False)
    floats.setflags(write=False)
    return floats, given
