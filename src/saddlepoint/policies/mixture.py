"""A mixture of whole policies, of which one is drawn at the start of each episode."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from saddlepoint.policies.policy import Actor, Policy, Randomness
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.input.rows import SUM_TOLERANCE

if TYPE_CHECKING:
    import polars as pl

NO_TABLE = (
    "A policy for continuous states has no table of probabilities. "
    "Run it with policy.episode(rng), or list it with policy.to_frame()."
)


@dataclass(frozen=True, eq=False, repr=False)
class MixturePolicy(Policy):
    """Its values hold only if one member is followed for a whole episode, so `episode` alone runs it."""

    members: tuple[Policy, ...]
    shares: Floats  # (members,) the chance that each is drawn

    def __post_init__(self) -> None:
        shares = self.shares
        if (
            shares.shape != (len(self.members),)
            or not abs(shares.sum() - 1) <= SUM_TOLERANCE
            or min(shares) < 0
        ):
            raise InputError("A mixture needs a share for each member: none negative, and 1 in all.")

    @classmethod
    def of(cls, policy: Policy) -> "MixturePolicy":
        """A mixture as it is, and any other policy as a mixture of one."""
        return policy if isinstance(policy, cls) else cls((policy,), np.ones(1))

    def __call__(self, state: Any, rng: Randomness = None, *, step: int | None = None) -> Any:
        # Refused with one member too, so that code which works today works after learning again.
        raise InputError(
            "This policy draws one of its members for a whole episode, so it cannot be called step by step. "
            "After each reset, take `act = policy.episode(rng)`, and then call `act(observation)`."
        )

    def episode(self, rng: Randomness = None) -> Actor:
        generator = np.random.default_rng(rng)
        member = np.searchsorted(np.cumsum(self.shares)[:-1], generator.random(), side="right")
        return self.members[member].episode(generator)

    @property
    def probabilities(self) -> Floats:
        raise InputError(
            "A mixture has no one table of probabilities. Run it with policy.episode(rng), or see "
            "policy.members and policy.shares."
        )

    def to_frame(self) -> "pl.DataFrame":
        """The members' tables one below the other, after the columns `member` and `share`."""
        import polars as pl

        return pl.concat(
            member.to_frame().select(pl.lit(number).alias("member"), pl.lit(share).alias("share"), pl.all())
            for number, (member, share) in enumerate(zip(self.members, self.shares.tolist(), strict=True))
        )

    def __repr__(self) -> str:
        shares = ", ".join(f"{share:.1%}" for share in self.shares)
        return f"Policy(one member is drawn for each episode, with chances {shares})"


@dataclass(frozen=True, eq=False)
class FunctionPolicy(Policy):
    """A function from observations to actions, from a user's own learner. It is code, so it is not saved."""

    function: Callable[[Any], Any]

    def __call__(self, state: Any, rng: Randomness = None, *, step: int | None = None) -> Any:
        return self.function(state)

    def episode(self, rng: Randomness = None) -> Actor:
        return lambda state, paid=None: self.function(state)

    @property
    def probabilities(self) -> Floats:
        raise InputError(NO_TABLE)

    def to_frame(self) -> "pl.DataFrame":
        raise InputError("A policy from your own learner is a function, and cannot be listed as a table.")
