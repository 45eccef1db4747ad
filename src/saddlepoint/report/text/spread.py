"""The spread of episodes in plain words and a table."""

from saddlepoint.problems.goal import Target
from saddlepoint.problems.wording import number
from saddlepoint.report.text.description import Description
from saddlepoint.results.spread import LEVELS, Spread


def describe_spread(spread: Spread) -> Description:
    units = "steps" if spread.duration is None else f"units of {spread.duration}"
    what = "episodes" if spread.length is None else f"stretches of {spread.length:,.12g} {units}"
    headline = f"The spread over {spread.episodes:,} simulated {what}."
    if spread.goal.targets:
        headline = f"Of {spread.episodes:,} simulated {what}, {_percent(spread.missed_any)} miss a target."
    notes = ["Targets are on expected values, and promise nothing about a single outcome."]
    notes *= spread.missed_any > 0
    notes += [f"{name} is {number(value, 4)}." for name, value in spread.risks.items()]
    if spread.distributions:
        notes += [f"The mean and quantiles of {', '.join(spread.distributions)} are exact."]
    if spread.cut_off:
        notes += [f"Warning: {spread.cut_off:,} episodes had not ended when they were stopped and counted."]
    return Description(headline, [_table(spread)], notes=notes)


def _table(spread: Spread) -> list[list[str]]:
    """A row for each of its `figures`. A ratio's mean is the ratio of the means."""
    means, missed = {name: float(each.mean()) for name, each in spread.outcomes.items()}, spread.missed
    means |= {name: float(totals @ chances) for name, (totals, chances) in spread.distributions.items()}
    rows = [["objective", "mean", *(f"{100 * level:g} %" for level in LEVELS), "misses"]]
    for name, quantiles in spread.quantiles().items():
        mean = Target(name, "at_least", 0).measure(means)
        misses = (
            f"{_percent(missed[each.key])} {'below' if each.sign > 0 else 'above'} {number(each.number)}"
            for each in spread.targets_on(name)
        )
        rows.append([name, *(number(each, 4) for each in (mean, *quantiles)), ", ".join(misses)])
    return rows if missed else [row[:-1] for row in rows]


def _percent(share: float) -> str:
    """Only all or none is printed as 100 or 0."""
    return "over 99.9 %" if 0.999 < share < 1 else f"{100 * share:.3g} %"
