"""The rows that matter most, as bars."""

from matplotlib.figure import SubFigure

from saddlepoint.report.style import BLUE, literal, tidy
from saddlepoint.results.influence import Influence

MOST_QUANTITIES, _BARS = 6, 8


def draw_influence(figure: SubFigure, found: Influence) -> None:
    shown = found.quantities[:MOST_QUANTITIES]
    for at, axes in enumerate(figure.subplots(len(shown), squeeze=False)[:, 0]):
        rows = found.ranked(at, _BARS)[::-1]
        axes.barh(range(len(rows)), found.effects[at, rows], color=BLUE)
        tidy(axes, f"Effect on {literal(shown[at])}", numbers="x")
        axes.set_yticks(range(len(rows)), [literal(found.label(row), 36) for row in rows])
