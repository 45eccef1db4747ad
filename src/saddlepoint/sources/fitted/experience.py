"""What a run of the fitted method leaves for the next one."""

from dataclasses import dataclass

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.sources.simulator.open_check import OpenCheck
from saddlepoint.sources.transitions import Transitions


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedExperience(Transitions):
    """The steps that were kept, and what all steps have shown."""

    extremes: Floats  # (2, J) the least and the most that a step has paid, and 0
    checks: int  # policies checked so far, each of which has used up a part of the risk
    open_check: OpenCheck | None = None

    def __post_init__(self) -> None:
        if self.extremes.shape != (2, *self.rewards.shape[1:]) or self.checks < 0:
            raise InputError("The experience is damaged: its rewards do not fit its objectives.")
