"""Q-learning, minimax-Q and Nash-Q: steps a second.

Random problems of 20 states, 5 actions a player and 5 successors, at discount 0.9; everyone explores half of
the time. Ours is a whole call on a model as simulator, with the final check. The peers' simulator is a few
lines of Python, and only their loop is timed. Every greedy policy must come within 3 % of the optimum. No
peer has minimax-Q, so it stands beside the fastest Q-learning. OpenSpiel's Nash-Q is cut off after 5 s, too
soon to compare answers. MORL-Baselines runs in the interpreter named in `MORL_PYTHON`. The last rows
hold a whole `learn` call against the environment alone, under random actions.
"""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import gymnasium
import mo_gymnasium
import numpy as np

import saddlepoint as sd
from benchmarks import morl, tabular_peers
from benchmarks.families import garnet
from benchmarks.game_families import random_game
from benchmarks.measure import Figure, fastest

STATES, ACTIONS, DISCOUNT = 20, 5, 0.9
PEER_STEPS = 50_000


def rate(call: Callable[[int], object], steps: int) -> float:
    call(10_000)
    return steps / fastest(lambda: call(steps), 3)[0]


def beside(job: str, ours: float, name: str, theirs: float, goal: float | None) -> Figure:
    shown = [f"{float(f'{each:.3g}'):,.10g}" for each in (ours, theirs, ours / theirs)]
    figure = Figure(job, shown[0], f"{name} {shown[1]}", f"{shown[2]}x")
    return figure if goal is None else replace(figure, goal=f"{goal:,}x", reached=ours >= goal * theirs)


def dense(arrays) -> tuple[np.ndarray, np.ndarray]:
    rewards = arrays.rewards.reshape(len(arrays.rewards), STATES, -1)
    return arrays.transitions.toarray().reshape(STATES, -1, STATES), rewards


def require_near_optimal(name: str, model: sd.MDP, probabilities: np.ndarray) -> None:
    earned, best = sd.evaluate(model, probabilities)["r0"], sd.solve(model).values["r0"]
    if earned < 0.97 * best:
        raise AssertionError(f"{name} earns {earned:.4g}, and the optimum is {best:.4g}.")


def run() -> Iterator[Figure]:
    arrays = garnet(STATES, 1, DISCOUNT, ACTIONS, 5, 0)
    model, (transitions, rewards) = arrays.model(), dense(arrays)
    answers = {"OpenSpiel": tabular_peers.open_spiel_q_learning(transitions, rewards, DISCOUNT, PEER_STEPS)}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "model.npz", transitions=transitions, rewards=rewards)
        if answer := morl.run_in_morl("tabular_peers.py", path, DISCOUNT, PEER_STEPS):
            answers["MORL-Baselines"] = answer
        else:
            yield Figure("Q-learning", "", f"MORL-Baselines {morl.SKIPPED}")
    require_near_optimal(
        "saddlepoint",
        model,
        sd.learn(model, method="q-learning", steps=PEER_STEPS, seed=0).closest.probabilities,
    )
    ours = rate(lambda steps: sd.learn(model, method="q-learning", steps=steps, seed=0), 10_000_000)
    for name, (took, greedy) in answers.items():
        require_near_optimal(name, model, np.eye(ACTIONS)[greedy])
        yield beside("Q-learning", ours, name, PEER_STEPS / took, 100)

    name, (took, _) = min(answers.items(), key=lambda item: item[1][0])
    game = random_game(STATES, (ACTIONS, ACTIONS), 5, 1, DISCOUNT).game()
    ours = rate(lambda steps: sd.learn_equilibrium(game, method="minimax-q", steps=steps, seed=0), 3_000_000)
    yield beside("minimax-Q, 5x5", ours, f"{name}, Q-learning", PEER_STEPS / took, 100)

    general = random_game(STATES, (ACTIONS, ACTIONS), 5, 2, DISCOUNT)
    game = general.game()
    ours = rate(lambda steps: sd.learn_equilibrium(game, method="nash-q", steps=steps, seed=0), 300_000)
    with warnings.catch_warnings(action="ignore"):  # Nashpy warns of every degenerate game.
        theirs = tabular_peers.open_spiel_nash_q(*dense(general), DISCOUNT, ACTIONS, 5)
    yield beside("Nash-Q, 5x5", ours, "OpenSpiel", theirs, 10_000)

    yield beside_bare(gymnasium.make("Taxi-v4"), method="q-learning")
    named = {"objectives": ["treasure", "time"], "at_least": {"treasure": 5, "time": -8}}
    yield beside_bare(mo_gymnasium.make("deep-sea-treasure-v0"), method="minimax-q", **named)


def beside_bare(env: gymnasium.Env, **options) -> Figure:
    def bare(steps: int) -> None:
        env.reset(seed=0)
        for action in np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist():
            outcome = env.step(action)
            if outcome[2] or outcome[3]:
                env.reset()

    ours = rate(lambda steps: sd.learn(env, discount=0.99, steps=steps, seed=0, **options), 100_000)
    alone = rate(bare, 100_000)
    figure = beside(f"{options['method']} on {env.spec.id}", ours, "the environment alone", alone, None)
    return replace(figure, measured=f"{ours / alone:.0%}", goal="60%", reached=ours >= 0.6 * alone)
