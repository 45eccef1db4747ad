"""A check that lacked a range or more episodes, kept so that a resumed run can settle it."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import Goal
from saddlepoint.sources.confidence import STAKES
from saddlepoint.sources.ranges import Ranges
from saddlepoint.sources.simulator.evidence import Evidence


@dataclass(frozen=True, eq=False)
class OpenCheck:
    goal: Goal
    criterion: Criterion  # with the limit that its episodes ran to
    policy: Policy
    evidence: Evidence
    share: float  # of 1 - confidence, which a resumed run may change
    spliced: bool  # its episodes rest on the assumption "markov"
    length: int  # the most steps that an episode is followed for, however few a resumed run is given
    ends: Floats  # (2, 2, J) the ranges that it was last judged by: of a step, and of a total
    form: str | None = None  # that its policy was asked to have

    def __post_init__(self) -> None:
        favoured = self.evidence.favoured
        if favoured is not None and not (
            favoured.shape == (len(self.goal.targets),) and all(0 <= each < STAKES for each in favoured)
        ):
            raise InputError("The experience is damaged: its check's stakes do not fit the targets.")
        if self.length < 1 or self.ends.shape != (2, 2, len(self.evidence.means)):
            raise InputError("The experience is damaged: its check's ranges or length do not fit it.")

    def was_judged_otherwise(self, ranges: Ranges) -> bool:
        """Whether some end that gives a bound now has given another before."""
        ends = ends_of(ranges)
        both = np.isfinite(ends).any(axis=0) & np.isfinite(self.ends).any(axis=0)
        return bool((both & ~np.isclose(ends, self.ends, rtol=1e-5, atol=0)).any())


def ends_of(ranges: Ranges) -> Floats:
    return np.array([ranges.lasting, ranges.totals])
