"""The rows that matter most, in a table."""

from saddlepoint.problems.wording import number, printable
from saddlepoint.report.text.description import Description
from saddlepoint.results.influence import Influence

MEANINGS = {
    "plain": "the change if 0.01 of the row's probability moves from its best outcome to its worst",
    "intervals": "how far the value moves as that row alone goes through its bounds",
    "scenarios": "how far the value moves as that row alone goes through the scenarios",
    "game": "how far the value moves with the other player's reply to that row alone",
    "counts": "the posterior standard deviation that comes from that row alone",
}
_SHOWN = 5


def describe_influence(found: Influence) -> Description:
    rows, advice = [["quantity", "state, action", "visits", "effect"]], []
    for at, text in enumerate(found.quantities):
        for row in map(int, found.ranked(at, _SHOWN)):
            rows.append(
                [text, found.label(row), number(found.visits[row], 3), number(found.effects[at, row], 3)]
            )
        if found.data_worth is not None and found.data_worth[at].any():
            best = int(found.data_worth[at].argmax())
            advice.append(
                printable(
                    f"For {text}, more data is worth most at {found.label(best)}: one more observation "
                    f"removes {100 * found.data_worth[at, best]:.2g} % of the variance."
                )
            )
    notes = [f"An effect is {MEANINGS[found.kind]}, to first order and with the policy held fixed."]
    return Description("The rows that matter most.", [rows], advice, notes=notes)
