"""`evaluate` on a known model, for a policy with memory or for chances and CVaRs."""

from collections.abc import Iterable

from saddlepoint.policies.policy import Policy
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.risks import posed_risks
from saddlepoint.results.result import Values
from saddlepoint.sources.risk.measuring import guides_of, measure_risk, rounding_notes


def with_risks(values: Values, model: MDP, policy: Policy, texts: Iterable[str], per_step: bool) -> Values:
    """`values` and the chances and CVaRs among `texts`. One that is rounded is the middle of its interval."""
    risks = posed_risks(model, texts)
    guides, unit = guides_of(model, policy), model.criterion.unit(per_step)
    found = {name: measure_risk(model, guides, name, risk, unit) for name, risk in risks.items()}
    values = Values(values | {name: (each.low + each.high) / 2 for name, each in found.items()})
    if notes := rounding_notes(found, 1e-9, "Its value is the middle."):
        own = {name: (each.low, each.high) for name, each in found.items()}
        values.intervals, values.warnings = {name: (each, each) for name, each in values.items()} | own, notes
    return values
