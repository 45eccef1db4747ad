"""The model that a log's rows suggest, completed where they are silent."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from saddlepoint.planning.evaluation import occupancy, process_of, state_totals, totals
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, inner, offsets, pair_keys, sums_by
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.state_action_index import StateActionIndex
from saddlepoint.runtime.compiling import at, lean_kernel
from saddlepoint.sources.counts import ENDED, UNRECORDED, Counts, Observations
from saddlepoint.sources.estimated_model import EstimatedModel
from saddlepoint.sources.log.choices import SupportedActions
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.summary import Sample

# An estimated model may have loops that the real one leaves, so at discount 1 it leaks a little.
_NEARLY_ONE, _LEAK = 1 - 1e-7, 0.005
# A limit on episodes is ignored if no policy of pairs with so many rows carries more than this weight to it.
_WELL_TRIED, _NEGLIGIBLE, _SLIGHT = 30, 1e-6, 1e-4


def counts_of(sample: Sample, like: Counts) -> Counts:
    """The sums over a sample's rows."""
    count, moments = np.zeros(len(like.count)), np.zeros((len(like.count), sample.rewards.shape[1], 2))
    _add_rows(sample.outcome, sample.rewards, count, moments)
    return like.with_sums(count, *moments.T.copy())


@lean_kernel
def _add_rows(outcome: Indices, rewards: Floats, count: Floats, moments: Floats) -> None:
    for row in range(len(outcome)):
        own = at(outcome[row])
        count[own] += 1
        for column in range(rewards.shape[1]):
            reward = rewards[row, column]
            moments[own, column, 0] += reward
            moments[own, column, 1] += reward * reward


class LogModel(EstimatedModel):
    """An `MDP` over the log's states and one more, the end.

    The actions of a `pooled` state become one, which acts as the log did. A state without rows, and a pair of
    `also` without rows, pay the log's mean reward and end as often as the log's rows do. Under a limit
    that episodes can reach, its strategies have a row for each step and state.
    """

    def __init__(
        self,
        counts: Counts,
        setting: Setting,
        start: Floats,
        *,
        pooled: Mask | None = None,
        also: SupportedActions | None = None,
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
        parts = [rows, *imputed]
        if discount == 1 and also is None and (setting.horizon or pooled is not None):
            # Nor may a policy be proposed that circles for ever among pairs with a handful of rows.
            tries, moves = (sums_by(rows.pair, rows.count * each) for each in (1, successor != state))
            few = rows.where((successor >= 0) & (tries < _enough(moves == 0, setting.horizon))[rows.pair])
            leaks = few.state, few.action, np.full(len(few.state), ENDED), few.means, _LEAK * few.count
            parts += [Counts.of_steps(*leaks)]
        whole = Counts.merged(parts)
        sizes = end, max(len(setting.log.actions), int(whole.action.max()) + 1)
        index = StateActionIndex.alone(
            Labels(range(sizes[0]), "state"),
            Labels(range(sizes[1]), "action"),
            offsets(np.bincount(whole.state[whole.heads])),
            whole.action[whole.heads],
        )
        super().__init__(Observations(index=index, counts=whole, starts=np.append(start, 0)))
        self.tries[index.find(bare, untried)] = 0
        criterion = Criterion(min(discount, _NEARLY_ONE))
        if setting.horizon and self._reaches(setting.horizon, discount, also):
            within_limit("states times steps in a horizon", end * setting.horizon)
            criterion = setting.criterion
        self.model, self.stages = self.mdp(criterion), criterion.stages or 1
        self.first_pairs = np.tile(self.pairs.first_pair[:-1], self.stages)  # by node

    def _reaches(self, horizon: int, discount: float, also: SupportedActions | None) -> bool:
        pairs, firsts = self.pairs, self.pairs.first_pair[:-1]
        enough = _enough((also is None) & (self._staying > 1 - _LEAK), horizon)
        usable: np.ndarray = self.tries >= np.minimum(
            enough, np.maximum.reduceat(self.tries, firsts)[pairs.state]
        )
        if also is not None:
            if also.stages > 1:
                return True
            usable[pairs.find(also.state, also.action)] = True
        going, negligible = 1.0 * ~pairs.terminal, _NEGLIGIBLE
        if also is None:  # The model only proposes, so a loop in a handful of rows is no reason for a clock.
            usable, negligible = usable * (1 - (self.tries < enough) / (self.tries + 2)), _SLIGHT
        for _ in range(horizon):
            going, before = (
                np.maximum.reduceat(discount * usable * (pairs.transitions @ going), firsts),
                going,
            )
            if self.start @ going < negligible or np.array_equal(going, before):
                break
        return bool(self.start @ going >= negligible)

    def strategy(self, choices: SupportedActions) -> Strategy:
        """`choices` on the model's pairs. Where they are silent, a state's first pair is taken."""
        choices = choices.over(self.stages)
        node, pair = choices.nodes(self.pairs.n_states), self.pairs.find(choices.state, choices.action)
        return Strategy.from_flows(node, pair, choices.probability, self.first_pairs)

    def _steady(self, flow: Floats, otherwise: Indices) -> Strategy:
        """Takes each pair in proportion to `flow` (L,), at every step."""
        one = Strategy.from_flows(self.pairs.state, np.arange(len(flow)), flow, otherwise)
        first_entry = offsets(np.tile(np.diff(one.first_entry), self.stages))
        return Strategy(first_entry, np.tile(one.pair, self.stages), np.tile(one.probability, self.stages))

    def logged(self, least_rows: int = 0) -> Strategy:
        """The behaviour policy, among the actions with enough rows."""
        firsts = self.pairs.first_pair[:-1]
        enough = np.minimum(least_rows, np.maximum.reduceat(self.tries, firsts))[self.pairs.state]
        return self._steady(self.tries * (self.tries >= enough), firsts)

    def choices(self, strategy: Strategy, rows: Floats) -> SupportedActions:
        """The same at every step, unless that loses over a thousandth of one of `rows @ totals`."""
        size, stages = self.pairs.n_states, self.stages
        if stages > 1:
            steady = self._steady(occupancy(self.model, strategy), strategy.pair[strategy.first_entry[:size]])
            before, after = totals(self.model, strategy), totals(self.model, steady)
            if np.all(rows @ (before - after) <= 1e-3 * np.abs(rows) @ np.abs(before)):
                strategy, stages = steady, 1
        step, state = np.divmod(strategy.node.astype(np.int64), size)
        choices = SupportedActions(
            state, self.pairs.action[strategy.pair], strategy.probability, step, stages
        )
        return choices.where((step < stages) & (state < size - 1))

    def flows(self, strategy: Strategy) -> Floats:
        """(entries,) how often each entry is taken, discounted."""
        return strategy.flows(process_of(self.model, strategy).visits(self.start)).clip(0)

    @cached_property
    def _staying(self) -> Floats:
        """(L,) the chance that a step leads to its own state."""
        return self.pairs.transitions[np.arange(len(self.tries)), self.pairs.state]

    @cached_property
    def stays(self) -> Floats:
        """(S + 1,) the further steps of a logged visit to each state, which make rows come in runs."""
        stays, rows = (sums_by(self.pairs.state, self.tries * each) for each in (self._staying, 1))
        return stays / (rows + 1 - stays)

    def mixed(self, members: Sequence[tuple[float, Strategy]]) -> Strategy:
        """One strategy with these shares of the members' occupancies, and so of their totals."""
        parts = ((each.node, each.pair, share * self.flows(each)) for share, each in members)
        (node, pair, flow), first = map(np.concatenate, zip(*parts, strict=True)), members[0][1]
        return Strategy.from_flows(node, pair, flow, first.pair[first.first_entry[:-1]])

    def visits(self, strategy: Strategy, discount: float) -> Floats:
        """(L,) the occupancy at another discount."""
        criterion = replace(self.model.criterion, discount=min(discount, _NEARLY_ONE))
        return np.maximum(occupancy(self.model.changed(criterion=criterion), strategy), 0)

    def values(self, strategy: Strategy, row: Floats) -> tuple[Floats, Floats, Floats]:
        """(S + 1,) each state's value of `row @ rewards`: at first, at a typical step, and after it."""
        values = state_totals(self.model, strategy, self.pairs.weighted(row))
        if self.model.criterion.stages is None:
            return values, values, values
        values, size = values.reshape(self.stages, -1), self.pairs.n_states
        live = self.flows(strategy) * (strategy.node % size < size - 1)
        weight = np.bincount(strategy.node // size, live) / live.sum()
        return values[0], weight @ values, weight[:-1] @ values[1:]

    def later_rates(self, strategy: Strategy) -> Floats:
        """(J,) the rewards a step that lie ahead of a typical step, under a discount below 1."""
        stay, discount = np.bincount(self.pairs.state, occupancy(self.model, strategy)), self.model.discount
        if self.stages > 1:
            return totals(self.model, strategy) / self.model.criterion.remaining(0)
        values = [state_totals(self.model, strategy, rewards) for rewards in self.pairs.rewards]
        return (1 - discount) * np.array(values) @ stay / stay.sum()

    def errors(self, strategy: Strategy, starts: float) -> Floats:
        """(J,) standard errors of the totals by the delta method, if so many `starts` were drawn."""
        leverage, variances = occupancy(self.model, strategy) ** 2 / np.maximum(self.tries, 1), []
        for row in np.eye(len(self.pairs.rewards)):
            first, _, ahead = self.values(strategy, row)
            spread = self.start @ (first - self.start @ first) ** 2
            variances.append(leverage @ self.backups(row, self.model.discount * ahead)[1] + spread / starts)
        return np.sqrt(variances)

    def length(self, strategy: Strategy, chance: float, most: int) -> int:
        """The steps that an episode outlasts with no more than this chance, or else `most`."""
        pairs = self.pairs
        choosing = csr_array(
            (strategy.probability, strategy.pair, strategy.first_entry), (pairs.n_states, len(self.tries))
        )
        moves, going = choosing @ pairs.transitions, 1.0 * ~pairs.terminal
        for steps in range(1, most):
            if inner(self.start, going := moves @ going) <= chance:
                return steps
        return most


def _enough(stuck: Mask, horizon: int | None) -> Floats:
    """The rows that show a pair's loops to be real. One that is `stuck` in all of them may only be slow."""
    return np.where(stuck, max(_WELL_TRIED, min(horizon or 0, 1 / _LEAK)), _WELL_TRIED)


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
    state: Indices, action: Indices, n_states: int, also: SupportedActions | None
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that must be added for every state to have one, and for `also` to be possible."""
    added_state, added_action = state[:0], action[:0]
    if also is not None:
        wanted, first = np.unique(pair_keys(also.state, also.action), return_index=True)
        new = first[~np.isin(wanted, pair_keys(state, action))]
        added_state, added_action = also.state[new], also.action[new]
    bare = np.flatnonzero(np.bincount(np.append(state, added_state), minlength=n_states) == 0)
    return np.append(added_state, bare), np.append(added_action, np.zeros_like(bare))
