"""`describe`: the words for any kind of result."""

from functools import singledispatch

from saddlepoint.report.text.description import Description
from saddlepoint.report.text.equilibrium import describe_equilibrium
from saddlepoint.report.text.explanation import describe_explanation
from saddlepoint.report.text.frontier import describe_frontier
from saddlepoint.report.text.influence import describe_influence
from saddlepoint.report.text.result import describe_result, describe_values
from saddlepoint.report.text.spread import describe_spread
from saddlepoint.report.text.sweep import describe_sweep


@singledispatch
def describe(found: object) -> Description:
    raise TypeError(f"No description is registered for {type(found).__name__}.")


describe.register(describe_equilibrium)
describe.register(describe_explanation)
describe.register(describe_frontier)
describe.register(describe_influence)
describe.register(describe_result)
describe.register(describe_spread)
describe.register(describe_sweep)
describe.register(describe_values)
