import numpy as np
import pytest

import saddlepoint as sd

METHODS = ["auto", "minimax-q", "nash-q", "q-learning"]


def arrays(seed=0):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.full(4, 0.5), (4, 3, 2)), rng.random((4, 3, 2))


def random_game(seed=0):
    return sd.MarkovGame(*arrays(seed), discount=0.8, start=0)


@pytest.mark.parametrize(
    ("method", "share", "kind"),
    [("minimax-q", -1, None), ("nash-q", -1, "saddle"), ("nash-q", 2, "global optimum")],
)
def test_q_values_approach_the_exact_solvers(method, share, kind):
    transitions, paid = arrays()
    rewards = np.array([paid, share * paid])
    game = sd.MarkovGame(transitions, tuple(rewards), discount=0.8)
    if share < 0:
        values = sd.equilibrium(game).state_values
    else:  # The global optimum of a common interest is that of one agent who moves for both.
        together = sd.MDP(transitions.reshape(4, 6, 4), paid.reshape(4, 6), discount=0.8)
        values = np.outer([1, share], sd.solve(together).state_values)
    exact = rewards + 0.8 * np.einsum("sabt,kt->ksab", transitions, values)
    found = [sd.learn_equilibrium(game, steps=steps, seed=0, method=method) for steps in (3_000, 300_000)]
    early, late = (np.abs(each.q_values - exact).max() / np.abs(exact).max() for each in found)
    assert late < min(0.005, early / 4)
    if kind:
        assert found[1].stage_games[kind] == sum(found[1].stage_games.values()) > 200_000
        assert not found[1].warnings


def test_nash_q_counts_the_stage_games_that_break_assumption_1():
    battle = np.array([[[4, 1], [0, 3]]]), np.array([[[3, 1], [0, 4]]])
    game = sd.MarkovGame(np.ones((1, 2, 2, 1)), battle, discount=0)
    found = sd.learn_equilibrium(game, steps=1000, seed=0, method="nash-q")
    broken, solved = found.stage_games["neither"], sum(found.stage_games.values())
    assert 0.9 * solved < broken < solved  # The first has one payoff above 0, which is a global optimum.
    assert f"{broken} of {solved} stage games broke Assumption 1" in str(found)


def test_nash_q_says_when_it_mixed_both_kinds_of_equilibrium():
    found = sd.learn_equilibrium(sd.example("nosde"), steps=5000, seed=0, method="nash-q")
    assert found.exploitability > 0.1
    assert "only if all are of one kind" in found.warnings[0]


def test_the_default_finds_the_mixed_equilibrium_on_which_nash_q_cycles():
    first, second = sd.learn_equilibrium(sd.example("nosde"), steps=100, seed=0).strategies
    assert (first[0, 1], second[1, 1]) == pytest.approx((2 / 3, 5 / 12), abs=1e-6)


def test_in_soccer_the_default_is_less_exploitable_than_minimax_q_and_that_than_q_learning():
    game = sd.example("soccer", rows=2, columns=4)
    found = [
        sd.learn_equilibrium(game, steps=1_000_000, seed=0, method=each) for each in METHODS[:2] + METHODS[3:]
    ]
    default, minimax, alone = (each.exploitability for each in found)
    assert default < minimax < alone / 2
    for each in found:
        assert each.exploitability == pytest.approx(sd.exploitability(game, each), abs=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_repeats_a_run_and_a_saved_run_goes_on_like_one_in_memory(method, tmp_path):
    def learn(**options):
        return sd.learn_equilibrium(random_game(), steps=500, seed=1, **options)

    first = learn(method=method)
    assert np.array_equal(first.state_values, learn(method=method).state_values)
    sd.save(first, tmp_path / "run.json")
    more, loaded = learn(resume=first), learn(resume=sd.load(tmp_path / "run.json"))
    assert (first.steps, more.steps, more.method) == (500, 1000, first.method)
    assert str(more) == str(loaded)
    kept = more.experience.observed.counts.count if method == "auto" else more.experience.tables.visits[0]
    assert kept.sum() == 1000


def test_a_resumed_run_with_the_same_seed_draws_new_samples():
    first = sd.learn_equilibrium(random_game(), steps=24, seed=1)
    more = sd.learn_equilibrium(random_game(), steps=24, seed=1, resume=first)
    assert not np.array_equal(
        more.experience.observed.counts.count, 2 * first.experience.observed.counts.count
    )


def test_too_few_steps_are_said_to_be_so():
    assert (
        sd.learn_equilibrium(random_game(), steps=10, seed=0)
        .warnings[0]
        .startswith("14 of the joint actions")
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_game_that_has_ended_everywhere_takes_no_steps(method):
    game = sd.MarkovGame(*arrays(), discount=0.5, terminal=range(4))
    found = sd.learn_equilibrium(game, steps=10, method=method)
    assert (found.steps, found.exploitability) == (0, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "minimax"}, 'Did you mean "minimax-q"'),
        ({"steps": 0}, "steps must be a whole number"),
        ({"seed": -1}, "seed must be"),
        ({"discount": 0.5}, "has the discount 0.8"),
        ({"step_size": 0.1}, "needs neither"),
        ({"method": "nash-q", "step_size": 2}, "at most 1"),
        ({"method": "nash-q", "step_size": {"powr": 1}}, 'Did you mean "power"'),
        ({"method": "nash-q", "exploration": 1.5}, "exploration must be from 0 to 1"),
        ({"resume": "run.json"}, "resume takes"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.learn_equilibrium(random_game(), **{"steps": 10, **options})


def test_other_problems_are_refused():
    with pytest.raises(sd.InputError, match="needs a zero-sum game"):
        sd.learn_equilibrium(sd.example("nosde"), steps=10, method="minimax-q")
    with pytest.raises(sd.InputError, match="For a matrix game"):
        sd.learn_equilibrium(sd.MatrixGame([[1]]), steps=10)


@pytest.mark.parametrize("method", METHODS[:2])
def test_a_run_is_not_resumed_on_another_game_or_by_another_method(method):
    first = sd.learn_equilibrium(random_game(), steps=50, seed=0, method=method)
    transitions, rewards = arrays()
    narrower = sd.MarkovGame(transitions[:, :2], rewards[:, :2], discount=0.8)
    with pytest.raises(sd.InputError, match="to start afresh"):
        sd.learn_equilibrium(random_game(1) if method == "auto" else narrower, steps=50, resume=first)
    with pytest.raises(sd.InputError, match="cannot go on by nash-q"):
        sd.learn_equilibrium(random_game(), steps=50, resume=first, method="nash-q")


@pytest.mark.parametrize("penalty", [1e9, 1e14, 1e20])
@pytest.mark.parametrize("where", ["everywhere", "against one reply"])
@pytest.mark.parametrize(
    ("method", "B", "strategies", "values"),
    [
        ("minimax-q", [[-2, 1], [1, -1]], [[0.4, 0.6, 0], [0.4, 0.6, 0]], (0.2, -0.2)),
        ("nash-q", [[-2, 1], [1, -1]], [[0.4, 0.6, 0], [0.4, 0.6, 0]], (0.2, -0.2)),
        ("nash-q", [[0, 3], [2, 1]], [[0.25, 0.75, 0], [0.4, 0.6, 0]], (0.2, 1.5)),
    ],
)
def test_a_huge_penalty_on_actions_that_are_not_needed_changes_no_answer(
    method, B, strategies, values, where, penalty
):
    A, B = (np.pad(np.array(each, float), (0, 1)) for each in ([[2, -1], [-1, 1]], B))
    A[2, :2] = -penalty if where == "everywhere" else (5, -penalty)
    B[:2, 2] = -penalty
    A[:2, 2], B[2, :2] = -B[:2, 2], -A[2, :2]
    game = sd.MarkovGame(np.ones((1, 3, 3, 1)), (A[None], B[None]), discount=0, start=0)
    found = sd.learn_equilibrium(game, steps=1000, seed=0, method=method, step_size=1)
    assert np.vstack(found.strategies) == pytest.approx(np.array(strategies), abs=1e-6)
    assert found.values == pytest.approx(values, abs=1e-6)
    assert found.exploitability < 1e-6


@pytest.mark.parametrize("method", ["minimax-q", "nash-q"])
def test_an_action_that_only_a_slight_risk_of_its_penalty_deters_is_left_alone(method):
    A = np.array([[[1, 2, 3], [0, 5, 4], [9, -1e15, 9]]], float)
    game = sd.MarkovGame(np.ones((1, 3, 3, 1)), A, discount=0, start=0)
    found = sd.learn_equilibrium(game, steps=1000, seed=0, method=method, step_size=1)
    assert found.values == pytest.approx((1, -1)) and found.exploitability < 1e-6
