"""The parts of the choosing rows' model that a policy may use, from the widest to the best covered."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from saddlepoint.planning.evaluation import totals
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, sums_by
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.counts import Counts
from saddlepoint.sources.log.balancing import balanced
from saddlepoint.sources.log.choices import SupportedActions
from saddlepoint.sources.log.estimate import LogModel
from saddlepoint.sources.log.replay import Replay
from saddlepoint.sources.log.spreading import USAGES, Spreading, WithinSupply
from saddlepoint.sources.log.supply import chance_of_no_row
from saddlepoint.targets.choosers import Candidate, Chooser, PlannerChooser
from saddlepoint.targets.play import Outcome

# An action is a choice only with this many rows, or as its state's commonest. A state with fewer rows in
# all keeps the logged behaviour.
LEAST_ROWS = 5
# Ways to keep to the log: an action's least rows as a share of those of its state's commonest action, and
# whether states with too few rows are shunned.
_COVERAGES = ((0.0, False), (0.05, True), (0.25, True), (0.6, True))
# The shares of the logged behaviour in a blend.
_HEDGES = (0.2, 0.4, 0.6, 0.75, 0.9, 1.0)
_DINKELBACH_ROUNDS = 8
# The shares of a bold policy in a mixture with the surest.
_VENTURES = (0.7, 0.45, 0.25, 0.1)


class Region(PlannerChooser[Strategy]):
    """Its objectives are `rewards`: the goal's objective and rows, marked down where rows are few."""

    def __init__(self, estimate: LogModel, goal: LinearGoal, kept: Mask, rewards: Floats) -> None:
        axes, planner = (
            np.eye(len(rewards)),
            oracle_for(estimate.mdp(estimate.model.criterion, kept, rewards)),
        )
        own = replace(goal, direction=axes[0] * goal.has_objective, rows=axes[1:])
        super().__init__(planner, lambda _: own, Budget())
        self._estimate, self._rows = estimate, np.vstack([goal.direction, goal.rows])
        self.rewards = rewards
        self._pair = np.flatnonzero(kept).astype(np.int32)
        self._blends: list[Candidate[Strategy]] = []

    def widened(self, strategy: Strategy) -> Strategy:
        """The same on the pairs of the whole estimate."""
        return replace(strategy, pair=self._pair[strategy.pair])

    def realise(self, goal: LinearGoal, outcome: Outcome[Indices]) -> Strategy:
        return self.widened(self.strategy(goal, outcome)[0])

    def hedged(self, candidate: Candidate[Strategy]) -> Iterator[Candidate[Strategy]]:
        """Blends with the logged behaviour, which spread a policy over more rows than it would use alone."""
        estimate, own = self._estimate, candidate.policy
        logged = estimate.logged(LEAST_ROWS)
        node, pair = np.append(own.node, logged.node), np.append(own.pair, logged.pair)
        for turn, share in enumerate(_HEDGES):
            if turn == len(self._blends):
                flow = np.append((1 - share) * own.probability, share * logged.probability)
                blend = Strategy.from_flows(node, pair, flow, estimate.first_pairs)
                self._blends.append(_candidate(blend, self._rows @ totals(estimate.model, blend)))
            yield self._blends[turn]

    def between(self, safe: Candidate[Strategy], bold: Candidate[Strategy]) -> Iterator[Candidate[Strategy]]:
        for share in _VENTURES:
            mixed = self._estimate.mixed([(1 - share, safe.policy), (share, bold.policy)])
            yield _candidate(mixed, (1 - share) * safe.earned + share * bold.earned)


class Only(Chooser[Strategy]):
    def __init__(self, candidate: Candidate[Strategy]) -> None:
        self._candidate = candidate

    def choose(self, room: Floats | None = None, optimise: bool = True) -> Candidate[Strategy]:
        return self._candidate


def _candidate(strategy: Strategy, earned: Floats) -> Candidate[Strategy]:
    return Candidate(Status.MET, earned, earned, lambda: strategy)


def _steadied(state: Indices, action: Indices, rows: np.ndarray) -> Floats:
    """Each pair's rows, drawn towards its action's usual share as far as they differ from that by chance."""
    usual = np.bincount(state, rows)[state] * np.bincount(action, rows)[action] / rows.sum()
    chance = np.sum(usual * (1 - np.bincount(action, rows)[action] / rows.sum()))
    beyond = max(0.0, np.sum((rows - usual) ** 2) - chance) / np.sum(usual**2)
    return (rows + (usual - rows) / (1 + beyond * usual)) * (rows > 0)


class Regions:
    """Sees only `counts`, and of the replay, how many rows and starts it has."""

    def __init__(self, counts: Counts, start: Floats, replay: Replay) -> None:
        self.counts, self.start, self._replay = counts, start, replay
        self._thin: Mask = np.append(np.bincount(counts.state, counts.count, len(start)) < LEAST_ROWS, False)
        self.estimate = estimate = LogModel(counts, replay.setting, start, pooled=self._thin)
        state, rows = counts.state[counts.heads], np.bincount(counts.pair, counts.count)
        visits, habit = np.bincount(state, rows), replay.propensities
        # Pooled rows come as the propensities say. Otherwise a thin state has a queue for each action.
        if habit is None:
            expected = _steadied(state, counts.action[counts.heads], rows) / np.where(
                self._thin[state], np.bincount(state, rows > 0)[state].clip(1), 1
            )
        else:
            expected = visits[state] * habit
        seen = expected > 0
        state, action, expected = state[seen], counts.action[counts.heads][seen], expected[seen]
        shares = rows[seen] if habit is None else expected
        shares = shares / np.bincount(state, shares)[state]
        self._habits = SupportedActions.steady(state, action, shares).where(self._thin[state])
        # (L,) about how many rows of each pair the replay has.
        self.supply = sums_by(
            estimate.pairs.find(state, action * ~self._thin[state]),
            expected * len(replay.sample) / counts.count.sum(),
            len(estimate.tries),
        )

    def choices(self, strategy: Strategy, rows: Floats, in_thin_states: bool) -> SupportedActions:
        """A strategy's entries. `rows @ totals` are what it was chosen for.

        `in_thin_states` they are what the log did in the choosing rows, and otherwise there are none.
        """
        choices = self.estimate.choices(strategy, rows)
        choices = choices.where(~self._thin[choices.state])
        return choices.otherwise(self._habits) if in_thin_states else choices

    def levelled(self, goal: LinearGoal) -> LinearGoal:
        """A ratio as a plain objective, by Dinkelbach's rounds from the ratio of the logged behaviour."""
        if (ratio := goal.ratio) is None:
            return goal
        earned, best = totals(self.estimate.model, self.estimate.logged()), -np.inf
        kept = replace(goal.at_ratio_of(earned), ratio=None)
        for _ in range(_DINKELBACH_ROUNDS):
            tried = replace(goal.at_ratio_of(earned), ratio=None)
            earned = totals(self.estimate.model, next(self.of(tried)).choose().policy)
            if not ratio.of(earned) > best:
                break
            kept, best = tried, ratio.of(earned)
        return kept

    def spread(self, region: Region) -> list[Spreading]:
        """For a region's rewards, policies that lean ever less on any one pair's rows."""
        estimate, pooled = self.estimate, self._replay.propensities is not None
        return [
            Spreading(
                estimate, WithinSupply(estimate, region.rewards, self.supply, usage, pooled), region.goal
            )
            for usage in USAGES * (estimate.stages == 1)
        ]

    def balanced(self, region: Region, goal: LinearGoal, risk: float) -> list[Only]:
        """The steady policy that is likeliest to pass at this `risk`, where a flow can bound it."""
        replay, estimate = self._replay, self.estimate
        if estimate.stages > 1 or not replay.flowing:
            return []
        logged, starts = estimate.logged(LEAST_ROWS), replay.flowing
        worst = replay.setting.worst(goal.rows, replay.limit(estimate, logged))
        room = (np.maximum(goal.rows @ totals(estimate.model, logged), goal.levels) - worst).clip(0)
        if not np.isfinite(room).all():
            return []
        # A policy leans on fewer rows than the logged behaviour does.
        errors = 2 * np.abs(goal.rows) @ estimate.errors(logged, starts) + 1e-3 * goal.sizes
        widths = -np.log(risk) * room
        found = balanced(estimate, region.rewards[1:], goal.levels, widths, errors, self.supply, starts)
        earned = np.vstack([goal.direction, goal.rows]) @ totals(estimate.model, found)
        status = Status.MET if np.all(earned[1:] >= goal.levels) else Status.UNDECIDED
        return [Only(Candidate(status, earned, earned, lambda: found))]

    def of(self, goal: LinearGoal) -> Iterator[Region]:
        estimate, pairs, rows = self.estimate, self.estimate.pairs, np.vstack([goal.direction, goal.rows])
        count, logged, thin = estimate.tries, estimate.logged(), self._thin[pairs.state]
        commonest = np.maximum.reduceat(count, pairs.first_pair[:-1])[pairs.state]
        # One standard error comes off each reward, less that of the state's commonest action, so that luck
        # in a few rows does not pass for merit.
        doubt = np.maximum(count, 1) ** -0.5 - ~thin * np.maximum(commonest, 1) ** -0.5
        worst = self._replay.setting.worst(rows, self._replay.limit(estimate, logged))
        missing = chance_of_no_row(self.supply) * ~pairs.terminal[pairs.state]
        rewards, pessimism = rows @ pairs.rewards, np.zeros((len(rows), len(count)))
        for at, row in enumerate(rows):
            values, _, ahead = estimate.values(logged, row)
            variance = estimate.backups(row, estimate.model.discount * ahead)[1]
            rewards[at] -= doubt * np.sqrt(np.maximum(variance, np.average(variance, weights=count)))
            # A replay that finds no row counts the rest of the episode as the worst.
            pessimism[at] = missing * (at > 0) * np.minimum(worst[at] - values[pairs.state], 0)
            rewards[at, thin & (count == 0)] = np.min((row @ pairs.rewards)[count > 0])
        reached, last = bool(estimate.visits(logged, 1)[missing > 0.01].any()), None
        for share, wary in _COVERAGES:
            kept = (count == commonest) | (count >= np.maximum(LEAST_ROWS, share * commonest))
            if last != (last := (np.count_nonzero(kept), wary and reached)):
                yield Region(estimate, goal, kept, rewards + wary * pessimism)
