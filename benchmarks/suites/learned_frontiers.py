"""Frontiers from a simulator, against Pareto Q-learning

At discount 0.99, from making the environment to the whole front, which is checked against the one that the
environment publishes. Pareto Q-learning (MORL-Baselines) is stopped from outside as soon as its front is
whole, and only its training is timed. Where it is cut off first, the ratios are lower bounds. We are given
about the steps to try every action twice, and our figures include the gap and a policy for each point.
Figures are medians over the seeds.
"""

import warnings
from statistics import median

import numpy as np

import saddlepoint as sd
from benchmarks.measure import Figure, fastest, speedup
from benchmarks.morl import SKIPPED, run_in_morl

# Our steps, the steps between looks at the peer's front, its most steps, and the seeds.
TASKS = {
    "deep-sea-treasure-v0": (1500, 2500, 27_500, (0, 1)),
    "fruit-tree-v0": (800, 60, 9000, (0, 1, 2, 3, 4)),
}


def whole_front(name: str, steps: int, seed: int) -> tuple[float, int]:
    """Our seconds and steps."""
    import mo_gymnasium

    def trace() -> sd.Frontier:
        return sd.frontier(
            mo_gymnasium.make(name), discount=0.99, assume=["noiseless"], steps=steps, seed=seed
        )

    with warnings.catch_warnings(action="ignore", category=UserWarning):
        published = np.array(mo_gymnasium.make(name).unwrapped.pareto_front(0.99))
        seconds, front = fastest(trace, repeats=4)
    assert front.status == "met" and len(front.points) == len(published)
    assert np.abs(published[:, None] - front.points).max(axis=2).min(axis=1).max() < 1e-4
    return seconds, front.steps


def run():
    for name, (ours, stride, most, seeds) in TASKS.items():
        if (theirs := run_in_morl("pareto_q.py", name, stride, most, *seeds)) is None:
            yield Figure(name, SKIPPED)
            continue
        peer = "PQL" if all(each["whole"] for each in theirs) else "PQL, cut off with points missing,"
        peer_steps, peer_seconds = (median(each[key] for each in theirs) for key in ("steps", "seconds"))
        seconds, steps = np.median([whole_front(name, ours, seed) for seed in seeds], axis=0)
        ratio = peer_steps / steps
        yield Figure(
            f"{name}, steps",
            f"{steps:,.0f}",
            f"{peer} {peer_steps:,.0f}",
            f"{ratio:.3g}x",
            "2x",
            bool(ratio >= 2),
        )
        yield speedup(f"{name}, time", float(seconds), peer, peer_seconds, 10)
