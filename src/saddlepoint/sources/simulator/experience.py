"""What a run in a simulator leaves for the next one. It holds no goal and no discount."""

from dataclasses import dataclass

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.labels import Labels
from saddlepoint.sources.counts import Observations
from saddlepoint.sources.simulator.open_check import OpenCheck


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Experience(Observations):
    objectives: tuple[str, ...]
    extremes: Floats  # (2, J) the least and the most that a step has paid, and 0
    steps: int = 0
    checks: int = 0  # policies checked so far, each of which has used up a part of the risk
    open_check: OpenCheck | None = None
    contradiction: str | None = None  # how episodes have contradicted the assumption "markov"

    def __post_init__(self) -> None:
        super().__post_init__()
        widths = {len(self.objectives), len(self.counts.means)}
        if {self.extremes.shape} != {(2, each) for each in widths} or min(self.steps, self.checks) < 0:
            raise InputError("The experience is damaged: its rewards do not fit its objectives.")

    @property
    def states(self) -> Labels:
        return self.index.states

    def __repr__(self) -> str:
        return f"Experience({self.steps:,} steps, {len(self.counts.count):,} transitions)"
