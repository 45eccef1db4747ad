"""Where states cannot be listed, a mixture stays one: a member is drawn for each episode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.targets.choosers import GameChooser
from saddlepoint.targets.play import Outcome

M = TypeVar("M")


@dataclass(frozen=True, eq=False)
class Members(Generic[M]):
    members: Sequence[M]
    shares: Floats
    totals: Floats  # (J,) as estimated


class MixtureChooser(GameChooser[Members[M], M]):
    def realise(self, goal: LinearGoal, outcome: Outcome[M]) -> Members[M]:
        shares, responses = zip(*outcome.members, strict=True)
        return Members([each.policy for each in responses], np.array(shares), outcome.mixture.totals)
