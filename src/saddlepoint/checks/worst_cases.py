"""A policy's worst case, and its totals in draws from a posterior, by arithmetic apart from the solver's."""

from warnings import catch_warnings, simplefilter

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import MatrixRankWarning, bicgstab, spsolve

from saddlepoint.checks.components import Components
from saddlepoint.checks.policy_pairs import PolicyPairs
from saddlepoint.checks.policy_values import policy_values
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.arrays import Floats, offsets, owners, sums_by
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.uncertain.models import (
    CountModel,
    IntervalModel,
    ModelSet,
    OpposedModel,
    ScenarioModel,
)
from saddlepoint.problems.uncertain.parts import Part

_FACTORISED = 50  # states in a draw
_STIFF = 1e6  # visits, past which ordinary factors lose too many digits
_POLISHING = 30  # plain sweeps


def members(given: MDP, policy: Policy) -> list[tuple[float, Floats]]:
    """Each table's share, and its probabilities of the unrolled model's pairs."""
    if isinstance(policy, MixturePolicy):
        drawn = zip(policy.shares, policy.members, strict=True)
        return [
            (share * part, table) for share, each in drawn if share for part, table in members(given, each)
        ]
    table, steps = PolicyPairs.of(given, policy, whole=True), given.criterion.stages
    chances = np.zeros(((len(table.first_entry) - 1) // len(given.states), len(given.pairs.action)))
    np.add.at(chances, (owners(table.first_entry) // len(given.states), table.pair), table.share)
    return [(1.0, np.append(np.resize(chances, steps * chances.shape[1]), 1) if steps else chances[0])]


def _values(model: MDP, chances: Floats) -> Floats:
    pairs, count, taken = model.pairs, len(model.objectives), chances > 0
    entries = offsets(taken)[pairs.first_pair], pairs.action[taken], chances[taken]
    table = TablePolicy(model.states, model.actions, *entries, model.terminal)
    own = policy_values(model, table, list(range(count)), np.zeros(count), None, True)
    return np.array([own.totals, own.collected])


class WorstCases:
    """On unrolled `models`. Totals are (J,), and come with those of the absolute rewards."""

    def __init__(self, models: ModelSet, tables: list[tuple[float, Floats]]) -> None:
        self.models, self.tables = models, tables
        if len(tables) > 1 and not isinstance(models, ScenarioModel):
            raise InputError("a mixture has no exact worst case against choices made at each step")

    def values(self, model: MDP) -> Floats:
        """(2, S, J)"""
        return np.sum([share * _values(model, chances) for share, chances in self.tables], axis=0)

    def least(self, weights: Floats) -> Floats:
        """(2, J) in the case with the least total of `weights`."""
        models = self.models
        if isinstance(models, ScenarioModel):
            each = np.array([model.needed_start @ self.values(model) for model in models.scenarios])
            return each[np.argmin(each[:, 0] @ weights)]
        found = self.values(models.nominal)
        for _ in range(1000):
            before, found = found, self.values(models.case(self._reply(weights, found[0] @ weights)))
            if np.all((before[0] - found[0]) @ weights <= 1e-11 * found[1] @ np.abs(weights)):
                return models.nominal.needed_start @ found
        raise InputError("the worst case did not settle")

    def _reply(self, weights: Floats, values: Floats) -> Floats:
        models = self.models
        if isinstance(models, OpposedModel):
            joint = models.joint.pairs
            worth = weights @ joint.rewards + models.discount * (joint.transitions @ values)
            scores = sums_by(models.other, self.tables[0][1][models.own] * worth)
            case = np.zeros(len(scores))
            case[np.lexsort((scores, owners(models.first_reply)))[models.first_reply[:-1]]] = 1
            return case
        assert isinstance(models, IntervalModel)
        pairs = models.nominal.pairs
        worth = weights @ pairs.outcome_pay() + models.discount * values[pairs.successor]
        order, lengths = np.lexsort((worth, models.pair)), np.diff(pairs.first_outcome)
        case, left, rows = models.low.copy(), 1 - models.by_pair(models.low), np.arange(len(lengths))
        for rank in range(lengths.max()):
            rows = rows[(lengths[rows] > rank) & (left[rows] > 1e-15)]
            outcome = order[pairs.first_outcome[rows] + rank]
            more = np.minimum(models.high[outcome] - case[outcome], left[rows])
            case[outcome] += more
            left[rows] -= more
        return case

    def ratio(self, above: Floats, below: Floats) -> Floats:
        """(2, J) in the case with the least ratio, or in one that divides by 0."""
        found = self.least(below)
        while below @ found[0] > 0:
            level = above @ found[0] / (below @ found[0])
            other = self.least(above - level * below)
            if not above @ other[0] / (below @ other[0]) < level - 1e-12 * abs(level):
                break
            found = other
        return found


def reached_part(models: CountModel, tables: list[tuple[float, Floats]]) -> Part:
    pairs = models.nominal.pairs
    taken = np.any([own > 0 for _, own in tables], axis=0) | pairs.terminal[pairs.state]
    outcomes = taken[models.pair]
    first = offsets(outcomes)[pairs.first_outcome[pairs.first_pair]]
    states = Components.reached(first, pairs.successor[outcomes], models.nominal.needed_start > 0).order
    return Part(models, taken & np.isin(pairs.state, states))


class PosteriorDraws:
    """Draws from the posterior of a `part`, side by side as one large model."""

    def __init__(self, part: Part, rng: np.random.Generator, count: int) -> None:
        self.count, self.start, self.kept = count, part.start, part.kept
        pairs = part.beside(part.draws(rng, count), np.eye(len(part.pairs.rewards)))
        self.state, self.rewards = pairs.state, pairs.rewards.T
        self._pairs, self._nominal = pairs, part.models.nominal
        self.moves = part.models.discount * pairs.transitions

    def _system(self, policy: Floats) -> sparse.csr_array:
        taken = np.flatnonzero(policy)
        choosing = sparse.csr_array((policy[taken], (self.state[taken], taken)), self.moves.shape[::-1])
        return sparse.eye_array(self.moves.shape[1]) - choosing @ self.moves

    def _solved(self, system: sparse.csr_array, known: Floats) -> Floats:
        """Factors of a large model fill in, so iteration comes first, and counts if it leaves no residual."""
        if len(self.start) > _FACTORISED and known.any():
            guess = np.random.default_rng(0).random(len(known)) * np.abs(known).mean()
            found = bicgstab(system, known, guess, rtol=1e-14, maxiter=150)[0]
            for _ in range(
                _POLISHING
            ):  # Each equation has to hold, since a rare event may be all that counts.
                left = known - system @ found
                if np.all(np.abs(left) <= 1e-9 * (abs(system) @ np.abs(found))):
                    return found
                found += left
        with catch_warnings():  # A singular system gives NaN, which no check accepts.
            simplefilter("ignore", MatrixRankWarning)
            return spsolve(system.tocsc(), known)

    def totals(self, policy: Floats) -> Floats:
        """(count, J)"""
        policy = np.tile(policy[self.kept], self.count)
        flows = policy * self._solved(self._system(policy).T, np.tile(self.start, self.count))[self.state]
        if not np.abs(flows).max() < _STIFF:
            states = Labels(range(self._pairs.n_states), "state")
            model = self._nominal.changed(states=states, pairs=self._pairs, start=None, groups={})
            return self.start @ _values(model, policy)[0].reshape(self.count, len(self.start), -1)
        return (flows[:, None] * self.rewards).reshape(self.count, -1, self.rewards.shape[1]).sum(axis=1)

    def best(self, weights: Floats) -> Floats:
        """(count,) the most that any policy earns in each draw, by policy iteration."""
        paid, policy = self.rewards @ weights, 1 / np.bincount(self.state)[self.state]
        first = offsets(np.bincount(self.state))[:-1]
        for _ in range(1000):
            values = self._solved(self._system(policy), sums_by(self.state, policy * paid))
            scores = paid + self.moves @ values
            greedy = np.lexsort((-scores, self.state))[first]
            gains = scores[greedy] - values > 1e-10 * (np.abs(values) + np.abs(values).mean())
            if not gains.any():
                return values.reshape(self.count, -1) @ self.start
            policy[gains[self.state]], policy[greedy[gains]] = 0, 1
        return np.full(self.count, np.inf)
