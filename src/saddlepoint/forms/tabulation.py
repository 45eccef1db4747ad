"""A user's function of the state, as a table on a model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from saddlepoint.forms.appraisal import Appraiser
from saddlepoint.forms.rule_search import choice_of
from saddlepoint.planning.evaluation import policy_of
from saddlepoint.policies.formed import Call
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.policies.situations import Situations
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.mdp import MDP


def tabulated_policy(function: Callable[..., Any], model: MDP) -> TablePolicy:
    appraiser = Appraiser(
        model, Goal().exactly(model.objectives), 0.0, np.zeros(0), np.zeros(len(model.objectives))
    )
    own = Situations.of(model.states, model.terminal, model.criterion.stages, model.criterion.clocked)
    return policy_of(model, Strategy.always(choice_of(Call(function, {}), appraiser, own)))
