"""Pictures by step: what is limited against its limits, and the price of each step."""

import numpy as np
from matplotlib.figure import SubFigure

from saddlepoint.report.style import BLUE, GREEN, PALE, literal, tidy
from saddlepoint.report.text.steps import stepped
from saddlepoint.results.result import Result
from saddlepoint.results.spread import Spread

MOST_SERIES = 4


def draw_steps(figure: SubFigure, result: Result, spread: Spread | None = None) -> None:
    """With a `spread`, a band holds the middle 90 % of episodes."""
    series = list(stepped(result.values, result.horizon).items())[:MOST_SERIES]
    numbers = {each.key: each.number for each in result.goal.targets}
    grid = figure.subplots(len(series), 1 + bool(result.prices), squeeze=False)
    for (text, names), row in zip(series, grid, strict=True):
        steps, title = np.arange(len(names)), f"{literal(text)} by step"
        if spread is not None and spread.outcomes.keys() >= set(names):
            band = np.quantile([spread.outcomes[name] for name in names], [0.05, 0.95], axis=1)
            row[0].fill_between(steps, *band, color=PALE, linewidth=0)
            title += ", with 90 % of episodes"
        for kind in ("at_least", "at_most"):
            limits = [numbers.get((name, kind), np.nan) for name in names]
            row[0].hlines(limits, steps - 0.5, steps + 0.5, color=GREEN)
        row[0].plot(steps, [result.values[name] for name in names], ".-", color=BLUE)
        tidy(row[0], title)
        if result.prices:
            prices = [
                sum(result.prices.get((name, kind), 0) for kind in ("at_least", "at_most")) for name in names
            ]
            row[1].bar(steps, prices, color=BLUE)
            tidy(row[1], "price by step")
