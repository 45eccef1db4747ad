"""The product of a model and a memory, built a layer at a time and apart from the solver's own."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from saddlepoint.policies.memory import EXCESS, LISTING, Memory, Tally
from saddlepoint.policies.memory_policy import MemoryPolicy
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.policies.strategy import spans
from saddlepoint.problems.arrays import Floats, Mask, offsets, sums_by
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs
from saddlepoint.problems.risks import gains_of


def keys(rows: Floats) -> np.ndarray:
    """One value for each row, which is equal where they are."""
    return np.ascontiguousarray(rows + 0.0).view(f"V{8 * rows.shape[1]}").ravel()


@dataclass(frozen=True, eq=False)
class Unfolded:
    """`model` pays the objectives, events, and each tally's chance or excess. State 0 picks the origins."""

    model: MDP
    rows: Floats
    share: Floats  # (L,) how likely the policy is to take each pair
    origins: np.ndarray  # (K, tallies) the number of each, by the action in state 0

    @property
    def policy(self) -> TablePolicy:
        model, pairs, share = self.model, self.model.pairs, self.share.copy()
        share[1 : len(self.origins)] = 0
        return TablePolicy(model.states, model.actions, pairs.first_pair, pairs.action, share, model.terminal)


class Unfolding:
    """With a `policy`, its own memory is kept too, and only its actions are taken."""

    def __init__(self, model: MDP, memory: Memory, policy: MemoryPolicy | None = None) -> None:
        self.model, self.own, self.policy = model, memory, policy
        kept = Memory((), (), 0, 1.0) if policy is None else policy.memory
        self.events, self.tallies = memory.events + kept.events, memory.tallies + kept.tallies
        self.clock = max(memory.clock, kept.clock)
        self.weights = Memory((), (), self.clock, model.discount).weights
        self.paying = self.weights.copy()  # what a step's own reward counts for, until that has faded away
        self.paying[-1] *= model.discount == 1 or not self.clock
        self.gains = [gains_of(model, each.terms) for each in self.tallies]
        self.horizon = model.criterion.stages or np.inf
        faded = model.discount < 1 and not model.criterion.stages
        self.goes_on = model.average or model.endless or (faded and bool(self.events or not self.clock))
        self.stop = self.clock if faded and not self.goes_on else self.horizon
        self.listed = {} if policy is None else {key: at for at, key in enumerate(keys(policy.rows).tolist())}
        self.found: dict[bytes, int] = {}
        self.layers: list[Floats] = []
        self.parts: list[tuple[np.ndarray, ...]] = []

    def run(self) -> Unfolded:
        origins = self._begin()
        done = size = 0
        while done < len(self.layers):
            self._expand(self.layers[done])
            done, size = done + 1, size + len(self.parts[-1][3])
            within_limit("transitions of a model with memory", size)
        choices, action, lengths, successor, chance, share, paid = map(
            np.concatenate, zip(*self.parts, strict=True)
        )
        rows = np.concatenate([np.eye(1, self.layers[0].shape[1]) * -1, *self.layers])
        moves = action.astype(np.int32), offsets(lengths), successor.astype(np.int32), chance
        model = object.__new__(MDP).changed(
            states=Labels(range(len(rows)), "state"),
            actions=Labels(range(action.max() + 1), "action"),
            objectives=(*self.model.objectives, *self.own.names),
            pairs=Pairs(offsets(choices), *moves, np.ascontiguousarray(paid.T)),
            criterion=Criterion(average=self.model.average),
            start=np.eye(1, len(rows))[0],
            groups={},
        )
        return Unfolded(model, rows, share, origins)

    def _begin(self) -> np.ndarray:
        model, starts = self.model, np.flatnonzero(self.model.needed_start)
        within_limit(
            "states", int(np.prod([len(each.origins) for each in self.tallies], dtype=float)) * len(starts)
        )
        origins = np.array(list(product(*(range(len(each.origins)) for each in self.tallies))), np.intp)
        option, state = np.repeat(np.arange(len(origins)), len(starts)), np.tile(starts, len(origins))
        before = np.zeros((len(state), 2 + len(self.events) + len(self.tallies)))
        for at, tally in enumerate(self.tallies):
            before[:, 2 + len(self.events) + at] = tally.origins[origins[option, at]]
        after, due = self._arrive(before, state, None)
        chance, count = model.needed_start[state], len(origins)
        paid = self._expected(due, option, chance, count)
        moves = np.full(count, len(starts)), self._numbered(after), chance
        self.parts.append((np.array([count]), np.arange(count), *moves, np.ones(count), paid))
        return origins

    def _expected(self, due: Floats, pair: np.ndarray, chance: Floats, count: int) -> Floats:
        return np.column_stack([sums_by(pair, chance * each, count) for each in due])

    def _numbered(self, rows: Floats) -> np.ndarray:
        distinct, first, which = np.unique(keys(rows), return_index=True, return_inverse=True)
        found, known = self.found, len(self.found)
        numbers = np.array([found.setdefault(key, len(found) + 1) for key in distinct.tolist()], np.intp)
        if len(found) > known:
            self.layers.append(rows[first[numbers > known]])
        return numbers[which]

    def _choices(self, rows: Floats) -> tuple[np.ndarray, np.ndarray, Floats]:
        """The row, the pair and the share of each action that may be taken."""
        pairs, policy, state = self.model.pairs, self.policy, rows[:, 0].astype(np.intp)
        if policy is None or not len(rows):
            pair = spans(pairs.first_pair[state], pairs.first_pair[state + 1])
            return np.repeat(np.arange(len(rows)), np.diff(pairs.first_pair)[state]), pair, np.ones(len(pair))
        flags = rows[:, 2 + len(self.own.events) : 2 + len(self.events)]
        totals = rows[:, 2 + len(self.events) + len(self.own.tallies) :]
        seen = np.column_stack([state, np.minimum(rows[:, 1], policy.memory.clock), flags, totals])
        listed = np.array([self.listed.get(key, -1) for key in keys(seen).tolist()])
        if np.any((listed < 0) & (rows[:, 1] < policy.fades_at)):
            raise InputError("the policy comes to a state and memory for which it has no action")
        begin = np.where(listed < 0, len(policy.action), policy.first_entry[listed])
        end = np.where(listed < 0, begin + 1, policy.first_entry[listed + 1])
        row, entry = np.repeat(np.arange(len(rows)), end - begin), spans(begin, end)
        action, share, own = policy.fallback[state[row]], np.ones(len(row)), listed[row] >= 0
        action[own], share[own] = policy.action[entry[own]], policy.probability[entry[own]]
        pair = pairs.first_pair[state[row]].astype(np.intp)
        while (
            behind := (pairs.action[pair] != action) & (pair + 1 < pairs.first_pair[state[row] + 1])
        ).any():
            pair += behind
        if np.any(pairs.action[pair] != action):
            raise InputError("the policy takes an action that is not available")
        return row, pair, share

    def _expand(self, rows: Floats) -> None:
        model, pairs = self.model, self.model.pairs
        ended = model.terminal[rows[:, 0].astype(np.intp)] | (rows[:, 1] >= self.stop)
        live, over = np.flatnonzero(~ended), np.flatnonzero(ended)
        row, pair, share = self._choices(rows[live])
        row, lengths = live[row], pairs.first_outcome[pair + 1] - pairs.first_outcome[pair]
        outcome = spans(pairs.first_outcome[pair], pairs.first_outcome[pair + 1])
        owner, chance = np.repeat(np.arange(len(pair)), lengths), pairs.probability[outcome]
        after, due = self._arrive(rows[row[owner]], pairs.successor[outcome], outcome)
        count = len(model.objectives)
        paid = self._expected(due, owner, chance, len(pair) + len(over))
        paid[: len(pair), :count] += (
            pairs.rewards[:, pair].T * self.paying[rows[row, 1].astype(np.intp), None]
        )
        # Where the episode is over there is one pair, which stays there if the run goes on.
        row, lengths = np.append(row, over), np.append(lengths, np.full(len(over), int(self.goes_on)))
        staying = over[: len(over) * self.goes_on]
        successor, chance = (
            self._numbered(np.vstack([after, rows[staying]])),
            np.append(chance, np.ones(len(staying))),
        )
        if model.average:
            paid[:, count : count + len(self.own.events)] = rows[row, 2 : 2 + len(self.own.events)] == 1
        action, share = np.append(pairs.action[pair], 0 * over), np.append(share, np.ones(len(over)))
        order, edges = np.lexsort((action, row)), offsets(lengths)
        moved = spans(edges[order], edges[order + 1])
        moves = lengths[order], successor[moved], chance[moved]
        self.parts.append((np.bincount(row), action[order], *moves, share[order], paid[order]))

    def _arrive(self, before: Floats, state: np.ndarray, outcome: np.ndarray | None) -> tuple[Floats, Floats]:
        """The rows after each outcome, or at the start, and what the arrival pays of each quantity."""
        model, after, ended = self.model, before.copy(), self.model.terminal[state]
        step = np.minimum(before[:, 1] + (outcome is not None), self.clock).astype(np.intp)
        after[:, 0], after[:, 1], over = state, step, ended | (step >= self.horizon)
        owed = over if outcome is None else over & ~ended
        due = list(np.zeros((len(model.objectives), len(state))))
        if model.final is not None:
            due = list(model.final[:, state] * owed * self.weights[step])
        for column, event in enumerate(self.events, 2):
            after[:, column] = np.where(before[:, column] == 0, event.marks[state], before[:, column])
            if column - 2 < len(self.own.events):
                due.append(1.0 * ((before[:, column] == 0) & (after[:, column] == 1) & (not model.average)))
        for at, (tally, (gains, finals)) in enumerate(zip(self.tallies, self.gains, strict=True)):
            column, gain = 2 + len(self.events) + at, None if outcome is None else gains[outcome]
            earlier = self.paying[before[:, 1].astype(np.intp)]
            now = state, step, over, finals[state] * owed
            kept = None if gain is None else np.minimum(gain, tally.cap)
            after[:, column], paid = self._tallied(tally, before[:, column], kept, earlier, *now)
            paid += -tally.rebate if gain is None else tally.slope * earlier * (gain - kept)
            if at < len(self.own.tallies):
                due.append(paid)
        return after, np.array(due)

    def _tallied(
        self,
        tally: Tally,
        was: Floats,
        gain: Floats | None,
        earlier: Floats,
        state: np.ndarray,
        step: np.ndarray,
        over: Mask,
        final: Floats,
    ) -> tuple[Floats, Floats]:
        held, weight, rounded = was, self.weights[step], (np.rint, np.ceil, np.floor)[tally.rounding]
        if gain is not None and tally.shrinking:
            held = rounded((was + gain / tally.width) / self.model.discount)
        elif gain is not None:
            held = was + rounded(earlier * gain / tally.width)
        scale = (1.0 if tally.shrinking else weight) / tally.width
        if tally.purpose == LISTING:
            return held + np.rint(scale * final), 0 * final
        remaining = np.where(over, final, tally.cutoffs[:, step.clip(max=tally.cutoffs.shape[1] - 1), state])
        low, high = held + scale * remaining
        excess, up, bound, closing = tally.purpose == EXCESS, tally.lean > 0, tally.bound, step >= tally.until
        passed = held if excess else 1.0
        cases = [
            (np.isinf(was), was, 0.0),
            (low >= 0 if excess else low > 0, np.inf, passed),
            (high <= 0, -np.inf, 0.0),
            (closing & (np.abs(held) >= bound) & (not excess), np.sign(held) * np.inf, 1.0 * (held > 0)),
            (closing, -np.inf, (high if excess else 1.0) if up else 0.0),
            (held > bound, *((np.inf, passed) if up != excess else (bound, (held - bound) * excess))),
            (held < -bound, -bound if up else -np.inf, 0.0),
        ]
        when, results, payments = map(list, zip(*cases, strict=True))
        held, paid = np.select(when, results, held), np.select(when, payments, 0.0)
        if self.model.endless:  # What it would be paid if it came to rest now has been paid.
            for sign, each in ((1, held), (-(gain is not None), was)):
                paid += sign * np.where(np.isfinite(each) & (each > 0), each if excess else 1.0, 0.0)
        if not excess:
            return held, paid
        paid *= tally.width * (weight if tally.shrinking else 1.0)
        if gain is not None:
            paid += (was == np.inf) * earlier * gain
        return held, paid + (held == np.inf) * weight * final
