"""Planners that apply the Bellman operator by the parts of a factored model."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from saddlepoint.linalg.chain import EPSILON, largest
from saddlepoint.planning.horizon import HorizonPlanner
from saddlepoint.planning.oracle import TO_ROUNDING, Response
from saddlepoint.planning.planner import Accuracy, Plan, Planner
from saddlepoint.problems.arrays import Floats, Indices, frozen, inner, owners
from saddlepoint.problems.factored.detours import STAY, Detour
from saddlepoint.problems.factored.factors import Factors, row_means
from saddlepoint.problems.factored.pairs import FactoredPairs
from saddlepoint.problems.goal import NO_SIZE
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.narrowing import Narrowed
from saddlepoint.problems.risks import typical
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.compiling import at, kernel
from saddlepoint.runtime.progress import listening, report
from saddlepoint.runtime.threads import over_ranges

_DAMPING = 0.8  # below 1, so that a periodic chain settles too
_FOLLOWING = 4  # cheap steps of the greedy choice alone, after each sweep
_WINDOW = 5  # sweeps over which progress is judged
_PATIENCE = 60  # sweeps that are worth waiting for, rather than exact evaluations
_EVALUATIONS = 30
_WEAK = 1e-3  # of the value
_FINEST = 1e-11  # of the value, where no accuracy is asked for
_NOTHING = 1e-9  # of a typical value or reward
_NO_DETOUR = Detour(frozen(np.zeros(0)), frozen(np.zeros(0)), STAY)

Plain = Callable[[MDP, Budget, float], Planner]


class ByParts(Planner):
    """`plain` makes a planner that works on a list of outcomes."""

    given_up = False  # whether plans come from that planner
    rounding_suffices = False  # whether a plan may be less accurate than asked, if only rounding is left

    def __init__(self, model: MDP, budget: Budget | None, residual: float, plain: Plain) -> None:
        assert isinstance(model.pairs, FactoredPairs) and model.pairs.factors is not None
        self._factors: Factors = model.pairs.factors
        self._plain, self._packed, self._stages = plain, model.pairs.packed, model.pairs.outcomes.stages
        super().__init__(model, budget, residual)

    def on(self, model: MDP) -> Planner:
        return self._plain(model, self.budget, self.residual)

    @cached_property
    def listed(self) -> Planner:
        """The last resort, which lists every outcome of the model."""
        return self.on(self.model)

    def restricted(self, node: np.ndarray, pair: np.ndarray) -> tuple[Planner, np.ndarray]:
        return self.listed.restricted(node, pair)

    def sweep(
        self, rewards: Floats, values: Floats, out: tuple[Indices, Floats] | None = None
    ) -> tuple[Indices, Floats]:
        return self._swept(frozen(rewards), self.pairs.first_pair[:-1], values, out)

    def _swept(
        self, rewards: Floats, first: Indices, values: Floats, out: tuple[Indices, Floats] | None = None
    ) -> tuple[Indices, Floats]:
        """The rewards of each state's pairs begin at its `first`."""
        factors = self._factors
        choice, improved = out or (np.empty(len(values), np.int32), np.empty(len(values)))
        later = factors.after(values)[None] if factors.shared else values.take(factors.successor)
        self._choose(0, len(values), later, rewards, first, frozen(values), improved, choice)
        return choice, improved

    def _choose(self, begin: int, end: int, later: Floats, *scores: np.ndarray) -> None:
        """The greedy choice in a range of states. `scores` are the last arguments of `_greedy`."""
        factors, first_pair = self._factors, self.pairs.first_pair
        parts = (*factors.menus.arrays, factors.column, *factors.rows, *(factors.detour or _NO_DETOUR))
        arguments: tuple = (*parts, later, factors.shared, float(self.model.discount), *scores)
        work = int(first_pair[end] - first_pair[begin])
        over_ranges(lambda first, last: _greedy(begin + first, begin + last, *arguments), end - begin, work)

    def _inducted(self, rewards: Floats, first: Indices, stages: Indices) -> Floats:
        """The best values where the states are (t, state). Their rows and columns are in order of t too."""
        factors, size = self._factors, self.pairs.n_states
        values, choice, table = np.zeros(size), np.empty(size, np.int32), np.zeros(factors.successor.shape)
        after = np.zeros(factors.first_post[-1] * factors.shared)
        for begin, end, (rows, columns) in zip(
            stages[-2::-1], stages[:0:-1], self._by_stage[::-1], strict=True
        ):
            table[:, columns] = values.take(factors.successor[:, columns])
            later = factors.multiply(table, after, *rows)[None] if factors.shared else table
            self._choose(int(begin), int(end), later, rewards, first, frozen(values), values, choice)
        return values

    @cached_property
    def _by_stage(self) -> list[tuple[tuple[int, int], slice]]:
        """The ranges of rows and columns that each t uses."""
        assert self._stages is not None
        menus, ranges = self._factors.menus, []
        for begin, end in pairwise(menus.first_pair[self._stages]):
            row, column = self._factors.place(*menus.located(np.arange(begin, end)))
            row, column = (
                each[row > 0] if row.any() else each for each in (row, column)
            )  # Row 0 is the end.
            ranges.append(((int(row.min()), int(row.max()) + 1), slice(column.min(), column.max() + 1)))
        return ranges


class HorizonByParts(ByParts, HorizonPlanner):
    """Backward induction."""


class IterationByParts(ByParts):
    """Value iteration within MacQueen's and Odoni's bounds, or where the states are (t, state), induction.

    Where that is slow, the plain planner solves the model of the last two greedy choices, as in policy
    iteration. Where the bounds still stay apart, as they do if gains differ by state, it takes over.
    """

    def _begin(self) -> None:
        self._values = np.zeros(self.pairs.n_states)
        self._by_column = np.ascontiguousarray(self._factors.successor.T, np.intp)
        self._rough = self._factors.probability.astype(np.float32)
        self._visits: Floats | None = None
        self._terms = int(np.diff(self._factors.first_entry).max()) + len(self.model.objectives) + 2

    def plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        plan = None if self.given_up else self._iterated(weights, accuracy)
        if plan is None:
            self._give_up()
            plan = self.listed.plan(weights, accuracy)
            self.warnings = self.listed.warnings
        self.choice = plan.choice
        return plan

    def _give_up(self) -> None:
        self.given_up, self.listed.inexact = True, self.inexact

    def _earns_nothing(self, weights: Floats, rewards: Floats, choice: Indices) -> bool:
        """Whether a choice is the best because no step gains and it loses nothing. No rounding hides that."""
        if self.model.start is None or self.model.final is not None or rewards.max() > 0:
            return False
        return not self.pairs.weighted(weights)[choice] @ self.visits(choice)

    def _iterated(self, weights: Floats, accuracy: Accuracy) -> Plan | None:
        model, (rewards, first), values = self.model, self._packed(weights), self._values
        if self._stages is not None:
            values = self._inducted(rewards, first, self._stages)
        elif len(self.choice):
            paid = rewards[self.choice - self.pairs.first_pair[:-1] + first]
            values = self._followed(self.choice, paid, values)
        errors: list[float] = []
        solved: list[Indices] = []
        evaluations, before, opening, earned = 0, np.inf, 0.0, -np.inf
        while True:
            choice, improved = self._swept(rewards, first, values)
            plan, rounding = self._bounded(choice, values, improved)
            if solved and not errors:  # Policy iteration's own step, which the sweeps may lose sight of.
                solved.append(choice)
            if model.average and earned > plan.values[0] - plan.below:
                half = max(float(plan.potential[0, 0] - earned) / 2, rounding)
                plan = Plan(solved[0], plan.potential[0] - half, plan.potential, half, half)
            error = plan.above + plan.below
            wanted = asked = accuracy(plan.values) or _FINEST * largest(plan.values)
            if asked <= NO_SIZE:  # The policies so far earn exactly 0, which need not be the best.
                wanted = max(wanted, _NOTHING * abs(self.from_start(plan.values)))
            opening = opening or error
            if self.inexact:  # The accuracy may be a share of a value that is 0.
                wanted = max(wanted, 4 * rounding, 1e-5 * opening)
            likely = self.inexact and bool(errors) and self._likely_gain(improved - values) <= wanted
            if error <= wanted or likely or not self.budget.remains():
                self._values = values
                return plan
            if error <= 3 * rounding:
                suffices = self.rounding_suffices or asked == TO_ROUNDING
                if suffices and error <= _NOTHING * max(typical(values), typical(rewards)):
                    return plan
                break
            report(f"value iteration: within {error:.2g}")
            errors.append(error)
            if len(errors) > _WINDOW:
                shrunk = min(1.0, error / errors[-1 - _WINDOW]) ** (_PATIENCE / _WINDOW)
                slow = not error * shrunk <= max(wanted, 1e-6 * error)
            else:  # After one exact evaluation the next is due, unless the sweeps make good progress.
                slow = evaluations > 0 and len(errors) == 3 and error > errors[0] / 2
            if not slow:
                values = self._next(choice, values, improved - values)
                continue
            evaluations += 1
            stuck = bool(solved) and np.array_equal(choice, solved[0]) and error > before / 2
            if stuck or evaluations > _EVALUATIONS:
                break
            part = Narrowed.of(model, [choice, *solved])
            with listening(None):
                exact = self.on(part.model).plan(weights, lambda own: accuracy(own) / 1000)
            values = np.array(exact.potential[1] if model.average else exact.potential)
            # In states that are left for good, a potential for averages may only be a bound. The pairs
            # that broke it stay for as long as the gain does.
            previous, earned = earned, float(exact.values.min()) - exact.below
            kept = solved[1:] if model.average and earned <= previous + 3 * rounding else []
            solved, before, errors = [part.pairs[exact.choice].astype(np.int32), *kept], error, []
            if not exact.potential.any() and rewards.max() <= 0:  # It holds for every other pair too.
                return replace(exact, choice=solved[0])
        return plan if error <= 30 * rounding and self._earns_nothing(weights, rewards, choice) else None

    def best_response(self, weights: Floats, accuracy: float, proving: bool = True) -> Response[Indices]:
        """The game keeps every response, so one whose bound is too weak to matter gives up its potential."""
        response = super().best_response(weights, accuracy, proving)
        value = float(weights @ response.values)
        weak = not proving and self.budget.remains() and (response.bound or 0) - value > _WEAK * abs(value)
        return replace(response, bound=None, potential=None) if weak else response

    def visits(self, choice: Indices, residual: float = 0.0) -> Floats:
        self._visits = super().visits(choice, residual)
        return self._visits

    def _likely_gain(self, change: Floats) -> float:
        """By how much the values are still off where the latest policy goes, or else in most states."""
        if self._visits is None:
            return np.inf
        change = np.abs(change - change.mean())
        return max(inner(self._visits, change), change.mean() * self._visits.sum())

    def _rounding(self, values: Floats, improved: Floats) -> float:
        return self._terms * EPSILON * (largest(values) + largest(improved))

    def _bounded(self, choice: Indices, values: Floats, improved: Floats) -> tuple[Plan, float]:
        """The plan that one sweep proves, and the part of its error that is rounding."""
        model, change = self.model, improved - values
        rounding = self._rounding(values, improved)
        low, high = float(change.min()) - rounding, float(change.max()) + rounding
        if model.average:
            gain, half = np.full(len(values), (low + high) / 2), (high - low) / 2
            return Plan(choice, gain, np.array([gain + half, values]), half, half), rounding
        if model.discount == 1:
            # `verify` takes the potential as it stands, so each inequality gets room for its rounding.
            assert self._stages is not None
            most, rounding = ~model.terminal * (len(self._stages) - 1.0 - owners(self._stages)), 8 * rounding
            above, below, longest = max(high, 0) + rounding, max(-low, 0), float(most.max())
            return Plan(
                choice, values, values + above * most, above * longest, below * longest
            ), longest * rounding
        steps, going = model.discount / (1 - model.discount), ~model.terminal
        middle, half = improved + going * (steps * (low + high) / 2), steps * (high - low) / 2 + rounding
        return Plan(choice, middle, middle + going * half, half, half), (1 + steps) * rounding

    def _next(self, choice: Indices, values: Floats, change: Floats) -> Floats:
        model = self.model
        level = 0.0 if model.terminal.any() else change.mean()
        change -= level
        values = values + self._followed(choice, change, (_DAMPING if model.average else 1.0) * change)
        return values - values.mean() if model.average else values + (level and level / (1 - model.discount))

    def _followed(self, choice: Indices, paid: Floats, values: Floats) -> Floats:
        """`values` after some steps of a choice that is `paid` by state: a guess, in single precision."""
        factors, model, scale = self._factors, self.model, max(largest(paid), largest(values)) or 1.0
        own, rewards = ((each / scale).astype(np.float32) for each in (values, paid))
        located = factors.menus.located(choice, np.arange(len(choice)))
        pace, rest, exit_ = factors.detour or _NO_DETOUR
        detour = (pace[located[1]], rest[located[1]] * (exit_ == STAY)) if len(pace) else (np.zeros(0),) * 2
        taken = (
            factors.first_entry,
            factors.remainder,
            self._rough,
            *factors.place(*located),
            *detour,
            rewards,
        )
        for _ in range(_FOLLOWING):
            steps = (
                float(model.discount),
                _DAMPING if model.average else 1.0,
                own.take(self._by_column, mode="clip"),
            )
            over_ranges(_follow, len(own), len(factors.remainder), *taken, *steps, own)
        values = scale * own.astype(np.float64)
        return values - values.mean() if model.average else values


@kernel(fastmath=True)
def _follow(
    first: int,
    last: int,
    first_entry: Indices,
    remainder: Indices,
    probability: np.ndarray,
    row: Indices,
    column: Indices,
    pace: Floats,
    staying: Floats,
    rewards: np.ndarray,
    discount: float,
    share: float,
    table: np.ndarray,
    values: np.ndarray,
) -> None:
    for state in range(first, last):
        later, own = np.float32(0), at(column[state])
        for entry in range(at(first_entry[at(row[state])]), at(first_entry[at(row[state] + 1)])):
            later += probability[entry] * table[own, at(remainder[entry])]
        if len(pace):
            later = np.float32(pace[state] * later + staying[state] * values[state])
        values[state] += share * (rewards[state] + discount * later - values[state])


@kernel
def _greedy(
    first: int,
    last: int,
    first_pair: Indices,
    first_item: Indices,
    base_row: Indices,
    base_shift: Indices,
    rows: Indices,
    shifts: Indices,
    column: Indices,
    first_entry: Indices,
    remainder: Indices,
    probability: Floats,
    low: Indices,
    first_post: Indices,
    pace: Floats,
    rest: Floats,
    exit_: int,
    later: Floats,
    shared: bool,
    discount: float,
    rewards: Floats,
    first_reward: Indices,
    values: Floats,
    improved: Floats,
    choice: Indices,
) -> None:
    """`later` has values by post-decision state if those are `shared`, and else by remainder and column."""
    flat, columns, held, origin = later.ravel(), later.shape[1], -1, 0
    after = flat if shared else np.empty(columns)
    for state in range(first, last):
        best, chosen = -np.inf, at(0)
        item, paid = at(first_item[state]), at(first_reward[state])
        own_row, own_shift = base_row[state], base_shift[state]
        for each in range(at(first_pair[state + 1] - first_pair[state])):
            row = own_row + rows[item + each]
            if row != held:
                held, origin = row, first_post[at(row)] * shared - low[at(row)]
                if not shared:
                    row_means(
                        first_entry, remainder, probability, low, first_post, row, flat, columns, after, 0
                    )
            post = origin + column[at(own_shift + shifts[item + each])]
            onward = after[at(post)]
            if len(pace):
                onward = (
                    pace[item + each] * onward + rest[item + each] * values[state if exit_ == STAY else exit_]
                )
            score = rewards[paid + each] + discount * onward
            chosen, best = at(each) if score > best else chosen, max(best, score)
        improved[state], choice[state] = best, first_pair[state] + np.int32(chosen)
