"""Spreads a policy over more actions in just those states where its own would run out of rows."""

import numpy as np

from saddlepoint.planning.evaluation import totals
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.sources.log.estimate import LogModel
from saddlepoint.targets.choosers import Candidate, Chooser

# The shares of the held-out rows that a replay should be able to use before a pair has none left.
USAGES = (0.1, 0.15, 0.21, 0.3, 0.45)
_ROUNDS = 3


class Spreading(Chooser[Strategy]):
    """The policies of `inner`, for the goal's `rewards` (1 + m, L), within the `supply` (L,) of rows."""

    def __init__(
        self,
        inner: Chooser[Strategy],
        estimate: LogModel,
        goal: LinearGoal,
        rewards: Floats,
        supply: Floats,
        usage: float,
        pooled: bool,
    ) -> None:
        self._pooled = pooled  # whether each state has one queue
        self._inner, self._estimate, self._levels, self._rewards = inner, estimate, goal.levels, rewards
        self._rows, self._supply = np.vstack([goal.direction, goal.rows]), supply
        self._steps, self._made = usage * supply.sum(), dict[Candidate[Strategy], Candidate[Strategy]]()

    def choose(self, room: Floats | None = None, optimise: bool = True) -> Candidate[Strategy]:
        plain = self._inner.choose(room, optimise)
        spread = self._spread(plain)
        if plain.optimised:  # What spreading takes from the targets has to be asked for in advance.
            asked = 0.0 if room is None else room
            for _ in range(_ROUNDS):
                lacking = self._levels + asked - spread.earned[1:]
                if np.all(lacking <= 0.05 * np.abs(asked)):
                    break
                plain = self._inner.choose(asked + 1.1 * (plain.earned - spread.earned)[1:].clip(0))
                spread = self._spread(plain)
        return spread

    def _spread(self, plain: Candidate[Strategy]) -> Candidate[Strategy]:
        if plain not in self._made:
            assert plain.proof is not None
            weights = np.append(plain.optimised, plain.proof.multipliers)
            strategy = self._within_supply(plain.policy, weights)
            earned = totals(self._estimate.model, strategy) @ self._rows.T
            status = Status.MET if np.all(earned[1:] >= self._levels) else Status.UNDECIDED
            self._made[plain] = Candidate(status, earned, earned, lambda: strategy, plain.proof)
        return self._made[plain]

    def _within_supply(self, own: Strategy, weights: Floats) -> Strategy:
        """Each state's excess goes to its next best actions by these `weights`, as far as they have rows."""
        estimate, pairs, supply = self._estimate, self._estimate.pairs, self._supply
        state, discount, firsts = pairs.state, estimate.model.discount, pairs.first_pair[:-1]
        ahead = estimate.values(own, weights @ self._rows)[2]
        order = np.lexsort((-(weights @ self._rewards + discount * (pairs.transitions @ ahead)), state))
        wanted, strategy = np.bincount(own.pair, own.probability, len(state)), own
        # Both the supply and the demand are counts, which chance moves by about their square root.
        queue = np.bincount(state, supply)[state] if self._pooled else supply
        safe = np.maximum(queue - 2 * np.sqrt(queue) - 2, 1e-3 * np.minimum(queue, 10) ** 3)
        safe *= supply / queue.clip(1e-300)
        for _ in range(_ROUNDS):
            stay = np.bincount(state, estimate.visits(strategy, discount) * ~pairs.terminal[state])
            # A few rows show only some of the ways into a state, so none counts as rarer than in the log.
            stay = np.maximum(stay / stay.sum(), np.bincount(state, supply) / supply.sum())
            most = safe / np.maximum(self._steps * stay, 1e-9)[state]
            most = np.minimum(most / np.add.reduceat(most, firsts).clip(1e-300, 1)[state], 1)
            shares = np.minimum(wanted, most)
            spare = (most - shares)[order]
            before = np.cumsum(spare) - spare
            excess = (1 - np.add.reduceat(shares, firsts))[state]
            shares[order] += (excess - (before - before[firsts][state])).clip(0, spare)
            shares[shares < 1e-9] = 0
            strategy = Strategy.from_flows(state, np.arange(len(state)), shares, firsts)
        return strategy
