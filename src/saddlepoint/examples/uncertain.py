"""A model from small counts, and a game with a budget. Their numbers are illustrations, not data."""

import numpy as np

from saddlepoint.problems.errors import InputError
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.uncertain.models import CountModel


def screening(prior: float = 0.5, discount: float = 0.9) -> CountModel:
    """Whom to screen each year, from 309 made-up patient-years: healthy years against a budget."""
    states = ["low risk", "raised risk", "high risk", "treated", "advanced"]
    counts = np.array(
        [
            [[50, 7, 0, 0, 1], [37, 3, 0, 1, 0]],
            [[5, 27, 6, 0, 2], [5, 22, 2, 3, 0]],
            [[0, 2, 14, 0, 6], [0, 3, 12, 7, 1]],
            [[9, 0, 0, 20, 3], [12, 0, 0, 17, 1]],
            [[0, 0, 0, 3, 28], [0, 0, 0, 0, 0]],
        ]
    )
    possible = counts > 0
    possible[:3, :, 4] = True
    healthy = np.array([1, 0.97, 0.92, 0.8, 0.4])
    cost = np.array([0, 0, 0, 1500, 2500])[:, None] + np.array([0, 600])
    return MDP.from_counts(
        counts,
        {"healthy_years": healthy, "cost": cost},
        prior,
        possible,
        available=counts.any(axis=2),
        discount=discount,
        start="low risk",
        state_names=states,
        action_names=["wait", "screen"],
    )


def patrol(posts: int = 4, discount: float = 0.9) -> MarkovGame:
    """A boat guards a row of posts against a smuggler who knows its rule, on a budget of fuel.

    Each night it stays or moves one post, while the smuggler tries a post or lies low. A chase burns fuel.
    """
    if not 2 <= posts <= 100:
        raise InputError(f"The patrol takes from 2 to 100 posts, not {posts}.")
    reached = np.arange(posts)[:, None] + np.array([-1, 0, 1])
    tried = np.arange(posts + 1)
    meets = reached[:, :, None] == tried
    cargo = np.append(np.linspace(1, 2, posts), 0)
    moves = np.broadcast_to(
        np.eye(posts)[reached.clip(0, posts - 1)][:, :, None], (posts, 3, posts + 1, posts)
    )
    names = [f"post {number + 1}" for number in range(posts)]
    return MarkovGame(
        moves,
        {"smuggled": cargo * ~meets, "fuel": np.array([1, 0.1, 1])[:, None] + 0.5 * meets},
        available=((reached >= 0) & (reached < posts), np.ones((posts, posts + 1), np.bool_)),
        discount=discount,
        start=names[0],
        state_names=names,
        action_names=(["west", "stay", "east"], [*(f"try {name}" for name in names), "lie low"]),
    )
