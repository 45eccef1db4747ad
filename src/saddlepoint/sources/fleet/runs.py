"""Simulates whole fleets, by the number of units in each state."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from saddlepoint.policies.fleet import FleetPolicy
from saddlepoint.policies.ranking import Ranking, assign, unranked
from saddlepoint.policies.work_list import WorkListPolicy
from saddlepoint.problems.arrays import Floats, Indices, frozen, offsets
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.step_targets import StepColumns
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.compiling import at, kernel
from saddlepoint.runtime.progress import report
from saddlepoint.runtime.threads import over_ranges

_BATCHES_AT_ONCE = 16
_EPISODES, _WORK = 20_000, 8e8


@dataclass(frozen=True)
class Sampling:
    confidence: float
    episodes: int | None
    rng: np.random.Generator
    budget: Budget

    def full(self, fleet: Fleet, steps: int) -> int:
        """The number of episodes for intervals."""
        return self.episodes or affordable(fleet, steps, _WORK, _EPISODES)

    def pilot(self, fleet: Fleet, steps: int) -> int:
        return max(self.full(fleet, steps) // 10, 25)


@kernel
def _advance(
    ranking: Ranking,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    rewards: Floats,
    by_outcome: Floats,
    rng: np.random.Generator,
    present: Indices,
    paid: Floats,
) -> None:
    """One step for each row of `present` (episodes, S). Pays `by_outcome` unless that is empty."""
    held, when = np.zeros(len(ranking.pair), np.int32), np.zeros(len(ranking.pair), np.int32)
    pairs, drawn = ranking.pair, by_outcome.shape[1] > 0
    for episode in range(len(present)):
        now = present[episode]
        assign(ranking, now, rng, held, when)
        now[:] = 0
        for slot in range(len(held)):
            units = np.int64(held[slot])
            if units == 0:
                continue
            held[slot], pair, mass = 0, at(pairs[slot]), 1.0
            for column in range(0 if drawn else len(rewards)):
                paid[episode, column] += units * rewards[column, pair]
            last, draw = first_outcome[pair + at(1)] - 1, rng.random() if units == 1 else -1.0
            for outcome in range(first_outcome[pair], last + 1):
                chance, going = probability[outcome], units
                if outcome < last and draw >= chance:
                    draw -= chance
                    continue
                if outcome < last and draw < 0:
                    going = np.int64(rng.binomial(int(units), chance / mass if mass > chance else 1.0))
                now[at(successor[outcome])] += going
                for column in range(len(rewards) if drawn else 0):
                    paid[episode, column] += going * by_outcome[column, outcome]
                units, mass = units - going, mass - chance
                if units == 0:
                    break


def affordable(fleet: Fleet, steps: int, work: float, most: int) -> int:
    """So many episodes take about `work` operations."""
    pairs, units = fleet.stacked.pairs, fleet.units
    # Like units are spread over the outcomes by a binomial draw for each.
    draws = np.diff(pairs.first_outcome[pairs.first_pair[units.first_state]]) @ (units.counts > 1)
    return int(np.clip(work / (steps * (len(pairs.action) + 4 * int(draws) + 50)), 50, most))


def simulate(
    fleet: Fleet,
    policy: FleetPolicy | WorkListPolicy,
    columns: StepColumns,
    episodes: int,
    rng: np.random.Generator,
    expected_rewards: bool = False,
    budget: Budget | None = None,
) -> Floats:
    """(episodes, columns) totals over `columns.steps` steps, or fewer episodes if time runs out."""
    model, units, steps = fleet.stacked, fleet.units, columns.steps
    pairs, width = model.pairs, len(fleet.objectives)
    by_outcome = (
        frozen(np.empty((width, 0)))
        if expected_rewards or pairs.outcome_rewards is None
        else pairs.outcome_rewards
    )
    arrays = pairs.first_outcome, pairs.successor, pairs.probability, pairs.rewards, by_outcome
    starts = np.flatnonzero(fleet.mass)
    kinds = units.kind_of_state[starts]
    origin = starts.astype(np.int32)
    # The start is a step from one state for each kind.
    shares, nothing = fleet.mass[starts] / units.counts[kinds], frozen(np.empty((0, 0)))
    begin = frozen(offsets(np.bincount(kinds))), frozen(origin), frozen(shares), nothing, nothing
    first_entry = np.minimum(np.arange(units.n_states + 1), len(units.counts)).astype(np.int32)
    opening = unranked(first_entry, np.arange(len(units.counts)), np.ones(len(units.counts)))

    tables = (policy.plan if isinstance(policy, WorkListPolicy) else policy).horizon or 1

    @cache
    def ranking(step: int) -> Ranking:
        if isinstance(policy, WorkListPolicy):
            return policy.ranking(step)
        state, action, probability = policy.members[0].entries(step)
        return unranked(offsets(np.bincount(state)), pairs.find(state, action), probability)

    def batch(size: int, own: np.random.Generator) -> Floats:
        present, paid = np.zeros((size, units.n_states), np.int32), np.zeros((steps + 1, size, width))
        present[:, : len(units.counts)] = units.counts
        _advance(opening, *begin, own, present, paid[-1])
        if model.final is not None:
            paid[-1] += present @ (model.final * model.terminal).T
        for step in range(steps):
            _advance(ranking(min(step, tables - 1)), *arrays, own, present, paid[step])
        if model.final is not None and model.horizon:
            paid[-1] += model.discount**steps * present @ (model.final * ~model.terminal).T
        return columns.totals(paid.swapaxes(0, 1))

    def batches(first: int, last: int, asked: list[tuple[int, np.random.Generator]]) -> list[Floats]:
        return [batch(*each) for each in asked[first:last]]

    done: list[Floats] = []
    size = int(np.clip(min(200_000 / len(pairs.action), 1e6 / (steps * width)), 2, 1_000))
    for begun in range(0, episodes, size * _BATCHES_AT_ONCE):
        count = min(episodes - begun, size * _BATCHES_AT_ONCE)
        sizes = np.diff([*range(0, count, size), count]).tolist()
        asked = list(zip(sizes, rng.spawn(len(sizes)), strict=True))
        for part in over_ranges(batches, len(asked), count * steps * len(pairs.action), asked):
            done += part
        report("simulating the fleet", begun + count, episodes)
        if budget is not None and not budget.remains():
            break
    return np.vstack(done)
