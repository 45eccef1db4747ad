import contextlib
import os
import random
import socket
import sys
import threading

import gymnasium
import mo_gymnasium
import numba
import numpy as np
import pytest
from distributed import Client, LocalCluster

import saddlepoint as sd
from saddlepoint.environments.simulator import Simulator
from saddlepoint.sources.simulator.rollouts import workers as module
from saddlepoint.sources.simulator.rollouts.serialisation import Serialised
from saddlepoint.sources.simulator.rollouts.workers import Workers


@pytest.fixture(scope="module")
def cluster():
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=quiet
    ) as local:
        yield local


@pytest.fixture(params=["joblib", "dask"])
def several(request):
    """The keywords for two workers."""
    if request.param == "joblib":
        return {"n_jobs": 2}
    return {"scheduler": request.getfixturevalue("cluster").scheduler_address}


def test_batches_run_in_other_processes_and_come_back_in_order(several):
    with Workers(**several) as workers:
        answers = list(workers.map(lambda base, batch: (base + batch, os.getpid()), 100, range(20)))
    assert [number for number, _ in answers] == list(range(100, 120))
    assert os.getpid() not in {process for _, process in answers}


def test_one_worker_copies_nothing():
    lock = threading.Lock()
    assert list(Workers().map(lambda shared, _: shared, lock, [0])) == [lock]


def test_what_cannot_be_sent_is_refused_with_the_way_out(several):
    with (
        Workers(**several) as workers,
        pytest.raises(sd.InputError, match="function that makes the environment"),
    ):
        workers.map(max, threading.Lock(), [0])


def test_an_error_in_a_batch_reaches_the_caller_as_it_is(several):
    def fail(message, _):
        raise sd.InputError(message)

    with Workers(**several) as workers, pytest.raises(sd.InputError, match="the reward is NaN"):
        list(workers.map(fail, "the reward is NaN", [0]))


def test_a_batch_that_always_kills_its_worker_is_an_error_and_is_never_skipped(monkeypatch):
    monkeypatch.setattr(module, "_ATTEMPTS", 2)
    with pytest.raises(sd.InputError, match="died again and again"):
        list(Workers(2).map(lambda _, batch: batch or os._exit(1), None, [1, 0, 1]))


def test_a_copy_of_an_environment_keeps_the_settings_that_its_own_pickling_drops():
    environment = mo_gymnasium.make("water-reservoir-v0", initial_state=np.array([12.0]))
    environment.unwrapped.time_limit = 7
    copy = Serialised(environment).open()
    assert (copy.reset(seed=0)[0].tolist(), copy.unwrapped.time_limit) == ([12.0], 7)


@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState, random.Random])
def test_copies_of_a_simulator_never_replay_the_same_random_numbers(kind):
    generator = kind(0)
    copies = [Serialised([generator, generator]).open() for _ in range(3)]
    assert all(first is second for first, second in copies)
    assert len({first.random() for first, _ in copies}) == 3


@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState, random.Random])
def test_environments_that_seed_themselves_start_differently_on_each_worker(kind):
    class SelfSeeded(offers(True)):
        def __init__(self):
            self.lock, self.parts = threading.Lock(), {"luck": kind(0)}

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return np.array([self.parts["luck"].random()]), {}

    simulator = Simulator(SelfSeeded)
    assert len({Serialised(simulator).open().reset(0)[0] for _ in range(3)}) == 3


def test_a_fixed_seed_for_the_global_generators_is_replaced_on_each_worker():
    class Global(offers(True)):
        def __init__(self):
            np.random.seed(0)
            random.seed(0)

        def draw(self):
            self.size = 1
            return np.array([np.random.random(), random.random()])

    simulator = Simulator(Global)
    assert np.unique([Serialised(simulator).open().reset(0) for _ in range(3)]).size == 6


LUCK = np.random.default_rng(0)


def from_a_module():
    return LUCK.random()


class Unpicklable(gymnasium.Env):
    observation_space, action_space = (
        gymnasium.spaces.Box(0, 1, (2,), np.float64),
        gymnasium.spaces.Discrete(1),
    )

    def __init__(self):
        LUCK.bit_generator.state = np.random.default_rng(0).bit_generator.state
        self.draws = (rng.random() for rng in [np.random.default_rng(0)] for _ in iter(int, 1))

    def reset(self, *, seed=None, options=None):
        return np.array([from_a_module(), next(self.draws)]), {}

    def step(self, action):
        return np.zeros(2), 0.0, False, False, {}


def test_generators_in_a_module_or_a_running_function_are_seeded_afresh_on_each_worker():
    simulator = Simulator(Unpicklable)
    assert np.unique([Serialised(simulator).open().reset(0) for _ in range(3)]).size == 6


def with_hidden_noise(seed):
    """Its generator is home-made, so nothing can seed it afresh."""

    def sizes():
        state = int(np.random.default_rng(seed).integers(1, 2**31 - 1))
        while True:
            state = 48_271 * state % (2**31 - 1)
            yield 3 * state / 2**31

    class Hidden(offers(False)):
        def __init__(self):
            self.sizes = sizes()

        def draw(self):
            self.size = next(self.sizes)
            return int(self.size)

    return Hidden


def test_workers_that_would_repeat_each_others_episodes_are_refused(cluster):
    settings = {"maximize": "r0", "discount": 0.8, "steps": 3_000, "scheduler": cluster.scheduler_address}
    with pytest.raises(sd.InputError, match="draws the same random numbers"):
        sd.learn(with_hidden_noise(seed=0), **settings)
    # Accepting every offer earns 1.5 a step, and each step counts 0.8 * 0.8 of the last.
    assert sd.learn(with_hidden_noise(seed=None), **settings).values["r0"] == pytest.approx(
        1.5 / 0.36, rel=0.2
    )


def with_rare_noise(seed):
    """A home-made generator pays 1 once in 1,000 steps, beside a coin that the seed of `reset` tosses."""

    class Rare(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(1)

        def __init__(self):
            self.state = int(np.random.default_rng(seed).integers(1, 2**31 - 1))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return 0, {}

        def step(self, action):
            self.state = 48_271 * self.state % (2**31 - 1)
            return 0, np.array([self.state < 2**31 / 1000, 1.0]), self.np_random.random() < 0.3, False, {}

    return Rare


def test_a_fixed_seed_is_refused_though_its_noise_is_too_rare_for_a_first_look(cluster):
    settings = {"maximize": "r1", "discount": 0.8, "steps": 10_000, "scheduler": cluster.scheduler_address}
    copy = Serialised(Simulator(with_rare_noise(seed=0)))
    assert copy.open() and copy.draws() is None
    with pytest.raises(sd.InputError, match="draws the same random numbers"):
        sd.learn(with_rare_noise(seed=0), **settings)
    assert sd.learn(with_rare_noise(seed=None), **settings).values["r1"] == pytest.approx(1 / 0.44, rel=0.2)


def test_a_fixed_seed_in_compiled_code_is_replaced_on_each_worker():
    @numba.njit
    def luck(seed):
        if seed:
            np.random.seed(seed)
        return np.random.random()

    class Compiled(offers(True)):
        def __init__(self):
            luck(1)

        def draw(self):
            self.size = 1
            return np.array([luck(0)])

    simulator = Simulator(Compiled)
    assert len({Serialised(simulator).open().reset(0)[0] for _ in range(2)}) == 2


def test_a_users_policy_that_cannot_be_sent_is_refused(several):
    class Locked:
        def train(self, environment, steps, seed):
            lock = threading.Lock()
            return lambda _: int(lock.locked())

    with pytest.raises(sd.InputError, match="policy cannot be sent"):
        sd.learn(offers(True), maximize="r0", discount=0.8, steps=3_000, method=Locked(), **several)


def test_a_users_client_is_left_open(cluster):
    with Client(cluster, set_as_default=False) as client:
        with Workers(scheduler=client) as workers:
            assert list(workers.map(max, 1, [0, 2])) == [1, 2]
        assert client.status == "running"
    with pytest.raises(sd.InputError, match="closed"):
        Workers(scheduler=client)


def test_an_unreachable_scheduler_is_an_error(monkeypatch):
    monkeypatch.setattr(module, "CONNECTION_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(sd.InputError, match="No Dask scheduler answers"):
            Workers(scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


def test_a_scheduler_without_dask_names_the_extra(cluster, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(sd.InputError, match=r"\.\[dask\]"):
        Workers(scheduler=cluster.scheduler_address)


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2", None, 10**6])
def test_a_bad_number_of_jobs_is_refused(n_jobs):
    with pytest.raises(sd.InputError, match="n_jobs"):
        Workers(n_jobs)


def offers(continuous, fatal_step=None, token=None):
    """Makes a simulator whose process dies at `fatal_step`, if it is the one that can take `token`."""

    class Offers(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 3, (1,)) if continuous else gymnasium.spaces.Discrete(3)
        action_space = gymnasium.spaces.Discrete(2)
        steps = 0

        def draw(self):
            self.size = 3 * self.np_random.random()
            return np.float32([self.size]) if continuous else int(self.size)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return self.draw(), {}

        def step(self, action):
            self.steps += 1
            if self.steps == fatal_step and os.getpid() != caller:
                with contextlib.suppress(FileNotFoundError):
                    token.unlink()
                    os._exit(1)
            rewards = np.array([action * self.size, action], dtype=float)
            return self.draw(), rewards, self.np_random.random() < 0.2, False, {}

    caller = os.getpid()
    return Offers


@pytest.mark.parametrize(("several", "continuous"), [("joblib", True), ("dask", False)], indirect=["several"])
def test_neither_the_number_of_workers_nor_the_loss_of_one_changes_a_result(several, continuous, tmp_path):
    def learned(source, **workers):
        goal = {"objectives": ["income", "use"], "maximize": "income", "at_most": {"use": 1}}
        result = sd.learn(source, **goal, discount=0.8, steps=3_000, seed=1, **workers)
        return result.status, result.values, result.intervals, result.steps, result.closest.to_frame().rows()

    (token := tmp_path / "token").touch()
    assert learned(offers(continuous, 600, token), **several) == learned(offers(continuous))
    assert not token.exists()
