"""What a verdict under uncertainty says about the cases."""

from dataclasses import dataclass, field

from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Cases:
    """A case is a probability for each outcome, the opponent's probabilities, or a scenario's number."""

    kind: str  # "intervals", "scenarios", "game" or "counts"
    worst: dict[str, Floats] = field(default_factory=dict)  # by quantity, the case that gives its value
    scenarios: dict[str, str] = field(default_factory=dict)  # the same by the scenario's name
    replies: dict[str, Policy] = field(default_factory=dict)  # the same as the opponent's policy
    witness: Floats | None = None  # the case on which the certificate bounds every policy
    refuting: str | None = None  # its name, if it is a scenario
    beliefs: int | None = None  # or it does so on the mix of all scenarios, with at most so many beliefs
    weights: Floats | None = None  # (cases, 1 + m) the certificate's, on the objective and on each target
    # For counts: the share of fresh draws in which the targets held, or if infeasible, in which they might.
    share: float | None = None
    draws: int = 0
    prior: float | None = None
