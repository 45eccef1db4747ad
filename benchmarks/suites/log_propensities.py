"""Logs with propensities, and logs of modest size.

Campaigns have real-valued and categorical features, and seven ways of logging: even, two arms by a score,
three by a softmax, by a cause that is not recorded, with an offer withheld, with a rare large loss, and by a
hidden cause with two decimals. Episodes hide half of their state; a third of them show it all, and can be
replayed. Half of the goals are relative to the logged behaviour. Verdicts and intervals at 95 % confidence
are judged by the true values. Widths are beside those of the normal approximation to doubly robust scores
that know the true means. The rows that an undecided result asks for are right within a factor of 2 if a fresh
log of twice that size is met, and one of half that size is not. Those two logs add luck of their own, so the
rows are also held against the need: the size at which half of fresh logs are met, from six logs at each of
sizes a factor of 1.41 apart.
"""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

import saddlepoint as sd
from benchmarks.campaigns import LOGGING, Campaign, campaign_trial, episode_trial, width_ratio
from benchmarks.logged import random_model, simulate, targets_with_margin
from benchmarks.measure import Figure
from benchmarks.rows_needed import forecast_trial, need_trial

UNIT = dict.fromkeys("abc", (0, 1))


def well_covered(seed: int, rows: int) -> sd.Result:
    model = random_model(seed)
    log = sd.Log(simulate(model, np.full((20, 4), 0.25), rows // 50, 50, seed))
    return sd.learn(log, discount=0.9, ranges=UNIT, **targets_with_margin(model, 0.1))


def small_campaign(system: int) -> Callable[[float, int], sd.Result]:
    """Logs of 4,000 rows at first, and a target that the best policy clears by 5 % to 9 %."""
    campaign = Campaign.of(LOGGING[system % 4], system, 20_000)
    people, bought = campaign.people, campaign.means["bought"]
    best = np.where(
        people["age"] < 40, 1, 2 * (people["region"] == "south").to_numpy() * (bought.shape[1] > 2)
    )
    floor = {"bought": bought[np.arange(len(best)), best].mean() / (1.05 + 0.02 * (system % 3))}
    return lambda growth, seed: sd.learn(
        campaign.log(int(4000 * growth), seed), at_least=floor, ranges=campaign.ranges
    )


def small_log(system: int) -> Callable[[float, int], sd.Result]:
    """Logs of 5,000 rows at first, and targets that the best policy clears by 7 % or 10 %."""
    model, noise = random_model(system, (8, 12, 20)[system % 3]), ("none", "coin")[system % 2]
    behaviour = np.random.default_rng(system).dirichlet(np.full(4, 10), len(model.states))
    goal = targets_with_margin(model, (0.07, 0.1)[system // 2 % 2]) | {"discount": 0.9, "ranges": UNIT}
    return lambda growth, seed: sd.learn(
        sd.Log(simulate(model, behaviour, int(100 * growth), 50, seed, noise)), **goal
    )


def rows_asked(counts: Counter, name: str, detail: str) -> Figure:
    return Figure(
        f"the rows asked for by {counts['undecided']} undecided {name}",
        detail,
        measured=f"{counts['right']} within a factor of 2",
        goal="80 %",
        reached=counts["right"] >= 0.8 * counts["undecided"],
    )


def run() -> Iterator[Figure]:
    for name, trial, logs in (("campaigns", campaign_trial, 700), ("logs of episodes", episode_trial, 300)):
        counts = sum(map(trial, range(logs)), Counter())
        yield Figure(
            f"{logs} {name}",
            f"{counts['met']} met, {counts['rejected']} rejected by a test",
            measured=f"{counts['wrong']} wrong verdicts, {counts['missed']} with an interval that misses",
            goal="at most 5 %",
            reached=max(counts["wrong"], counts["missed"]) <= 0.05 * logs,
        )
    for logging, least in (*((each, 0.0) for each in LOGGING[:4]), (LOGGING[3], 0.1)):
        ratio = np.mean([width_ratio(logging, seed, least) for seed in range(4)])
        yield Figure(
            f"an interval from 10,000 single steps, {logging}"
            + f", a least propensity of {least} stated" * bool(least),
            "beside the normal approximation's",
            measured=f"{ratio:.2f}x",
            goal="at most 1.5x",
            reached=bool(ratio <= 1.5),
        )
    for rows in (10_000, 15_000):
        met = sum(well_covered(seed, rows).status == "met" for seed in range(40))
        yield Figure(
            f"{rows:,} rows of 20 states and 4 actions, 10 % to spare, no propensities",
            f"{met} of 40 met",
            measured=f"{2.5 * met:.0f} %",
            goal="90 %",
            reached=met >= 36,
        )
    for name, system in (("campaigns", small_campaign), ("logs without propensities", small_log)):
        counts = sum((forecast_trial(system(seed), seed) for seed in range(30)), Counter())
        detail = f"twice as many suffice in {counts['enough']}, and half do not in {counts['needed']}"
        yield rows_asked(counts, name, detail)
        counts = sum((need_trial(system(seed), seed) for seed in range(30)), Counter())
        detail = f"{counts['ranged']} give a range too; with it, {counts['near']} come within a factor of 2"
        yield rows_asked(counts, f"{name}, beside the need", detail)
