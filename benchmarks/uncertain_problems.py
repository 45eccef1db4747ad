"""Seeded uncertain problems that a known policy meets, with worst cases by plain value iteration."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

import saddlepoint as sd

KINDS = ("intervals", "scenarios", "game", "counts")
SPARE, CONFIDENCE = 0.01, 0.95


@dataclass(frozen=True)
class Problem:
    model: Any
    goal: dict[str, Any]
    holds: Callable[[Any], bool]  # an independent check of a policy
    known: float  # the known policy's objective, negated if that is minimised

    def within_gap(self, result: Any) -> bool:
        if result.gap is None:
            return True
        value = result.values["r0"] * (1 if result.goal.maximize else -1)
        return bool(self.known <= value + (result.gap + 1e-6) * abs(value))


def worst_rows(low: np.ndarray, high: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The probabilities (S, A, S) within the bounds that make `values` (S,) least."""
    order = np.argsort(values)
    room = (high - low)[..., order]
    left = 1 - low.sum(axis=-1, keepdims=True) - (room.cumsum(axis=-1) - room)
    return low + left.clip(0, room)[..., np.argsort(order)]


def fixed_point(step: Callable[[np.ndarray], np.ndarray], size: int) -> float:
    values = np.zeros(size)
    while np.abs((after := step(values)) - values).max() > 1e-12 * np.abs(after).max():
        values = after
    return float(after[0])


def totals(moves: np.ndarray, rewards: np.ndarray, policy: Any, discount: float) -> np.ndarray:
    """(K, J) from state 0, in `moves` (K, S, A, S) with `rewards` (J, S, A)."""
    if hasattr(policy, "members"):
        parts = (totals(moves, rewards, each, discount) for each in policy.members)
        return np.tensordot(policy.shares, np.array(list(parts)), 1)
    table = getattr(policy, "probabilities", policy)
    systems = np.eye(len(table)) - discount * np.einsum("ksat,sa->kst", moves, table)
    return np.linalg.inv(systems)[:, 0] @ (rewards * table).sum(axis=-1).T


def problem(kind: str, seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    size, actions, count = int(rng.integers(3, 11)), int(rng.integers(2, 5)), int(rng.integers(3, 5))
    discount, shape = float(rng.choice([0.8, 0.9, 0.95])), (size, actions, *[3] * (kind == "game"))
    scales, signs = 10.0 ** rng.integers(-3, 4, count), rng.choice([-1.0, 1.0], count)
    rewards = rng.random((count, *shape)) * scales.reshape(-1, *[1] * len(shape))
    named, options = {f"r{j}": each for j, each in enumerate(rewards)}, {"discount": discount, "start": 0}
    moves = rng.dirichlet(np.full(size, 0.3), shape)
    known = (
        rng.dirichlet(np.full(actions, 0.3), size)
        if seed % 2
        else np.eye(actions)[rng.integers(actions, size=size)]
    )
    if kind == "counts":
        counts = rng.multinomial(int(rng.integers(5, 60)), moves)
        drawn = rng.standard_gamma(counts + 0.5, (10_000, *counts.shape))
        drawn /= drawn.sum(axis=-1, keepdims=True)
        own = signs * totals(drawn, rewards, known, discount)
        mean, spread = own.mean(axis=0), own.std(axis=0)
        reached = mean + spread * np.quantile(((own - mean) / spread)[:, 1:].min(axis=1), 1 - CONFIDENCE)
        model: Any = sd.MDP.from_counts(counts, named, **options)
    else:
        width = rng.uniform(0.02, 0.2)
        low, high = (moves - width).clip(0), (moves + width).clip(max=1)
        cases = 0.5 * moves + 0.5 * rng.dirichlet(np.full(size, 0.3), (4, *shape))

        def worst(policy: Any) -> np.ndarray:
            if kind == "scenarios":
                return (signs * totals(cases, rewards, policy, discount)).min(axis=0)
            table = getattr(policy, "probabilities", policy)

            def step(paid: np.ndarray, values: np.ndarray) -> np.ndarray:
                if kind == "game":
                    return np.einsum("sa,sab->sb", table, paid + discount * moves @ values).min(axis=1)
                return (table * (paid + discount * worst_rows(low, high, values) @ values)).sum(axis=1)

            signed = (sign * paid for sign, paid in zip(signs, rewards, strict=True))
            return np.array([fixed_point(lambda v, paid=paid: step(paid, v), size) for paid in signed])  # type: ignore[misc]

        reached = worst(known)
        if kind == "scenarios":
            model = sd.MDP.from_scenarios([sd.MDP(each, named, **options) for each in cases])  # type: ignore[arg-type]
        elif kind == "game":
            model = sd.MarkovGame(moves, named, **options)  # type: ignore[arg-type]
        else:
            model = sd.MDP.from_intervals(low, high, named, **options)
    levels = (reached - SPARE * np.abs(reached))[1:]
    goal: dict[str, Any] = {"at_least": {}, "at_most": {}}
    for j, level in enumerate(levels, 1):
        goal["at_least" if signs[j] > 0 else "at_most"][f"r{j}"] = signs[j] * level
    if seed % 3:
        goal["maximize" if signs[0] > 0 else "minimize"] = "r0"

    def holds(policy: Any) -> bool:
        floors = levels - 1e-6 * np.abs(levels)
        if kind != "counts":
            return bool((worst(policy)[1:] >= floors).all())
        share = ((signs * totals(drawn, rewards, policy, discount))[:, 1:] >= floors).all(axis=1).mean()
        return bool(share >= CONFIDENCE - 3 * np.sqrt(CONFIDENCE * (1 - CONFIDENCE) / len(drawn)))

    return Problem(model, goal, holds, (mean if kind == "counts" else reached)[0])


def interval_drn(
    path: Any, size: int, seed: int, leak: float = 0.05, actions: int = 4, width: int = 6
) -> None:
    """A random model in which about `leak` of each step ends, in the state "goal" or "sink"."""
    rng, lines = np.random.default_rng(seed), []
    for state in range(size):
        lines.append(f"state {state} [0]{' init' * (state == 0)}")
        for action in range(actions):
            onward = np.unique(rng.integers(size, size=width))
            chances = np.append(
                (1 - leak) * rng.dirichlet(np.ones(len(onward))), leak * rng.dirichlet([1, 1])
            )
            lines.append(f"\taction {action} [{rng.random():.6f}]")
            rows = zip([*onward.tolist(), size, size + 1], chances.tolist(), strict=True)
            lines += [f"\t\t{to} : [{0.8 * p:.12f}, {min(1, 1.25 * p):.12f}]" for to, p in rows]
    for state, label in ((size, "goal"), (size + 1, "sink")):
        lines += [f"state {state} [0] {label}", "\taction 0 [0]", f"\t\t{state} : [1, 1]"]
    path.write_text(
        "@type: MDP\n@value_type: double-interval\n@parameters\n\n@reward_models\ngain\n"
        f"@nr_states\n{size + 2}\n@nr_choices\n{size * actions + 2}\n@model\n" + "\n".join(lines) + "\n"
    )


def sized(kind: str, size: int, seed: int = 0, width: int = 5) -> tuple[Any, dict[str, Any]]:
    """A random model with 3 actions, and two targets that the best policy for "gain" alone misses by far."""
    rng, replies = np.random.default_rng(seed), 3 if kind == "game" else 1
    rows, options = 3 * size * replies, {"discount": 0.95, "start": 0}
    onward = (
        rng.integers(size, size=(rows, 1)) + rng.integers(1, size // width, (rows, width)).cumsum(1)
    ) % size
    chances, paid = rng.dirichlet(np.ones(width), rows), rng.random((3, rows))
    state, action, reply = np.unravel_index(np.arange(rows), (size, 3, replies))
    keys = (
        {"state": state, "action_1": action, "action_2": reply}
        if replies > 1
        else {"state": state, "action": action}
    )
    columns = keys | dict(zip(("gain", "cost", "wear"), paid, strict=True))
    table = pl.DataFrame(
        {name: each.repeat(width) for name, each in columns.items()} | {"next_state": onward.ravel()}
    )

    def given(**columns: np.ndarray) -> pl.DataFrame:
        return table.with_columns(**{name: each.ravel() for name, each in columns.items()})

    if kind == "scenarios":
        cases = (0.7 * chances + 0.3 * rng.dirichlet(np.ones(width), rows) for _ in range(3))
        model = sd.MDP.from_scenarios([sd.read(given(probability=each), **options) for each in cases])
    elif kind == "game":
        model = sd.read(given(probability=chances), first_player=True, **options)
    elif kind == "counts":
        model = sd.read(given(count=rng.multinomial(30, chances)), **options)
    else:
        model = sd.read(given(low=0.8 * chances, high=(1.25 * chances).clip(max=1)), **options)
    limit = 12.2 if kind == "game" else 8.6
    return model, {"maximize": "gain", "at_most": {"cost": limit, "wear": limit}}
