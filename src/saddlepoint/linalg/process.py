"""What every criterion's view of one policy can work out."""

from abc import ABC, abstractmethod

from saddlepoint.problems.arrays import Floats


class Process(ABC):
    """A model under one strategy."""

    @abstractmethod
    def values(self, rewards: Floats) -> Floats:
        """(nodes,) the value from each node, of rewards by node."""

    @abstractmethod
    def visits(self, source: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        """(nodes,) the weight of each node's reward in the value from `source`."""

    def earning_visits(self, source: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        """`visits`, closely enough that each objective's total is right to about ten times `residual`."""
        return self.visits(source)

    def potential(self, rewards: Floats) -> Floats:
        """(nodes,) to a few digits, what it is worth to be in one node instead of another."""
        return self.values(rewards)

    def shift(self, source: Floats, residual: float = 0.0) -> Floats:
        """(nodes,) how the visits change when flow is redirected as `source` says."""
        return self.visits(source, None, residual)
