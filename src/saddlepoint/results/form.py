"""What a result knows of the form that its policy was asked to have."""

from dataclasses import dataclass
from typing import Literal

from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.errors import InputError


@dataclass(frozen=True, eq=False)
class BranchEnd:
    """A certificate for the deterministic policies at one end of a branch and bound."""

    refuted: bool  # none of them meets the targets; otherwise none beats the objective by more than the gap
    weights: Floats  # (m,) of the goal's targets, in order
    values: Floats | None = (
        None  # as in a `Certificate`; None if none of them is sure to end, or over a horizon
    )
    ranks: Indices | None = None
    denominator: str | None = None  # as in a `Certificate`: they meet the targets only where this is 0


@dataclass(frozen=True, eq=False)
class Rung:
    """The best tree found with so many leaves."""

    leaves: int
    values: dict[str, float]
    met: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class FormEvidence:
    kind: Literal["deterministic", "tree", "rule"]
    ideal: float | None = None  # the objective of the best policy of any form
    limit: float | None = None  # no deterministic policy that meets the targets does better on the objective
    ladder: tuple[Rung, ...] = ()  # what more leaves buy
    tried: int = 0  # settings of a rule's parameters
    exhaustive: bool = False  # those were all that the rule lists
    # (n, 2) each branch before its children: the row and the action that it splits on, or -1 at an end.
    # The first child takes that action there, and the second does not.
    splits: Indices | None = None
    ends: tuple[BranchEnd, ...] = ()  # for the ends of `splits`, in order
    tables: Indices | None = None  # (n, rows) the actions of every listed setting, if all miss the targets

    def __post_init__(self) -> None:
        if self.splits is not None and self.splits.shape[1:] != (2,):
            raise InputError("Each split of a branch and bound is a row and an action.")

    @property
    def refutes(self) -> bool:
        """Whether an "infeasible" speaks of this form alone."""
        return bool(self.ends) or self.tables is not None
