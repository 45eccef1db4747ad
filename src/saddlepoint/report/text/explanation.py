"""An explanation in words: the states that matter, and the choice in the commonest."""

import numpy as np

from saddlepoint.problems.wording import number
from saddlepoint.report.text.description import Description
from saddlepoint.report.text.markup import Cells
from saddlepoint.results.explanation import Explanation


def describe_explanation(found: Explanation) -> Description:
    frame = found.to_frame().head(10)
    rows = [frame.columns, *([_cell(each) for each in row] for row in frame.iter_rows())]
    notes = ["at(state) shows what each other action would do there, and to_frame() lists all states."]
    return Description(concentration(found), [rows], notes=notes)


def concentration(found: Explanation) -> str:
    shares, live = np.sort(found.frequencies)[::-1], np.count_nonzero(~found.model.terminal)
    most = min(int(np.searchsorted(np.cumsum(shares), 0.9)) + 1, np.count_nonzero(shares))
    return (
        f"The policy comes to {np.count_nonzero(shares):,} of {live:,} states, and takes 90 % of its "
        f"steps in {most:,}."
    )


def alternatives(found: Explanation, most: int = 7) -> tuple[str, Cells]:
    """The commonest state in words, and a table of the actions next to the one taken there."""
    step, state = divmod(int((found.visits * ~found.model.terminal).argmax()), len(found.model.states))
    timed = found.model.criterion.stages is not None
    frame = found.at(found.model.states[state], step if timed else None)
    # What matters most comes first, and an objective that no action changes is left out.
    changed = [name for name in frame.columns[2:] if np.any(np.abs(frame[name].to_numpy()) > 1e-9)]
    frame = frame.select(*frame.columns[:2], *sorted(changed, key=lambda name: name != "at prices"))
    first = max(0, min(int(frame["probability"].to_numpy().argmax()) - most // 2, frame.height - most))
    rows = [frame.columns, *([_cell(each) for each in row] for row in frame.slice(first, most).iter_rows())]
    return f"{found.model.states[state]}" + f" at step {step}" * timed, rows


def _cell(value: object) -> str:
    return number(round(value, 9), 4) if isinstance(value, float) else str(value)
