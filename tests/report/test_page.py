import numpy as np
import pytest
from scipy import sparse

import saddlepoint as sd
from saddlepoint.cli.app import main
from saddlepoint.problems.criterion import Criterion
from saddlepoint.report import listing


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        browser.get(path.as_uri())

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        return self.browser.execute_script(script, selector)

    def rows(self, title=""):
        """The table's rows, once the policy with this title has been unpacked."""
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.browser, 30, 0.02).until(
            lambda _: self.texts("#policy th") and self.texts("#policy-title") == [title]
        )
        cells, width = self.texts("#policy td"), len(self.texts("#policy th"))
        return [cells[first : first + width] for first in range(0, len(cells), width)]

    def type(self, selector, text):
        self.find(selector).clear()
        self.find(selector).send_keys(text)

    def click_point(self, point):
        self.browser.find_elements("css selector", "#chart .point")[point].click()


@pytest.fixture
def opened(browser, tmp_path):
    def open_report(*arguments, **keywords):
        sd.write_report(arguments[0], tmp_path / "page.html", *arguments[1:], **keywords)
        return Page(browser, tmp_path / "page.html")

    yield open_report
    assert browser.get_log("browser") == []  # No script failed, and nothing was asked of the network.


def test_names_stay_text_throughout_a_page(opened, awkward):
    page = opened(awkward.result, awkward.model, title="<i>plant</i>")
    assert [row[0] for row in page.rows()] == awkward.states
    assert [row[1] for row in page.rows()[::2]] == awkward.actions[::-1]
    assert awkward.objectives[0] in page.find("h1").text and page.browser.title == "<i>plant</i>"
    assert page.texts("#point dt") == awkward.objectives[::-1]
    assert page.texts("b, i, u") == []
    assert (
        page.browser.execute_script("return [...document.images].map((each) => each.naturalWidth > 0)")
        == [True] * 4
    )
    page.type("#search", "\\frac{$")
    assert [row[0] for row in page.rows()] == [awkward.states[1]]


def test_choosing_a_point_shows_its_values_and_its_policy(opened, awkward):
    page = opened(sd.frontier(awkward.model, minimize=awkward.objectives[1]))
    page.click_point(1)
    paid, idle = awkward.actions
    assert page.texts("#point dd") == ["2", "0.666667"]
    assert [row[1] for row in page.rows("the policy of point 1")] == [idle, idle, paid]
    page.find("#chart").send_keys("\ue014")  # the right arrow key
    assert [row[1] for row in page.rows("the policy of point 2")] == [idle, paid, paid]


def test_a_table_of_100_000_states_is_searched_without_being_drawn(opened, tmp_path):
    size = 100_000
    state, action = np.divmod(np.arange(2 * size), 2)
    staying = sparse.csr_array((np.ones(2 * size), (np.arange(2 * size), state)))
    reward = 1.0 * (action == (state % 1000 == 7))
    model = sd.MDP.from_pairs(state, action, staying, reward, discount=0.5, action_names=["wait", "order"])
    page = opened(sd.solve(model))
    assert len(page.rows()) == 15 and "of 100,000" in page.find("#count").text
    assert (tmp_path / "page.html").stat().st_size < 2_000_000
    page.type("#search", "ORDER")
    page.find("#next").click()
    assert page.rows()[0] == ["15007", "order", "2"] and "16 to 30 of 100." in page.find("#count").text
    page.type("#search", "wait, 9999")
    assert page.rows() == [["9999", "wait", "2"]]


def test_the_table_shows_the_step_that_is_asked_for_and_says_what_it_leaves_out(opened, monkeypatch):
    monkeypatch.setattr(listing, "MOST_CHOICES", 4)
    model = sd.MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 2], [0, 0]], horizon=2, start=0, terminal=[1])
    page = opened(sd.solve(model))
    assert page.rows() == [["0", "0"]]
    page.type("#step", "1")
    assert page.rows() == [["0", "1"]]
    page = opened(sd.solve(model.changed(criterion=Criterion(horizon=9))))
    assert page.rows() and "the first 4 of 9 steps" in page.find("#count").text


def test_a_conflict_is_shown_on_the_frontier_between_its_targets(opened):
    model = sd.example("coin-flip")
    page = opened(sd.solve(model, at_least={"first": 0.54, "second": 0.3}), model)
    assert page.find("h1").text.startswith("Infeasible: no policy has first at least 0.54 and second")
    assert sorted(page.texts("#chart text.target")) == ["first at least 0.54", "second at least 0.3"]
    assert "The nearest targets that hold" in page.find("main").text


def test_a_ratio_target_is_swept_around_the_result(opened):
    model = sd.example("three-targets")
    page = opened(sd.solve(model, maximize="first", at_least={"second / first": 1}), model)
    page.click_point(-1)
    assert page.texts("#point dd")[:2] == ["1.1", f"{1 / 2.1:.6g}"]


def test_a_loop_is_drawn_as_a_ray_that_passes_the_result(opened):
    rewards = {"profit": [[2, 0], [0, 0]], "cost": [[1, 0], [0, 0]]}
    model = sd.MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], rewards, discount=1, start=0, terminal=[1])
    page = opened(sd.solve(model, maximize="profit", at_most={"cost": 3}), model)
    ray, own = page.find("#chart [stroke-dasharray]").rect, page.find("#chart .own").rect
    assert ray["x"] < own["x"] < ray["x"] + ray["width"] and ray["y"] < own["y"] < ray["y"] + ray["height"]


def test_a_sweep_and_an_equilibrium_have_pages_too(opened):
    page = opened(
        sd.sweep(sd.example("three-targets"), maximize="first", at_least={"second": [0.25, 0.5, 2]})
    )
    assert page.find("h1").text.endswith("2 met, 1 infeasible.")
    assert page.rows("the policy of point 0") == [["start", "first (75 %) or second (25 %)"]]
    assert opened(sd.equilibrium(sd.example("van-der-wal"))).rows()[0][1] == "8"


def test_the_command_writes_a_page_whatever_the_verdict(tmp_path):
    path = tmp_path / "page.html"
    assert main(["frontier", "example:coin-flip", "--report", str(path)]) == 0
    assert "<h1>Frontier: 3 points" in path.read_text("utf-8")
    assert main(["solve", "example:coin-flip", "--at-least", "first=9", "--report", str(path)]) == 3
    assert "<h1>Infeasible" in path.read_text("utf-8")
    assert main(["solve", "example:coin-flip", "--report", str(tmp_path / "page.csv")]) == 2


def test_a_page_of_learning_shows_its_curve_and_the_spread(tmp_path):
    path = tmp_path / "page.html"
    assert main(["learn", "example:coin-flip", "--steps", "50000", "--seed", "0", "--report", str(path)]) == 0
    assert all(f"<h2>{heading}</h2>" in path.read_text("utf-8") for heading in ("Learning", "The spread"))


def test_notebooks_get_tables_in_which_names_stay_text(awkward):
    game = sd.MatrixGame([[1, 0], [0, 1]], action_names=(awkward.objectives, awkward.objectives))
    swept = sd.sweep(awkward.model, maximize=awkward.objectives[0], at_most={awkward.objectives[1]: [0, 1]})
    others = sd.frontier(awkward.model), sd.equilibrium(game), sd.spread(awkward.model, awkward.result)
    for found in (awkward.result, swept, *others):
        html = found._repr_html_()
        assert (
            "<table>" in html
            and "&lt;b&gt;cost&lt;/b&gt;" in html
            and "<b>" not in html
            and "<u>" not in html
        )
