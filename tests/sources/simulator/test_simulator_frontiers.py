import gymnasium
import numpy as np
import pytest

import saddlepoint as sd


class Table(gymnasium.Env):
    """Draws from the arrays of a model. Its last state ends the episode."""

    def __init__(self, transitions, rewards, start=(0,)):
        self.edges, self.rewards, self.start = np.cumsum(transitions, axis=2), np.array(rewards, float), start
        self.observation_space = gymnasium.spaces.Discrete(len(transitions))
        self.action_space = gymnasium.spaces.Discrete(self.edges.shape[1])
        self.reward_space = gymnasium.spaces.Box(
            self.rewards.min(axis=(1, 2)), self.rewards.max(axis=(1, 2)), dtype=float
        )
        self.steps = 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.start[self.np_random.integers(len(self.start))]
        return self.state, {}

    def step(self, action):
        paid, self.steps = self.rewards[:, self.state, action], self.steps + 1
        self.state = int(self.edges[self.state, action].searchsorted(self.np_random.random(), "right"))
        return self.state, paid, self.state == len(self.edges) - 1, False, {}


def random_task(seed, start=(0,)):
    rng = np.random.default_rng(seed)
    transitions = 0.6 * rng.dirichlet(np.ones(4), (4, 2)) + 0.4 * np.eye(4)[3]
    rewards = rng.random((3, 4, 2))
    named = {f"r{j}": table * (np.arange(4) < 3)[:, None] for j, table in enumerate(rewards)}
    model = sd.MDP(transitions, named, discount=0.9, start=np.eye(4)[list(start)].mean(axis=0), terminal=[3])
    return Table(transitions, rewards, start), model


def true_values(model, front):
    return np.array([list(sd.evaluate(model, policy.probabilities).values()) for policy in front.policies])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("name", "steps"), [("deep-sea-treasure-v0", 8000), ("fruit-tree-v0", 800)])
def test_published_fronts_are_found_whole_with_no_false_point(name, steps):
    env = pytest.importorskip("mo_gymnasium").make(name)
    front = sd.frontier(env, discount=0.99, assume=["noiseless"], steps=steps, seed=0)
    assert front.points == pytest.approx(
        np.array(sorted(map(list, env.unwrapped.pareto_front(0.99)))), abs=1e-4
    )
    assert front.status == "met" and front.steps <= steps
    for point, policy in zip(front.points, front.policies, strict=True):
        observation, earned, weight, ended = env.reset()[0], 0, 1.0, False
        while not ended:
            observation, paid, ended, _, _ = env.step(policy(observation))
            earned, weight = earned + weight * paid, 0.99 * weight
        assert earned == pytest.approx(point, abs=1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_map_left_unfinished_is_undecided_and_has_only_true_points():
    env = pytest.importorskip("mo_gymnasium").make("fruit-tree-v0")
    front = sd.frontier(env, discount=0.99, assume=["noiseless"], steps=100, seed=0)
    assert front.status == "undecided" and front.gap is None and len(front.points) == 16
    assert (
        np.abs(front.points[:, None] - env.unwrapped.pareto_front(0.99)).max(axis=2).min(axis=1).max() < 1e-4
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_random_simulator_gives_intervals_and_bounds_that_hold(seed):
    env, model = random_task(seed, start=(0, 1) if seed else (0,))
    front, exact = (
        sd.frontier(env, ["r0", "r1"], discount=0.9, assume=["markov"], steps=20_000, seed=seed),
        sd.frontier(model, ["r0", "r1"]),
    )
    truth, weights = true_values(model, front)[:, :2], np.linspace([0, 1], [1, 0], 9).T
    assert env.steps == front.steps <= 20_000
    assert np.all((front.intervals[..., 0] <= truth) & (truth <= front.intervals[..., 1]))
    assert len(front.limits) >= 2 and np.all(front.weights @ exact.points.T <= front.limits[:, None])
    assert (truth @ weights).max(axis=0) == pytest.approx((exact.points @ weights).max(axis=0), abs=0.02)


def test_a_rare_outcome_is_not_mistaken_for_a_deterministic_simulator():
    """The first action pays 1, but one time in 50 it leads on to a loss of 40."""
    transitions = np.array([[[0, 0.02, 0.98], [0, 0, 1]], *[[[0, 0, 1]] * 2] * 2])
    env = Table(transitions, [[[1, 0], [-40, -40], [0, 0]], [[0, 1], [0, 0], [0, 0]]])
    front = sd.frontier(env, discount=1, episode_limit=2, steps=20_000, seed=0)
    assert front.confidence == 0.95 and front.points[:, 0].max() < 0.6


def test_every_sampled_point_meets_the_targets():
    env, model = random_task(4)
    level = np.mean(sd.frontier(model).ranges["r2"]) * 1.1
    front = sd.frontier(
        env, reward_names=["a", "b", "c"], at_most={"c": level}, discount=0.9, steps=60_000, seed=0
    )
    assert front.status == "met" and front.objectives == ("a", "b")
    assert true_values(model, front)[:, 2].max() <= level


def test_targets_out_of_reach_leave_a_simulator_without_points():
    env, _ = random_task(0)
    front = sd.frontier(env, at_least={"r2": 50}, assume=["markov"], discount=0.9, steps=5000, seed=0)
    assert front.status == "infeasible" and not len(front.points)


def test_at_discount_one_totals_run_to_the_episode_limit():
    endless = np.array([[[1, 0], [1, 0]], [[0, 1], [0, 1]]])
    env = Table(endless, [[[1, 0], [0, 0]], [[0, 2], [0, 0]]])
    front = sd.frontier(env, discount=1, episode_limit=5, assume=["noiseless"], steps=50)
    assert front.points.tolist() == [[0, 10], [5, 0]]
    assert front.policies[0].episode(0)(0) == 1


@pytest.mark.parametrize("steps", [0, 1, 3, 10, 40])
def test_a_handful_of_steps_never_claims_a_narrow_gap(steps):
    try:
        front = sd.frontier(random_task(0)[0], discount=0.9, steps=steps, seed=0)
    except sd.InputError as error:
        assert "more steps" in str(error)
    else:
        assert front.status == "undecided" or front.gap is None or front.gap > 1


def test_continuous_observations_are_refused():
    with pytest.raises(sd.InputError, match="continuous"):
        sd.frontier(gymnasium.make("CartPole-v1"), discount=0.9)


def one_choice(**attributes):
    env = Table(np.array([[[0, 1]] * 2] * 2), [[[1, 4], [0, 0]], [[2, 3], [0, 0]]])
    vars(env).update(attributes)
    return env


@pytest.mark.parametrize("names", [("profit", "cost"), ("cost", "profit"), ("profit", "late")])
def test_objectives_name_the_entries_of_the_reward_in_order(names):
    front = sd.frontier(one_choice(), names, minimize=names[1], discount=0.9, assume=["noiseless"], steps=20)
    assert front.objectives == names and front.points.tolist() == [[1, 2], [4, 3]]


def test_an_objective_with_a_target_keeps_its_column():
    env, _ = random_task(4)
    front = sd.frontier(env, ["a", "b", "c"], at_most={"c": 50}, discount=0.9, steps=5000, seed=0)
    assert front.objectives == ("a", "b", "c")


def test_a_simulators_own_names_are_never_swapped():
    env = one_choice(objectives=["profit", "late"])
    assert sd.frontier(
        env, ["late", "profit"], discount=0.9, assume=["noiseless"], steps=20
    ).points.tolist() == [[3, 4]]
    with pytest.raises(sd.InputError, match='Did you mean "profit"'):
        sd.frontier(env, ["late", "proft"], discount=0.9, assume=["noiseless"], steps=20)


def test_a_gap_that_the_samples_cannot_show_is_undecided():
    front = sd.frontier(random_task(0)[0], tol=1e-3, assume=["markov"], discount=0.9, steps=3000, seed=0)
    assert front.gap > 1e-3 and front.status == "undecided" and len(front.points)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(2))
def test_routes_through_rarely_tried_actions_are_found_on_few_steps(seed):
    env = pytest.importorskip("mo_gymnasium").make("resource-gathering-v0")
    front = sd.frontier(env, discount=0.9, steps=30_000, seed=seed)
    published = np.array(env.unwrapped.pareto_front(0.9))
    assert front.points.max(axis=0) == pytest.approx(published.max(axis=0), abs=0.05)


class Paying(gymnasium.Env):
    """Either action pays 1 of its own objective, for ever or until it cuts itself off."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def __init__(self, cut=None):
        self.cut = cut

    def reset(self, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, np.eye(2)[action], False, self.time == self.cut, {}


@pytest.mark.parametrize(
    ("cut", "terms", "most"),
    [(20, {"discount": 1}, 20), (None, {"discount": 0.99, "episode_limit": 10}, (1 - 0.99**10) / 0.01)],
)
@pytest.mark.parametrize("assume", [["noiseless"], ["markov"]])
def test_a_frontier_keeps_to_the_limit(cut, terms, most, assume):
    ranges = {"r0": (0, 1), "r1": (0, 1)}
    front = sd.frontier(Paying(cut), **terms, ranges=ranges, assume=assume, steps=20_000, seed=0)
    assert front.status == "met" and front.points == pytest.approx(np.array([[0, most], [most, 0]]))
    assert f"assuming {assume[0]}" in str(front).splitlines()[0]


def test_a_noiseless_episode_that_never_ends_has_no_total():
    front = sd.frontier(Paying(), discount=1, assume=["noiseless"], steps=5000)
    assert front.status == "undecided" and "episode_limit" in front.reason


def test_a_frontier_without_ranges_has_estimates_and_says_what_to_add():
    front = sd.frontier(Paying(), discount=0.5, steps=3000, seed=0)
    assert front.status == "undecided" and 'ranges={"r0": (0, 1), "r1": (0, 1)}' in front.reason
    assert front.points == pytest.approx(np.array([[0, 2], [2, 0]]), abs=0.05) and front.gap is None


def test_noise_withdraws_the_assumption_that_there_is_none():
    front = sd.frontier(random_task(0)[0], discount=0.9, assume=["noiseless"], steps=5000, seed=0)
    assert (
        front.confidence == 0.95 and "noiseless" not in front.assumed and "two outcomes" in front.warnings[0]
    )
