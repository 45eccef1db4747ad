"""The order in which grids for running totals are tried: exact, capped, and then rounded."""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, Generic, TypeVar

from saddlepoint.planning.loops import PayingLoop
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.risk.product import MemoryTooLarge
from saddlepoint.sources.risk.question import RiskQuestion
from saddlepoint.sources.risk.tallies import TallyGrid, coarsest_grids

Answer = TypeVar("Answer")

FINEST = 2**40  # cells, or times that a range is stretched


class GridWalk(ABC, Generic[Answer]):
    """A subclass answers its question on one kind of grid, and says how good an answer is."""

    def __init__(self, question: RiskQuestion, budget: Budget) -> None:
        self.question, self.budget = question, budget

    @abstractmethod
    def exact(self, grid: TallyGrid) -> tuple[Answer, bool]:
        """With whether thresholds further out might improve it."""

    @abstractmethod
    def capped(self, grid: TallyGrid) -> Answer | None:
        """None if the cap leaves too much open."""

    @abstractmethod
    def rounded(self, grid: TallyGrid, alone: bool) -> Answer:
        """On ever finer grids from this one. It is `alone` if no other kind of grid competes."""

    @abstractmethod
    def doubt(self, answer: Answer) -> Any:
        """The best answer has the least."""

    @abstractmethod
    def fair(self, answer: Answer) -> bool:
        """Whether no other kind of grid is worth trying."""

    def best_of(self, answers: list[Answer]) -> Answer:
        """Of those on rounded grids of different kinds."""
        return min(answers, key=self.doubt)

    def finer(self, grid: TallyGrid, beyond: bool) -> TallyGrid:
        """It reaches further too if a threshold lay `beyond`, or totals have no bound."""
        return grid.finer(beyond or not all(each.bounded for each in self.question.watched))

    def answer(self) -> Answer:
        try:
            return self._stretched()
        except MemoryTooLarge:
            if not self.question.watched:
                raise
        # The totals may be few but for a prohibitive penalty.
        if any(each.capped for each in self.question.watched):
            with suppress(MemoryTooLarge, PayingLoop):
                if (answer := self.capped(TallyGrid(capped=True))) is not None:
                    return answer
        return self._on_grids()

    def _stretched(self) -> Answer:
        grid = TallyGrid()
        while True:
            answer, unfinished = self.exact(grid)
            if not unfinished or not self.budget.remains() or grid.stretch > FINEST:
                return answer
            grid = grid.finer(True)

    def _on_grids(self) -> Answer:
        """Where some rewards are huge, grids for the ordinary totals are tried before one for all."""
        grids, answers = coarsest_grids(self.question.watched), list[Answer]()
        for grid in grids:
            if answers and (self.fair(answers[-1]) or not self.budget.remains()):
                break
            if not answers and grid is grids[-1]:
                return self.rounded(grid, alone=True)
            with suppress(MemoryTooLarge, PayingLoop):
                answers.append(self.rounded(grid, alone=False))
        return self.best_of(answers)
