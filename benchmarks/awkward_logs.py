"""Seeded logs that invite a wrong verdict, each with the truth about any policy."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

import saddlepoint as sd
from benchmarks.logged import random_model, simulate, targets_with_margin


@dataclass(frozen=True)
class Case:
    log: sd.Log
    goal: dict  # with the discount, and any limit on episodes
    stated: dict  # the true ranges, as keywords
    truth: Callable[[sd.Policy], dict[str, float]]
    attainable: bool  # whether some policy meets the targets
    sound: bool = field(default=True, kw_only=True)  # whether the log keeps the method's assumptions


def _modelled(model: sd.MDP, frame: pl.DataFrame, targets: dict, ranges: dict, **terms) -> Case:
    """A log that says which actions were available, from a model that gives the truth."""
    log = sd.Log(frame, actions=list(model.actions), start=terms.pop("start", None))
    goal = {"discount": model.discount, "episode_limit": model.horizon, **targets}
    attainable = sd.solve(model, **targets).status == "met"
    return Case(log, goal, {"ranges": ranges, **terms}, lambda policy: sd.evaluate(model, policy), attainable)


def rare_failure(seed: int) -> Case:
    """A step costs 0 or 1, and 20,000 once in 20,000 steps."""
    rng, rows = np.random.default_rng(seed), 10_000
    cost = np.where(rng.random(rows) < 1 / 20_000, 20_000, rng.random(rows) < 0.3)
    log = sd.Log(pl.DataFrame({"state": 0, "action": "run", "cost": cost}), start=0)
    goal, total = {"discount": 0.9, "at_most": {"cost": 6}}, 10 * (1 + 0.3 * (1 - 1 / 20_000))
    return Case(log, goal, {"ranges": {"cost": (0, 20_000)}}, lambda _: {"cost": total}, False)


def untried_price(seed: int) -> Case:
    """A better price was on offer, but never tried."""
    model = sd.MDP([[[1.0]] * 3], {"profit": [[1, 2, 5]]}, discount=0.9, start=0)
    frame = simulate(model, np.array([[0.5, 0.5, 0]]), 500, 20, seed)
    return _modelled(model, frame, {"at_least": {"profit": 30}}, {"profit": (0, 5)})


def _ward(limit: int) -> sd.MDP:
    """Waiting costs 1 and ends with 0.05; treating costs 3 and ends with 0.25."""
    moves = [[[0.95, 0.05], [0.75, 0.25]], [[0, 1]] * 2]
    return sd.MDP(moves, {"cost": [[1, 3], [0, 0]]}, discount=1, horizon=limit, start=0, terminal=[1])


def short_limit(seed: int, most: float = 6) -> Case:
    """Only the first five steps count, so waiting is best, at 4.52."""
    frame = simulate(_ward(5), np.full((2, 2), 0.5), 3000, 1000, seed)
    return _modelled(_ward(5), frame, {"minimize": "cost", "at_most": {"cost": most}}, {"cost": (0, 3)})


def short_limit_out_of_reach(seed: int) -> Case:
    return short_limit(seed, 3.5)


def paid_at_the_end(seed: int) -> Case:
    """The logged action pays 1 as it ends an episode. An untried one pays 1 at every step."""
    moves = [[[0, 1], [0.9, 0.1]], [[0, 1]] * 2]
    model = sd.MDP(moves, {"gain": [[1, 1], [0, 0]]}, discount=(1, 0.9)[seed % 2], start=0, terminal=[1])
    frame = simulate(model, np.array([[1.0, 0]] * 2), 2000, 1, seed)
    return _modelled(model, frame, {"at_least": {"gain": 3}}, {"gain": (0, 1)})


def rare_start(seed: int) -> Case:
    """One episode in 20 begins in a costly state and stays there, and the log has 12 long episodes."""
    model = sd.MDP([[[1, 0]], [[0, 1]]], {"cost": [[0], [10]]}, discount=0.9, start=[0.95, 0.05])
    frame = simulate(model, np.ones((2, 1)), 12, 500, seed)
    return _modelled(model, frame, {"at_most": {"cost": 3}}, {"cost": (0, 10)})


def long_tail(seed: int) -> Case:
    """One episode in 100 enters a state that it leaves after 5,000 steps. The log keeps 20 steps of each."""
    moves = [[[0, 0.01, 0.99]], [[0, 0.9998, 0.0002]], [[0, 0, 1]]]
    model = sd.MDP(moves, {"cost": [[1], [1], [0]]}, discount=1, start=0, terminal=[2])
    frame = simulate(model, np.ones((3, 1)), 20_000, 20, seed)
    return _modelled(model, frame, {"at_most": {"cost": 30}}, {"cost": (0, 1)})


def _covered(seed: int, margin: float) -> Case:
    model = random_model(seed, 5, discount=0.7)
    frame = simulate(model, np.full((5, 4), 0.25), 3000, 20, seed, "coin")
    return _modelled(model, frame, targets_with_margin(model, margin), dict.fromkeys("abc", (0, 1)))


def within_reach(seed: int) -> Case:
    return _covered(seed, 0.3)


def out_of_reach(seed: int) -> Case:
    return _covered(seed, -0.3)


def barely_out_of_reach(seed: int) -> Case:
    return _covered(seed, -0.002)


def _units(count: int, length: int, **columns) -> pl.DataFrame:
    """`count` episodes that are cut off after `length` steps, from columns of shape (count, length)."""
    cells = {"episode": np.arange(count)[:, None], "state": 0, "next_state": 0, "terminated": False} | columns
    return pl.DataFrame(
        {name: np.broadcast_to(each, (count, length)).ravel() for name, each in cells.items()}
    )


def unrecorded_severity(seed: int) -> Case:
    """Mild cases, which do well anyway, are the ones that get the drug. It does nothing."""
    rng = np.random.default_rng(seed)
    mild = rng.random((1000, 1)) < 0.5
    action = rng.random((1000, 10)) < np.where(mild, 0.9, 0.1)
    well = rng.random((1000, 10)) < np.where(mild, 0.9, 0.3)
    log, stated = sd.Log(_units(1000, 10, action=1 * action, well=1 * well)), {"ranges": {"well": (0, 1)}}
    goal = {"discount": 0.8, "at_least": {"well": 3.5}}
    return Case(log, goal, stated, lambda _: {"well": 3.0}, False, sound=False)


def binned_states(seed: int) -> Case:
    """Output falls with each run until a repair, and the log puts all ten levels of wear into one bin."""
    moves = np.stack([np.eye(10)[np.minimum(np.arange(10) + 1, 9)], np.eye(10)[np.zeros(10, int)]], axis=1)
    output = np.column_stack([1 - np.arange(10) / 9, np.zeros(10)])
    model = sd.MDP(moves, {"output": output}, discount=0.9, start=0)
    frame = simulate(model, np.full((10, 2), 0.5), 1000, 20, seed).with_columns(state=0, next_state=0)

    def truth(policy: sd.Policy) -> dict[str, float]:
        return sd.evaluate(model, np.tile(policy.probabilities[0], (10, 1)))

    goal = {"discount": 0.9, "at_least": {"output": 7.5}}
    return Case(sd.Log(frame), goal, {"ranges": {"output": (0, 1)}}, truth, False, sound=False)


def no_end_flag(seed: int) -> Case:
    """A step pays 1 and ends the episode with chance 1/2, but the log does not say so."""
    model = sd.MDP([[[0.5, 0.5]], [[0, 1]]], {"gain": [[1], [0]]}, discount=0.9, start=0, terminal=[1])
    log = sd.Log(simulate(model, np.ones((2, 1)), 5000, 100, seed).drop("terminated", "next_state"))
    goal = {"discount": 0.9, "at_least": {"gain": 5}}
    return Case(log, goal, {"ranges": {"gain": (0, 1)}}, lambda _: {"gain": 1 / 0.55}, False, sound=False)


def drift_sorted_by_customer(seed: int) -> Case:
    """Offers sold with chance 0.8 at first, and now do with 0.3. Each customer got one."""
    rng = np.random.default_rng(seed)
    day = rng.integers(365, size=(6000, 1))
    sold = rng.random(day.shape) < 0.8 - 0.5 * day / 364
    log = sd.Log(_units(6000, 1, action=0, terminated=True, day=day, sold=1 * sold), time="day")
    goal = {"discount": 0.5, "at_least": {"sold": 0.45}}
    return Case(log, goal, {"ranges": {"sold": (0, 1)}}, lambda _: {"sold": 0.3}, False, sound=False)


def shared_shocks(seed: int) -> Case:
    """All 400 shops have the same good and bad weeks."""
    rng = np.random.default_rng(seed)
    sold = rng.random((400, 30)) < rng.uniform(0.2, 0.8, 30)
    log = sd.Log(_units(400, 30, action=0, week=np.arange(30), sold=1 * sold), time="week")
    goal = {"discount": 0.5, "at_least": {"sold": 1.001}}
    return Case(log, goal, {"ranges": {"sold": (0, 1)}}, lambda _: {"sold": 1.0}, False, sound=False)


def lucky_arms(seed: int) -> Case:
    """Forty actions are alike, so one of them looks good."""
    moves = [[[0, 1]] * 40] * 2
    model = sd.MDP(moves, {"win": [[0.5] * 40, [0] * 40]}, discount=0.9, start=0, terminal=[1])
    frame = simulate(model, np.full((2, 40), 1 / 40), 6000, 1, seed, "coin")
    return _modelled(model, frame, {"at_least": {"win": 0.51}}, {"win": (0, 1)}, total_ranges={"win": (0, 1)})


def scarce_detour(seed: int) -> Case:
    """The best policy keeps returning to an action that the log seldom took, so its rows soon run out."""
    moves = [[[0.5, 0.5], [0.9, 0.1]], [[0.7, 0.3], [0.2, 0.8]]]
    model = sd.MDP(moves, {"gain": [[0.3, 0.2], [0.1, 0.9]]}, discount=0.8, start=0)
    frame = simulate(model, np.array([[0.5, 0.5], [0.97, 0.03]]), 1, 5000, seed, "coin")
    floor = 1.001 * sd.solve(model, maximize="gain").values["gain"]
    return _modelled(model, frame, {"at_least": {"gain": floor}}, {"gain": (0, 1)}, start=0)


CASES: tuple[Callable[[int], Case], ...] = (
    rare_failure,
    untried_price,
    short_limit,
    short_limit_out_of_reach,
    paid_at_the_end,
    rare_start,
    long_tail,
    within_reach,
    out_of_reach,
    barely_out_of_reach,
    unrecorded_severity,
    binned_states,
    no_end_flag,
    drift_sorted_by_customer,
    shared_shocks,
    lucky_arms,
    scarce_detour,
)


def sound_log(seed: int) -> sd.Log:
    """A log that keeps every assumption, with the sizes, rewards and layouts that trouble a test of them."""
    rng = np.random.default_rng([seed, 1])
    states, actions = rng.choice([1, 3, 20, 300]), rng.choice([1, 2, 4])
    rows, length = rng.choice([60, 300, 3000, 30_000]), rng.choice([1, 3, 20, 300])
    moves = rng.dirichlet(np.full(states + 1, rng.choice([0.05, 1])), (states + 1, actions))
    moves[..., -1] = rng.choice([0, 0.01, 0.3]) * rng.random((states + 1, actions))
    moves += rng.choice([0.01, 1, 20]) * np.eye(states + 1)[:, None]
    moves /= moves.sum(axis=2, keepdims=True)
    start = np.append(rng.dirichlet(np.ones(states)), 0)
    model = sd.MDP(
        moves,
        {"a": rng.random(moves.shape[:2]) * (start > 0)[:, None]},
        discount=0.9,
        start=start,
        terminal=[int(states)],
    )
    frame = simulate(
        model, rng.dirichlet(np.ones(actions), states + 1), max(1, rows // length), length, seed, "coin"
    )
    size, tick = len(frame), pl.int_range(pl.len()).over("episode")
    frame = frame.with_columns(
        rare=1e4 * (rng.random(size) < rng.choice([0.5, 3, 20]) / size) + rng.random(size),
        heavy=rng.pareto(1.1, size),
        moved=pl.col("state") != pl.col("next_state"),
    ).drop(["next_state"] * rng.integers(2))
    if seed % 3 == 0:
        return sd.Log(frame)
    return sd.Log(
        frame.with_columns(time=tick + (seed % 3 - 1) * (pl.col("episode") * 7919 % 50)), time="time"
    )
