"""Sets of models. None is an `MDP`, so no verb can mistake one for its nominal model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask, offsets, owners, sums_by
from saddlepoint.problems.criterion import Criterion, UnderCriterion
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs
from saddlepoint.problems.uncertain.unrolling import unrolled


@dataclass(frozen=True, eq=False, repr=False)
class ModelSet(UnderCriterion, ABC):
    """Models that share their states and actions. A case is an array that picks one of them."""

    kind: ClassVar[str]
    nominal: MDP  # a central case, or the first scenario

    @property
    def states(self) -> Labels:
        return self.nominal.states

    @property
    def actions(self) -> Labels:
        return self.nominal.actions

    @property
    def objectives(self) -> tuple[str, ...]:
        return self.nominal.objectives

    @property
    def criterion(self) -> Criterion:  # type: ignore[override]
        return self.nominal.criterion

    @property
    def start(self) -> Floats | None:
        return self.nominal.start

    @property
    def terminal(self) -> Mask:
        return self.nominal.terminal

    def including(self, names: Iterable[str]) -> Self:
        """As `MDP.including`, in every case."""
        return replace(self, nominal=self.nominal.including(names))

    @abstractmethod
    def unrolled(self) -> Self:
        """With any horizon as part of the state."""

    @abstractmethod
    def case_pairs(self, case: Floats) -> Pairs:
        """The dynamics in one case. Some probabilities may be 0."""

    def case(self, case: Floats) -> MDP:
        """One case as a plain model."""
        pairs = self.case_pairs(case)
        kept = pairs.probability > 0
        return self.nominal.changed(
            pairs=replace(
                pairs,
                first_outcome=offsets(kept)[pairs.first_outcome],
                successor=pairs.successor[kept],
                probability=pairs.probability[kept],
                outcome_rewards=None if pairs.outcome_rewards is None else pairs.outcome_rewards[:, kept],
            )
        )

    def covering(self) -> MDP:
        """A model with every outcome that any case has."""
        return self.nominal

    def ending(self, taken: Mask) -> Mask:
        """(S,) the states from which, in every case, a policy that takes these pairs may end."""
        ended = self.terminal.copy()
        while (more := self.forced_into(ended, taken) & ~ended).any():
            ended |= more
        return ended

    def forced_into(self, goal: Mask, taken: Mask) -> Mask:
        """(S,) where one step may lead into `goal`, whatever the case."""
        pairs = self.nominal.pairs
        return sums_by(pairs.state, taken * (pairs.transitions @ goal.astype(float))) > 0

    def __repr__(self) -> str:
        return repr(self.nominal).replace("MDP", type(self).__name__, 1)


@dataclass(frozen=True, eq=False, repr=False)
class _ByOutcome(ModelSet):
    """A case is (N,), a probability for each outcome of the nominal model."""

    @cached_property
    def pair(self) -> Indices:
        """(N,) the pair of each outcome."""
        return owners(self.nominal.pairs.first_outcome)

    def by_pair(self, amounts: np.ndarray) -> Floats:
        return sums_by(self.pair, amounts, len(self.nominal.pairs.action))

    def case_pairs(self, case: Floats) -> Pairs:
        pairs = replace(self.nominal.pairs, probability=case)
        if pairs.outcome_rewards is None:
            return pairs
        return replace(pairs, rewards=np.array([self.by_pair(case * paid) for paid in pairs.outcome_rewards]))


@dataclass(frozen=True, eq=False, repr=False)
class IntervalModel(_ByOutcome):
    """Each row of probabilities is anywhere within its bounds, at every step anew."""

    kind = "intervals"
    low: Floats  # (N,)
    high: Floats  # (N,)

    def unrolled(self) -> Self:
        low, high = (np.tile(each, self.criterion.stages or 1) for each in (self.low, self.high))
        return replace(self, nominal=unrolled(self.nominal), low=low, high=high)

    def forced_into(self, goal: Mask, taken: Mask) -> Mask:
        pairs = self.nominal.pairs
        inside = goal[pairs.successor]
        forced = (self.by_pair(self.low * inside) > 0) | (self.by_pair(self.high * ~inside) < 1 - 1e-14)
        return sums_by(pairs.state, forced & taken) > 0


@dataclass(frozen=True, eq=False, repr=False)
class CountModel(_ByOutcome):
    """Each row of probabilities has a Dirichlet posterior. The nominal model is its mean."""

    kind = "counts"
    counts: Floats  # (N,)
    prior: float
    assumed: tuple[str, ...] = ()  # what else a verdict rests on

    def unrolled(self) -> Self:
        """`counts` stay those of one step, since a draw holds at all of them."""
        return replace(self, nominal=unrolled(self.nominal))

    def draws(self, rng: np.random.Generator, number: int, columns: np.ndarray) -> Floats:
        """(number, C) from the posterior, for the `columns` (C,) of the counts, which are whole rows."""
        shape, first = (
            self.counts[columns] + self.prior,
            np.flatnonzero(np.diff(self.pair[columns], prepend=-1)),
        )
        lengths = np.diff(first, append=len(shape))
        if shape.min(initial=1) >= 0.1:
            drawn = rng.standard_gamma(shape, (number, len(shape)))
        else:  # In logarithms, or a whole row might underflow.
            logs = np.log(rng.standard_gamma(shape + 1, (number, len(shape))))
            logs -= rng.standard_exponential(logs.shape) / shape
            drawn = np.exp(logs - np.repeat(np.maximum.reduceat(logs, first, axis=1), lengths, axis=1))
        return drawn / np.repeat(np.add.reduceat(drawn, first, axis=1), lengths, axis=1)


@dataclass(frozen=True, eq=False, repr=False)
class ScenarioModel(ModelSet):
    """One of these is true throughout, and the policy cannot see which. A case is (1,), its number."""

    kind = "scenarios"
    scenarios: tuple[MDP, ...]
    names: tuple[str, ...]

    def including(self, names: Iterable[str]) -> Self:
        names = list(names)
        return self._of(tuple(each.including(names) for each in self.scenarios))

    def unrolled(self) -> Self:
        return self._of(tuple(map(unrolled, self.scenarios)))

    def _of(self, scenarios: tuple[MDP, ...]) -> Self:
        return replace(self, nominal=scenarios[0], scenarios=scenarios)

    def case_pairs(self, case: Floats) -> Pairs:
        return self.case(case).pairs

    def case(self, case: Floats) -> MDP:
        return self.scenarios[int(case[0])]

    def covering(self) -> MDP:
        count, first = len(self.scenarios), self.nominal
        mean: Any = sum(each.pairs.transitions for each in self.scenarios) / count
        moves = {"first_outcome": mean.indptr, "successor": mean.indices, "probability": mean.data}
        start = sum(each.needed_start for each in self.scenarios) / count
        return first.changed(pairs=replace(first.pairs, **moves, outcome_rewards=None), start=start)

    def ending(self, taken: Mask) -> Mask:
        return np.all([ModelSet.ending(self._of((each,)), taken) for each in self.scenarios], axis=0)


@dataclass(frozen=True, eq=False, repr=False)
class OpposedModel(ModelSet):
    """A Markov game for its first player. A case is (C,), the chance of each of the opponent's choices."""

    kind = "game"
    joint: MDP  # in which one player picks both actions
    own: Indices  # (joint pairs,) the first player's pair
    other: Indices  # (joint pairs,) the opponent's choice
    first_reply: Indices  # (S + 1,) state s has the opponent's choices from first_reply[s]
    reply_action: Indices  # (C,)
    reply_names: Labels

    @classmethod
    def of(cls, game: MarkovGame) -> "OpposedModel":
        (one, two), joint = game.choices, object.__new__(MDP)
        shared = {name: getattr(game, name) for name in ("states", "pairs", "start")}
        shared["objectives"] = game.objectives or ("player 1", "player 2")
        vars(joint).update(shared, actions=game.actions[0], criterion=game.criterion, groups={})
        blank = np.zeros(len(one.action) + 1, np.int32)
        outline = Pairs(one.first, one.action, blank, blank[:0], np.empty(0), np.zeros((1, len(one.action))))
        replies = (two.of_pair, two.first, two.action, game.actions[1])
        return cls(joint.changed(pairs=outline), joint, one.of_pair, *replies)._with(joint)

    def _with(self, joint: MDP) -> Self:
        """The nominal opponent picks uniformly."""
        changed, counts = replace(self, joint=joint), np.diff(self.first_reply)
        return replace(
            changed, nominal=joint.changed(pairs=changed.case_pairs(np.repeat(1 / counts, counts)))
        )

    def including(self, names: Iterable[str]) -> Self:
        return self._with(self.joint.including(names))

    def unrolled(self) -> Self:
        if (steps := self.criterion.stages) is None:
            return self._with(unrolled(self.joint))

        def tiled(numbers: Indices, stride: int) -> Indices:
            return np.append(numbers + stride * np.arange(steps)[:, None], steps * stride).astype(np.int32)

        return replace(
            self,
            nominal=unrolled(self.nominal),
            joint=unrolled(self.joint),
            own=tiled(self.own, len(self.nominal.pairs.action)),
            other=tiled(self.other, len(self.reply_action)),
            first_reply=offsets(np.append(np.tile(np.diff(self.first_reply), steps), 1)),
            reply_action=tiled(self.reply_action, 0),
        )

    def case_pairs(self, case: Floats) -> Pairs:
        joint, outline, chance = self.joint.pairs, self.nominal.pairs, case[self.other]
        lengths = np.diff(joint.first_outcome)
        return Pairs(
            outline.first_pair,
            outline.action,
            offsets(np.bincount(self.own, lengths).astype(np.int32)),
            joint.successor,
            joint.probability * np.repeat(chance, lengths),
            np.array([sums_by(self.own, chance * paid) for paid in joint.rewards]),
            joint.outcome_rewards,
        )

    def forced_into(self, goal: Mask, taken: Mask) -> Mask:
        entering = sums_by(self.other, taken[self.own] * (self.joint.pairs.transitions @ goal.astype(float)))
        return np.minimum.reduceat(entering, self.first_reply[:-1]) > 0


def as_set(problem: Any) -> ModelSet | None:
    """A set of models itself, or a game as its first player sees it if it names that player's objectives."""
    if isinstance(problem, MarkovGame) and problem.objectives:
        return OpposedModel.of(problem)
    return problem if isinstance(problem, ModelSet) else None


M = TypeVar("M", bound=ModelSet)


def posed(models: M, names: Iterable[str]) -> M:
    """`models` with the objectives that `names` add, or an `InputError` if their totals may not exist."""
    models = models.including(names)
    for model in models.scenarios if isinstance(models, ScenarioModel) else [models.nominal]:
        model.require_steps("An uncertain model")
        start = model.needed_start
        if model.average:
            raise InputError(
                "Long-run averages are not available under uncertainty. Use a discount near 1 with per_step."
            )
        if model.final is not None and model.final[:, model.terminal & (start > 0)].any():
            raise InputError("Under uncertainty, the start cannot be a terminal state that pays. Move it.")
    if models.criterion.kind == "total":
        ending = models.ending(np.ones(len(models.nominal.pairs.action), np.bool_))
        if not ending.all():
            raise InputError(
                f"At discount 1, episodes from state {quoted(models.states[int(ending.argmin())])} never end "
                "in some case, whatever the policy. Name it in `terminal`, or give a horizon or a discount "
                "below 1."
            )
    return models
