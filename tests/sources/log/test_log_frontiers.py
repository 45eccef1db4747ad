import numpy as np
import polars as pl
import pytest

import saddlepoint as sd

# One decision. Each objective pays 1 with these chances, and "poor" is never worth taking.
CHANCES = {"bold": (0.9, 0.8, 0.6), "fair": (0.7, 0.3, 0.1), "calm": (0.2, 0.1, 0.1), "poor": (0.3, 0.7, 0.5)}
OBJECTIVES = ["profit", "late", "waste"]
TERMS = {"discount": 1, "episode_limit": 1, "ranges": dict.fromkeys(OBJECTIVES, (0, 1))}


def log_of(seed, rows=12_000, **options):
    rng = np.random.default_rng(seed)
    action = rng.integers(4, size=rows)
    paid = 1.0 * (rng.random((rows, 3)) < np.array([*CHANCES.values()])[action])
    columns = {
        "episode": range(rows),
        "action": np.array([*CHANCES])[action],
        **dict(zip(OBJECTIVES, paid.T, strict=True)),
    }
    frame = pl.DataFrame(columns).with_columns(
        state=pl.lit("start"), next_state=pl.lit("end"), terminated=True
    )
    return sd.Log(frame, **options)


def true_values(policy):
    table = policy.to_frame().filter(pl.col("state") == "start")
    return sum(
        share * np.array(CHANCES[action]) for action, share in table.select("action", "probability").rows()
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_log_gives_the_true_vertices_with_intervals_and_bounds_that_hold(seed):
    front = sd.frontier(log_of(seed, actions=[*CHANCES]), OBJECTIVES[:2], minimize="late", **TERMS)
    assert [policy("start") for policy in front.policies] == ["calm", "fair", "bold"]
    truth = np.array([true_values(policy)[:2] for policy in front.policies])
    assert np.all((front.intervals[..., 0] <= truth) & (truth <= front.intervals[..., 1]))
    assert np.all(front.weights @ truth.T <= front.limits[:, None])
    assert 0 < front.gap < 0.3


def test_without_the_available_actions_a_log_has_no_outer_bound():
    front = sd.frontier(log_of(0), OBJECTIVES[:2], minimize="late", **TERMS)
    assert front.gap is None and len(front.limits) == 0
    assert front.policy_at({"late": 0.5}).episode(0)("start") in ("fair", "bold")


@pytest.mark.parametrize("seed", range(5))
def test_every_point_from_a_log_meets_the_targets(seed):
    front = sd.frontier(log_of(seed), minimize="late", at_most={"waste": 0.4}, **TERMS)
    truth = np.array([true_values(policy) for policy in front.policies])
    assert front.status == "met" and truth[:, 2].max() <= 0.4
    assert truth[:, 0].max() > 0.75  # The optimum is 0.82.


@pytest.mark.parametrize(("options", "status"), [({}, "undecided"), ({"actions": [*CHANCES]}, "infeasible")])
def test_targets_out_of_reach_leave_a_log_without_points(options, status):
    front = sd.frontier(log_of(0, **options), at_least={"waste": 0.9}, **TERMS)
    assert front.status == status and not len(front.points)
