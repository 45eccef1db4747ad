"""What a chance or a CVaR means on a model."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.places import place_mask
from saddlepoint.problems.quantities import CVaR, Reach, Tail, is_risk, parse

Risk = Reach | Tail | CVaR
Terms = tuple[tuple[str, float], ...]

# Totals that differ by less than this share are equal: 0.1 + 0.2 does not pass 0.3.
TIE = 1e-12
# Under a discount, steps are told apart until all that remains is this share of the smallest reward.
_FADED = 1e-13


def risks_in(texts: Iterable[str], objectives: Sequence[str]) -> dict[str, Risk]:
    """The chances and CVaRs among `texts`."""
    parsed = {text: parse(text, objectives) for text in texts if is_risk(text, objectives)}
    return {text: each for text, each in parsed.items() if isinstance(each, Risk)}


def posed_risks(model: MDP, texts: Iterable[str]) -> dict[str, Risk]:
    """The same, refusing those that have no meaning on `model`."""
    risks = risks_in(texts, model.objectives)
    for text, risk in risks.items():
        model.require_steps(quoted(text))
        if model.average and not isinstance(risk, Reach):
            raise InputError(
                f"{quoted(text)} speaks of an episode's total, and a long-run average has none. Give a "
                'horizon or a discount, or ask for the share of "time in" a state or group.'
            )
        model.require_start(quoted(text))
    return risks


def marks_of(model: MDP, reach: Reach) -> Indices:
    return marks_among(reach, model.states, model.groups, model.criterion.clocked)


def marks_among(reach: Reach, *where: Any) -> Indices:
    """(S,) 1 where the event happens, 2 where it is too late, else 0. `where` is as for `place_mask`."""
    late = False if reach.before is None else place_mask(reach.before, *where)
    return np.where(place_mask(reach.place, *where), 1, 2 * late).astype(np.int32)


def side_of(risk: Tail | CVaR) -> float:
    """1 for the upper tail, and -1 for the lower, which is the upper tail of the negated total."""
    return 1.0 if (risk.high if isinstance(risk, CVaR) else risk.comparison[0] == ">") else -1.0


def terms_of(risk: Tail | CVaR, unit: float) -> Terms:
    """The total whose upper tail is meant, in the user's units."""
    return tuple((name, side_of(risk) * unit * factor) for name, factor in risk.total.terms)


def gains_of(model: MDP, terms: Terms) -> tuple[Floats, Floats]:
    """What each outcome (N,) adds to a total, and what each state (S,) adds if no step paid for the end."""
    pairs = model.pairs
    gains, finals = np.zeros(len(pairs.successor)), np.zeros(len(model.states))
    for name, factor in terms:
        if name not in model.objectives:
            raise InputError(f"The policy keeps a total of {quoted(name)}, which the model does not pay.")
        row = model.objectives.index(name)
        gains += factor * pairs.outcome_pay(row)
        if model.final is not None:
            finals += factor * model.final[row]
    return gains, finals


def typical(*amounts: Floats) -> float:
    """The median magnitude of those that are not 0. One huge reward does not move it."""
    sizes = np.abs(np.concatenate([each[each != 0] for each in amounts]))
    sizes = np.sort(sizes[:: len(sizes) // 10_000 + 1])
    return float(sizes[len(sizes) // 2]) if len(sizes) else 1.0


def fine(*amounts: Floats) -> float:
    """What is typical of the smaller amounts. Ties are a share of it, however many amounts are huge."""
    sizes = np.abs(np.concatenate(amounts))
    sizes = sizes[sizes > min(1e-15 * typical(sizes), TIE)]  # Less is what rounding left of a 0.
    return typical(sizes[sizes <= 1e6 * sizes.min(initial=np.inf)])


def steps_that_count(model: MDP) -> int:
    """How many steps a memory must tell apart, for the horizon or the discount."""
    if model.criterion.stages or model.discount == 1:
        return model.criterion.stages or 0
    pairs = model.pairs
    sizes = np.abs(pairs.rewards if pairs.outcome_rewards is None else pairs.outcome_rewards)
    least = min((each[each > 0].min() / each.max() for each in sizes if each.any()), default=1.0)
    return int(model.criterion.steps_until(max(_FADED * least * (1 - model.discount), 1e-200)))


def upper_tail(risk: Tail | CVaR, totals: Floats, chances: Floats, scale: float) -> float:
    """Its value, from the distribution of `terms_of(risk)` in rising order. Ties are a share of `scale`."""
    if isinstance(risk, Tail):
        tie = TIE * scale if len(risk.comparison) == 1 else -TIE * scale
        return min(1.0, float(chances[totals > side_of(risk) * risk.threshold + tie].sum()))
    inside = np.diff(np.cumsum(chances[::-1]).clip(max=risk.share), prepend=0)
    return side_of(risk) * float(inside @ totals[::-1]) / risk.share + 0.0
