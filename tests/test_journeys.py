"""Every source with every kind of goal: solve or learn, print, save, load, evaluate and verify.

A shop may idle (gain 1, cost 1) or push (gain 4, cost 2), and each day is its last with chance 1/2. At
discount 0.8 it has 1 / (1 - 0.4) days. Pushing on a share p of them earns (1 + 3 p, 1 + p) a day.
"""

import gymnasium
import numpy as np
import polars as pl
import pytest

import saddlepoint as sd

DISCOUNT, DAYS = 0.8, 1 / 0.6
PAYS = np.array([[1.0, 1.0], [4.0, 2.0]])  # by action: gain and cost
RANGES = {"gain": (0, 4), "cost": (0, 2)}

# The keywords, the share p of the best policy if there is just one, and the price of the target.
GOALS = {
    "objective": ({"maximize": "gain"}, 1, None),
    "targets": ({"at_least": {"gain": 2 * DAYS}, "at_most": {"cost": 1.8 * DAYS}}, None, None),
    "binding": ({"maximize": "gain", "at_most": {"cost": 1.5 * DAYS}}, 0.5, 3),
    "ratio": ({"minimize": "cost", "at_least": {"gain / cost": 5 / 3}}, 0.5, DAYS * 9 / 8),
    "per step": ({"maximize": "gain", "at_most": {"cost": 0.5}, "per_step": True}, 0.5, 3),
    "infeasible": ({"at_least": {"gain": 3.7 * DAYS}, "at_most": {"cost": 1.2 * DAYS}}, None, None),
}
SOURCES = ["model", "simulator", "environment", "log", "fitted", "fitted log"]


def shop(pays=PAYS):
    rewards = {name: [paid, [0, 0]] for name, paid in zip(RANGES, pays.T, strict=True)}
    return sd.MDP([[[0.5, 0.5]] * 2, [[0, 1]] * 2], rewards, discount=DISCOUNT, start=0, terminal=1)


class Shop(gymnasium.Env):
    """If `measured`, it shows a reading that has no bearing on anything."""

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, measured=False, pays=PAYS):
        self.measured, self.pays = measured, pays
        spaces = gymnasium.spaces
        self.observation_space = spaces.Box(0, 1, (1,), np.float64) if measured else spaces.Discrete(2)

    def shown(self, ended):
        return self.np_random.random(1) if self.measured else int(ended)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.shown(False), {}

    def step(self, action):
        ended = self.np_random.random() < 0.5
        return self.shown(ended), dict(zip(RANGES, self.pays[action], strict=True)), ended, False, {}


def log(measured, pays, rows):
    rng = np.random.default_rng(0)
    action, ended = rng.integers(2, size=rows), np.append(rng.random(rows - 1) < 0.5, True)
    states = rng.random(rows + 1) if measured else np.zeros(rows + 1, int)
    steps = {"state": states[:-1], "action": action, "next_state": states[1:], "terminated": ended}
    return sd.Log(pl.DataFrame(steps | dict(zip(RANGES, pays[action].T, strict=True))), actions=[0, 1])


def answer(source, goal, pays=PAYS):
    ranges = {name: (min(0, *paid), max(paid)) for name, paid in zip(RANGES, pays.T, strict=True)}
    sampling = {"discount": DISCOUNT, "seed": 0, "ranges": ranges}
    if source == "model":
        return sd.solve(shop(pays), **goal)
    if source == "simulator":
        return sd.learn(shop(pays), steps=100_000, seed=0, **goal)
    if source == "log":
        return sd.learn(log(False, pays, 60_000), **sampling, **goal)
    if source == "fitted log":
        return sd.learn(log(True, pays, 2000), discount=DISCOUNT, seed=0, **goal)
    return sd.learn(Shop(source == "fitted", pays), steps=20_000, assume=["markov"], **sampling, **goal)


def share_of_pushes(policy, measured):
    """Exact for a table. For measured states it is taken over a fine grid of readings, member by member."""
    if not measured:
        return policy.probabilities[0, 1]
    readings = np.linspace(0, 1, 1001)[:, None]
    return policy.shares @ [np.mean([member(each) for each in readings]) for member in policy.members]


def holds(targets, values):
    figures = values | {"gain / cost": values["gain"] / values["cost"]}
    return all(
        sign * (figures[name] - number) >= -1e-6
        for kind, sign in (("at_least", 1), ("at_most", -1))
        for name, number in targets.get(kind, {}).items()
    )


def expected_status(source, kind):
    """A fit proves nothing about other policies, and without fresh episodes nothing about its own."""
    if source == "fitted log" or (source, kind) == ("fitted", "infeasible"):
        return "undecided"
    return "infeasible" if kind == "infeasible" else "met"


@pytest.mark.parametrize("kind", GOALS)
@pytest.mark.parametrize("source", SOURCES)
def test_a_goal_goes_from_its_source_to_a_checked_file(source, kind, tmp_path):
    goal, best_share, price = GOALS[kind]
    exact, measured, per_step = source == "model", source.startswith("fitted"), "per_step" in goal
    found = answer(source, goal)
    assert found.status == expected_status(source, kind)
    assert found.status.value in str(found).splitlines()[0].lower()

    sd.save(found, tmp_path / "answer.json")
    result = sd.load(tmp_path / "answer.json")
    assert str(result) == str(found)
    for field in ("status", "values", "intervals", "prices", "conflict", "relaxed", "gap", "discount"):
        assert getattr(result, field) == getattr(found, field)

    share = share_of_pushes(result.closest, measured)
    assert share == share_of_pushes(found.closest, measured)
    days = DAYS * (1 - DISCOUNT if per_step else 1)
    earned = {"gain": days * (1 + 3 * share), "cost": days * (1 + share)}
    assert result.values == pytest.approx(earned, rel=1e-6 if exact else 0.1)
    if best_share is not None:
        # Samples leave a margin on the safe side of a target.
        assert share == pytest.approx(best_share, abs=1e-6 if exact else 0.25)

    if measured:
        sampling = {"discount": DISCOUNT, "steps": 4000, "seed": 1, "ranges": RANGES}
        values = sd.evaluate(Shop(measured=True), result, per_step=per_step, **sampling)
        assert all(
            low <= earned[name] <= high < 1.5 * earned[name] for name, (low, high) in values.intervals.items()
        )
    else:
        assert sd.evaluate(shop(), result, per_step=per_step) == pytest.approx(earned)
    if source != "fitted log":
        assert all(
            result.intervals[name][0] - 1e-9 <= earned[name] <= result.intervals[name][1] + 1e-9
            for name in earned
        )

    if result.status == "met":
        assert holds(goal, earned)
        assert result.policy is result.closest
    else:
        with pytest.raises(sd.NoPolicyError):
            _ = result.policy
    if result.status == "infeasible":
        assert set(result.conflict) == {("gain", "at_least"), ("cost", "at_most")}
        assert holds(result.relaxed, earned)
        # They are shown to hold: by the ends of the intervals, not by the estimates.
        assert result.relaxed["at_least"]["gain"] <= result.intervals["gain"][0] + 1e-9
        assert result.relaxed["at_most"]["cost"] >= result.intervals["cost"][1] - 1e-9
    if price is not None and not measured:
        assert list(result.prices.values()) == pytest.approx([price], rel=1e-6 if exact else 0.5)

    # Only a model's own states can carry a proof of "infeasible".
    if source in ("model", "simulator") or (result.status == "met" and not measured):
        assert sd.verify(shop(), result)
        assert not sd.verify(shop(PAYS * [2, 0.5]), result)
    elif result.status == "undecided":
        assert not sd.verify(shop(), result)


@pytest.mark.parametrize("source", SOURCES)
def test_a_ratio_whose_denominator_can_be_negative_is_refused(source):
    with pytest.raises(sd.InputError, match=r'ratio "gain / cost" needs rewards "cost" of at least 0'):
        answer(source, GOALS["ratio"][0], PAYS - [0, 1.5])
