"""Bounds a policy's total by bets on single rows, which are read so that their stakes form a balanced flow.

Whatever the true values, each bet is fair. Where as much flows out of a state as into it, its unknown value
drops out of the wealth. docs/methods/logs.md has the proof.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from saddlepoint.policies.drawing import draw
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import at, kernel
from saddlepoint.sources.counts import ENDED
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.wealth import Bets, least_wealth


@dataclass(frozen=True, eq=False)
class Staking:
    """From other rows than those that are bet on. The last place is for the start."""

    least: float  # above 0: rewards are raised so that the worst total is this
    values: Floats  # (S + 1,) a guess at each state's total of those rewards
    stakes: Floats  # (S + 1,) below 1
    cap: float  # Values need a top, so a reward counts for at most this much more than the worst.

    def tops(self, spread: float, setting: Setting) -> tuple[float, float, float]:
        """For rewards within `spread` of the worst: their cap, the most value, and its part past a limit."""
        cap = min(spread, self.cap)
        most = cap / (1 - setting.discount) + self.least
        return cap, most, most * share_past_limit(setting)


def share_past_limit(setting: Setting) -> float:
    """The share of an endless total that an episode limit leaves out. A flow knows no clock."""
    return float(setting.discount ** (setting.horizon or math.inf))


@dataclass(frozen=True, eq=False)
class Stacks:
    """A steady policy, the rows of its queues in the order in which they are read, and starts."""

    policy: tuple[Indices, np.ndarray, Floats]  # each state's first entry; each entry's queue and chance
    edges: Indices
    outcome: Indices  # (R,)
    rewards: Floats  # (J, R)
    starts: np.ndarray


def flow_bound(
    stacks: Stacks,
    setting: Setting,
    staking: Staking,
    end: tuple[int, int],
    ends: Floats,
    rng: np.random.Generator,
) -> Callable[[float], float]:
    """By log risk, a lower bound on an objective's total, or for the upper `end`, on its negative.

    `ends` (2,) is the range of its steps.
    """
    (side, column), values, stakes = end, staking.values, staking.stakes
    counts, discount, sign = setting.log.counts, setting.discount, 1.0 - 2 * side
    worst, best = float(ends[side]), float(ends[1 - side])
    cap, most, past_limit = staking.tops(sign * (best - worst), setting)
    trace = staking.least * (1 - discount)
    ended = discount * (min(-sign * worst, cap) + trace) / (1 - discount)
    moments, begun = np.zeros((len(counts.count), 4)), np.zeros(len(values))
    _pour(
        stacks.policy,
        (stacks.edges, stacks.outcome, counts.successor, stacks.rewards[column], stacks.starts),
        (sign, worst, cap, trace, ended, discount),
        (values, stakes),
        rng,
        moments,
        begun,
    )
    read, first = np.flatnonzero(moments[:, 0]), np.flatnonzero(begun)
    count, paid = _two_points(*moments[read].T)
    state, successor = np.tile(counts.state[read], 2), np.tile(counts.successor[read], 2)
    node = np.append(state, np.full(len(first), len(values) - 1))
    bets = Bets(
        node,
        np.append(np.where(successor == ENDED, state, successor), first),
        np.append(count, begun[first]),
        stakes[node],
        np.append(paid, np.zeros(len(first))),
        np.append(discount * (successor != ENDED), np.ones(len(first))),
    )
    wealth = least_wealth(bets, values, staking.least, most)
    base = sign * worst * float(setting.criterion.remaining(0)) - staking.least - past_limit
    return lambda log_risk: base + wealth.bound(log_risk)


def _two_points(count: Floats, total: Floats, squares: Floats, least: Floats) -> tuple[Floats, Floats]:
    """Rewards with the same least, mean and variance, which win no more than the real ones.

    The log's third derivative is positive, so it lies above the parabola that meets it at the least reward
    and touches it at the other.
    """
    lead = (total / count - least).clip(0)
    square = np.maximum((squares - 2 * least * total) / count + least**2, lead**2)
    share = lead**2 / square.clip(1e-300)
    return np.append(count * (1 - share), count * share), np.append(least, least + lead / share.clip(1e-300))


@kernel
def _pour(
    policy: tuple[Indices, np.ndarray, Floats],
    rows: tuple[Indices, Indices, Indices, Floats, np.ndarray],
    terms: tuple[float, float, float, float, float, float],
    staking: tuple[Floats, Floats],
    rng: np.random.Generator,
    moments: Floats,
    begun: Floats,
) -> None:
    """Adds one start after another, and reads a row wherever half a stake waits, until a queue runs dry.

    Fills in each outcome's count, sum, sum of squares and least of the rewards, and the starts by state.
    """
    first_entry, entry_queue, probability = policy
    edges, outcome, successor, rewards, starts = rows
    sign, worst, cap, trace, ended, discount = terms
    values, stakes = staking
    waiting, place, due = np.zeros(len(values)), edges.copy(), np.empty(len(values), np.int64)
    for start in starts:
        won = stakes[-1] * values[start]
        inflow, state, size = won / ((1 - stakes[-1]) * values[-1] + won), np.int64(start), 0
        begun[start] += 1
        while True:
            before, half = waiting[at(state)], stakes[at(state)] / 2
            waiting[at(state)], due[at(size)] = before + inflow, state
            size += (before <= half) & (half < before + inflow)
            if size == 0:
                break
            state, inflow = due[at(size - 1)], 0.0
            if first_entry[at(state)] == first_entry[at(state + 1)]:
                size -= 1  # The policy says nothing here, so what arrives counts as lost.
                continue
            entry = draw(first_entry, probability, state, rng)
            queue = entry_queue[entry]
            if queue < 0 or place[at(queue)] == edges[at(queue + 1)]:
                return
            row, stake = at(place[at(queue)]), stakes[at(state)]
            place[at(queue)] += 1
            own, paid = at(outcome[row]), min(max(sign * (rewards[row] - worst), 0.0), cap) + trace
            going = successor[own] != ENDED
            following = np.int64(successor[own]) if going else state
            paid, ahead = paid + ended * (not going), going * discount * values[at(following)]
            moments[own, 3] = min(moments[own, 3], paid) if moments[own, 0] else paid
            moments[own, 0] += 1
            moments[own, 1] += paid
            moments[own, 2] += paid * paid
            scale = stake / ((1 - stake) * values[at(state)] + stake * (paid + ahead))
            waiting[at(state)] -= scale * (paid + ahead)
            size -= waiting[at(state)] <= stake / 2
            state, inflow = following, scale * ahead
