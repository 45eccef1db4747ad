import itertools
import pickle

import numpy as np
import pytest
from scipy.optimize import linprog

import saddlepoint as sd
from tests.targets.reference import Problem, as_goal, random_episodic, random_problem, random_targets

CRITERIA = [{"discount": 0.9}, {"horizon": 4}, {"average": True}]


def choice_of(*points, names="abcdefghijklmnopqrst"):
    """One decision among `points`, after which the episode ends."""
    table = np.array(points, dtype=float)
    transitions = np.zeros((2, len(table), 2))
    transitions[:, :, 1] = 1
    rewards = {name: np.array([column, 0 * column]) for name, column in zip(names, table.T, strict=False)}
    return sd.MDP(transitions, rewards, discount=1, start=0, terminal=[1])


def with_loop(gain):
    """Leave with (0, 0) or (1, -0.5), or stay and earn `gain` again and again."""
    transitions = np.array([[[0, 1], [0, 1], [1, 0]], [[0, 1]] * 3], dtype=float)
    rewards = {"a": [[0, 1, gain[0]], [0] * 3], "b": [[0, -0.5, gain[1]], [0] * 3]}
    return sd.MDP(transitions, rewards, discount=1, start=0, terminal=[1])


def values_of(model, policy, names):
    values = sd.evaluate(model, policy)
    return np.array([values[name] for name in names])


def lead_over(point, others):
    """By how much `point` beats every mixture of `others` in some objective."""
    if not len(others):
        return np.inf
    costs, shares = np.append(np.zeros(len(others)), 1), [np.append(np.ones(len(others)), 0)]
    rows = -np.column_stack([others.T, np.ones(len(point))])
    return linprog(costs, rows, -point, shares, [1], [(0, None)] * len(others) + [(None, None)]).fun


def tiny_problem(rng, width, acyclic):
    transitions = rng.dirichlet(np.full(5, 0.3), (5, 3))
    if acyclic:
        transitions = transitions * np.triu(np.ones((5, 5)), 1)[:, None] + 0.01 * np.eye(5)[4]
        transitions /= transitions.sum(axis=2, keepdims=True)
    rewards = rng.normal(size=(width, 5, 3)) if rng.random() < 0.5 else rng.integers(3, size=(width, 5, 3))
    rewards[:, 4] = 0
    scales = 10.0 ** rng.integers(-6, 10, width)
    return Problem(transitions, 1.0 * rewards, scales, np.eye(5)[0], [4], {"discount": 0.9})


@pytest.mark.parametrize("seed", range(16))
def test_the_points_are_the_hull_of_all_deterministic_policies(seed):
    rng = np.random.default_rng(seed)
    width = (2, 3, 4, 6)[seed % 4]
    problem, signs = tiny_problem(rng, width, acyclic=seed >= 8), rng.choice([-1, 1], width)
    live, every = np.arange(4), []
    for actions in itertools.product(range(3), repeat=4):
        chain = np.eye(4) - 0.9 * problem.transitions[live, actions, :4]
        every.append(signs * np.linalg.solve(chain, problem.rewards[:, live, actions].T)[0])
    every = np.unique(np.round(every, 11), axis=0)
    hull = np.array([each for i, each in enumerate(every) if lead_over(each, np.delete(every, i, 0)) > 1e-9])

    front = sd.frontier(problem.model(), minimize=[f"r{j}" for j in np.flatnonzero(signs < 0)])

    points = signs * front.points / problem.scales
    assert len(points) == len(hull)
    assert np.abs(points[:, None] - hull).max(axis=2).min(axis=0).max() < 1e-9
    assert front.gap < 1e-8
    extremes = np.sort(np.array([every.min(axis=0), every.max(axis=0)]).T * signs[:, None])
    assert np.array(list(front.ranges.values())) / problem.scales[:, None] == pytest.approx(
        extremes, abs=1e-9
    )


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("tol", [0.05, 1e-3])
@pytest.mark.parametrize("seed", range(3))
def test_the_bounds_enclose_the_optimum_of_an_independent_program(seed, tol, criterion):
    rng = np.random.default_rng(seed)
    problem = random_problem(rng, criterion, most_states=8)
    front = sd.frontier(problem.model(), tol=tol)
    assert front.status == "met" and front.gap <= tol
    for weights in rng.dirichlet(np.full(len(problem.scales), 0.5), 8):
        best = problem.best(weights).totals * problem.scales
        weights = weights / problem.scales
        assert (
            -1e-8
            <= weights @ best - (front.points @ weights).max()
            <= front.gap * weights @ front.sizes + 1e-8
        )
        assert np.all(front.weights @ best <= front.limits + 1e-7)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(4))
def test_vertices_and_points_between_them_give_policies_that_earn_them(seed, criterion):
    rng = np.random.default_rng(seed)
    model = random_problem(rng, criterion, most_states=10).model()
    front = sd.frontier(model, ["r1", "r0"], minimize="r0")
    for point, policy in zip(front.points, front.policies, strict=True):
        assert values_of(model, policy, front.objectives) == pytest.approx(
            point, abs=1e-9 * front.sizes.max()
        )
    between = 0.3 * front.points[0] + 0.7 * front.points[:2][-1]
    for asked in (between, {"r0": between[1]}):
        earned = values_of(model, front.policy_at(asked), front.objectives)
        assert np.abs((earned - between) / front.sizes).max() < 1e-6


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(4))
def test_under_targets_the_frontier_is_that_of_the_constrained_program(seed, criterion):
    rng = np.random.default_rng(seed)
    while len((problem := random_problem(rng, criterion, most_states=8)).scales) < 3:
        pass
    signs, numbers = random_targets(rng, problem, "feasible")
    model, goal = problem.model(), as_goal(problem, signs, numbers)
    front = sd.frontier(model, ["r0", "r1"], **goal)
    points = front.points / problem.scales[:2]
    for share in np.linspace(0, 1, 6):
        weights = np.append([share, 1 - share], np.zeros(len(signs) - 1))
        assert (points @ weights[:2]).max() == pytest.approx(
            -problem.best(weights, signs, numbers).fun, abs=1e-6
        )
    for policy in (*front.policies[:3], front.policy_at(front.points.mean(axis=0))):
        earned = values_of(model, policy, model.objectives) / problem.scales
        assert np.all(signs * (earned[1:] - numbers) >= -1e-6)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("targeted", [False, True])
def test_with_loops_the_frontier_is_unbounded_just_where_the_program_is(seed, targeted):
    rng = np.random.default_rng(seed)
    problem, signs, numbers = random_episodic(rng)
    limits = (signs, [1e3, *numbers[1:]]) if targeted and len(signs) > 1 else ((), ())
    goal = as_goal(problem, *limits)
    directions = [
        np.array([share, share - 1, 0])[: len(problem.scales)] for share in np.linspace(0.01, 0.99, 7)
    ]
    optima = [problem.best(weights, *limits) for weights in directions]
    try:
        front = sd.frontier(problem.model(), ["r0", "r1"], minimize="r1", **goal)
    except sd.InputError as error:
        assert "without end" in str(error) and all(each.status == 3 for each in optima)
        return
    for weights, optimum in zip(directions, optima, strict=True):
        weights = weights[:2] / problem.scales[:2]
        assert (front.status == "infeasible") == (optimum.status == 2)
        assert np.any(front.rays @ weights > 1e-9) == (optimum.status == 3)
        if optimum.status == 0:
            assert (front.points @ weights).max() == pytest.approx(-optimum.fun, abs=1e-6)


def test_a_loop_that_pays_and_costs_is_a_ray_whose_points_give_policies():
    model = with_loop((1, -1))
    front = sd.frontier(model)
    assert front.points.tolist() == [[0, 0], [1, -0.5]]
    assert front.rays.tolist() == [[1, -1]]
    assert front.ranges == {"a": (0, np.inf), "b": (-np.inf, 0)}
    assert values_of(model, front.policy_at({"b": -10.5}), "ab") == pytest.approx([11, -10.5])
    assert "A loop extends it without end" in str(front)


def test_a_loop_that_costs_nothing_is_refused():
    with pytest.raises(sd.InputError, match="improves any policy without end"):
        sd.frontier(with_loop((1, 0)))


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([(1, 1), (2, 2), (0, 0)], [[2, 2]]),
        ([(1, 5), (2, 5), (0, 5)], [[2, 5]]),
        ([(0, 0), (0, 0)], [[0, 0]]),
        ([(1, 1), (0, 2), (2, 0), (2, -1), (-1, 2)], [[0, 2], [2, 0]]),
        (
            [(0, 0, 1, 7, 0, 1), (1, 1, 0, 7, 0, 0), (0.5, 0.5, 0.5, 7, 0, 0.5)],
            [[0, 0, 1, 7, 0, 1], [1, 1, 0, 7, 0, 0]],
        ),
        ([(1e8, 1), (1e8 + 0.7, 0.7), (1e8 + 1, 0)], [[1e8, 1], [1e8 + 0.7, 0.7], [1e8 + 1, 0]]),
    ],
)
def test_ties_constants_copies_and_offsets_leave_only_true_vertices(points, expected):
    assert sd.frontier(choice_of(*points)).points.tolist() == expected


def test_every_point_on_a_sphere_is_found_in_eight_objectives():
    points = np.abs(np.random.default_rng(0).normal(size=(25, 8)))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    front = sd.frontier(choice_of(*points))
    assert front.points.tolist() == sorted(points.tolist())
    assert front.gap < 1e-9


def test_an_approximate_frontier_does_not_depend_on_units():
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.full(30, 0.1), (30, 4)), rng.random((3, 30, 4))
    plain, scaled = (
        sd.frontier(Problem(transitions, rewards, scales, np.eye(30)[0], [], CRITERIA[0]).model(), tol=0.02)
        for scales in (np.ones(3), np.array([1e-6, 1, 3e9]))
    )
    assert scaled.points / [1e-6, 1, 3e9] == pytest.approx(plain.points)
    assert scaled.gap == pytest.approx(plain.gap)


def test_per_step_values_are_rates():
    model = sd.MDP(np.ones((1, 2, 1)), {"a": [[1, 0]], "b": [[0, 2]]}, discount=0.9, start=0)
    front = sd.frontier(model, per_step=True)
    assert front.points == pytest.approx(np.array([[0, 2], [1, 0]]))
    assert front.ranges["b"] == pytest.approx((0, 2))
    assert (front.weights @ front.points.T).max(axis=1) == pytest.approx(front.limits)


def test_objectives_under_targets_are_left_out_by_default():
    front = sd.frontier(choice_of((2, 0, 1), (0, 2, 1), (0, 0, 0)), at_most={"c": 0.5})
    assert front.objectives == ("a", "b")
    assert front.points == pytest.approx(np.array([[0, 1], [1, 0]]))


def test_infeasible_targets_give_an_empty_frontier_that_says_why():
    front = sd.frontier(choice_of((2, 0, 1), (0, 2, 1)), at_most={"c": 0.5})
    assert front.status == "infeasible" and front.points.shape == (0, 2)
    assert "no policy has c at most 0.5" in str(front)
    with pytest.raises(sd.NoPolicyError):
        front.policy_at({"a": 0})


def test_a_time_limit_leaves_it_undecided_with_an_honest_gap():
    front = sd.frontier(choice_of((1, 0), (0.9, 0.9), (0, 1)), time_limit=0)
    assert front.status == "undecided" and "time limit" in front.reason
    assert front.gap >= 0.4


def test_a_point_inside_moves_to_the_frontier_and_one_beyond_is_refused():
    front = sd.frontier(choice_of((4, 0), (3, 3), (0, 4)))
    assert front.point_at({"a": 3.5}) == pytest.approx({"a": 3.5, "b": 1.5})
    assert front.point_at([1, 1]) == pytest.approx({"a": 3, "b": 3})
    assert front.policy_at([3, 3]) is front.policies[1]
    with pytest.raises(sd.InputError, match="nearest on it has a 3, b 3"):
        front.policy_at([4, 4])


def test_a_loaded_or_unpickled_frontier_still_gives_policies(tmp_path):
    model = choice_of((4, 0), (3, 3), (0, 4))
    front = sd.frontier(model)
    sd.save(front, tmp_path / "front.json")
    for copy in (sd.load(tmp_path / "front.json"), pickle.loads(pickle.dumps(front))):
        assert str(copy) == str(front)
        assert values_of(model, copy.policy_at({"a": 3.5}), "ab") == pytest.approx([3.5, 1.5])


def test_a_frontier_is_a_warm_start_that_holds_the_answer_already():
    model = choice_of((4, 0), (3, 3), (0, 4))
    result = sd.solve(model, maximize="b", at_least={"a": 3.5}, warm_start=sd.frontier(model), time_limit=0)
    assert result.values == pytest.approx({"a": 3.5, "b": 1.5})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"objectives": "a"}, "two or more"),
        ({"objectives": ["a", "A"]}, "each named once"),
        ({"objectives": ["a", "z"]}, 'no objective "z"'),
        ({"objectives": [0, 1]}, "must be names"),
        ({"objectives": ["a", "b"], "minimize": "c"}, "among the objectives"),
        ({"objectives": ["a", "b"], "tol": 0}, "tol must be"),
        ({}, "past the limit of 16"),
    ],
)
def test_a_bad_request_names_its_cause(arguments, message):
    with pytest.raises(sd.InputError, match=message):
        sd.frontier(choice_of(range(17)), **arguments)


def of_moves(moves, **options):
    """By state and action: the next state, and the gain, cost and risk."""

    def step(state, action):
        after, *paid = moves[state][action]
        yield 1, after, dict(zip(("gain", "cost", "risk"), paid, strict=True))

    return sd.MDP.from_function(step, actions=lambda state: moves[state], start="s", discount=1, **options)


SHOP = {"shop": {"sell": ("shop", 5, 2, 0), "stop": ("end", 0, 0, 0)}}
AXES = {"objectives": ["gain", "cost"], "minimize": "cost"}


def test_a_loop_behind_a_forbidden_step_does_not_extend_the_frontier():
    model = of_moves({"s": {"go": ("end", 3, 1, 0), "dare": ("shop", 0, 0, 1)}, **SHOP}, terminal=["end"])
    front = sd.frontier(model, **AXES, at_most={"risk": 0})
    assert front.points.tolist() == [[3, 1]] and not len(front.rays)


def test_a_frontier_with_a_ray_is_complete_under_a_target():
    moves = {"s": {"go": ("end", -2, 0, 2), "dare": ("s", 2, 1, 4), "wait": ("s", 3, 7, 1)}}
    front = sd.frontier(of_moves(moves, terminal=["end"]), **AXES, at_most={"risk / cost": 1.5})
    # Each wait makes room for 9.5 of risk, and each dare takes 2.5.
    assert front.gap < 1e-6 and front.rays[0, 0] / front.rays[0, 1] == pytest.approx(10.6 / 10.8)


def test_a_point_that_no_table_earns_gets_no_policy():
    front = sd.frontier(of_moves({"s": {"rest": ("s", 0, 0, 0), "sell": ("s", 2, 1, 0)}}), **AXES)
    with pytest.raises(sd.SolverError, match="no table can do"):
        front.policy_at([2, 1])
