"""What a policy earns on a model, by plain sparse linear algebra."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from saddlepoint.checks.dual_bound import downstream
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.arrays import Floats, Mask, owners
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.mdp import MDP


class PolicyValues:
    def __init__(self, model: MDP, policy: Policy) -> None:
        self._model, size = model, len(model.states)
        if not isinstance(policy, TablePolicy) or policy.horizon not in (None, model.criterion.stages):
            raise InputError("the policy is not a table for this model")
        step, own_state = np.divmod(owners(policy.first_entry), len(policy.states))
        state = model.states.positions_of(policy.states)[own_state]
        action = model.actions.positions_of(policy.actions)[policy.action]
        acting = (state >= 0) & ~model.terminal[state]
        row, share = (step * size + state)[acting], policy.probability[acting]
        pair = model.pairs.find(state[acting], action[acting])
        if np.any(pair < 0) or not np.all(share >= 0):
            raise InputError(
                "the policy takes an action that is not available, or has a negative probability"
            )
        # (steps * S, L): the probability of each pair at each step and state.
        self._table = sparse.csr_array(
            (share, (row, pair)), shape=((policy.horizon or 1) * size, len(model.pairs.action))
        )
        if not np.all((np.abs(self._table.sum(axis=1).reshape(-1, size) - 1) <= 1e-12) | model.terminal):
            raise InputError("the policy's probabilities do not sum to 1 in every state")

    def from_start(self) -> Floats:
        """(J,) the value of every objective."""
        start = self._model.needed_start
        return start[start > 0] @ self._values(self._model.pairs.rewards.T)[start > 0]

    def by_state(self, weights: Floats) -> Floats:
        """(S,) the value of `weights @ rewards`. At discount 1 it is NaN where the episode may never end."""
        return self._values((weights @ self._model.pairs.rewards)[:, None])[:, 0]

    def _values(self, rewards: Floats) -> Floats:
        """(S, k) for rewards (L, k)."""
        model, table, size = self._model, self._table, len(self._model.states)
        values = np.zeros((size, rewards.shape[1]))
        if model.criterion.stages:
            for step in reversed(range(model.criterion.stages)):
                now = table[step * size : (step + 1) * size] if table.shape[0] > size else table
                values = now @ (rewards + model.discount * (model.pairs.transitions @ values))
            return values
        chain, paid = table @ model.pairs.transitions, table @ rewards
        if model.average:
            return _gains(chain, paid)
        endless = np.zeros(size, dtype=np.bool_)
        if model.criterion.kind == "total":
            endless = downstream(chain.T, ~downstream(chain.T, model.terminal))
        return np.where(
            endless[:, None], np.nan, _until(endless, model.discount * chain, paid * ~endless[:, None])
        )


def _gains(chain: sparse.csr_array, paid: Floats) -> Floats:
    """Long-run averages: in each closed class, reward over time between two visits to one of its states."""
    count, component = csgraph.connected_components(chain, connection="strong")
    origin, destination = (component[each] for each in chain.nonzero())
    recurrent = np.bincount(origin[origin != destination], minlength=count)[component] == 0
    # A state that is seldom visited would make those times astronomically long.
    visits = _until(~recurrent, 0.999 * chain.T.tocsr(), recurrent[:, None] * 1.0)[:, 0]
    order = np.lexsort((-visits, component))
    anchor = order[np.searchsorted(component[order], component)]
    stop = ~recurrent | (anchor == np.arange(len(anchor)))
    timed = np.column_stack([paid, np.ones(len(paid))])
    cycle = (timed + chain @ _until(stop, chain, timed * ~stop[:, None]))[anchor]
    return _until(recurrent, chain, cycle[:, :-1] / cycle[:, -1:] * recurrent[:, None])


def _until(stop: Mask, chain: sparse.csr_array, paid: Floats) -> Floats:
    """Solves x = paid + chain x, with no step taken from the states in `stop`."""
    chain = sparse.csr_array(sparse.diags_array(~stop * 1.0) @ chain)
    if len(paid) <= 1000:
        return np.linalg.solve(np.eye(len(paid)) - chain.toarray(), paid)
    from saddlepoint.checks.chain_totals import chain_totals

    values = np.zeros(paid.shape[::-1])
    for value, reward in zip(values, paid.T, strict=True):
        for _ in range(4):
            residual = reward + chain @ value - value
            if np.abs(residual).max() > (negligible := 2e-15 * np.abs(value).max()):
                value += chain_totals(chain, residual, 1.0, negligible)
    return values.T
