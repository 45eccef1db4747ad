"""Logs with propensities whose true values are known: campaigns, and episodes with a hidden state."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

import saddlepoint as sd
from benchmarks.logged import random_model, simulate
from saddlepoint.problems.combinations import measure
from saddlepoint.sources.log.features import Features
from saddlepoint.sources.weighted.segmenting import segment_of

LOGGING = ("even", "two arms", "softmax", "hidden cause", "no chance", "rare loss", "rounded")
STATE = ["age", "spent", "region"]
RANGES = {"bought": (0, 1), "cost": (0, 3)}


@dataclass
class Campaign:
    """Rows are drawn from a population, so a policy's value is a mean over that."""

    people: pl.DataFrame
    chances: np.ndarray  # (people, A) of the logged behaviour
    means: dict[str, np.ndarray]  # (people, A)
    ranges: dict[str, tuple[float, float]]
    decimals: int = 15  # of the logged propensities

    @classmethod
    def of(cls, logging: str, seed: int = 0, size: int = 50_000) -> "Campaign":
        rng, arms = np.random.default_rng([seed, 1]), 2 if logging == "two arms" else 3
        age, spent, region = (
            rng.uniform(18, 80, size),
            rng.integers(10**6, size=size),
            rng.integers(3, size=size),
        )
        keen = rng.random(size) < 0.5  # The log does not record this.
        people = pl.DataFrame(
            {"age": age, "spent": spent, "region": np.array(["north", "south", "west"])[region]}
        )
        lift = np.column_stack([0 * age, 0.3 * (age < 40) - 0.05, 0.3 * (region == 1) - 0.05])[:, :arms]
        bought, cost = (
            0.1 + (0.2 * keen + spent / 1e7)[:, None] + lift,
            np.tile(np.arange(arms) * 1.0, (size, 1)),
        )
        tilt = {"two arms": (age - 50) / 25, "softmax": (age - 50) / 50, "hidden cause": 1.5 * keen - 0.75}
        tilt["rounded"] = 2.8 * keen - 1.4
        chances = np.exp(np.outer(tilt.get(logging, 0 * age), np.arange(arms)))
        if logging == "no chance":  # The offer was withheld where it does harm.
            chances[keen & (age < 30), 1], bought[keen & (age < 30), 1] = 0, 0
        ranges = RANGES | ({"cost": (0, 1000)} if logging == "rare loss" else {})
        if logging == "rare loss":
            cost[:15] = 1000
        chances /= chances.sum(axis=1, keepdims=True)
        return cls(
            people, chances, {"bought": bought, "cost": cost}, ranges, 2 if logging == "rounded" else 15
        )

    def frame(self, rows: int, seed: int) -> pl.DataFrame:
        rng = np.random.default_rng([seed, 2])
        who = rng.integers(len(self.people), size=rows)
        offer = (self.chances[who].cumsum(axis=1)[:, :-1] <= rng.random((rows, 1))).sum(axis=1)
        return self.people[who].with_columns(
            action=offer,
            p=self.chances[who, offer].round(self.decimals),
            bought=1 * (rng.random(rows) < self.means["bought"][who, offer]),
            cost=self.means["cost"][who, offer],
        )

    def log(self, rows: int, seed: int, **columns) -> sd.Log:
        return sd.Log(self.frame(rows, seed), state=STATE, propensity="p", one_step=True, **columns)

    def values(self, chances: np.ndarray) -> dict[str, float]:
        return {name: float((chances * means).sum(axis=1).mean()) for name, means in self.means.items()}

    def truth(self, policy) -> dict[str, float]:
        own = self.values(policy.chances[segment_of(policy.segments, Features(self.people))])
        return own | {f"logged {name}": value for name, value in self.values(self.chances).items()}


def hidden_episodes(seed: int, episodes: int, steps: int = 3, arms: int = 2, discount: float = 0.9):
    """A model of 6 states, its behaviour, and a log that shows only each state's number halved."""
    model = random_model(seed, 6, arms, discount)
    behaviour = np.random.default_rng([seed, 3]).dirichlet(np.full(arms, 4), 6)
    frame = simulate(model, behaviour, episodes, steps, seed, "coin").drop("next_state")
    return (
        model,
        behaviour,
        frame.with_columns(p=behaviour[frame["state"], frame["action"]], state=pl.col("state") // 2),
    )


def over(model: sd.MDP, chances: np.ndarray, steps: int) -> dict[str, float]:
    """The totals of `chances` (S, A) over so many steps, by stepping the distribution of states."""
    pairs, where, totals = model.pairs, model.start, 0.0
    for step in range(steps):
        flow = where[pairs.state] * chances[pairs.state, pairs.action]
        totals, where = totals + model.discount**step * pairs.rewards @ flow, flow @ pairs.transitions
    return dict(zip(model.objectives, totals.tolist(), strict=True))


def judged(result: sd.Result, truth: dict[str, float]) -> Counter:
    held = all(each.sign * (each.measure(truth) - each.number) >= 0 for each in result.goal.targets)
    missed = any(
        not low - 1e-9 <= measure(name, truth) <= high + 1e-9
        for name, (low, high) in (result.intervals or {}).items()
    )
    wrong = result.status == "met" and not held
    return Counter(
        {
            result.status.value: 1,
            "wrong": int(wrong),
            "missed": int(missed),
            "rejected": int(not result.intervals),
        }
    )


def campaign_trial(seed: int) -> Counter:
    rng = np.random.default_rng(seed)
    campaign = Campaign.of(LOGGING[seed % len(LOGGING)], seed, 20_000)
    goal = [
        {"at_least": {"bought": rng.uniform(0.28, 0.42)}},
        {"maximize": "bought", "at_most": {"cost": rng.uniform(0.2, 0.8)}},
        {"minimize": "cost", "at_least": {"bought - logged bought": rng.uniform(0, 0.1)}},
        {"at_least": {"bought / logged bought": rng.uniform(1, 1.3)}, "at_most": {"cost - logged cost": 0}},
    ][rng.integers(4)]
    result = sd.learn(
        campaign.log(int(rng.choice([300, 2000, 10_000])), seed), ranges=campaign.ranges, **goal
    )
    return judged(result, campaign.truth(result.closest))


def episode_trial(seed: int) -> Counter:
    """Every third log shows the whole state, and is replayed. Half of those are long, with propensities."""
    rng = np.random.default_rng(seed)
    steps, arms, episodes = int(rng.choice([2, 3, 5])), 2 + seed % 2, int(rng.choice([300, 3000]))
    whole, pooled = seed % 3 == 0, seed % 12 in (6, 9)
    steps += 6 * pooled
    model, behaviour, frame = hidden_episodes(seed, episodes, steps, arms)
    if whole:
        frame = simulate(model, behaviour, episodes, steps, seed, "coin")
        frame = frame.with_columns(p=behaviour[frame["state"], frame["action"]])
    log = sd.Log(frame.drop("p")) if whole and not pooled else sd.Log(frame, propensity="p")
    logged = over(model, behaviour, steps)
    goal = [
        {"maximize": "b", "at_least": {"a": logged["a"] * rng.uniform(0.9, 1.2)}},
        {"at_least": {"a - logged a": 0}, "at_most": {"c": logged["c"] * rng.uniform(1, 1.2)}},
    ][rng.integers(2)]
    result = sd.learn(log, discount=0.9, episode_limit=steps, ranges=dict.fromkeys("abc", (0, 1)), **goal)
    chances = result.closest.probabilities
    own = sd.evaluate(
        model.changed(criterion=result.criterion), chances if whole else chances.repeat(2, axis=0)
    )
    return judged(result, own | {f"logged {name}": value for name, value in logged.items()})


def width_ratio(logging: str, seed: int, least_propensity: float = 0) -> float:
    """Our interval's width over that of the normal approximation to doubly robust scores with true means."""
    campaign = Campaign.of(logging, seed)
    frame = campaign.frame(10_000, seed)
    log = sd.Log(frame, state=STATE, objectives="bought", propensity="p", one_step=True)
    ranges = {"bought": (0, 1), "p": (least_propensity, 1)}
    low, high = sd.evaluate(log, lambda state: int(state[0] < 40), ranges=ranges).intervals["bought"]
    taken = (campaign.people["age"] < 40).to_numpy() * 1
    mean, chance = (
        table[np.arange(len(taken)), taken] for table in (campaign.means["bought"], campaign.chances)
    )
    return (high - low) / (
        2 * 1.96 * np.sqrt((mean.var() + np.mean(mean * (1 - mean) / chance)) / len(frame))
    )
