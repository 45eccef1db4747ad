"""What `spread` can say exactly, and the tails that a goal names."""

from dataclasses import replace

import numpy as np

from saddlepoint.policies.policy import Policy
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import Reach, Tail, Total
from saddlepoint.problems.risks import posed_risks, risks_in, terms_of, typical, upper_tail
from saddlepoint.results.spread import Spread
from saddlepoint.sources.risk.measuring import distribution, guides_of, measure_risk
from saddlepoint.sources.risk.tallies import Watched

_EFFORT = 300_000  # transitions for one objective's distribution
_LARGEST = 5_000_000  # transitions in all steps of a model whose distributions are tried


def on_model(spread: Spread, model: MDP, policy: Policy, texts: list[str]) -> Spread:
    """With each distribution that has few enough totals, and the chances and CVaRs in `texts`."""
    risks, exact = posed_risks(model, texts), {}
    finite = model.horizon or (model.discount == 1 and model.terminal.any() and not model.average)
    small = len(model.objectives) * model.pairs.n_outcomes * (model.criterion.stages or 1) <= _LARGEST
    if not risks and not (finite and small):
        return spread
    guides, unit = guides_of(model, policy), model.criterion.unit(spread.goal.per_step)
    for name in model.objectives if finite and small else ():
        watched = Watched(model, name, Tail(Total(((name, 1.0),)), ">", 0.0), unit)
        if (listed := distribution(watched, guides, _EFFORT)) is not None:
            exact[name] = listed
    found = {name: measure_risk(model, guides, name, risk, unit) for name, risk in risks.items()}
    return replace(
        spread, distributions=exact, risks={name: (each.low + each.high) / 2 for name, each in found.items()}
    )


def in_sample(spread: Spread, texts: list[str]) -> Spread:
    """With the tails in `texts`, as the simulated episodes have them."""
    found = {}
    for name, risk in risks_in(texts, list(spread.outcomes)).items():
        if not isinstance(risk, Reach):
            totals = np.sort(
                np.sum([factor * spread.outcomes[each] for each, factor in terms_of(risk, 1)], axis=0)
            )
            found[name] = upper_tail(risk, totals, np.full(len(totals), 1 / len(totals)), typical(totals))
    return replace(spread, risks=found)
