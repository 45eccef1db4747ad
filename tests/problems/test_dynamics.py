import numpy as np
import pytest
from scipy import stats

import saddlepoint as sd
from saddlepoint.problems.coordinates import state_parts

COIN = {0: 0.5, 1: 0.5}


def walk(state, push, gust):
    return {"x": np.clip(state.x + push - gust, 0, 5)}, {"cost": state.x + push}


def built(step=walk, **changes):
    given = {"state": {"x": range(6)}, "actions": [0, 1], "noise": COIN, "start": (2,), "discount": 0.9}
    return sd.MDP.from_dynamics(step, **(given | changes))


def outcomes(model, state, action):
    pair = model.pairs.find(np.array([model.states.index(state)]), np.array([model.actions.index(action)]))
    row = model.pairs.transitions[pair].toarray()[0]
    return {tuple(model.states[each]): row[each] for each in np.flatnonzero(row)}


def test_only_reachable_states_are_kept_and_faults_elsewhere_do_not_count():
    def step(state, push, gust):
        return np.where(state.x % 2, 99, (state.x + 2 * gust) % 6), np.where(state.x % 2, np.nan, push)

    assert list(built(step).states) == [(0,), (2,), (4,)]
    assert len(built(start=None).states) == 6
    assert len(built(lambda s, a, w: (np.minimum(s.x + 1, 9), 2**s.x), state={"x": range(99)}).states) == 8


def test_an_infinite_tail_is_cut_below_rounding():
    model = built(lambda state, push, gust: (np.minimum(gust, 5), gust), noise=stats.poisson(3))
    assert model.pairs.rewards == pytest.approx(3, rel=1e-14)
    assert outcomes(model, 2, 0)[5,] == pytest.approx(stats.poisson.sf(4, 3), rel=1e-13)
    both_ways = built(lambda state, push, gust: (state.x, gust**2), noise=stats.skellam(2, 2))
    assert both_ways.pairs.rewards == pytest.approx(4, rel=1e-12)


@pytest.mark.parametrize(
    "noise",
    [
        lambda state, push: stats.binom(state.x, 0.25),
        lambda state, push: {lost: stats.binom.pmf(lost, state.x, 0.25) for lost in range(6)},
        lambda state, push: {lost: stats.binom.pmf(lost, state.x, 0.25) for lost in range(state.x + 1)},
    ],
)
def test_noise_may_depend_on_the_state(noise):
    model = built(lambda state, push, lost: (state.x - lost, lost), noise=noise)
    assert outcomes(model, 2, 1) == pytest.approx({(2,): 9 / 16, (1,): 6 / 16, (0,): 1 / 16})
    assert model.pairs.rewards[0] == pytest.approx([0, 0, 0.25, 0.25, 0.5, 0.5])


@pytest.mark.parametrize("scale", [1, 0.5])
def test_listed_noise_may_be_shifted_by_the_state(scale):
    listed = stats.rv_discrete(values=([0, 3], [0.75, 0.25]))
    model = built(
        lambda state, push, gust: (state.x, gust),
        noise=lambda state, push: listed(loc=scale * state.x),
        start=None,
    )
    assert model.pairs.rewards[0] == pytest.approx(0.75 + scale * np.arange(6).repeat(2))


def test_parts_may_be_text_or_fractions_and_actions_and_noise_may_have_parts():
    def step(state, action, noise):
        level = np.minimum(state.level + 0.1 * action.fill, 0.3)
        return (level, np.where(noise.fault & (action.mode == "fast"), "down", "up")), noise.price

    model = sd.MDP.from_dynamics(
        step,
        state={"level": [0, 0.1, 0.2, 0.3], "machine": ["up", "down"]},
        actions={"fill": range(2), "mode": ["slow", "fast"]},
        noise={"fault": {True: 0.1, False: 0.9}, "price": stats.randint(1, 4)},
        start={"level": 0, "machine": "up"},
        average=True,
    )
    assert outcomes(model, (0.2, "up"), (1, "fast")) == pytest.approx({(0.3, "down"): 0.1, (0.3, "up"): 0.9})
    assert model.pairs.rewards == pytest.approx(2)
    assert state_parts(model.states)["machine"].tolist() == ["up", "down"] * 4
    assert model.states.column().to_list() == list(map(str, model.states))


def test_a_table_is_not_looked_up_for_an_action_that_is_not_allowed():
    def step(state, push, gust):
        return np.maximum(state.x + push - gust, 0), np.arange(6.0)[state.x + push]

    model = built(step, allowed=lambda state, push: state.x + push <= 5)
    assert model.pairs.rewards[0].tolist() == [0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]


def test_totals_run_until_a_terminal_state():
    def step(state, push, gust):
        return state.x - gust, {"steps": 1}

    for terminal in (lambda state: state.x == 0, [(0,)], (0,), 0):
        model = built(step, discount=1, terminal=terminal, final_rewards={"steps": lambda state: 10})
        assert sd.solve(model, minimize="steps").values["steps"] == pytest.approx(14)


def test_a_step_may_take_the_time():
    def step(state, sell, t):
        return state.x - sell, {"income": sell * [1, 5, 2, 4][t]}

    options = {"noise": None, "allowed": lambda state, sell: sell <= state.x, "discount": None, "horizon": 4}
    model = built(step, final_rewards={"income": lambda state: 4.5 * state.x}, **options)
    result = sd.solve(model, maximize="income")
    assert result.values["income"] == pytest.approx(9.5)
    assert [result.policy((2,), step=step) for step in (0, 1)] == [0, 1]
    assert sd.verify(model, result)
    assert result.policy.to_frame().columns == ["step", "state", "x", "action", "probability"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"step": lambda s, a, w: (s.x + a * w, 0)}, r"x=5\), action 1, noise 1, the next \"x\" is 6"),
        ({"step": lambda s, a, w: (s.x + 0.5 * w, 0)}, r"x=2\), action 0, noise 1, the next \"x\" is 2.5"),
        ({"step": lambda s, a, w: (s.x + np.log(w - a), 0)}, r"action 0, noise 0, the next \"x\" is -inf"),
        ({"step": lambda s, a, w: (s.x, w / (w + a))}, r"x=2\), action 0, noise 0, the reward .* is nan"),
        ({"noise": {0: 0.5, 1: 0.4}}, r"x=2\), action 0, the probabilities of the noise sum to 0.9"),
        ({"noise": {0: 1.5, 1: -0.5}}, "noise 1, the probability of the noise is -0.5"),
        ({"noise": lambda s, a: {0: 0.5, 1: 0.5 + (s.x == 4) * a}}, r"x=4\), action 1, .* sum to 2"),
        ({"noise": stats.poisson(-1)}, "probability of the noise is nan"),
        ({"noise": stats.norm()}, "must be discrete"),
        ({"noise": [0.5, 0.5]}, "noise must be"),
        ({"step": lambda s, a, w: (max(s.x - w, 0), 0)}, r"x=2\), action 0, noise 0: .*np.maximum"),
        ({"step": lambda s, a, w: (np.max(s.x * w, 0), 0)}, "does not fit"),
        ({"step": lambda s, a, w: (s.x, np.sum(a))}, "alone"),
        ({"step": lambda s, a, w: (s.x - w * (s.x > 0), np.max(s.x))}, "step gave .* alone"),
        ({"step": lambda s, a, w: (s.x, np.sum(w)), "noise": {"a": COIN, "b": COIN}}, "0 alone and 4"),
        ({"step": lambda s, a, w: (s.x, np.max(w))}, "noise 0, step gave .* 0 alone and 1"),
        ({"step": lambda s, a, w: (s.x, 1e-12 * np.max(s.x))}, "step gave .* alone"),
        ({"step": lambda s, a, w: (s.x, 1e6 + np.max(s.x))}, "step gave .* alone"),
        (
            {"step": lambda s, a, w: (np.minimum(s.x + 1, 70), 2**s.x), "state": {"x": range(99)}},
            r"x=63\), .* not 9.22337e\+18: .* overflow",
        ),
        ({"noise": lambda s, a: stats.poisson(1 + np.sum(s))}, "noise gave .* alone"),
        ({"allowed": lambda s, a: (a == 0) | (np.sum(s) < 4)}, "allowed gave True alone"),
        ({"terminal": lambda s: np.all(np.array(s) == 0)}, "terminal gave True alone"),
        ({"step": lambda s, a, w: ({"y": s.x}, 0)}, 'must give the next "x"'),
        ({"step": lambda s, a, w: s.x}, "must return the next state and the rewards"),
        ({"step": lambda s, a: (s.x, 0)}, r"function of \(state, action, noise\)"),
        ({"allowed": lambda s, a: s.x > 1}, r"x=1\) has no allowed action"),
        ({"start": (9,)}, "not a declared state"),
        ({"state": {"x": [1, 1]}}, "twice"),
        ({"state": {"in stock": [1]}}, "cannot name"),
        ({"state": {"x": range(10**5), "y": range(10**5)}}, "past the limit"),
        ({"state": {"x": range(10**7)}, "actions": range(10**3), "start": None}, "past the limit"),
    ],
)
def test_bad_input_is_named(changes, words):
    with pytest.raises(sd.InputError, match=words):
        built(**changes)
