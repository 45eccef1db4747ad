import numpy as np
import polars as pl
import pytest

import saddlepoint as sd

TERMS = {"propensity": "p", "one_step": True}


def rows(shares, claimed, size=3000):
    action = np.random.default_rng(0).choice(len(shares), size, p=shares)
    return pl.DataFrame({"state": "s", "action": action, "p": np.array(claimed)[action], "gain": 1})


@pytest.mark.parametrize("chance", [0, -0.1, 1.5, 50])
def test_a_propensity_that_is_no_chance_is_named_with_its_row(chance):
    frame = rows([0.5, 0.5], [0.5, 0.5]).with_columns(
        p=pl.Series([0.5] * 7 + [chance] + [0.5] * 2992, strict=False)
    )
    with pytest.raises(sd.InputError, match=r'row 7: the propensity under "p" is'):
        sd.Log(frame, **TERMS)


@pytest.mark.parametrize(
    ("shares", "claimed"),
    [([0.8, 0.2], [0.5, 0.5]), ([0.8, 0.2], [0.2, 0.2]), ([0.5, 0.5], [0.9, 0.9]), ([1 / 3] * 3, [0.4] * 3)],
)
def test_propensities_that_the_frequencies_contradict_are_refused(shares, claimed):
    with pytest.raises(sd.InputError, match='frequencies contradict the column "p"'):
        sd.Log(rows(shares, claimed, 10_000), **TERMS)


def test_a_contradiction_within_one_state_is_found():
    frame = pl.concat(
        [rows([0.8, 0.2], [0.5, 0.5]), rows([0.2, 0.8], [0.5, 0.5]).with_columns(state=pl.lit("t"))]
    )
    with pytest.raises(sd.InputError, match='rows in state "s"'):
        sd.Log(frame, **TERMS)


def test_rounded_propensities_are_read():
    assert sd.Log(rows([1 / 3] * 3, [0.33] * 3, 100_000), **TERMS).objectives == ("gain",)


def test_a_row_with_nothing_but_a_state_is_named_and_an_empty_one_is_passed_over(tmp_path):
    path, text = tmp_path / "log.csv", "state,action,p,gain\n" + "".join(f"{x}.5,a,1,1\n" for x in range(50))
    path.write_text(text + ", ,,\n0.25,a,1,1\n")
    assert sd.read_log(path, **TERMS).rows == 51
    path.write_text(text + "0.25,,,\n")
    with pytest.raises(sd.InputError, match='row 52: the cell under "action" is empty'):
        sd.read_log(path, **TERMS)


def test_one_step_is_refused_where_episodes_go_on():
    frame = rows([1.0], [1.0], 4)
    with pytest.raises(sd.InputError, match="Leave out one_step"):
        sd.Log(frame.with_columns(terminated=False), **TERMS)
    with pytest.raises(sd.InputError, match="has later rows"):
        sd.Log(frame.with_columns(episode=0), **TERMS)


def test_the_two_open_bandit_logs_agree(shared_data):
    state = ["position", *(f"user_feature_{at}" for at in range(4))]
    columns = {"state": state, "action": "item_id", "objectives": "click", "propensity": "propensity_score"}
    adaptive, even = (
        sd.evaluate(
            sd.read_log(
                shared_data / "logs" / f"open-bandit-{name}.csv", one_step=True, time="timestamp", **columns
            ),
            lambda state: dict.fromkeys(range(34), 1 / 34),
            ranges={"click": (0, 1)},
        )
        for name in ("bts", "random")
    )
    assert even.behaviour["click"] == pytest.approx(46 / 10_000)
    assert adaptive.intervals["click"][0] < 0.0046 < adaptive.intervals["click"][1]
    assert even.intervals["click"][0] < adaptive["click"] < even.intervals["click"][1] < 0.007
