"""One strategy on a factored model, worked out on the pairs that it takes."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from saddlepoint.linalg.process import Process
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, offsets
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.narrowing import Narrowed


def narrowed(
    model: MDP, strategy: Strategy, origins: Floats | None, by_outcome: bool = False
) -> tuple[Narrowed, Strategy]:
    """The part of a factored model that a strategy uses from `origins`, and the strategy there."""
    part = Narrowed.of(model, [strategy.pair], origins, by_outcome)
    nodes = part.nodes(len(model.states))
    entries, first_entry = strategy.entries_of(nodes), offsets(np.diff(strategy.first_entry)[nodes])
    return part, Strategy(first_entry, part.own(strategy.pair[entries]), strategy.probability[entries])


class NarrowedProcess(Process):
    """`plain` makes a strategy's process on a plain model. Visits need only the states reached."""

    def __init__(self, model: MDP, strategy: Strategy, plain: Callable[[MDP, Strategy], Process]) -> None:
        self._model, self._strategy, self._plain = model, strategy, plain

    @cached_property
    def _whole(self) -> Process:
        part, strategy = narrowed(self._model, self._strategy, None)
        return self._plain(part.model, strategy)

    def values(self, rewards: Floats) -> Floats:
        return self._whole.values(rewards)

    def potential(self, rewards: Floats) -> Floats:
        return self._whole.potential(rewards)

    def shift(self, source: Floats, residual: float = 0.0) -> Floats:
        return self._whole.shift(source, residual)

    def visits(self, source: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        return self._from(
            source, lambda model, strategy, own: self._plain(model, strategy).visits(own, None, residual)
        )

    def earning_visits(self, source: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        return self._from(
            source,
            lambda model, strategy, own: self._plain(model, strategy).earning_visits(own, None, residual),
        )

    def _from(self, source: Floats, visiting: Callable[[MDP, Strategy, Floats], Floats]) -> Floats:
        part, strategy = narrowed(self._model, self._strategy, source if source.any() else None)
        if len(part.states) == len(source):
            return visiting(part.model, strategy, source)
        visits = np.zeros(len(source))
        visits[part.states] = visiting(part.model, strategy, source[part.states])
        return visits
