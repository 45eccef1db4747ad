"""A small model in exact fractions: the occupancy linear program, and the values of a policy.

A row of floats seldom sums to exactly 1, so its likeliest outcome takes the remainder. In a stiff row that is
the self-loop. Everything here is a total under the model's criterion, never a rate per step.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

import saddlepoint as sd
from benchmarks.exact_algebra import maximum, solved
from saddlepoint.policies.mixture import MixturePolicy

Chances = dict[int, Fraction]
Weights = Mapping[str, Fraction | int]  # on objectives
Totals = list[
    Fraction | None
]  # of each objective, then of its absolute rewards; None where there is no total


def _chances(outcomes: Iterable[tuple[int, float]]) -> Chances:
    chances: Chances = {}
    for outcome, chance in outcomes:
        if chance:
            chances[int(outcome)] = chances.get(int(outcome), 0) + Fraction(chance)
    if chances:
        chances[max(chances, key=chances.__getitem__)] += 1 - sum(chances.values())
    return chances


def _mean(chances: Mapping[int, Fraction], rows: Sequence[Totals] | Mapping[int, Totals]) -> Totals:
    return [
        None if None in column else sum(map(Fraction.__mul__, chances.values(), column))
        for column in zip(*(rows[each] for each in chances), strict=True)
    ]


def _closure(origins: Iterable[int], links: Iterable[tuple[int, Collection[int]]]) -> set[int]:
    reached, links = set(origins), list(links)
    while more := {each for origin, ends in links if origin in reached for each in ends} - reached:
        reached |= more
    return reached


@dataclass(frozen=True)
class Pair:
    state: int
    action: int
    moves: Chances  # empty in a terminal state
    rewards: Totals


class ExactModel:
    """`named` are the goal's objectives: at discount 1 without terminal states they say where to rest.

    With `may_rest`, a policy may do so although there are terminal states.
    """

    def __init__(self, model: sd.MDP, named: Collection[str] | None = None, may_rest: bool = False) -> None:
        self.may_rest = may_rest or not model.terminal.any()
        self.model, self.names, self.size = model, model.objectives, len(model.states)
        self.named = [self.names.index(name) for name in named or self.names]
        self.discount, self.kind = Fraction(model.discount), model.criterion.kind
        self.terminal = set(np.flatnonzero(model.terminal).tolist())
        self.start = None if model.start is None else _chances(enumerate(model.start))
        pairs, self.pairs = model.pairs, []
        for pair, paid in enumerate(pairs.rewards.T):
            outcomes = slice(*pairs.first_outcome[pair : pair + 2])
            moves = _chances(zip(pairs.successor[outcomes], pairs.probability[outcomes], strict=True))
            self.pairs.append(Pair(int(pairs.state[pair]), int(pairs.action[pair]), moves, self._both(paid)))
        final = np.zeros((len(self.names), self.size)) if model.final is None else model.final
        self.final = [self._both(paid) for paid in final.T]
        self._nothing = self._both(np.zeros(len(self.names)))

    @staticmethod
    def _both(paid: np.ndarray) -> Totals:
        return [Fraction(each) for each in (*paid, *np.abs(paid))]

    def best(
        self,
        objective: Weights,
        targets: Iterable[tuple[Weights, Fraction]] = (),
        start: Chances | None = None,
    ) -> Fraction | float:
        """The most of `objective` where each target's weighted total is at least its level.

        It is -inf if no policy meets the targets, and inf if there is no limit.
        """
        start = start or self.start
        columns = self._columns(start)
        sources = {(0, state): chance for state, chance in start.items() if state not in self.terminal}
        nodes = dict.fromkeys([*sources, *(node for flow, _ in columns for node in flow)])
        balance = [[*(flow.get(node, 0) for flow, _ in columns), sources.get(node, 0)] for node in nodes]
        at_once = _mean(start, [self._ended(state) for state in range(self.size)])

        def worth(weights: Weights, paid: Totals) -> Fraction:
            return sum(weight * paid[self.names.index(name)] for name, weight in weights.items())

        limits = [
            [*(worth(weights, paid) for _, paid in columns), level - worth(weights, at_once)]
            for weights, level in targets
        ]
        return maximum([worth(objective, paid) for _, paid in columns], balance, limits) + worth(
            objective, at_once
        )

    def _ended(self, state: int) -> Totals:
        return self.final[state] if state in self.terminal else self._nothing

    def _columns(self, start: Chances) -> list[tuple[dict[tuple[int, int], Fraction], Totals]]:
        """Each variable's net flow out of each node `(layer, state)`, and what it pays."""
        usable = self._usable if self.kind == "total" else self.pairs
        reached = _closure(start, ((pair.state, pair.moves) for pair in usable))
        usable = [pair for pair in usable if pair.state in reached and pair.moves]

        def flow(pair: Pair, layer: int, following: int | None) -> dict[tuple[int, int], Fraction]:
            net = {(layer, pair.state): Fraction(1)}
            for state, chance in pair.moves.items():
                if following is not None and state not in self.terminal:
                    net[following, state] = net.get((following, state), 0) - self.discount * chance
            return net

        if self.kind == "horizon":
            last = self.model.horizon - 1
            return [(flow(pair, step, step + 1), pair.rewards) for step in range(last) for pair in usable] + [
                (flow(pair, last, None), self._backed_up(pair, self.final)) for pair in usable
            ]
        if self.kind == "average":  # Hordijk and Kallenberg's program: transient flows, and recurrent ones
            staying = [pair for pair in usable if not pair.moves.keys() & self.terminal]
            return [(flow(pair, 0, 0), self._nothing) for pair in usable] + [
                (flow(pair, 1, 1) | {(0, pair.state): Fraction(1)}, pair.rewards) for pair in staying
            ]
        resting = self._resting & reached if self.kind == "total" and self.may_rest else ()
        return [(flow(pair, 0, 0), pair.rewards) for pair in usable] + [
            ({(0, state): Fraction(1)}, self._nothing) for state in resting
        ]

    @cached_property
    def _resting(self) -> set[int]:
        """The states from which a policy can go on for ever without paying any named objective."""
        free = [pair for pair in self.pairs if not any(pair.rewards[each] for each in self.named)]
        states = set(range(self.size))
        while (kept := {pair.state for pair in free if pair.moves.keys() <= states}) != states:
            states = kept
        return states

    @cached_property
    def _usable(self) -> list[Pair]:
        """The pairs of the policies that are sure to end, or to come to rest."""
        usable, ends = self.pairs, self._resting if self.may_rest else self.terminal
        while True:
            hopeful = _closure(ends, ((each, [pair.state]) for pair in usable for each in pair.moves))
            kept = [pair for pair in usable if pair.moves.keys() <= hopeful]
            if len(kept) == len(usable):
                return usable
            usable = kept

    def _backed_up(self, pair: Pair, following: Sequence[Totals]) -> Totals:
        """A pair's totals, given those of the next states. Arrival in a terminal state is in its rewards."""
        if not pair.moves:
            return self.final[pair.state]
        later = _mean(
            pair.moves, {s: self._nothing if s in self.terminal else following[s] for s in pair.moves}
        )
        return [now + self.discount * then for now, then in zip(pair.rewards, later, strict=True)]

    def values(self, policy: sd.Policy | np.ndarray) -> tuple[dict, dict]:
        """By objective, the policy's totals from the start, and the totals of absolute rewards."""
        totals, count = _mean(self.start, self.state_values(policy)), len(self.names)
        return dict(zip(self.names, totals, strict=False)), dict(zip(self.names, totals[count:], strict=True))

    def state_values(self, policy: sd.Policy | np.ndarray) -> list[Totals]:
        """By state, for a table, a mixture of tables, or probabilities (S, A) or (T, S, A)."""
        if isinstance(policy, MixturePolicy):
            shares, members = _chances(enumerate(policy.shares)), map(self.state_values, policy.members)
            return [_mean(shares, totals) for totals in zip(*members, strict=True)]
        table = policy if isinstance(policy, np.ndarray) else policy.probabilities
        if self.kind != "horizon":
            return self._stationary(self._followed(table))
        totals = self.final
        for step in reversed(range(self.model.horizon)):
            totals = [
                self._backed_up(p, totals) for p in self._followed(table[step] if table.ndim == 3 else table)
            ]
        return totals

    def _followed(self, table: np.ndarray) -> list[Pair]:
        """The mean of each state's pairs under probabilities (S, A)."""
        followed = []
        for state in range(self.size):
            if state in self.terminal:
                followed.append(Pair(state, -1, {}, self._nothing))
                continue
            own, moves = {pair.action: pair for pair in self.pairs if pair.state == state}, {}
            shares = _chances(enumerate(table[state]))
            for action, share in shares.items():
                for successor, chance in own[action].moves.items():
                    moves[successor] = moves.get(successor, 0) + share * chance
            followed.append(Pair(state, -1, moves, _mean(shares, {a: own[a].rewards for a in shares})))
        return followed

    def _stationary(self, chain: list[Pair]) -> list[Totals]:
        known = dict.fromkeys(self.terminal, self._nothing)
        links, count = [(pair.state, pair.moves) for pair in chain], len(self.names)
        ahead = [_closure([state], links) for state in range(self.size)]
        for state, members in enumerate(ahead):
            if self.discount < 1 or state in known or any(state not in ahead[each] for each in members):
                continue
            if self.kind == "average":
                totals = self._gain(chain, state, members)
            else:
                paying = [any(chain[each].rewards[count + j] for each in members) for j in range(count)]
                totals = [None if pays or self.terminal else Fraction(0) for pays in paying] * 2
            known |= dict.fromkeys(members, totals)
        paid = {
            pair.state: self._nothing if self.kind == "average" else pair.rewards
            for pair in chain
            if pair.state not in known
        }
        found = known | self._until(chain, paid, known)
        return [
            self.final[state]
            if state in self.terminal
            else [
                None if any(known[each][j] is None for each in ahead[state] & known.keys()) else total
                for j, total in enumerate(found[state])
            ]
            for state in range(self.size)
        ]

    def _gain(self, chain: list[Pair], anchor: int, members: set[int]) -> Totals:
        """In a closed class, reward over time between two visits to `anchor`."""
        timed = {state: [*chain[state].rewards, Fraction(1)] for state in members}
        own, back = timed.pop(anchor), {anchor: [*self._nothing, Fraction(0)]}
        later = _mean(chain[anchor].moves, back | self._until(chain, timed, back))
        return [(now + then) / (1 + later[-1]) for now, then in zip(own[:-1], later, strict=False)]

    def _until(
        self, chain: list[Pair], paid: dict[int, Totals], known: dict[int, Totals]
    ) -> dict[int, Totals]:
        """The totals of the states in `paid`, given those of the states that they leave for."""
        matrix = [[(s == t) - self.discount * chain[s].moves.get(t, 0) for t in paid] for s in paid]
        right = [
            [
                reward
                + self.discount * sum(p * (known[t][j] or 0) for t, p in chain[s].moves.items() if t in known)
                for j, reward in enumerate(rewards)
            ]
            for s, rewards in paid.items()
        ]
        return dict(zip(paid, solved(matrix, right), strict=True))
