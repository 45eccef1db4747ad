import json
import runpy

import pytest

import saddlepoint as sd
from saddlepoint.cli.app import main
from tests.formats.test_export import exported
from tests.forms.test_trees import shop

ASKED = "shop.csv --discount 0.9 --start 0 --minimize cost"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Today's rule orders up to 3, and so costs 2.95 at first and 2.55 a step from then on."""
    monkeypatch.chdir(tmp_path)
    model = shop(discount=0.9)
    sd.write(model, "shop.csv")
    rows = "".join(f"{stock},{max(3 - stock, 0)}\n" for stock in model.states)
    (tmp_path / "today.csv").write_text("state,action\n" + rows)


def test_a_tree_is_exported_and_compared_with_today(tmp_path):
    written = "--policy rule.py --baseline today.csv --report r.html --out r.json"
    assert main(f"solve {ASKED} --at-most lost=1 --form tree:2 {written}".split()) == 0
    action = runpy.run_path("rule.py")["action"]
    assert [action(stock) for stock in range(4)] == ["3", "0", "0", "0"]
    assert "25.9" in (tmp_path / "r.html").read_text("utf-8")
    assert main(["verify", "shop.csv", "r.json"]) == 0


def test_actions_from_a_table_are_numbers_to_a_formula(tmp_path):
    asked = f"solve {ASKED} --at-most lost=1 --form tree:1 --policy rule.sql --out r.json"
    assert main(asked.split()) == 0
    result = sd.load("r.json")
    built = sd.solve(shop(discount=0.9), minimize="cost", at_most={"lost": 1}, form=sd.Tree(1))
    assert "nearest to" in str(result.policy)
    assert result.values == pytest.approx(built.values)
    action, query = exported(result.policy, tmp_path)
    for stock in range(7):
        assert action(stock) == query(state=stock) == result.policy(stock) == str(built.policy(stock))
    assert main(["verify", "shop.csv", "r.json"]) == 0


@pytest.mark.parametrize(("most", "status"), [(26, "met"), (25, "missed")])
def test_evaluate_says_whether_today_meets_a_target(most, status, capsys):
    main(f"evaluate {ASKED} today.csv --at-most cost={most} --json".split())
    shown = json.loads(capsys.readouterr().out)
    assert (shown["status"], shown["values"]["cost"]) == (status, pytest.approx(25.9))


@pytest.mark.parametrize("options", ["--form tree:x", "--form tree:65", "--baseline today.csv"])
def test_bad_options_are_refused(options):
    assert main(f"solve {ASKED} {options}".split()) == 2
