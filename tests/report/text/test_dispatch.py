import saddlepoint as sd
from saddlepoint.report.text.dispatch import describe
from saddlepoint.results.displayed import Displayed

MODEL = sd.MDP([[[1.0], [1.0]]], {"gain": [[1, 3]], "cost": [[0, 2]]}, discount=0.5, start=0)


def test_every_kind_of_result_has_a_description():
    kinds = set(Displayed.__subclasses__())
    assert kinds >= {sd.Result, sd.Frontier, sd.Sweep, sd.Spread, sd.Equilibrium}
    assert kinds <= describe.registry.keys()


def test_a_summary_is_the_verdict_and_what_the_targets_cost():
    assert sd.solve(MODEL, maximize="gain", at_most={"cost": 1}).summary() == (
        "Met: every target holds, and gain is the most that they allow. "
        "Raising the target on cost adds 1 to gain per unit, at the margin."
    )
    assert sd.solve(MODEL, at_least={"gain": 7}).summary() == (
        "Infeasible: no policy has gain at least 7. The nearest targets that hold: gain at least 6 (not 7)."
    )
