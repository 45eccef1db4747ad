import dataclasses
import datetime
import enum
import itertools
import json
from collections import namedtuple
from fractions import Fraction

import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.formats.saved import schema
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.problems.labels import Labels
from saddlepoint.results.result import CurvePoint
from tests.formats.saved.cases import ANSWERS, PARTS, VERSION_1, Stock, answer, cycle, facts

SAMPLE = VERSION_1 / "discounted.json"


class Mode(enum.Enum):
    ON = 1


def assert_same(left, right):
    assert type(left) is type(right) or isinstance(left, float | dict | tuple)
    if dataclasses.is_dataclass(left):
        for field in dataclasses.fields(left):
            if field.name != "found":
                assert_same(getattr(left, field.name), getattr(right, field.name))
    elif isinstance(left, np.ndarray):
        np.testing.assert_array_equal(left, right, strict=True)
    elif isinstance(left, dict):
        assert_same(list(left.items()), list(right.items()))
    elif isinstance(left, tuple | list | Labels):
        for own, other in zip(left, right, strict=True):
            assert_same(own, other)
    else:
        assert left == right


@pytest.fixture
def reloaded(tmp_path):
    def reload(result, name="a.json"):
        sd.save(result, tmp_path / name)
        return sd.load(tmp_path / name)

    return reload


@pytest.mark.parametrize("name", [*ANSWERS, *PARTS])
def test_every_kind_of_answer_comes_back_whole(reloaded, name):
    found = answer(name)
    assert facts(reloaded(found)) == facts(found)


def test_every_field_of_a_saved_class_is_in_the_schema():
    records = [
        each for each in vars(schema).values() if dataclasses.is_dataclass(getattr(each, "holds", None))
    ]
    assert schema.Result in records
    for record in records:
        fields = {field.name for field in dataclasses.fields(record.holds)}
        assert fields - {"found", "function"} == set(record.__struct_fields__)


@pytest.mark.parametrize("adding", [{}, {"horizon": 3}, {"average": True}])
@pytest.mark.parametrize("level", [0.2, 30])
def test_a_result_comes_back_whole_and_still_verifies(reloaded, adding, level):
    model = sd.example("head-start", **adding)
    result = sd.solve(model, maximize="first", at_least={"second": level})
    back = reloaded(result)
    assert_same(result, back)
    assert repr(back) == repr(result)
    assert sd.verify(model, back)


def test_the_file_is_strict_json_though_it_holds_infinities(reloaded, tmp_path):
    result = sd.solve(sd.example("coin-flip"), maximize="first")
    curve = (CurvePoint(10, {"first": 0.1}, {"first": (-np.inf, 1.0)}),)
    result = dataclasses.replace(result, curve=curve, margin=np.inf)
    assert np.isneginf(result.q_values).any()
    assert_same(result, reloaded(result))
    fields = json.loads((tmp_path / "a.json").read_text(), parse_constant=pytest.fail)
    assert (fields["format_version"], fields["status"]) == (2, "met")


def test_long_arrays_come_back_to_the_bit(reloaded):
    result = sd.solve(sd.example("coin-flip"), maximize="first")
    result = dataclasses.replace(result, q_values=np.random.default_rng(0).normal(size=(200, 100)).T)
    assert_same(result, reloaded(result))


def test_labels_keep_their_kind(reloaded):
    states = [
        "1",
        1,
        2.5,
        None,
        b"\0",
        (1, ("a", None)),
        frozenset({1}),
        10**30,
        np.inf,
        Fraction(1, 3),
        Mode.ON,
    ]
    states += [datetime.date(2024, 5, 1), datetime.datetime(2024, 5, 1, 12), 1j, "$float", "\ud800", False]
    policy = sd.solve(cycle(states, [(0, 1), Mode.ON])).policy
    assert_same(policy, reloaded(policy))
    assert reloaded(policy)(Fraction(1, 3)) is Mode.ON


def test_a_loaded_policy_still_knows_states_of_a_users_own_class(reloaded):
    states = [Stock(1), Stock(2), namedtuple("Cell", "row column")(0, 1)]
    result = reloaded(sd.solve(cycle(states, ["wait", "order"])))
    assert [result.policy(state) for state in states] == ["order"] * 3
    assert sd.evaluate(cycle(states, ["wait", "order"]), result) == pytest.approx({"reward": 2})
    with pytest.raises(sd.InputError, match="cannot be saved"):
        reloaded(sd.solve(cycle([object()])))


def test_equilibria_come_back_whole(reloaded):
    exact = sd.equilibria(sd.example("battle-of-the-sexes"), exact=True)
    for found in (exact, sd.equilibrium(sd.example("van-der-wal"))):
        assert_same(found, reloaded(found))


@pytest.mark.parametrize("horizon", [None, 3])
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
def test_a_policy_saved_as_a_table_earns_the_same(reloaded, name, horizon):
    model = sd.example("head-start", discount=0.5, horizon=horizon)
    result = sd.solve(model, maximize="first", at_least={"second": 0.3})
    assert sd.evaluate(model, reloaded(result.policy, name)) == pytest.approx(result.values)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.update(format_version=3), "format version 3"),
        (lambda file: file.pop("format"), "not a saved result"),
        (lambda file: file.pop("closest"), "missing required field `closest`"),
        (lambda file: file.update(status="fine"), r"damaged.*\$.status"),
        (lambda file: file.update(margin="wide"), r"damaged.*\$.margin"),
        (lambda file: file.update(surprise=1), "unknown field `surprise`"),
        (lambda file: file.update(experience={"type": "MDP"}), r"'MDP' - at `\$.experience.type"),
        (lambda file: file.update(intervals={}), "fields of a Result do not fit"),
        (lambda file: file["criterion"].update(discount=2), r"\$.criterion.discount"),
        (lambda file: file["closest"]["action"].update(type="object"), r"\$.closest.action.type"),
        (lambda file: file["closest"]["action"].update(values=[0, 1, 99]), "TablePolicy do not fit"),
        (lambda file: file["closest"]["action"].update(values=[0, 0.5, 0]), "Expected `int`"),
        (lambda file: file["closest"]["action"].update(values=[0, 2**32 + 1, 0]), "damaged"),
        (lambda file: file["closest"]["action"].update(shape=[10**12]), "damaged"),
        (
            lambda file: file["labels"].__setitem__(0, {"of": "state", "range": [0, 10**12, 1]}),
            "past the limit",
        ),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, change, message):
    sd.save(sd.load(SAMPLE), path := tmp_path / "a.json")
    change(fields := json.loads(path.read_text()))
    path.write_text(json.dumps(fields))
    with pytest.raises(sd.InputError, match=message):
        sd.load(path)


def places(node):
    """Every (container, key) in some JSON, but for the later items of a list."""
    for key in list(node) if isinstance(node, dict) else range(min(len(node), 2)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "name", ["environment", "fitted-tree", "frontier-log", "learned-minimax-q", "matrix-exact", "markov"]
)
def test_damage_to_any_field_gives_an_input_error_or_something_that_prints(tmp_path, name, version):
    path = tmp_path / "a.json"
    sd.save(sd.load(VERSION_1 / f"{name}.json"), path)
    fields = json.loads((path if version == 2 else VERSION_1 / f"{name}.json").read_text())
    wrong, outcomes = itertools.cycle([None, -1, "x", [], 10**6, {}, 0.5]), set()
    for node, key in places(fields):
        sound, node[key] = node[key], next(wrong)
        path.write_text(json.dumps(fields))
        try:
            outcomes.add(bool(repr(sd.load(path))))
        except sd.InputError:
            outcomes.add(False)
        node[key] = sound
    assert outcomes == {True, False}


def test_what_cannot_be_saved_leaves_the_old_file(tmp_path):
    (tmp_path / "a.json").write_text("old")
    with pytest.raises(sd.InputError, match="holds only data"):
        sd.save(dataclasses.replace(sd.load(SAMPLE), experience=print), tmp_path / "a.json")
    with pytest.raises(sd.InputError, match="would not load"):
        sd.save(dataclasses.replace(sd.load(SAMPLE), margin="wide"), tmp_path / "a.json")
    with pytest.raises(sd.InputError, match="use write"):
        sd.save(sd.example("coin-flip"), tmp_path / "a.json")
    assert (tmp_path / "a.json").read_text() == "old"


def test_a_frontier_comes_back_whole_and_its_policies_earn_its_points(reloaded):
    frontier = sd.frontier(sd.example("three-targets"))
    assert_same(frontier, back := reloaded(frontier))
    for point, policy in zip(back.points, back.policies, strict=True):
        assert list(sd.evaluate(sd.example("three-targets"), policy).values()) == pytest.approx(point)


def test_a_mixture_comes_back_whole_and_earns_its_members_shares(reloaded):
    model = sd.example("three-targets")
    members = tuple(sd.solve(model, maximize=name).policy for name in ("first", "third"))
    mixture = MixturePolicy(members, np.array([0.25, 0.75]))
    assert_same(mixture, back := reloaded(mixture))
    assert sd.evaluate(model, back) == pytest.approx({"first": 0.25, "second": 0, "third": 0.75})
