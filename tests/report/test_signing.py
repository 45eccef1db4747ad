from dataclasses import replace

import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.report import trade_off
from tests.forms.test_trees import GOAL, shop


def test_the_page_shows_the_rule_and_todays(tmp_path):
    model = shop(horizon=4)
    result = sd.solve(model, **GOAL, form=sd.Tree(1))
    sd.write_report(result, tmp_path / "r.html", model, baseline=lambda stock: 0)
    page = (tmp_path / "r.html").read_text("utf-8")
    for words in (
        "<pre>  action",
        "misses the target on lost",
        "Where the policy goes",
        "how often",
        "of any form",
    ):
        assert words in page


def test_a_baseline_needs_a_model_or_its_values(tmp_path):
    with pytest.raises(sd.InputError, match="what evaluate"):
        sd.write_report(sd.solve(shop(discount=0.9), **GOAL), tmp_path / "r.html", baseline=lambda stock: 0)


def test_a_coarse_trade_off_passes_through_the_result(monkeypatch):
    def ends_only(*arguments, **keywords):
        found = sd.frontier(*arguments, **keywords)
        return replace(found, points=found.points[[0, -1]], policies=(found.policies[0], found.policies[-1]))

    monkeypatch.setattr(trade_off, "frontier", ends_only)
    result = sd.solve(model := shop(discount=0.9), **GOAL)
    line = trade_off.trade_off(model, result)
    assert np.interp(0.5, *line.points.T) == pytest.approx(result.values["cost"])
