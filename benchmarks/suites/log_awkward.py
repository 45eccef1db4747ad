"""Awkward logs.

Each kind of log invites a wrong verdict: by a rare loss, an untried action, a limit on episodes, a rare
start, a state that leaves something out, a drift, shared shocks or a missing end flag. Verdicts and
intervals at 95 % confidence are judged against the truth, under default settings and with the true ranges
stated. The last row counts the sound logs, from 60 rows up and with rare and heavy-tailed rewards, that
fail a test of the assumptions.
"""

from collections import Counter
from collections.abc import Iterator

import saddlepoint as sd
from benchmarks.awkward_logs import CASES, Case, sound_log
from benchmarks.measure import Figure
from saddlepoint.sources.log.contradictions import contradictions

LOGS, SOUND_LOGS = 20, 1000


def trial(case: Case, stated: bool) -> Counter:
    result = sd.learn(case.log, **case.goal, **(case.stated if stated else {}))
    truth = case.truth(result.closest)
    holds = all(target.sign * (truth[target.name] - target.number) >= 0 for target in result.goal.targets)
    wrong = {"met": not holds, "infeasible": case.attainable, "undecided": False}[result.status]
    intervals = (result.intervals or {}).items()
    missed = any(not low - 1e-9 <= truth[name] <= high + 1e-9 for name, (low, high) in intervals)
    return Counter(
        {result.status.value: 1, "wrong": int(wrong), "missed": int(missed), "rejected": int(not intervals)}
    )


def is_rejected(log: sd.Log) -> bool:
    return bool(log.objection or contradictions(log, list(range(len(log.objectives)))))


def run() -> Iterator[Figure]:
    for make in CASES:
        cases = [make(seed) for seed in range(LOGS)]
        for stated in (False, True):
            counts = sum((trial(case, stated) for case in cases), Counter())
            yield Figure(
                f"{LOGS} logs, {make.__name__.replace('_', ' ')}{', ranges stated' * stated}",
                ", ".join(f"{counts[status]} {status}" for status in ("met", "infeasible", "undecided")),
                measured=f"{counts['wrong']} wrong verdicts, {counts['missed']} with an interval that misses",
                goal=f"at most {LOGS // 20}",
                reached=max(counts["wrong"], counts["missed"]) <= LOGS // 20,
            )
    rejected = sum(is_rejected(sound_log(seed)) for seed in range(SOUND_LOGS))
    yield Figure(
        f"{SOUND_LOGS:,} sound logs",
        f"{rejected} fail a test",
        measured=f"{100 * rejected / SOUND_LOGS:.2g} %",
        goal="at most 1 %",
        reached=rejected <= SOUND_LOGS / 100,
    )
