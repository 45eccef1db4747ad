import numpy as np
import polars as pl

import saddlepoint as sd
from benchmarks.logged import simulate
from saddlepoint.sources.log.estimate import LogModel
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.spreading import WithinSupply


def test_the_best_actions_are_filled_only_as_far_as_their_rows_go():
    action = np.repeat([0, 1, 2], [9000, 900, 100])
    setting = Setting.of(sd.Log(pl.DataFrame({"action": action, "gain": action}), one_step=True), {})
    estimate = LogModel(setting.log.counts, setting, setting.start)
    oracle = WithinSupply(estimate, estimate.pairs.rewards, estimate.tries, usage=0.5, pooled=False)
    policy = oracle.best_response(np.ones(1), 0).policy
    taken = 5000 * np.bincount(policy.pair, policy.probability)[:3]
    assert 70 < taken[2] < 100 and 800 < taken[1] < 900


def test_a_slow_loop_that_its_rows_never_left_does_not_put_a_clock_in_the_policy():
    model = sd.MDP(
        [[[0, 1], [1, 0]], [[0, 1]] * 2], {"a": [[1, 0], [0, 0]]}, discount=1, start=0, terminal=[1]
    )
    frame = simulate(model, np.array([[0.98, 0.02]] * 2), 2000, 200, 0)
    setting = Setting.of(sd.Log(frame), {"discount": 1, "episode_limit": 200})
    assert 30 < frame["action"].sum() < 50
    assert LogModel(setting.log.counts, setting, setting.start).stages == 1
    often = Setting.of(
        sd.Log(simulate(model, np.full((2, 2), 0.5), 2000, 200, 0)), {"discount": 1, "episode_limit": 200}
    )
    assert LogModel(often.log.counts, often, often.start).stages == 200
