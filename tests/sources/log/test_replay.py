from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtri

import saddlepoint as sd
from benchmarks.logged import simulate
from saddlepoint.problems.goal import Goal, Target
from saddlepoint.sources.counts import ENDED
from saddlepoint.sources.log.choices import SupportedActions
from saddlepoint.sources.log.queues import Queues
from saddlepoint.sources.log.risks import jointly
from saddlepoint.sources.log.setting import Setting

# Action 0 ends an episode with a chance of 0.5, and pays 1. Action 1 ends it with 0.2, and pays nothing.
MOVES = [[[0.5, 0.5], [0.8, 0.2]], [[0, 1]] * 2]
MODEL = sd.MDP(MOVES, {"gain": [[1, 0], [0, 0]]}, discount=1, start=0, terminal=[1])
MOSTLY_FIRST = SupportedActions.steady(np.array([0, 0]), np.array([0, 1]), np.array([0.75, 0.25]))


@pytest.mark.parametrize(("forward", "pooled"), list(product([True, False], repeat=2)))
def test_episodes_from_a_log_that_was_cut_off_have_the_policys_mean(forward, pooled):
    frame = simulate(MODEL, np.full((2, 2), 0.5), 40_000, 2, seed=0).drop("next_state")
    setting = Setting.of(sd.Log(frame), {"discount": 1})
    queues = Queues(setting, setting.log.sample, np.full(2, 0.5) if pooled else None)
    earned, stopped = queues.play(MOSTLY_FIRST, np.ones(6000, int), 1000, np.random.default_rng(0), forward)
    assert len(stopped) == 6000 and np.all(stopped == ENDED)
    assert earned.mean() == pytest.approx(0.75 / (0.75 * 0.5 + 0.25 * 0.2), abs=0.06)


def test_episodes_that_take_any_row_stop_with_the_first_that_finds_none():
    frame = pl.DataFrame({"state": 0, "action": [0] * 500 + [1] * 3, "gain": 1, "terminated": True})
    setting = Setting.of(sd.Log(frame), {"discount": 1})
    queues = Queues(setting, setting.log.sample)
    _, stopped = queues.play(MOSTLY_FIRST, np.ones(500, int), 10, np.random.default_rng(0), forward=False)
    assert np.all(stopped[:-1] == ENDED) and stopped[-1] == 0 and len(stopped) < 50


@pytest.mark.parametrize("truth", [(-1e-9, 9, 9), (-1e-9, -1e-9, 2), (0.5, 0.5, 0.5), (9, 9, 9)])
def test_targets_that_each_have_most_of_the_risk_keep_to_it_together(truth):
    """Each estimate has a standard normal error, so its exact bounds are known."""
    log = sd.Log(pl.DataFrame({"action": 0, "a": [0], "b": 0, "c": 0}), one_step=True)
    setting, truth = Setting.of(log, {}), np.array(truth)
    goal = Goal(targets=tuple(Target(name, "at_least", 0) for name in "abc")).complete(log.objectives)
    linear, wrong = setting.ranges.linear(goal, setting.criterion), 0
    for seen in truth + np.random.default_rng(0).normal(size=(1000, 3)):
        (low, high), lower = jointly(lambda risks, seen=seen: seen + [[1], [-1]] * ndtri(risks), linear, 0.3)
        wrong += bool(np.any((low > truth) | (high < truth)) or (lower is not None and np.any(lower > truth)))
    assert wrong <= 330
