"""The best total until the episode ends, by the parts of a factored model."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from saddlepoint.linalg.chain import largest
from saddlepoint.planning.evaluation import process_of
from saddlepoint.planning.factored import IterationByParts
from saddlepoint.planning.loops import PayingLoop
from saddlepoint.planning.oracle import Response
from saddlepoint.planning.planner import Accuracy, Plan
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, frozen
from saddlepoint.problems.narrowing import Narrowed
from saddlepoint.runtime.progress import listening, report

_DEEPEST = 200  # steps from an end, beyond which it is quicker to list the model than to find the way there
_SWEEPS, _ROUNDS = 12, 30


class TotalByParts(IterationByParts):
    """Policy iteration, in which sweeps propose pairs, and the plain planner solves the model of those.

    It pays a small bonus for each step, so that every Bellman inequality holds with room for rounding.
    A loop that loses nothing then pays without end, and the plain planner takes over.
    """

    def _begin(self) -> None:
        super()._begin()
        self._longest, self._everywhere = 1.0, False
        menus, ends = self._factors.menus, self.model.terminal
        free, choice = frozen(np.zeros(len(menus.row))), self.pairs.first_pair[:-1]
        for _ in range(_DEEPEST):
            heading, chance = self._swept(free, menus.first_item, ends.astype(np.float64))
            if not (nearest := (chance > 0) & ~ends).any():
                break
            choice, ends = np.where(nearest, heading, choice), ends | nearest
        self.choice, self.can_end = choice, bool(ends.all())

    def consider_every_state(self) -> None:
        self._everywhere = True

    def _give_up(self) -> None:
        super()._give_up()
        if self._everywhere:
            self.listed.consider_every_state()

    def best_response(self, weights: Floats, accuracy: float, proving: bool = True) -> Response[Indices]:
        try:
            return super().best_response(weights, accuracy, proving)
        except PayingLoop as found:
            return found.loop.response(self.pairs)

    def _iterated(self, weights: Floats, accuracy: Accuracy) -> Plan | None:
        (rewards, first), going = self._packed(weights), ~self.model.terminal
        solved, values = self.choice, self._values
        choice, improved = self._swept(rewards, first, values)
        for done in range(_ROUNDS):
            proposed = choice
            for _ in range(_SWEEPS):
                values, before = self._next(choice, values, improved - values), choice
                choice, improved = self._swept(rewards, first, values)
                if np.array_equal(choice, before) or not self.budget.remains():
                    break
            least = 16 * self._rounding(values, improved) or 1e-300
            bonus = max(accuracy(improved) / (4 * self._longest), least)
            if (plan := self._solved([solved, proposed, choice], weights, bonus)) is None:
                return None
            solved, values, error = plan.choice, plan.potential, plan.above + plan.below
            choice, improved = self._swept(rewards, first, values)
            proved = (improved - values).max(where=going, initial=-np.inf) <= -bonus / 2
            self._values = values
            if proved and (self.inexact or error <= accuracy(plan.values)):
                return plan
            if not self.budget.remains():
                return plan if proved else replace(plan, above=np.inf)
            if proved and bonus == least:
                return plan if self._earns_nothing(weights, rewards, solved) else None
            report(f"policy iteration: {done + 1} policies")
        return None

    def _solved(self, choices: list[Indices], weights: Floats, bonus: float) -> Plan | None:
        """The best plan among these pairs, whose potential counts the bonus. None if a loop pays."""
        part, going = Narrowed.of(self.model, choices), ~self.model.terminal
        pairs = part.model.pairs
        paid = replace(pairs, rewards=(pairs.weighted(weights) + bonus * going[pairs.state])[None])
        model = part.model.changed(pairs=paid, objectives=("paid",), start=None, final=None, counted=None)
        with suppress(PayingLoop), listening(None):
            exact = self.on(model).plan(np.ones(1), lambda _: bonus / 8)
            steps = process_of(model, Strategy.always(exact.choice)).values(going.astype(np.float64))
            self._longest = max(largest(steps), 1.0)
            choice, above = part.pairs[exact.choice].astype(np.int32), exact.above + bonus * self._longest
            return Plan(choice, exact.values - bonus * steps, exact.potential, above, exact.below)
        return None
