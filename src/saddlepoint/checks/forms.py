"""Checks that a policy has its form, and the proofs that speak of one form alone."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from saddlepoint.checks.dual_bound import ROUNDING, DualBound
from saddlepoint.checks.endings import resting_states
from saddlepoint.policies.formed import DecisionTreePolicy, RulePolicy, situations_of
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.policies.tree import nearest_available
from saddlepoint.problems.arrays import Mask, owners
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.form import BranchEnd, FormEvidence
from saddlepoint.results.result import Certificate


def check_shape(model: MDP, form: FormEvidence, policy: Policy) -> None:
    kind = {"deterministic": TablePolicy, "tree": DecisionTreePolicy, "rule": RulePolicy}[form.kind]
    if not isinstance(policy, kind) or not isinstance(policy, TablePolicy) or len(policy.randomised):
        raise InputError("the policy does not have the form that the result states")
    if form.refutes and (policy.states, policy.actions) != (model.states, model.actions):
        raise InputError("the proof for this form lists states and actions in another order than the model")
    if isinstance(policy, DecisionTreePolicy) and len(strays := policy.exceptions):
        own, pairs = situations_of(policy), model.pairs
        available = np.zeros((len(model.states), len(model.actions)), np.bool_)
        available[pairs.state, pairs.action] = True
        state = model.states.positions_of(policy.states)[own.rows[strays] % len(policy.states)]
        nearest = nearest_available(
            available[state][:, model.actions.positions_of(policy.actions)], policy.actions
        )
        wanted = policy.tree.choose(own.columns[: len(policy.tree.names)])[strays]
        if np.any(nearest[np.arange(len(strays)), wanted] != policy.action[own.rows[strays]]):
            raise InputError("the policy's table is not what its tree says")


def cases_of(model: MDP, form: FormEvidence) -> Iterator[tuple[Mask, BranchEnd]]:
    """Each case with the pairs (steps, L) that it allows. Together they hold every deterministic policy."""
    pairs, steps, cases = model.pairs, model.criterion.stages or 1, iter(form.ends)
    waiting: list[tuple[tuple[int, int, bool], ...]] = [()]
    for row, action in [] if form.splits is None else form.splits.tolist():
        if not waiting or row >= steps * pairs.n_states:
            raise InputError("the cases are not those of a branch and bound on this model")
        decisions = waiting.pop()
        if row >= 0:
            waiting += [(*decisions, (row, action, taken)) for taken in (False, True)]
            continue
        allowed = np.ones((steps, len(pairs.action)), np.bool_)
        for node, named, taken in decisions:
            step, state = divmod(node, pairs.n_states)
            own = slice(pairs.first_pair[state], pairs.first_pair[state + 1])
            allowed[step, own] &= (pairs.action[own] == named) == taken
            if not allowed[step, own].any():
                raise InputError("a case leaves a state without an action")
        if (case := next(cases, None)) is None:
            raise InputError("a case has no certificate")
        yield allowed, case
    if waiting:
        raise InputError("the cases do not cover every deterministic policy")


def proves_case(bound: DualBound, allowed: Mask, case: BranchEnd) -> bool:
    """Whether the policies that keep to the `allowed` pairs stay within the bound."""
    if bound.model.criterion.stages:
        return _by_induction(bound, allowed)
    model = bound.model.changed(pairs=bound.model.pairs.keep(allowed[0]))
    if case.values is None:
        return model.criterion.kind == "total" and not _can_end(model, bound.named)
    return replace(bound, model=model).proved_by(Certificate({}, case.values, case.ranks), model.states)


def _by_induction(bound: DualBound, allowed: Mask) -> bool:
    model, pairs, weights = bound.model, bound.model.pairs, bound.weights
    rewards = weights @ pairs.rewards - ROUNDING * np.abs(weights) @ np.abs(pairs.rewards)
    final = np.zeros(pairs.n_states) if model.final is None else weights @ model.final
    values = np.where(model.terminal, 0, final)
    for offered in allowed[::-1]:
        scores = np.where(offered, rewards + model.discount * (pairs.transitions @ values), -np.inf)
        values = np.maximum.reduceat(scores, pairs.first_pair[:-1])
    return bool(model.needed_start @ np.where(model.terminal, final, values) <= bound.limit)


def _can_end(model: MDP, named: list[int]) -> bool:
    """Whether some policy is sure to end or rest: drop the pairs that risk a state with no way there."""
    pairs, size, ends = model.pairs, len(model.states), model.terminal
    if not ends.any():
        ends = resting_states(pairs, np.count_nonzero(pairs.rewards[named], axis=0) == 0)
    pair, usable = owners(pairs.first_outcome), np.ones(len(pairs.action), np.bool_)
    while True:
        origin = np.append(pairs.successor[usable[pair]], np.full(ends.sum(), size))
        target = np.append(pairs.state[pair[usable[pair]]], np.flatnonzero(ends))
        backwards = csr_array((np.ones(len(origin)), (origin, target)), (size + 1, size + 1))
        lost = ~np.isin(np.arange(size), breadth_first_order(backwards, size, return_predecessors=False))
        if not usable[risky := pair[lost[pairs.successor]]].any():
            return not lost[model.needed_start > 0].any()
        usable[risky] = False


def listed_policies(model: MDP, form: FormEvidence) -> Iterator[TablePolicy]:
    """What a rule does under each listed setting of its parameters."""
    rows, tables = (model.criterion.stages or 1) * len(model.states), form.tables
    if (
        tables is None
        or tables.shape[1:] != (rows,)
        or not tables.size
        or not np.isin(tables, range(len(model.actions))).all()
    ):
        raise InputError("the rule's tables are not for this model")
    for actions in tables:
        entries = np.arange(rows + 1, dtype=np.int32), np.ascontiguousarray(actions), np.ones(rows)
        yield TablePolicy(model.states, model.actions, *entries, model.terminal, model.criterion.stages)
