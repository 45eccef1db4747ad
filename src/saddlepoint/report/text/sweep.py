"""A sweep in plain words and a table."""

from collections import Counter

from saddlepoint.problems.wording import number, printable
from saddlepoint.report.text.description import Description
from saddlepoint.report.text.markup import text_table
from saddlepoint.results.result import Status
from saddlepoint.results.sweep import Sweep


def describe_sweep(sweep: Sweep) -> Description:
    counts = Counter(result.status for result in sweep)
    verdicts = ", ".join(f"{counts[status]:,} {status.value}" for status in Status if counts[status])
    span = f"from {number(min(sweep.numbers))} to {number(max(sweep.numbers))}"
    headline = f"With {sweep.target[0]} {sweep.target[1].replace('_', ' ')} a number {span}: {verdicts}."
    rows = [
        [number(each) if isinstance(each, float) else each or "" for each in row] for row in sweep.cells()
    ]
    if objective := sweep.results[0].goal.objective:
        note = f"The price is the change in {objective} for each unit that the target is raised."
        return Description(headline, [rows], notes=[note], compact=[*text_table(rows), "", printable(note)])
    rows = [row[:-1] for row in rows]
    return Description(headline, [rows], compact=text_table(rows))
