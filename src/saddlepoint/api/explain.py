"""`explain`: where a policy goes, and what each other action would do."""

from typing import Any

from saddlepoint.api.policies import loaded, policy_on
from saddlepoint.forms.explaining import explanation
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.explanation import Explanation
from saddlepoint.results.result import Result


def explain(model: MDP, policy: Any) -> Explanation:
    """How often each state occurs under a policy, and by `at(state)`, what each other action would do there.

    `policy` is anything that `evaluate` takes. A `Result` also brings the prices of its targets.
    """
    if not isinstance(model, MDP):
        raise InputError(f"explain needs an MDP, not {type(model).__name__}. For samples, use evaluate.")
    model.require_steps("An explanation")
    policy = loaded(policy)
    result = policy if isinstance(policy, Result) else None
    model = model.including(result.goal.names) if result else model
    table = policy_on(model, policy)
    if not isinstance(table, TablePolicy):
        raise InputError(
            f"Only a table, a tree or a rule can be explained, not a {type(table).__name__}. "
            "Of a mixture, explain each of policy.members."
        )
    return explanation(model, table, result)
