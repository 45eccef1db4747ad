import io
import subprocess
import sys
from dataclasses import replace

import matplotlib as mpl
import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.policies.continuous import GridPolicy, Signature
from saddlepoint.policies.grid import Grid
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.problems.coordinates import coordinates
from saddlepoint.problems.labels import Labels
from saddlepoint.results.result import CurvePoint


def drawn(found):
    """The figure as SVG, with its words as text."""
    drawing = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        sd.plot(found).savefig(drawing, format="svg")
    return drawing.getvalue()


@pytest.mark.filterwarnings("ignore:Glyph")
def test_dollar_signs_and_underscores_are_drawn_as_they_stand(awkward):
    curve = tuple(CurvePoint(steps, dict(awkward.result.values)) for steps in (10, 20))
    picture = drawn(replace(awkward.result, curve=curve))
    assert all(name in picture for name in ("$\\frac{$", "_$5 or $6", "$x^{$ &amp; &lt;u&gt;"))


def test_a_frontier_is_drawn_through_its_points():
    [line] = sd.plot(sd.frontier(sd.example("coin-flip"))).axes[0].lines
    assert line.get_xydata() == pytest.approx(np.array([[0.09, 0.54], [0.45, 0.45], [0.54, 0.09]]))


@pytest.mark.parametrize("count", [3, 5])
def test_a_frontier_of_more_objectives_names_them_all(count):
    rewards = {f"goal {each}": np.eye(count)[[each]] for each in range(count)}
    picture = drawn(sd.frontier(sd.MDP(np.ones((1, count, 1)), rewards, discount=0.5, start=0)))
    assert all(name in picture for name in rewards)


def test_states_on_a_grid_are_drawn_as_a_map():
    x, y = np.indices((7, 4)).reshape(2, -1)
    names = [f"x {across - 3}, y {up}" for across, up in zip(x, y, strict=True)]
    model = sd.MDP(np.full((28, 2, 28), 1 / 28), np.eye(2)[1 * (x > y)], discount=0.5, state_names=names)
    [axes] = sd.plot(sd.solve(model)).axes
    assert np.array_equal(axes.images[0].get_array(), (x > y).reshape(7, 4).T)
    assert list(axes.images[0].get_extent()) == [-3.5, 3.5, -0.5, 3.5]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("x", "y")


def test_only_names_that_differ_in_whole_numbers_alone_have_coordinates():
    assert {name: each.tolist() for name, each in coordinates([(1, -2), (3, 4)]).items()} == {
        "state[0]": [1, 3],
        "state[1]": [-2, 4],
    }
    assert coordinates(["a 1", "b 1"]) == coordinates([(0.5, 1), (1.5, 1)]) == coordinates([10**30, 1]) == {}


def test_a_policy_for_measurements_is_drawn_where_it_switches():
    signature = Signature(("speed",), Labels(["brake", "push"], "action"))
    policy = GridPolicy(signature, np.eye(1), Grid((np.array([0.0, 4.0]),)), np.array([[0, 1.0], [3, 0]]))
    image = sd.plot(MixturePolicy((policy,), np.ones(1))).axes[0].images[0]
    assert image.get_array()[0].tolist() == [1] * 50 + [0] * 150


def test_an_equilibrium_is_drawn_as_each_players_probabilities():
    figure = sd.plot(sd.equilibrium(sd.MatrixGame([[2, 0], [0, 1]])))
    assert [bar.get_width() for axes in figure.axes for bar in axes.patches] == pytest.approx(
        [1 / 3, 2 / 3] * 2
    )


def test_a_sweep_marks_what_is_infeasible():
    swept = sd.sweep(sd.example("three-targets"), maximize="first", at_least={"second": [2, 0.25, 0.5]})
    values, infeasible = sd.plot(swept).axes[0].lines
    assert values.get_ydata() == pytest.approx([0.75, 0.5, np.nan], nan_ok=True)
    assert infeasible.get_xdata().tolist() == [2]


def test_a_histogram_holds_every_episode():
    model = sd.example("advertising", days=5, budget=10, audience=10)
    figure = sd.plot(sd.spread(model, sd.solve(model, maximize="reach"), episodes=300, seed=0))
    assert [sum(bar.get_height() for bar in axes.patches) for axes in figure.axes] == pytest.approx([100] * 3)


def test_plotting_leaves_pyplot_alone():
    code = "import sys, saddlepoint as sd; sd.plot(sd.equilibrium(sd.MatrixGame([[1]])))._repr_png_()"
    subprocess.run(
        [sys.executable, "-c", f"{code}; assert 'matplotlib.pyplot' not in sys.modules"], check=True
    )


def test_anything_else_is_refused():
    with pytest.raises(sd.InputError, match="not a MDP"):
        sd.plot(sd.example("coin-flip"))
