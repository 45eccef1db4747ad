"""Files that saddlepoint 0.1.0 saved open whole, and can be used."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.problems.arrays import offsets
from saddlepoint.sources.counts import Observations
from saddlepoint.sources.simulator.experience import Experience
from tests.formats.saved import cases
from tests.formats.saved.cases import ANSWERS, MODELS, PARTS, VERSION_1, facts

RECORDED = json.loads(VERSION_1.with_suffix(".json").read_text())
RENAMED = {"board": "index", "tally": "observed"}


def opened(name):
    return sd.load(VERSION_1 / f"{name}.json")


def in_the_layout_of_version_1(seen):
    counts, index, pair = seen.counts, seen.index, seen.pair.astype(np.int32)
    if not isinstance(seen, Experience):
        assert seen.starts[-1] == 0
        columns = {"count": counts.count.astype(np.int64), "squares": counts.scatter, "pair": pair}
        return SimpleNamespace(**vars(counts) | columns, index=index, starts=seen.starts[:-1])
    began = np.flatnonzero(starts := np.roll(seen.starts, 1)).astype(np.int32)
    unpaid = np.zeros((len(seen.objectives), len(began)))
    flat = SimpleNamespace(
        pair=np.append(np.full_like(began, -1), pair),
        successor=np.append(began - 1, counts.successor),
        count=np.append(starts[began], counts.count),
        # The rewards in these files are whole numbers.
        sums=np.hstack([unpaid, counts.sums.round(9)]),
        squares=np.hstack([unpaid, counts.squares.round(9)]),
    )
    layout = {"first_pair": offsets(index.sizes[:, 0]), "action": index.offered[0], "counts": flat}
    return SimpleNamespace(**vars(seen) | layout, states=index.states, actions=index.actions[0])


def facts_like(recorded, value):
    """The facts of `value` under the names that were recorded."""
    if isinstance(recorded, dict):
        value = in_the_layout_of_version_1(value) if isinstance(value, Observations) else value
        return {
            name: facts_like(each, getattr(value, RENAMED.get(name, name))) for name, each in recorded.items()
        }
    if isinstance(recorded, list) and recorded and isinstance(recorded[0], dict):
        return [facts_like(*each) for each in zip(recorded, value, strict=True)]
    return facts(value)


@pytest.mark.parametrize("name", [*ANSWERS, *PARTS])
def test_a_file_opens_whole_and_stays_so_when_saved_again(name, tmp_path):
    sd.save(found := opened(name), tmp_path / "again.json")
    assert facts_like(RECORDED[name], found) == RECORDED[name]
    assert facts(sd.load(tmp_path / "again.json")) == facts(found)
    assert repr(found)


@pytest.mark.parametrize(
    "name", [each for each in ANSWERS if each.split("-")[0] in MODELS and "log" not in each]
)
def test_a_result_verifies_and_its_policy_earns_its_values(name):
    model, result = MODELS[name.split("-")[0]](), opened(name)
    assert result.criterion == model.criterion
    assert result.criterion.clocked == model.criterion.clocked
    assert sd.verify(model, result)
    for objective, (low, high) in (result.intervals or {}).items():
        if objective in result.values:
            assert (
                low - 1e-9
                <= sd.evaluate(model, result, per_step=result.goal.per_step)[objective]
                <= high + 1e-9
            )


def test_a_ratio_from_a_log_opens_though_the_version_that_saved_it_refused_it():
    result = opened("discounted-log-ratio")
    assert result.intervals["gain / cost"][0] < 2 < result.intervals["gain / cost"][1]
    assert sd.evaluate(cases.shop(), result) == pytest.approx({"gain": 4 / 0.6, "cost": 2 / 0.6})


@pytest.mark.parametrize(
    "name", ["discounted-simulator", "discounted-simulator.experience", "simulator-undecided"]
)
def test_experience_of_a_model_is_resumed(name):
    earlier = getattr(opened(name), "experience", opened(name))
    result = sd.learn(cases.shop(), at_least={"gain": 5}, resume=VERSION_1 / f"{name}.json", seed=1)
    assert result.status == "met"
    assert result.experience.steps > earlier.steps
    assert np.all(result.experience.tries >= earlier.tries)


@pytest.mark.parametrize(
    ("name", "source", "options"),
    [
        (
            "environment",
            cases.Coin,
            {"at_least": {"reward": 3}, "steps": 5000, "seed": 1, "ranges": {"reward": (0, 3)}},
        ),
        ("discounted-q-learning", cases.shop, {"at_least": {"gain / cost": 1.2}, **cases.SAMPLED}),
        ("discounted-minimax-q", cases.shop, {"at_least": {"gain": 2}, **cases.SAMPLED}),
        ("fitted-grid", cases.Dial, cases.DIAL),
    ],
)
def test_other_experience_is_resumed_by_its_own_method(name, source, options):
    earlier = opened(name)
    result = sd.learn(source(), resume=earlier, **options)
    assert (result.status, result.method) == ("met", earlier.method)
    before, after = (
        getattr(each.experience, "steps", None) or len(each.experience) for each in (earlier, result)
    )
    assert after > before


@pytest.mark.parametrize("name", [each for each in ANSWERS if each.startswith("learned")])
def test_a_learned_equilibrium_is_resumed(name):
    earlier, game = opened(name), cases.game()
    source = sd.to_pettingzoo(game) if earlier.experience.from_environment else game
    found = sd.learn_equilibrium(source, resume=earlier, steps=200, seed=1)
    assert (found.steps, found.method) == (500, earlier.method)


@pytest.mark.parametrize("name", ["fitted-grid", "fitted-tree"])
def test_a_fitted_policy_runs(name):
    act = opened(name).policy.episode(0)
    assert [act(np.array([needle])).tolist() for needle in (0.1, 0.9)] == [[0], [1]]


def test_a_frontier_gives_policies_between_its_points():
    policy = opened("frontier").policy_at({"cost": 2.5})
    assert sd.evaluate(cases.shop(), policy) == pytest.approx({"gain": 2.5 / 0.6, "cost": 2.5})


@pytest.mark.parametrize("suffix", ["drn", "umb"])
def test_a_written_model_keeps_its_names(suffix):
    model = sd.read(VERSION_1 / f"labels.{suffix}", discount=0.5)
    assert facts(model.states) == facts(cases.ODD_STATES[:15])
