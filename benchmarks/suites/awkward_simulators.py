"""Awkward simulators.

The simulators of `benchmarks/awkward_simulators.py`, 60 seeds each at confidence 0.95: once under default
settings, and once with their true ranges, and "markov" where it is true. Each count is of runs with a
wrong verdict or an interval that misses; none in 60 puts that chance below 5 %, at the same confidence.
"""

from collections import Counter

from benchmarks.awkward_simulators import CASES, judged
from benchmarks.measure import Figure

SEEDS = 60


def run():
    for name in CASES:
        plain, stated = ([judged(name, seed, stated) for seed in range(SEEDS)] for stated in (False, True))
        faults = [sum(wrong or missed for _, wrong, missed in runs) for runs in (plain, stated)]
        verdicts = (Counter(status for status, _, _ in runs) for runs in (plain, stated))
        default, vouched = (", ".join(f"{n} {status}" for status, n in each.items()) for each in verdicts)
        measured = "{} and {} wrong or missed".format(*faults)
        yield Figure(
            name,
            f"default: {default}",
            f"stated: {vouched}",
            measured,
            f"at most {SEEDS // 20}",
            max(faults) <= SEEDS // 20,
        )
