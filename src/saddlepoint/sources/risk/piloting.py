"""A few first episodes in a simulator. They suggest how finely to keep a total, and a CVaR's threshold.

No bound rests on them: any threshold that is fixed before a check makes a CVaR at most the mean of
`threshold + max(total - threshold, 0) / share`.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from saddlepoint.environments.simulator import Simulator
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats, pair_keys, sums_by
from saddlepoint.problems.errors import InputError, SolverError
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import CVaR, Reach
from saddlepoint.problems.risks import risks_in, side_of
from saddlepoint.problems.seeds import seeded
from saddlepoint.results.result import Result
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import listening
from saddlepoint.sources.known.source import KnownModel
from saddlepoint.sources.ranges import EPISODE_LIMIT
from saddlepoint.sources.risk.measuring import EFFORT
from saddlepoint.sources.risk.question import RiskQuestion
from saddlepoint.sources.risk.tallies import COARSEST, TallyGrid
from saddlepoint.sources.risk.thresholds import search
from saddlepoint.targets.certify import certify

_TOL = 1e-3
_AMOUNTS = 32  # The rewards that an estimate tells apart, on each objective.


@dataclass(frozen=True, eq=False)
class Pilot:
    objectives: tuple[str, ...]
    discount: float
    limit: int | None
    moves: np.ndarray  # (steps, 4) the step in its episode, the state, action and next state (-1 at the end)
    paid: Floats  # (steps, J)

    @classmethod
    def run(
        cls,
        simulator: Simulator,
        steps: int,
        seed: Any,
        discount: float,
        limit: int | None,
        policy: Policy | None = None,
    ) -> "Pilot":
        """Without a `policy`, each state's least tried action is taken."""
        rng = seeded(seed, 1)
        moves: list[tuple[int, int, int, int]] = []
        paid, tries, numbers = list[Any](), Counter[tuple[int, int]](), dict[Any, int]()
        while len(moves) < steps:
            state = numbers.setdefault(simulator.reset(int(rng.integers(2**31))), len(numbers))
            act = policy and policy.episode(rng)
            for step in range(min(limit or EPISODE_LIMIT, steps - len(moves))):
                if act:
                    told = dict(zip(simulator.objectives, paid[-1], strict=True)) if step else None
                    action = simulator.actions.index(act(simulator.observation, told))
                else:
                    allowed = simulator.allowed() or range(len(simulator.actions))
                    action = int(min((tries[state, each], rng.random(), each) for each in allowed)[2])
                    tries[state, action] += 1
                seen, rewards, ended, cut = simulator.step(simulator.raw_action(simulator.actions[action]))
                after = -1 if ended else numbers.setdefault(seen, len(numbers))
                moves.append((step, state, action, after))
                paid.append(rewards)
                state = after
                if ended or cut:
                    break
        table = np.array(paid, np.float64).reshape(-1, len(simulator.objectives))
        return cls(simulator.objectives, discount, limit, np.array(moves, np.intp).reshape(-1, 4), table)

    def totals(self, risk: CVaR) -> Floats:
        """Of the episodes, negated if the lower tail is meant. The last one may be unfinished."""
        step = self.moves[:, 0]
        gains = self.discount**step * (self.paid @ risk.total.row(self.objectives))
        totals = side_of(risk) * sums_by(np.cumsum(step == 0) - 1, gains)
        return totals[:-1] if len(totals) > 1 else np.append(totals, 0.0)[:1]

    def quantile(self, risk: CVaR) -> float:
        """The best threshold for the policy that was run."""
        return float(np.quantile(self.totals(risk), 1 - risk.share, method="inverted_cdf"))

    def thresholds(self, goal: Goal, tops: dict[str, float], steps: int) -> dict[str, float]:
        """Those of the best policy on a model of these steps, with the room that a check of `steps` needs.

        `tops` has the most that the total of each CVaR can be, negated like the thresholds.
        """
        risks, targets = risks_in(goal.quantities, self.objectives), []
        tails = {name: risk for name, risk in risks.items() if isinstance(risk, CVaR)}
        events = {name for name, risk in risks.items() if isinstance(risk, Reach)}
        episodes = max(1.0, steps * float(np.mean(self.moves[:, 0] == 0))) if len(self.moves) else 1.0
        for each in goal.targets:
            if risk := tails.get(each.name):
                count, beyond = risk.share * episodes, max(tops[each.name] + each.sign * each.number, 0)
                room = (
                    3 * self.totals(risk).std() / np.sqrt(count) + 5 * np.nan_to_num(beyond, posinf=0) / count
                )
                each = replace(each, number=each.number + each.sign * float(room))
            targets += [each] * (each.name not in events)
        goal = replace(
            goal, objective=None if goal.objective in events else goal.objective, targets=tuple(targets)
        )
        found = {name: self.quantile(risk) for name, risk in tails.items()}
        for cells in (8 * COARSEST, COARSEST, 4) if len(self.moves) else ():
            with suppress(InputError, SolverError), listening(None):
                return found | _best_thresholds(
                    self._estimate().including(goal.names), goal, TallyGrid(cells)
                )
        return found

    def _estimate(self) -> MDP:
        """Its outcomes keep their own rewards, since a tail lies in their spread. Untried states end it."""
        step, state, action, after = self.moves.T
        tried, state = np.unique(state, return_inverse=True)
        after = np.where(np.isin(after, tried), np.searchsorted(tried, after), len(tried))
        paid = self.paid.copy()
        for column in paid.T:
            if len(np.unique(column)) > _AMOUNTS:
                column[:] = np.rint(column / (width := np.ptp(column) / _AMOUNTS)) * width
        rows, counts = np.unique(np.column_stack([state, action, after, paid]), axis=0, return_counts=True)
        moves = rows[:, :3].T.astype(np.intp)
        pair = np.unique(pair_keys(moves[0], moves[1]), return_inverse=True)[1]
        ends = bool(after.max() == len(tried))
        return MDP.from_outcomes(
            moves[0],
            moves[1],
            moves[2],
            counts / np.bincount(pair, counts)[pair],
            dict(zip(self.objectives, rows[:, 3:].T, strict=True)),
            start=np.bincount(state[step == 0], minlength=len(tried) + ends) / np.sum(step == 0),
            terminal=[len(tried)] if ends else None,
            discount=self.discount,
            horizon=self.limit,
        )


def _best_thresholds(model: MDP, goal: Goal, grid: TallyGrid) -> dict[str, float]:
    """Half way between those with totals rounded up and down."""

    def solver(part: MDP, own: Goal) -> Result:
        return certify(own, KnownModel(part, own, _TOL))

    question, found = RiskQuestion(model, goal), dict[str, float]()
    uncapped = RiskQuestion(model, goal)
    for each in uncapped.watched:
        each.ceiling = np.inf
    for safe in (True, False):
        product = question.listed(question.rounded(grid, safe), EFFORT / 2)
        leaf = search(product, question.goal, solver, _TOL, 10 * _TOL, Budget()).best
        if leaf is None:  # The threshold that comes nearest may lie past the target.
            product = uncapped.listed(uncapped.rounded(grid, safe), EFFORT / 2)
            targets = replace(question.goal, objective=None)
            leaf = search(product, targets, solver, _TOL, 10 * _TOL, Budget(), missing=True).nearest
        for tally, origin in zip(product.memory.tallies, product.options[leaf.solved.used[0]], strict=True):
            if len(tally.origins) > 1:
                found[tally.name] = found.get(tally.name, 0.0) + float(tally.charges[origin]) / 2
    return found
