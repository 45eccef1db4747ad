"""Values deterministic policies against one goal, and remembers the best."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from saddlepoint.forms.advantages import advantages, offered_by_step
from saddlepoint.linalg.graph import Graph
from saddlepoint.planning.evaluation import process_of
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.problems.errors import InputError, SolverError
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.narrowing import Narrowed, factors_of

_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Appraisal:
    choice: Indices  # (nodes,) a pair for each state, or under a horizon, each `step * S + state`
    totals: Floats  # (J,)
    collected: Floats  # (J,) the totals of absolute rewards
    earned: Floats  # (1 + m,) of the objective, and of each target's row
    margin: float
    holds: bool
    # Higher is better: 2 if it holds outright, 1 if only within the tolerance; then the objective or margin.
    rank: tuple[int, float]


class Appraiser:
    """`multipliers` (m,) weigh the targets at the best policy of any form, which earns `ideal` (J,)."""

    def __init__(self, model: MDP, goal: LinearGoal, tol: float, multipliers: Floats, ideal: Floats) -> None:
        self.model, self.goal, self.tol = model, goal, tol
        self.rows = np.vstack([goal.direction, goal.rows])
        self.rewards, self._absolute = self.rows @ model.pairs.rewards, np.abs(model.pairs.rewards)
        self.steps, self.size = model.criterion.stages or 1, len(model.states)
        self.sizes = (goal if goal.yardstick is None else goal.sized_for(ideal, np.abs(ideal))).sizes
        self.weights = np.append(1.0, multipliers)
        scale = abs(float(goal.direction @ ideal)) or float(np.abs(self.rewards[0]).mean()) or 1.0
        # A target that costs the best policy nothing can still hold a simpler one back.
        self._penalties = multipliers + 0.05 * scale / self.sizes
        self._doubt: Floats | None = None
        self._graph = Graph(model.pairs)
        self.unsolved = False  # some policy's values could not be had, so nothing follows from its absence

    def mark_down(self, untried: Mask, steps: float) -> None:
        """On an estimate: each `untried` pair (L,) pays the worst of any other, for so many steps."""
        self._doubt = np.outer(-steps * self.rewards.min(axis=1, initial=0), untried)
        self.rewards = self.rewards - self._doubt

    @cached_property
    def offered(self) -> Mask:
        return offered_by_step(self.model)

    @property
    def work(self) -> float:
        """About how many microseconds one appraisal takes. Searches count this, and not time, to repeat."""
        pairs = self.model.pairs
        outcomes = self.steps * self.size * (1 + pairs.n_outcomes / len(pairs.action))
        if self.model.criterion.stages:
            return 100 + outcomes / 50
        return (200 if self.model.discount < 1 else 1500) + outcomes / 6

    @cached_property
    def _pair_by_action(self) -> Indices:
        pairs = self.model.pairs
        table, first = np.full((self.size, len(self.model.actions)), -1, np.int32), self.offered[0]
        table[pairs.state[first], pairs.action[first]] = np.flatnonzero(first)
        table[pairs.terminal] = pairs.first_pair[:-1][pairs.terminal, None]
        return table

    @cached_property
    def available(self) -> Mask:
        """(S, A) In a terminal state, any action will do."""
        return self._pair_by_action >= 0

    def pairs_of(self, nodes: np.ndarray, actions: np.ndarray) -> Indices:
        """The pair of each available action in each node."""
        state = nodes % self.size
        pair = self._pair_by_action[state, actions]
        if self.model.pairs.closing is not None and self.steps > 1:  # Its twin stands right behind it.
            pair = pair + ((nodes // self.size == self.steps - 1) & ~self.model.terminal[state])
        return pair

    def choice_with(self, nodes: np.ndarray, actions: np.ndarray) -> Indices:
        """(nodes,) with these available actions in `nodes`, which are all that have not ended."""
        choice = np.tile(self.model.pairs.first_pair[:-1], self.steps)
        choice[nodes] = self.pairs_of(nodes, actions)
        return choice

    def walked(self, choice: Indices) -> tuple[Graph, Mask]:
        """A graph and the pairs in it that are taken. Of a factored model, only those are listed."""
        if factors_of(self.model):
            return Graph(Narrowed.of(self.model, [choice]).model.pairs), np.ones(self.size, np.bool_)
        return self._graph, Strategy.always(choice).taken(self.model.pairs)

    def reached(self, choice: Indices) -> Mask:
        """(nodes,) where the start may lead."""
        model, strategy = self.model, Strategy.always(choice)
        if model.criterion.stages:
            return process_of(model, strategy).visits(model.needed_start) > 0
        graph, taken = self.walked(choice)
        return graph.reached(np.flatnonzero(model.needed_start), taken)

    def visits(self, choice: Indices) -> Floats | None:
        """(nodes,) None for a policy without totals: at discount 1, one that may never end or rest."""
        model, strategy = self.model, Strategy.always(choice)
        if model.criterion.kind == "total" and not model.endless:
            graph, taken = self.walked(choice)
            stuck = graph.towards(np.flatnonzero(model.terminal), taken)[1] < 0
            if (graph.reached(np.flatnonzero(model.needed_start), taken) & stuck).any():
                return None
        try:
            return process_of(model, strategy).visits(model.needed_start)
        except InputError:
            return None
        except SolverError:
            self.unsolved = True
            return None

    def appraise(self, choice: Indices) -> Appraisal | None:
        if (visits := self.visits(choice)) is None:
            return None
        totals, collected = self.model.pairs.rewards[:, choice] @ visits, self._absolute[:, choice] @ visits
        goal, earned = self.goal, self.rows @ totals
        if goal.yardstick is None:
            earned -= 0 if self._doubt is None else self._doubt[:, choice] @ visits
            margin = float(((earned[1:] - goal.levels) / goal.sizes).min(initial=np.inf))
        else:
            margin, below = goal.sized_for(totals, collected).margin(totals), goal.yardstick.denominators
            if (below.any(axis=1) & (below @ totals <= 0)).any():  # A ratio over 0 is not met.
                margin = min(margin, -1.0)
        holds = margin >= -0.9 * self.tol
        value = goal.ratio.of(totals) if goal.ratio else float(earned[0])
        rank = (
            int(holds) + int(holds and margin >= -_ROUNDING),
            value if holds and goal.has_objective else margin,
        )
        return Appraisal(choice, totals, collected, earned, margin, holds, rank)

    def slopes(self, choice: Indices) -> tuple[Floats, Floats]:
        """The visits (nodes,) and advantages (1 + m, steps, L) of a policy that has totals.

        To first order, a change of action changes what is earned by their product.
        """
        strategy = Strategy.always(choice)
        process = process_of(self.model, strategy)
        gains = advantages(self.model, strategy, process, self.rewards)
        if (void := np.isnan(gains)).any():
            gains[void] = -2 * np.abs(gains[~void]).max(initial=1.0)
        return process.visits(self.model.needed_start), gains

    def merit(self, earned: Floats, strictness: float) -> Floats:
        """For `earned` (1 + m, ...): the objective less a penalty on shortfalls, or else the margin."""
        shape = (-1,) + (1,) * (earned.ndim - 1)
        slack = earned[1:] - self.goal.levels.reshape(shape)
        if not self.goal.has_objective:
            return (slack / self.sizes.reshape(shape)).min(axis=0)
        return earned[0] + strictness * (np.minimum(slack, 0) * self._penalties.reshape(shape)).sum(axis=0)


def best_of(*found: Appraisal | None) -> Appraisal | None:
    return max(filter(None, found), key=lambda each: each.rank, default=None)
