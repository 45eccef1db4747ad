"""The model that a log's rows suggest, completed where they are silent, and policies in the log's numbers."""

from dataclasses import dataclass, replace

import numpy as np

from saddlepoint.planning.evaluation import occupancy, state_totals
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, offsets, pair_keys
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.state_action_index import StateActionIndex
from saddlepoint.sources.counts import ENDED, UNRECORDED, Counts, Observations
from saddlepoint.sources.estimated_model import EstimatedModel
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.summary import LogSummary, Sample

# An estimated model may have loops that the real one leaves, so at discount 1 it leaks a little.
_NEARLY_ONE = 1 - 1e-7


@dataclass(frozen=True, eq=False)
class Choices:
    """A policy in a log's own numbers: entries in order of state. A state may have none."""

    state: np.ndarray
    action: np.ndarray
    probability: Floats

    @classmethod
    def logged(cls, counts: Counts) -> "Choices":
        """Each action as often as the log took it."""
        count = np.bincount(counts.pair, counts.count)
        heads, count = counts.heads[count > 0], count[count > 0]
        state = counts.state[heads]
        return cls(state, counts.action[heads], count / np.bincount(state, count)[state])

    def first_entries(self, n_states: int) -> Indices:
        return offsets(np.bincount(self.state, minlength=n_states))

    def where(self, kept: Mask) -> "Choices":
        return Choices(self.state[kept], self.action[kept], self.probability[kept])

    def otherwise(self, other: "Choices") -> "Choices":
        """With the entries of `other` in the states that have none here."""
        other = other.where(~np.isin(other.state, self.state))
        columns = [np.append(*both) for both in zip(vars(self).values(), vars(other).values(), strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return Choices(*(column[order] for column in columns))


def counts_of(sample: Sample, like: Counts) -> Counts:
    """The sums over a sample's rows."""
    outcome, size = sample.outcome.astype(np.intp), len(like.count)
    sums = np.array([np.bincount(outcome, rewards, size) for rewards in sample.rewards.T], float)
    squares = np.array([np.bincount(outcome, rewards**2, size) for rewards in sample.rewards.T], float)
    return like.with_sums(np.bincount(outcome, minlength=size).astype(float), sums, squares)


class LogModel(EstimatedModel):
    """An `MDP` over the log's states and one more, the end.

    The actions of a `pooled` state become one, which acts as the log did. A state without rows, and a pair of
    `also` without rows, pay the log's mean reward and end as often as the log's rows do.
    """

    def __init__(
        self,
        counts: Counts,
        setting: Setting,
        start: Floats,
        *,
        pooled: Mask | None = None,
        also: Choices | None = None,
    ) -> None:
        end, weight, discount = len(start), _weights(counts), setting.discount
        rows = replace(counts, count=weight, scatter=counts.scatter * weight / counts.count.clip(1e-300))
        rows = rows.where(weight > 0)
        state, action = rows.state, rows.action if pooled is None else rows.action * ~pooled[rows.state]
        successor = np.where(rows.successor == UNRECORDED, state, rows.successor)
        if discount == 1:
            # A state that a few rows never leave is not taken for a trap, whose total would be endless.
            leaving, total = (np.bincount(state, each)[state] for each in (successor != state, rows.count))
            successor[(leaving == 0) & (total < 10)] = ENDED
        rows = replace(rows, action=action, successor=successor)
        bare, untried = _without_rows(state, action, end, also)
        ending = np.clip(weight[counts.successor == ENDED].sum() / weight.sum(), 1e-12, 1 - 1e-12)
        usual = np.repeat(np.average(rows.means, axis=1, weights=rows.count)[:, None], len(bare), axis=1)
        imputed = (
            Counts.of_steps(bare, untried, following, usual, np.full(len(bare), chance))
            for following, chance in ((bare, 1 - ending), (np.full(len(bare), ENDED), ending))
        )
        whole = Counts.merged([rows, *imputed])
        sizes = end, max(len(setting.log.actions), int(whole.action.max()) + 1)
        index = StateActionIndex.alone(
            Labels(range(sizes[0]), "state"),
            Labels(range(sizes[1]), "action"),
            offsets(np.bincount(whole.state[whole.heads])),
            whole.action[whole.heads],
        )
        super().__init__(Observations(index=index, counts=whole, starts=np.append(start, 0)))
        self.tries[index.find(bare, untried)] = 0
        self.model = self.mdp(Criterion(min(discount, _NEARLY_ONE)))

    def strategy(self, choices: Choices) -> Strategy:
        """`choices` on the model's pairs. Where they are silent, a state's first pair is taken."""
        pair = self.pairs.find(choices.state, choices.action)
        return Strategy.from_flows(choices.state, pair, choices.probability, self.pairs.first_pair[:-1])

    def logged(self, least_rows: int = 0) -> Strategy:
        """The behaviour policy, among the actions with enough rows."""
        pairs, flow = self.pairs, self.tries * (self.tries >= least_rows)
        return Strategy.from_flows(pairs.state, np.arange(len(flow)), flow, pairs.first_pair[:-1])

    def visits(self, strategy: Strategy, discount: float) -> Floats:
        """(L,) the occupancy at another discount."""
        return np.maximum(
            occupancy(self.model.changed(criterion=Criterion(min(discount, _NEARLY_ONE))), strategy), 0
        )

    def values(self, strategy: Strategy, row: Floats) -> Floats:
        """(S + 1,) the value of `row @ rewards` from every state."""
        return state_totals(self.model, strategy, self.pairs.weighted(row))

    def longest_stay(self, strategy: Strategy) -> float:
        """The expected number of steps to the end, from the worst of the states that are reached."""
        steps = state_totals(self.model, strategy, np.where(self.pairs.terminal[self.pairs.state], 0.0, 1.0))
        return float(steps[self.pairs.state[self.visits(strategy, 1) > 1e-9]].max())


def _weights(counts: Counts) -> Floats:
    """The counts, with those of unrecorded successors shared among the pair's other rows that went on.

    Dropping them would make episodes seem to end more often than they do.
    """
    going, blank = (
        np.bincount(counts.pair, counts.count * kind)[counts.pair]
        for kind in (counts.successor >= 0, counts.successor == UNRECORDED)
    )
    scale = np.where(counts.successor >= 0, 1 + blank / np.where(going > 0, going, 1), going == 0)
    return counts.count * np.where(counts.successor == ENDED, 1, scale)


def _without_rows(
    state: Indices, action: Indices, n_states: int, also: Choices | None
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that must be added for every state to have one, and for `also` to be possible."""
    added_state, added_action = state[:0], action[:0]
    if also is not None:
        wanted, first = np.unique(pair_keys(also.state, also.action), return_index=True)
        new = first[~np.isin(wanted, pair_keys(state, action))]
        added_state, added_action = also.state[new], also.action[new]
    bare = np.flatnonzero(np.bincount(np.append(state, added_state), minlength=n_states) == 0)
    return np.append(added_state, bare), np.append(added_action, np.zeros_like(bare))


def policy_for(log: LogSummary, choices: Choices) -> TablePolicy:
    """In a state of which the log has no rows, it takes the commonest action that is available."""
    popularity = np.bincount(log.counts.action, log.counts.count, len(log.actions))
    usual, bare = int(popularity.argmax()), np.flatnonzero(log.visits == 0)
    offers = ((log.offered and log.offered[state]) or (usual,) for state in bare)
    action = np.fromiter((max(offer, key=popularity.__getitem__) for offer in offers), np.int32, len(bare))
    choices = choices.otherwise(Choices(bare, action, np.ones(len(bare))))
    entries = choices.first_entries(len(log.states)), choices.action.astype(np.int32), choices.probability
    return TablePolicy(log.states, log.actions, *entries, log.terminal, unseen_action=usual)
