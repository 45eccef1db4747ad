"""Logs with propensities, and logs of modest size.

Campaigns have real-valued and categorical features, and six ways of logging: even, two arms by a score, three
by a softmax, by a cause that is not recorded, with an offer withheld, and with a rare large loss. Episodes
hide half of their state; a third of them show it all, and are replayed. Half of the goals are relative to the
logged behaviour. Verdicts and intervals at 95 % confidence are judged by the true values. Widths are beside
those of the normal approximation to doubly robust scores that know the true means.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

import saddlepoint as sd
from benchmarks.campaigns import LOGGING, campaign_trial, episode_trial, width_ratio
from benchmarks.logged import random_model, simulate, targets_with_margin
from benchmarks.measure import Figure


def well_covered(seed: int, rows: int) -> sd.Result:
    model = random_model(seed)
    log = sd.Log(simulate(model, np.full((20, 4), 0.25), rows // 50, 50, seed))
    return sd.learn(log, discount=0.9, ranges=dict.fromkeys("abc", (0, 1)), **targets_with_margin(model, 0.1))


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
    for logging in LOGGING[:4]:
        ratio = np.mean([width_ratio(logging, seed) for seed in range(4)])
        yield Figure(
            f"an interval from 10,000 single steps, {logging}",
            "beside the normal approximation's",
            measured=f"{ratio:.2f}x",
            goal="at most 1.5x",
            reached=bool(ratio <= 1.5),
        )
    for rows in (10_000, 20_000):
        met = sum(well_covered(seed, rows).status == "met" for seed in range(10))
        yield Figure(
            f"{rows:,} rows of 20 states and 4 actions, 10 % to spare, no propensities",
            f"{met} of 10 met",
            measured=f"{10 * met} %",
            goal="90 %",
            reached=met >= 9,
        )
