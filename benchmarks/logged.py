"""Logs simulated from known models, so that a verdict can be judged by exact evaluation."""

import numpy as np
import polars as pl

import saddlepoint as sd


def random_model(seed: int, states: int = 20, actions: int = 4, discount: float = 0.9) -> sd.MDP:
    """Five random successors for each pair, a uniform start, and three rewards uniform on [0, 1)."""
    rng = np.random.default_rng(seed)
    transitions = np.zeros((states, actions, states))
    successors = rng.random(transitions.shape).argsort(axis=2)[..., :5]
    np.put_along_axis(transitions, successors, rng.dirichlet(np.ones(5), (states, actions)), axis=2)
    rewards = {name: rng.random((states, actions)) for name in "abc"}
    return sd.MDP(transitions, rewards, discount=discount, start=np.full(states, 1 / states))


def simulate(
    model: sd.MDP, behaviour: np.ndarray, episodes: int, length: int, seed: int, noise: str = "none"
) -> pl.DataFrame:
    """Episodes under the probabilities `behaviour` (S, A), cut off after `length` steps.

    With `noise="coin"` a reward is 1 with the chance of its mean; with "normal" it has a deviation of 0.5.
    """
    rng, pairs = np.random.default_rng(seed), model.pairs
    choosing = np.cumsum(behaviour[pairs.state, pairs.action] + pairs.terminal[pairs.state] * 1.0)
    moving = np.cumsum(pairs.probability)

    def draw(cumulative: np.ndarray, edges: np.ndarray, owner: np.ndarray) -> np.ndarray:
        low, high = np.append(0, cumulative)[[edges[owner], edges[owner + 1]]]
        found = np.searchsorted(cumulative, low + (high - low) * rng.random(len(owner)), side="right")
        return np.minimum(found, edges[owner + 1] - 1)

    episode, state = np.arange(episodes), rng.choice(len(model.states), episodes, p=model.start)
    steps = []
    while len(steps) < length and len(episode):
        pair = draw(choosing, pairs.first_pair, state)
        outcome = draw(moving, pairs.first_outcome, pair)
        steps.append((episode, pair, outcome))
        going = ~pairs.terminal[pairs.successor[outcome]]
        episode, state = episode[going], pairs.successor[outcome][going]
    columns = [np.concatenate(column) for column in zip(*steps, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    episode, pair, outcome = (column[order] for column in columns)
    rewards = pairs.rewards[:, pair] if pairs.outcome_rewards is None else pairs.outcome_rewards[:, outcome]
    if noise != "none":
        rewards = rng.random(rewards.shape) < rewards if noise == "coin" else rng.normal(rewards, 0.5)
    return pl.DataFrame(
        {
            "episode": episode,
            "state": pairs.state[pair].astype(np.int64),
            "action": pairs.action[pair].astype(np.int64),
            "next_state": pairs.successor[outcome].astype(np.int64),
            "terminated": pairs.terminal[pairs.successor[outcome]],
            **dict(zip(model.objectives, rewards.astype(np.float64), strict=True)),
        }
    )


def targets_with_margin(model: sd.MDP, margin: float) -> dict[str, dict[str, float]]:
    """Floors on a and b and a ceiling on c, which the best policy clears by the share `margin`."""
    even = 0.5 / (1 - model.discount)
    best = sd.solve(model, at_least={"a": even, "b": even}, at_most={"c": even}).values
    return {
        "at_least": {name: best[name] / (1 + margin) for name in "ab"},
        "at_most": {"c": best["c"] / (1 - margin)},
    }
