"""The best long-run average within each maximal end component, where it is the same from every state."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from saddlepoint.linalg.chain import Chain, largest
from saddlepoint.linalg.recurrent_classes import RecurrentClasses
from saddlepoint.planning.advantages import Advantages, differences, idle_steps, may_cancel
from saddlepoint.planning.discounted import DiscountedPlanner
from saddlepoint.planning.ordered_sweeps import OrderedSweeps
from saddlepoint.planning.planner import Accuracy, Plan, Planner
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import SolverError
from saddlepoint.runtime.progress import report

# A policy with two deep wells has a bias beyond all floating-point numbers. This discount sees past it.
_PATIENT = 1 - 1e-10
# So many policies are improved by sweeps as well. Plain steps follow, which cannot go round in circles.
_LOOKS_AHEAD = 12


class CommunicatingPlanner(Planner):
    """Policy iteration over policies with one recurrent class in each component. No pair may leave its own.

    A plan's values are upper limits on the gains, and its potential is the bias that proves them.
    """

    component: Indices  # (S,) of every state
    classes: RecurrentClasses | None  # of `choice`
    doubt: Floats  # (S,) by how much the latest plan's choice may fall short of its values

    def _begin(self) -> None:
        self.classes = None

    def plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        rewards, sizes = self.pairs.weighted(weights), self.pairs.magnitudes(weights)
        if self.classes is None:
            self.choice = self._first_guess(weights)
            self._follow(self.choice, rewards)
        seen, idle, before = set(), 0, None
        while True:
            seen.add(hash(self.choice.tobytes()))
            found = self._evaluate(rewards, sizes)
            scores = self._rough_scores(rewards) if found is None else found.sure
            scores[self.choice] = 0
            best = self.greedy(scores)
            choice = np.where(scores[best] > 0, best, self.choice)
            idle, before = idle + 1 if found and before and found.matches(before) else 0, found
            if hash(choice.tobytes()) in seen or idle > idle_steps(self.pairs) or not self.budget.remains():
                break
            if found and len(seen) <= _LOOKS_AHEAD:
                ahead = self._ahead(rewards, found, choice)
                choice = choice if hash(ahead.tobytes()) in seen else ahead
            held = self.choice, self.classes
            self._follow(choice, rewards)
            if hash(self.choice.tobytes()) in seen:
                self.choice, self.classes = held
                break
            report(f"policy iteration: {len(seen)} policies")
        if found is None:  # No average exceeds the largest reward.
            gain, bias, scores = np.zeros(len(choice)), np.zeros(len(choice)), rewards
        else:
            gain, bias = found.gain, found.values
            scores = found.likely() if may_cancel(rewards) else scores
        excess = np.zeros(self.component.max() + 1)
        np.maximum.at(excess, self.component, scores[self.greedy(scores)])
        self.doubt = excess[self.component] + (np.inf if found is None else 0)
        return Plan(self.choice, gain + excess[self.component], bias, 0.0, float(self.doubt.max()))

    @cached_property
    def _sweeps(self) -> OrderedSweeps:
        return OrderedSweeps(self.pairs)

    def _ahead(self, rewards: Floats, found: Advantages, choice: Indices) -> Indices:
        """`choice` after sweeps that carry its gains along whole paths, and only ever raise the bias."""
        excess, least = rewards - found.gain.take(self.pairs.state), 1e-9 * largest(found.values)
        return self._sweeps.improve(excess, found.values, choice, least)[1]

    def _first_guess(self, weights: Floats) -> Indices:
        """A patient discounted optimum, which is cheap and avoids traps that are slow to evaluate."""
        patient = DiscountedPlanner(self.model.changed(criterion=Criterion(0.999)), self.budget)
        return patient.plan(weights, lambda values: 1e-3 * float(np.abs(values).mean())).choice

    def _evaluate(self, rewards: Floats, sizes: Floats) -> Advantages | None:
        """None if the bias is out of reach."""
        classes = self.classes
        assert classes is not None
        own = np.zeros(self.component.max() + 1, np.intp)
        own[self.component[classes.recurrent]] = classes.label[classes.recurrent]

        def solve(paid: Floats) -> tuple[Floats, Floats]:
            gain = classes.class_gains(paid)[own[self.component]]
            return gain, classes.anchored(paid - gain)

        with suppress(SolverError), np.errstate(over="ignore", invalid="ignore"):
            found = Advantages.of(self.pairs, self.choice, rewards, sizes, solve, solve(rewards[self.choice]))
            if np.isfinite(found.sure).all() and np.isfinite(found.values).all():
                return found
        return None

    def _rough_scores(self, rewards: Floats) -> Floats:
        values = Chain(self.pairs, Strategy.always(self.choice), _PATIENT).values(rewards[self.choice])
        scores, terms = differences(self.pairs, rewards, values)
        return scores - scores[self.choice][self.pairs.state] - 1e-4 * terms

    def _follow(self, choice: Indices, rewards: Floats) -> None:
        """Take `choice`, but where it has several classes in a component, make for the best of them."""
        classes = RecurrentClasses(self.pairs, Strategy.always(choice))
        if classes.count > self.component.max() + 1:
            members = np.flatnonzero(classes.recurrent)
            label, component = classes.label[members], self.component[members]
            gains = np.nan_to_num(classes.class_gains(rewards[choice]), nan=-np.inf)
            # Among equals, a class that a change has just made is the better one.
            new = classes.by_class(1.0 * (choice != self.choice)) > 0
            order = np.lexsort((~new[label], -gains[label], component))
            best = label[order[np.unique(component[order], return_index=True)[1]]]
            taken, lesser = Strategy.always(choice).taken(self.pairs), members[~np.isin(label, best)]
            lost = self.graph.towards(lesser, taken)[1] >= 0
            heading = self.graph.heading(np.flatnonzero(~lost), np.ones(len(taken), dtype=np.bool_))
            choice = np.where(lost, self.greedy(heading), choice)
            classes = RecurrentClasses(self.pairs, Strategy.always(choice))
        self.choice, self.classes = choice, classes
