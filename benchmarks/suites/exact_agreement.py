"""Agreement with exact arithmetic.

5,000 seeded structured problems (repair, queues, redundancy, slow absorption, routes, multichain models and
more) have penalties up to 1e20, probabilities and targets down to 1e-14, targets of 0 and on ratios. Each
result's verdict, values, margin, conflict and relaxed targets are held against the occupancy linear program
in exact fractions, and then given to `verify`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from benchmarks.awkward_models import judged, problem
from benchmarks.measure import Figure

SEEDS = 5000
FAILURES = ("wrong", "raised", "not verified")


def _figure(job: str, counts: Counter) -> Figure:
    failed = sum(counts[each] for each in FAILURES)
    return Figure(
        job,
        f"{counts['right']:,} of {counts.total():,} right",
        measured=", ".join(f"{counts[each]} {each}" for each in ("undecided", *FAILURES)),
        goal="at most 1 % undecided, and the rest right",
        reached=not failed and counts["undecided"] <= counts.total() / 100,
    )


def run() -> Iterator[Figure]:
    counts = defaultdict(Counter)
    for seed in range(SEEDS):
        counts[problem(seed).criterion][judged(seed).outcome] += 1
    for criterion, outcomes in counts.items():
        yield _figure("discount 1, no terminal states" if criterion == "endless" else criterion, outcomes)
    yield _figure("all", sum(counts.values(), Counter()))
