"""How rewards add up: discounted, over a horizon, until the episode ends, or as a long-run average."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError, number_between, whole_number
from saddlepoint.problems.limits import within_limit


@dataclass(frozen=True)
class Criterion:
    """It owns the units of values, the clock, and what remains of an episode."""

    discount: float = 1.0
    horizon: int | None = None  # totals run to this many steps
    average: bool = False
    # The states are (step, state) and are terminal at the horizon, so nothing else need count the steps.
    clocked: bool = field(default=False, compare=False)
    duration: str | None = None  # in a result: the objective that averages and the discount are per unit of

    @classmethod
    def checked(cls, discount: Any, horizon: Any = None, average: Any = False) -> "Criterion":
        """From a user's keywords. With a horizon or averages, the discount defaults to 1."""
        if horizon is not None:
            within_limit("steps in a horizon", horizon := whole_number(horizon, "horizon"))
        if horizon is not None and average:
            raise InputError("Give a horizon or average=True, not both.")
        if discount is None and horizon is None and not average:
            raise InputError(
                "A discount is needed: below 1, such as 0.99, or 1 for totals until the episode ends."
            )
        discount = 1.0 if discount is None else number_between(discount, "discount", 0, 1)
        if average and discount != 1:
            raise InputError(f"Long-run averages are not discounted: leave out the discount of {discount:g}.")
        return cls(discount, horizon, bool(average))

    @property
    def stages(self) -> int | None:
        """For how many steps a policy needs a table of its own, if it has to count them."""
        return None if self.clocked else self.horizon

    @property
    def kind(self) -> Literal["horizon", "average", "total", "discounted"]:
        """Which Bellman equation a model's states obey."""
        if self.stages or self.average:
            return "average" if self.average else "horizon"
        return "total" if self.discount == 1 else "discounted"

    def until(self, limit: int | None) -> "Criterion":
        """With totals that run to no more than `limit` steps."""
        if limit is None or (self.horizon is not None and self.horizon <= limit):
            return self
        return replace(self, horizon=limit, clocked=False)

    def unit(self, per_step: bool) -> float:
        """What a total is multiplied by to be in the user's units."""
        if not per_step or self.average:
            return 1.0
        if self.horizon is None and self.discount == 1:
            raise InputError("per_step needs a discount below 1 or a horizon: episodes here vary in length.")
        return 1 - self.discount if self.horizon is None else 1 / float(self.remaining(0))

    def remaining(self, steps: int | np.ndarray) -> Floats:
        """The discounted number of steps that an episode may still take after `steps`."""
        steps, end = np.asarray(steps), math.inf if self.horizon is None else self.horizon
        if self.discount == 1:
            return end - steps.astype(np.float64)
        return (self.discount**steps - self.discount**end) / (1 - self.discount)

    def steps_until(self, weight: float) -> float:
        """After how many steps a reward counts no more than `weight`, or not at all. It may be infinite."""
        fading = math.inf if self.discount == 1 else 1
        if 0 < self.discount < 1:
            fading = math.ceil(math.log(weight, self.discount))
        return min(fading, self.horizon or math.inf)

    def describe(self, per_step: bool = False) -> str:
        """What values are, as in "expected totals at discount 0.9"."""
        per = "step" if self.duration is None else f"unit of {self.duration}"
        if self.average:
            return f"long-run averages per {per}"
        words = ["expected rates per step" if per_step else "expected totals"]
        if self.horizon or self.discount == 1:
            words.append(
                f"over {self.horizon:,} step{'s' * (self.horizon != 1)}"
                if self.horizon
                else "until the episode ends"
            )
        fading = f"at discount {self.discount:.12g}" + f" per {per}" * (self.duration is not None)
        return " ".join(words + [fading] * (self.discount < 1))


class UnderCriterion:
    """Gives a model or a result the keywords of its criterion as attributes."""

    criterion: Criterion

    @property
    def discount(self) -> float:
        return self.criterion.discount

    @property
    def horizon(self) -> int | None:
        return self.criterion.horizon

    @property
    def average(self) -> bool:
        return self.criterion.average
