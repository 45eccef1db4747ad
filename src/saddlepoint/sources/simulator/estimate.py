"""The model that a simulator's counts suggest, and its policies in the simulator's own terms."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from saddlepoint.policies.policy import TablePolicy
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, offsets, owners
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.sources.estimated_model import EstimatedModel
from saddlepoint.sources.simulator.sampler import Sampler
from saddlepoint.targets.choosers import PlannerChooser
from saddlepoint.targets.play import Outcome

# Where outcomes are random, a policy keeps to pairs that were tried this often, if a state has any.
_TRUSTED = 10


class SimulatorModel(EstimatedModel):
    def __init__(self, sampler: Sampler) -> None:
        self.seen = sampler.memory.experience
        super().__init__(self.seen)
        self._sampler = sampler

    @cached_property
    def trusted(self) -> Mask:
        """(L + 1,) the pairs that a policy may rely on; in each state at least the one tried most."""
        most = np.maximum.reduceat(self.tries, self.pairs.first_pair[:-1])[self.pairs.state]
        return self.tries >= np.minimum(most, 1 if self.noiseless else _TRUSTED)

    def named(self, criterion: Criterion, kept: Mask) -> MDP:
        """An `mdp` with the simulator's names for the objectives."""
        return self.mdp(criterion, kept).changed(objectives=self._sampler.objectives)

    def policy(self, strategy: Strategy) -> TablePolicy:
        """A strategy on this estimate's pairs, for the simulator."""
        return self.table(strategy.first_entry, self.pairs.action[strategy.pair], strategy.probability)

    def table(self, first_entry: np.ndarray, action: np.ndarray, probability: Floats) -> TablePolicy:
        """The entries of a policy on an `mdp`, without the state that it adds."""
        index, source, width = self.index, self._sampler.model, self.pairs.n_states
        steps, kept = (len(first_entry) - 1) // width, owners(first_entry) % width < width - 1
        return TablePolicy(
            index.states,
            index.actions[0],
            offsets(np.diff(first_entry).reshape(steps, width)[:, :-1].ravel()),
            action[kept],
            probability[kept],
            source.terminal if source else np.zeros(width - 1, dtype=np.bool_),
            steps if steps > 1 or self._sampler.rules.own.stages else None,
            # An unseen state most likely offers the action that most states offer.
            None if source else int(np.bincount(index.action, minlength=1).argmax()),
            self._sampler.rules.own.clocked,
        )


@dataclass(frozen=True, eq=False)
class Proposal:
    """A strategy on `model`, which is a part of the estimate."""

    estimate: SimulatorModel
    model: MDP
    strategy: Strategy
    totals: Floats  # (J,) as estimated

    @cached_property
    def table(self) -> TablePolicy:
        strategy = self.strategy
        return self.estimate.table(
            strategy.first_entry, self.model.pairs.action[strategy.pair], strategy.probability
        )


def in_own_order(policy: TablePolicy, sampler: Sampler) -> TablePolicy:
    """For `Discrete` observations, the policy with a row for each of them in order."""
    numbers = range(0) if isinstance(sampler.source, MDP) or policy.horizon else sampler.source.numbers
    if policy.unseen_action is None:  # A tree or a rule has its own answer for the others.
        return policy
    if not 0 < len(numbers) <= max(100 * len(policy.states), 100_000) or not all(
        type(each) is int and each in numbers for each in policy.states
    ):
        return policy
    place = np.array(policy.states.items, dtype=np.int64) - numbers.start
    default = np.full(len(numbers), policy.unseen_action, dtype=np.int32)
    table = Strategy.from_flows(place[owners(policy.first_entry)], policy.action, policy.probability, default)
    return replace(
        policy,
        states=Labels(numbers, "state"),
        first_entry=table.first_entry,
        action=table.pair,
        probability=table.probability,
        terminal=np.zeros(len(numbers), dtype=np.bool_),
    )


class EstimateChooser(PlannerChooser[Proposal]):
    estimate: SimulatorModel

    def play(self, room: Floats | None, optimise: bool) -> tuple[LinearGoal, Outcome[Indices]]:
        goal, outcome = super().play(room, optimise)
        if outcome.unbounded:
            raise SolverError("The estimate is unbounded.")
        return goal, outcome

    def realise(self, goal: LinearGoal, outcome: Outcome[Indices]) -> Proposal:
        return Proposal(self.estimate, self.oracle.model, *self.strategy(goal, outcome))
