"""A goal with chances or CVaRs, posed on a known model."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from saddlepoint.linalg.graph import Graph
from saddlepoint.policies.memory import Event, Memory
from saddlepoint.problems.combinations import parts_of
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import CVaR, Reach
from saddlepoint.problems.risks import marks_of, posed_risks, side_of, steps_that_count
from saddlepoint.sources.risk.layers import Layers, layered
from saddlepoint.sources.risk.measuring import EFFORT, every_total
from saddlepoint.sources.risk.product import MemoryTooLarge, Product, unfold
from saddlepoint.sources.risk.tallies import TallyGrid, Watched


def _unlistable(sought: Watched) -> InputError:
    return InputError(
        f"Without a horizon, the tail of {quoted(sought.name)} can be sought only where episodes have few "
        "totals, or under a discount in a goal without events. Give a horizon, guard against that tail, or "
        "ask for the chance that the total passes a number."
    )


class RiskQuestion:
    """`axes` are further quantities, each with whether more of it is better."""

    sweeping = True  # until layers have failed to settle it

    def __init__(self, model: MDP, goal: Goal, axes: Iterable[tuple[str, bool]] = ()) -> None:
        wanted = [*axes, *((each.name, each.sign > 0) for each in goal.targets)]
        wanted += [] if goal.objective is None else [(goal.objective, goal.maximize)]
        self.model, self.unit = model, model.criterion.unit(goal.per_step)
        self.per_step = goal.per_step
        self.goal = replace(goal, per_step=False)  # The product pays in the user's units.
        self.risks = posed_risks(model, (text for text, _ in wanted))
        self.more = {text: {more for own, more in wanted if own == text} for text in self.risks}
        self.events, self.watched = [], []
        for text, risk in self.risks.items():
            if isinstance(risk, Reach):
                self.events.append(Event(text, marks_of(model, risk)))
                continue
            limits = [side_of(risk) * each.number for each in goal.targets if each.name == text]
            sought = isinstance(risk, CVaR) and risk.share < 1 and risk.high in self.more[text]
            self.watched.append(Watched(model, text, risk, self.unit, min(limits, default=math.inf), sought))
        # Chances of events alone do not depend on the discount.
        timeless = not self.watched and all(text in self.risks for text, _ in wanted)
        self.clock = (model.criterion.stages or 0) if timeless else steps_that_count(model)
        for each in self.watched:
            if each.sought and len(self.more[each.name]) > 1:
                raise InputError(f"{quoted(each.name)} can be held up or held down, but not both at once.")
            fading = model.discount < 1 and not model.criterion.stages
            if each.sought and (not each.listable or (fading and self.events)):
                raise _unlistable(each)

    def exact(self, grid: TallyGrid, safe: bool = True) -> tuple[Memory, float]:
        """With the transitions past which a grid would serve better. `safe` says how a cap errs."""
        model, kept = self.model, [each.kept_on(grid) for each in self.watched]
        coarse = all(each.coarse for each in kept)
        most = math.inf if coarse else EFFORT / 2 + 4 * len(model.pairs.successor) * max(1, self.clock)
        tallies = []
        for whole, each in zip(self.watched, kept, strict=True):
            listed = isinstance(each.risk, CVaR) and each.risk.share < 1 and not (each.coarse or each.sought)
            if listed and not each.listable:
                raise MemoryTooLarge(Memory((), (each.listing,), self.clock, model.discount), most)
            lean = 0 if each is whole else 1 if safe else -1
            tallies.append(whole.tally(grid, lean, every_total(each, most / 8) if listed else None))
        return Memory(tuple(self.events), tuple(tallies), self.clock, model.discount), most

    def rounded(self, grid: TallyGrid, safe: bool) -> Memory:
        """In which every policy looks no better than it is, or if not `safe`, no worse."""
        tallies = []
        for each in self.watched:
            if len(self.more[each.name]) > 1:
                raise InputError(
                    f"{quoted(each.name)} is limited from both sides, and its totals are too many to keep "
                    "exactly. Limit one side, or round the rewards to multiples of one number."
                )
            negated = isinstance(each.risk, CVaR) and not each.risk.high
            tallies.append(each.tally(grid, 1 if ((True in self.more[each.name]) == negated) == safe else -1))
        return Memory(tuple(self.events), tuple(tallies), self.clock, self.model.discount)

    def product(self, memory: Memory, most: float = math.inf) -> Product | Layers:
        """In layers where it can be. Raises `MemoryTooLarge` past `most` transitions."""
        layers = layered(self.model, memory, self.unit, most) if self.sweeping and self._plain else None
        return layers or self.listed(memory, most)

    @cached_property
    def _plain(self) -> bool:
        """Whether it has no ratio, no target without a tolerance, and no reason to rest instead of ending."""
        model, goal = self.model, self.goal
        if any(parts_of(text, (*model.objectives, *self.risks))[1] for text in goal.quantities):
            return False
        for each in goal.targets:
            risk = self.risks.get(each.name)
            if not isinstance(risk, CVaR) and each.number in ((0,) if risk is None else (0, 1)):
                return False
        means = [text for text in goal.quantities if text not in self.risks]
        if self.clock or not means:
            return True
        return not Graph(model.pairs).end_components(model.counting(means).free)[1].any()

    def listed(self, memory: Memory, most: float = math.inf) -> Product:
        model = self.model
        sought = [each for each in self.watched if each.sought and not (each.coarse or self.clock)]
        try:
            product = unfold(model, memory, self.unit, most=min(most, 4 * EFFORT) if sought else most)
        except MemoryTooLarge:
            if sought and most == math.inf:
                raise _unlistable(sought[0]) from None
            raise
        if model.criterion.kind == "total" and not model.endless and not np.any(product.model.terminal):
            raise InputError(
                "At discount 1 totals run until the episode ends, and the start leads to no terminal state. "
                "Leave out `terminal`, or use a discount below 1 or a horizon."
            )
        return product
