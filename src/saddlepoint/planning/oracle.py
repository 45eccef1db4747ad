"""What the target game asks of a planner or learner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from saddlepoint.problems.arrays import Floats

P = TypeVar("P", covariant=True)  # the form in which an oracle keeps its policies

# As an accuracy: all that rounding leaves, without turning to a dearer method for more.
TO_ROUNDING = 1e-300


@dataclass(frozen=True, eq=False)
class Response(Generic[P]):
    """A policy that is good for some weights on the objectives."""

    policy: P
    values: Floats  # (J,) its expected total on every objective, from the start
    bound: float | None = None  # no policy earns more of the weighted reward; None if that is not known
    potential: Floats | None = None  # the value function that proves the bound
    ray: bool = False  # `values` are those of a loop, which a policy can add any number of times
    weights: Floats | None = None  # what it answered; filled in by the game
    collected: Floats | None = None  # (J,) its totals of absolute rewards, where rewards have both signs

    @property
    def absolute(self) -> Floats:
        return abs(self.values) if self.collected is None else self.collected


class Oracle(Protocol[P]):
    inexact_pricing: bool = False  # answers that need not prove their bound are much cheaper
    few_targets: int = 0  # up to this many, the master's own multipliers are the best questions all the same

    def best_response(self, weights: Floats, accuracy: float, proving: bool = True) -> Response[P]:
        """A policy whose total of `weights @ rewards` is within about `accuracy` of the best.

        Unless `proving`, its bound may be weak, though never false. Where the size of the total is not yet
        known, a negative `accuracy` is the share of it that may be lacking.
        """

    def deferring_potential(
        self, weights: Floats, accuracy: float, proving: bool
    ) -> tuple[Response[P], Callable[[], Floats | None]]:
        """A best response that may lack its potential, and the way to get that if its bound is the best."""
        response = self.best_response(weights, accuracy, proving)
        return response, lambda: response.potential
