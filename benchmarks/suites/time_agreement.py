"""Durations, rates, sums and ratios against a linear program.

500 seeded problems, discounted, averaged or run to their end, with up to two targets. Some actions take no
time, and some pay 0 / 0. Each verdict and optimum is held against Charnes and Cooper's program on the
semi-Markov equations, and the result is then evaluated and given to `verify`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from benchmarks.measure import Figure
from benchmarks.timed_models import judged, problem

SEEDS = 500


def run() -> Iterator[Figure]:
    counts = defaultdict(Counter)
    for seed in range(SEEDS):
        counts[problem(seed).clock][judged(seed)] += 1
    for clock, outcomes in (*counts.items(), ("all", sum(counts.values(), Counter()))):
        yield Figure(
            clock,
            f"{outcomes['right']:,} of {outcomes.total():,} right",
            measured=", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()),
            goal="all right",
            reached=outcomes["right"] == outcomes.total(),
        )
