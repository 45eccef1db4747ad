from collections import namedtuple

import numpy as np
import polars as pl
import pytest

import saddlepoint as sd

COLUMNS = ["unit", "state", "action", "next_state", "probability", "gain"]


def unlike_units(seed):
    """Shuffled rows of units that differ in names, starts and ends, and options to read them with."""
    rng, rows = np.random.default_rng(seed), []
    for unit in "ABC":
        names = [["new", "worn", "bad"], ["2", "10", "1"], ["start", "x", "y"]][kind := int(rng.integers(3))]
        drawn = kind < 2
        targets = [*names, "end", "gone", *["start"] * drawn]
        for state in names:
            for action in rng.permutation(["fix", "run", "wait"])[: rng.integers(1, 4)]:
                outcomes = zip(rng.choice(targets, 2), (0.25, 0.75), strict=True)
                rows += [(unit, state, action, *each, rng.integers(5)) for each in outcomes]
        rows += [(unit, "start", None, name, 0.5, None) for name in names[:2]] * drawn
        rows += [(unit, "gone", "(terminal)", None, None, rng.integers(3))]
        rows += [(unit, names[1], "(final)", None, None, 7)] * (seed % 2)
    options = {"horizon": 3} if seed % 2 else {"discount": 0.9}
    options |= {"final_rewards": {"scrap": {"gone": 2}}} if seed % 3 == 0 else {}
    frame = pl.DataFrame(rows, dict(zip(COLUMNS, [str] * 4 + [float] * 2, strict=True)), orient="row")
    return frame.sample(fraction=1, shuffle=True, seed=seed), options


@pytest.mark.parametrize("seed", range(8))
def test_each_unit_is_the_model_of_its_own_rows(seed):
    frame, options = unlike_units(seed)
    fleet = sd.read(frame, **options)
    alone = sd.Fleet(
        {name: sd.read(frame.filter(unit=name).drop("unit"), **options) for name in fleet.units.names}
    )
    assert fleet.units.same_as(alone.units) and fleet.criterion == alone.criterion
    for ours, theirs in zip([*fleet.models, fleet.stacked], [*alone.models, alone.stacked], strict=True):
        assert (ours.states, ours.actions, ours.objectives) == (
            theirs.states,
            theirs.actions,
            theirs.objectives,
        )
        for name in ("first_pair", "action", "first_outcome", "successor", "probability", "rewards"):
            assert np.array_equal(getattr(ours.pairs, name), getattr(theirs.pairs, name)), name
        assert np.array_equal(ours.start, theirs.start)
        assert np.array_equal(ours.final, theirs.final) or (theirs.final is None and not ours.final.any())
    assert all(map(np.array_equal, fleet.stacked.groups.values(), alone.stacked.groups.values()))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (
            "B,ok,mend,ok,0.5,1",
            {},
            r'unit "B", row 4: the probabilities of state "ok", action "mend" sum to 0.5',
        ),
        ("B,ok,go,worn,1,1", {}, r'unit "B", row 4: there is no row for state "worn"'),
        ("B,new,go,new,1,1", {}, r'unit "B": There is no state "ok"'),
        (",ok,mend,ok,1,1", {}, r'row 4: the cell under "unit" is empty'),
        ("B,ok,go,ok,1,1\nB,start,,ok,0.5,", {}, r'unit "B", row 5: the start probabilities sum to 0.5'),
        ("B,ok,go,ok,1,1\nB,ok,(final),,,2", {}, r'unit "B", row 5: the final reward is never paid'),
        (
            "B,ok,go,worn,1,1\nB,worn,go,worn,1,5",
            {"terminal": "worn"},
            r'unit "B", row 5: .* unlike any other',
        ),
        ("B,ok,go,end,1,1", {"discount": 1}, r'Unit "A" has no terminal state, though others have'),
        ("B,ok,(terminal),,,", {}, r'unit "B" has no rows of actions'),
        ("B,ok,go,ok,1,1", {"start": None}, r'Unit "A" has no start'),
    ],
)
def test_a_fault_names_its_unit(tmp_path, rows, options, message):
    sound = "A,ok,go,worn,1,9\nA,worn,go,ok,1,0"
    (path := tmp_path / "units.csv").write_text(f"{','.join(COLUMNS)}\n{sound}\n{rows}\n")
    with pytest.raises(sd.InputError, match=message):
        sd.read(path, **{"discount": 0.5, "start": "ok"} | options)


def test_units_may_change_with_the_step(tmp_path):
    rows = "A,0,ok,go,ok,1,1\nB,0,up,go,up,1,10\nA,1,ok,go,ok,1,2\nB,1,up,go,up,1,20"
    starts = "A,,start,,ok,1,\nB,,start,,up,1,"
    (path := tmp_path / "units.csv").write_text(f"unit,step,{','.join(COLUMNS[1:])}\n{rows}\n{starts}\n")
    fleet = sd.read(path)
    sd.write(fleet, path)
    assert [sd.solve(each).values["gain"] for each in (fleet, sd.read(path, horizon=2))] == [33, 33]


def test_units_may_have_states_of_different_parts(tmp_path):
    def unit(part, gain):
        state = namedtuple("State", part)(0)
        return sd.MDP([[[1]]], {"gain": [gain]}, horizon=1, state_names=[state], start=state)

    sd.write(sd.Fleet([unit("age", 1), (unit("wear", 10), 2)]), tmp_path / "units.csv")
    assert sd.solve(sd.read(tmp_path / "units.csv", horizon=1)).values == {"gain": 21}
