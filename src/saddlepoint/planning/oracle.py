"""What the target game asks of a planner or learner."""

from dataclasses import dataclass
from typing import Any, Protocol

from saddlepoint.problems.arrays import Floats


@dataclass(frozen=True, eq=False)
class Response:
    """A policy that is good for some weights on the objectives."""

    policy: Any  # in whatever form the oracle keeps its policies
    values: Floats  # (J,) its expected total on every objective, from the start
    bound: float | None = None  # no policy earns more of the weighted reward; None if that is not known
    potential: Floats | None = None  # the value function that proves the bound
    ray: bool = False  # `values` are those of a loop, which a policy can add any number of times
    weights: Floats | None = None  # what it answered; filled in by the game


class Oracle(Protocol):
    """An oracle may also have `good_response`, a cheaper answer of the same form whose bound may be weak."""

    def best_response(self, weights: Floats, accuracy: float) -> Response:
        """A policy whose total of `weights @ rewards` is within about `accuracy` of the best."""
