"""One small answer of every kind that can be saved, and the facts that it must keep.

Run by saddlepoint 0.1.0 (commit 0bb161b), this file wrote the folder version_1.
"""

import dataclasses
import datetime
import json
import uuid
import zlib
from collections import namedtuple
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from http import HTTPStatus
from pathlib import Path

import gymnasium
import numpy as np
import polars as pl

import saddlepoint as sd

VERSION_1 = Path(__file__).with_name("version_1")
Cell = namedtuple("Cell", "row column")


@dataclasses.dataclass(frozen=True)
class Stock:
    units: int


ODD_STATES = [
    *("1", 1, 2.5, None, b"\0", (1, ("a", None)), frozenset({1}), 10**30, np.inf, Fraction(1, 3), 1j),
    *(datetime.date(2024, 5, 1), datetime.datetime(2024, 5, 1, 12), datetime.time(8, 30), Decimal("1.10")),
    *("$float", "inf", "\ud800", "\\ud800", "größe", False, Cell(0, 1), Stock(2)),
    *(HTTPStatus.OK, uuid.SafeUUID.unknown),
]


def cycle(states, actions=("go",)):
    def step(state, action):
        yield 1.0, states[(states.index(state) + 1) % len(states)], actions.index(action)

    return sd.MDP.from_function(step, start=states[0], actions=actions, discount=0.5)


def selling():
    def step(held, action, t):
        sold = held and action == "sell"
        yield 1.0, held and not sold, [1, 5, 3][t] * sold

    return sd.MDP.from_function(step, start=True, actions=["keep", "sell"], horizon=3)


def shop(**options):
    """Pushing pays 4 and costs 2, and idling pays 1 and costs 1. Each step is the last with chance 1/2."""
    rewards = {"gain": [[1, 4], [0, 0]], "cost": [[1, 2], [0, 0]]}
    names = {"state_names": ["open", "shut"], "action_names": ["idle", "push"], "terminal": "shut"}
    options = {"discount": 0.8, "start": "open"} | names | options
    return sd.MDP([[[0.5, 0.5]] * 2, [[0, 1]] * 2], rewards, **options)


def shop_log(rows=6000, measured=False, **more):
    rng = np.random.default_rng(0)
    push, level = rng.random(rows) < 0.5, rng.random(rows + 1)
    columns = {"state": level[:-1], "next_state": level[1:]} if measured else {"state": "open"}
    frame = {"action": np.where(push, "push", "idle"), "gain": 1 + 3 * push, "cost": 1 + push}
    ended = rng.random(rows) < 0.5
    ended[-1] = True
    return sd.Log(pl.DataFrame(frame | columns | more | {"terminated": ended}), actions=["idle", "push"])


class Dial(gymnasium.Env):
    """Four steps, each paying 1 if the action says which half of the dial the needle is in."""

    observation_space = gymnasium.spaces.Box(0.0, 1.0, (1,))
    action_space = gymnasium.spaces.Box(0.0, 1.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left, self.needle = 4, self.np_random.random(1, np.float32)
        return self.needle, {}

    def step(self, action):
        right = (action[0] > 0.5) == (self.needle[0] > 0.5)
        self.left, self.needle = self.left - 1, self.np_random.random(1, np.float32)
        return self.needle, float(right), self.left == 0, False, {}


class Coin(gymnasium.Env):
    """The same step pays 0 or 3 by chance. Where the coin shows 1, only the last action is on offer."""

    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        side = int(self.np_random.integers(2))
        return side, {"action_mask": np.array([1 - side, 1 - side, 1], np.int8)}

    def step(self, action):
        side, info = self.reset()
        return (
            side,
            3.0 * (self.np_random.random() < 0.2 * (1 + action)),
            self.np_random.random() < 0.3,
            False,
            info,
        )


def _tree():
    from sklearn.tree import DecisionTreeRegressor

    return DecisionTreeRegressor(max_depth=2, random_state=0)


def _long():
    return sd.MDP(np.ones((1, 10_001, 1)), np.arange(10_001.0)[None], discount=0.5, start=0)


MODELS = {
    "discounted": shop,
    "total": lambda: shop(discount=1),
    "horizon": lambda: shop(horizon=3),
    "average": lambda: sd.example("head-start", average=True),
    "clocked": selling,
    "no_start": lambda: shop(start=None),
    "labels": lambda: cycle(ODD_STATES, [(0, 1), HTTPStatus.GONE]),
    "long": _long,
    "names": lambda: sd.MDP([[[1.0]]], {"$type": [[1]], "type": [[2]]}, discount=0.5, start=0),
}
BEST = {"maximize": "gain", "at_most": {"cost": 2.5}}
RATIO = {"at_least": {"gain / cost": 1.2}}
TOO_MUCH = {"at_least": {"gain": 6}, "at_most": {"cost": 2}}
RANGES = {"ranges": {"gain": (0, 4), "cost": (0, 2)}, "seed": 0}
LOGGED = {"discount": 0.8, **RANGES}
SAMPLED = {"steps": 20_000, "seed": 0}
DIAL = {"actions": [0, 1], "discount": 0.9, "steps": 200, "seed": 0, "ranges": {"reward": (0, 1)}}
PLAYED = {"steps": 300, "seed": 0}


def game():
    return sd.example("van-der-wal")


# A name's first word is its model in MODELS, if it has one. Each word after a dot is an attribute.
ANSWERS = {
    "discounted": lambda: sd.solve(shop(), **BEST),
    "discounted-ratio": lambda: sd.solve(shop(), minimize="cost", **RATIO),
    "discounted-per-step": lambda: sd.solve(shop(), maximize="gain", at_most={"cost": 0.5}, per_step=True),
    "discounted-infeasible": lambda: sd.solve(shop(), **TOO_MUCH),
    "total": lambda: sd.solve(MODELS["total"](), **BEST),
    "horizon": lambda: sd.solve(MODELS["horizon"](), **BEST),
    "average": lambda: sd.solve(MODELS["average"](), maximize="first", at_least={"second": 0.2}),
    "clocked": lambda: sd.solve(selling()),
    "no_start": lambda: sd.solve(MODELS["no_start"](), maximize="gain"),
    "labels": lambda: sd.solve(MODELS["labels"]()),
    "long": lambda: sd.solve(_long()),
    "names": lambda: sd.solve(MODELS["names"](), maximize="type", at_least={"$type": 1}),
    "discounted-simulator": lambda: sd.learn(shop(), **BEST, **SAMPLED),
    "discounted-q-learning": lambda: sd.learn(shop(), **RATIO, **SAMPLED, method="q-learning"),
    "discounted-minimax-q": lambda: sd.learn(shop(), at_least={"gain": 2}, **SAMPLED, method="minimax-q"),
    "discounted-log": lambda: sd.learn(shop_log(), **BEST, **LOGGED),
    "discounted-log-ratio": lambda: sd.learn(shop_log(), **RATIO, **LOGGED),
    "horizon-simulator": lambda: sd.learn(MODELS["horizon"](), **BEST, **SAMPLED),
    "clocked-simulator": lambda: sd.learn(selling(), steps=500, seed=0),
    "simulator-infeasible": lambda: sd.learn(shop(), **TOO_MUCH, **SAMPLED),
    "simulator-undecided": lambda: sd.learn(shop(), at_least={"gain": 6.6}, steps=200, seed=0),
    "environment": lambda: sd.learn(Coin(), discount=0.9, steps=1000, seed=0, ranges={"reward": (0, 3)}),
    "log-unbounded": lambda: sd.learn(shop_log(200, unpaid=0), **BEST, discount=0.8, seed=0),
    "log-infeasible": lambda: sd.learn(shop_log(), **TOO_MUCH, **LOGGED),
    "fitted-grid": lambda: sd.learn(Dial(), **DIAL),
    "fitted-tree": lambda: sd.learn(Dial(), **DIAL, regressor=_tree()),
    "fitted-log": lambda: sd.learn(shop_log(300, measured=True), **BEST, discount=0.8, seed=0),
    "frontier": lambda: sd.frontier(shop(), minimize="cost"),
    "frontier-horizon": lambda: sd.frontier(MODELS["horizon"](), minimize="cost"),
    "frontier-infeasible": lambda: sd.frontier(shop(), minimize="cost", **TOO_MUCH),
    "frontier-simulator": lambda: sd.frontier(
        shop_environment(), ["gain", "cost"], minimize="cost", steps=5000, **LOGGED
    ),
    "frontier-log": lambda: sd.frontier(shop_log(), minimize="cost", **LOGGED),
    "sweep": lambda: sd.sweep(shop(), maximize="gain", at_most={"cost": [1, 2.5]}),
    "matrix": lambda: sd.equilibrium(sd.example("battle-of-the-sexes")),
    "matrix-exact": lambda: sd.equilibria(sd.example("battle-of-the-sexes"), exact=True),
    "markov": lambda: sd.equilibrium(game()),
    "learned": lambda: sd.learn_equilibrium(game(), **PLAYED),
    "learned-environment": lambda: sd.learn_equilibrium(sd.to_pettingzoo(game()), **PLAYED),
    "learned-minimax-q": lambda: sd.learn_equilibrium(sd.to_pettingzoo(game()), **PLAYED, method="minimax-q"),
    "learned-nash-q": lambda: sd.learn_equilibrium(game(), **PLAYED, method="nash-q"),
    "learned-q-learning": lambda: sd.learn_equilibrium(game(), **PLAYED, method="q-learning"),
}
PARTS = [
    *("discounted.closest", "horizon.closest", "clocked.closest", "fitted-tree.closest"),
    *("fitted-grid.closest.members.0", "fitted-tree.closest.members.0"),
    *("discounted-simulator.experience", "discounted-q-learning.experience", "fitted-grid.experience"),
    *("learned.experience", "discounted.certificate", "discounted.goal"),
]


def shop_environment():
    return sd.to_gymnasium(shop())


def answer(name):
    whole, *path = name.split(".")
    found = ANSWERS[whole]()
    for step in path:
        found = found[int(step)] if step.isdigit() else getattr(found, step)
    return found


def facts(value):
    """Every field as plain JSON, with the types of arrays and labels. A long array gives its checksum."""
    if isinstance(value, np.ndarray) and value.size > 100:
        return f"{value.dtype} {value.shape} {zlib.crc32(value.tobytes())}"
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.shape} {value.tolist()}"
    if type(value).__name__ == "Tally":  # Version 1 listed these outcomes in no particular order.
        order, names = (
            np.argsort(value.pair, kind="stable"),
            ("pair", "successor", "count", "means", "squares"),
        )
        value = dataclasses.replace(value, **{name: getattr(value, name)[..., order] for name in names})
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value) if field.name != "found")
        return {name: facts(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return [[facts(key), facts(each)] for key, each in value.items()]
    if isinstance(getattr(value, "items", None), range):
        return repr(value.items)
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [str(each) if isinstance(each, Stock) else facts(each) for each in value]
    value = value.item() if isinstance(value, np.generic) else value
    plain = type(value) in (str, int, bool, type(None)) or (type(value) is float and np.isfinite(value))
    return value if plain else repr(value)


if __name__ == "__main__":
    recorded = {}
    for name in [*ANSWERS, *PARTS]:
        sd.save(found := answer(name), VERSION_1 / f"{name}.json")
        recorded[name] = facts(found)
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in recorded.items())
    VERSION_1.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for suffix in ("drn", "umb"):
        sd.write(cycle(ODD_STATES[:15], [(0, 1), HTTPStatus.GONE]), VERSION_1 / f"labels.{suffix}")
