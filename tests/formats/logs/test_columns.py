"""Every column of a log is used or refused."""

import numpy as np
import polars as pl
import pytest

import saddlepoint as sd
from saddlepoint.sources.log.summary import ENDED

ENDS = [0, 1, 0, 0, 1, 1]
STEPS = {"state": "s", "action": "go", "next_state": "s", "reward": [1, 2, 3, 4, 5, 6]}
EPISODES = [1, 1, 2, 2, 2, 3]


def log(names=None, **columns):
    return sd.Log(pl.DataFrame(STEPS | columns), **names or {})


def endings(found):
    return found.counts.count[found.counts.successor == ENDED].sum()


@pytest.mark.parametrize("flag", ["done", "terminal", "terminals", "Is Terminal"])
def test_an_end_flag_ends_episodes_under_any_usual_name(flag):
    """Pay 1, and end with chance 1/2: at discount 0.99 that is 1 / (1 - 0.495)."""
    found = sd.Log(pl.DataFrame(STEPS | {"reward": 1, flag: np.tile([0, 1], 2000)}))
    assert found.objectives == ("reward",)
    values = sd.evaluate(found, {"s": "go"}, discount=0.99, seed=0)
    assert values["reward"] == pytest.approx(1.98, abs=0.1)
    assert sd.learn(found, discount=0.99, at_least={"reward": 40}, seed=0).status != "met"


@pytest.mark.parametrize(
    "flags",
    [
        {"terminals": [0, 1, 0, 0, 0, 1], "timeouts": [0, 0, 0, 0, 1, 0]},
        {"done": ENDS, "truncated": [0, 0, 0, 0, 1, 0]},
        {"done": ENDS, "terminated": [0, 1, 0, 0, 0, 1]},
    ],
)
def test_an_episode_that_was_cut_off_has_not_ended(flags):
    found = log(**flags)
    assert (found.objectives, endings(found), found.starts.sum()) == (("reward",), 2, 3)


def test_a_reward_may_be_called_done():
    assert log(done=[0, 2, 1, 0, 0, 0]).objectives == ("reward", "done")
    assert log(done=[1, 0, 1, 0, 0, 0], terminated=ENDS).objectives == ("reward", "done")
    assert endings(log({"objectives": ["reward", "done"]}, done=ENDS)) == 0


@pytest.mark.parametrize(
    ("names", "columns"),
    [
        ({}, {"finished": ENDS}),
        ({"objectives": "reward"}, {"is_last": ENDS}),
        ({}, {"fertig": [bool(end) for end in ENDS]}),
        ({}, {"fertig": ["yes" if end else "no" for end in ENDS]}),
        ({}, {"fertig": ENDS, "episode": EPISODES}),
    ],
)
def test_an_unknown_end_flag_is_refused_until_it_is_named(names, columns):
    flag = next(iter(columns))
    with pytest.raises(sd.InputError, match=f'"{flag}" is a flag.*terminated='):
        log(names, **columns)
    assert endings(log(names | {"terminated": flag}, **columns)) == 3


def test_other_names_for_the_episode_and_its_steps_are_used():
    frame = pl.DataFrame({"episode_id": 1, "t": [1, 0], "state": ["b", "a"], "action": "go", "reward": 1})
    found = sd.Log(frame.with_row_index().with_columns(terminated=pl.col("t") == 1))
    assert found.objectives == ("reward",) and found.starts.tolist() == [1, 0]


@pytest.mark.parametrize("name", ["customer_id", "count", "weight", "propensity", "next_action"])
def test_a_number_that_may_be_no_reward_needs_the_objectives_named(name):
    columns = {name: [7, 7, 9, 9, 9, 3], "terminated": ENDS}
    with pytest.raises(sd.InputError, match=f'"{name}".*objectives='):
        log(**columns)
    assert log({"objectives": ["reward", name]}, **columns).objectives == ("reward", name)


@pytest.mark.parametrize("columns", [{"date": 45306}, {"seen": "15 Jan 2024"}])
def test_a_date_is_no_reward(columns):
    assert log(terminated=ENDS, **columns).objectives == ("reward",)
