"""A check that lacked a range, kept so that a resumed run can settle it."""

from dataclasses import dataclass

from saddlepoint.policies.policy import Policy
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import Goal
from saddlepoint.sources.confidence import STAKES
from saddlepoint.sources.simulator.evidence import Evidence


@dataclass(frozen=True, eq=False)
class OpenCheck:
    goal: Goal
    criterion: Criterion  # with the limit that its episodes ran to
    policy: Policy
    evidence: Evidence
    share: float  # of 1 - confidence, which a resumed run may change
    spliced: bool  # its episodes rest on the assumption "markov"

    def __post_init__(self) -> None:
        favoured = self.evidence.favoured
        if favoured is not None and not (
            favoured.shape == (len(self.goal.targets),) and all(0 <= each < STAKES for each in favoured)
        ):
            raise InputError("The experience is damaged: its check's stakes do not fit the targets.")
