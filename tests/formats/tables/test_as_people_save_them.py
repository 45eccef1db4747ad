import pytest

import saddlepoint as sd
from saddlepoint.cli.app import main


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        return tmp_path / "a.csv"

    return save


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        (("0,5", "1.200,25"), [0.5, 1200.25]),
        (("5E-01", "1 200,25"), [0.5, 1200.25]),
        (("\N{FULLWIDTH DIGIT ONE}", "2"), [1, 2]),
        (("1.2.3", "1/4"), ["1.2.3", "1/4"]),
    ],
)
def test_a_part_of_a_state_is_a_number_however_it_is_written(saved, cells, meant):
    model = "x;action;next_x;probability;gain\n{0};go;{1};1;0,5\n{1};go;{0};1;1".format(*cells)
    assert [state.x for state in sd.read(saved(model), discount=0.5).states] == meant
    assert [state.x for state in sd.load(saved("x;action\n{};go\n{};go".format(*cells))).states] == meant
    log = saved("x;action;gain\n" + "{};go;0,5\n   \n{};go;1\n".format(*cells) * 2)
    log = sd.read_log(log, state="x", one_step=True)
    assert log.listed and sorted(log.features.states()) == sorted(meant)


def test_a_place_on_a_grid_stays_a_name_between_commas(saved):
    policy = sd.load(saved('cell,action\n"0,1",go\n"0,10",go'))
    assert [state.cell for state in policy.states] == ["0,1", "0,10"]


def test_features_that_are_not_listed_are_read_as_numbers_and_names(saved):
    rows = "".join(f"{n}.000,5;e\N{COMBINING ACUTE ACCENT};go;1\n" for n in range(1, 31))
    log = sd.read_log(saved(f"x;y;action;gain\n{rows}NA;é;go;1"), state=["x", "y"], one_step=True)
    assert set(log.features.states()) == {(None, "é"), *((1000 * n + 0.5, "é") for n in range(1, 31))}


def test_a_feature_whose_mark_may_group_thousands_is_refused(saved):
    with pytest.raises(sd.InputError, match='under "x" holds "1,200", whose mark may group thousands'):
        sd.read_log(saved('x,action,gain\n"1,200",go,1\n900,go,2'), state="x", one_step=True)


@pytest.mark.parametrize("unit", ["", "unit,"])
@pytest.mark.parametrize("slip", ["Worn", "worn."])
def test_a_slip_that_would_take_an_action_out_of_reach_is_refused(saved, slip, unit):
    rows = ["state,action,next_state,probability,gain", "start,run,worn,1,1", "worn,run,worn,1,0"]
    path = saved("\n".join(unit + row for row in [*rows, f"{slip},repair,start,1,0"]))
    with pytest.raises(sd.InputError, match=f'row 4: "{slip}" is never reached, and looks like "worn"'):
        sd.read(path, discount=0.5)
    if not unit:
        assert sd.solve(sd.read(path, discount=0.5, start=slip)).values["gain"] == pytest.approx(0.5)


@pytest.mark.parametrize("column", ["rate", "count"])
def test_a_slip_or_a_step_among_rates_or_counts_is_refused(saved, column):
    header = f"state,action,next_state,{column},gain\n"
    with pytest.raises(sd.InputError, match='row 4: "Down" stands only here, and looks like "down"'):
        sd.read(saved(f"{header}up,go,down,1,1\ndown,go,up,2,0\nDown,go,down,3,0"), discount=0.5)
    assert len(sd.read(saved(f"{header}AA,go,Aa,1,1\nAa,go,AA,2,0"), discount=0.5).states) == 2
    with pytest.raises(sd.InputError, match='cannot change with "step"'):
        sd.read(saved(f"step,{header}0,up,go,up,1,1\n1,up,go,up,2,1"), discount=0.5)


def test_the_listing_of_a_policy_with_memory_is_refused_in_any_letter_case(saved):
    with pytest.raises(sd.InputError, match="only lists a policy with memory"):
        sd.load(saved("State,Memory Of cost,Action\na,0,go"))


def test_a_column_of_rates_is_never_told_from_a_reward_by_a_guess(saved, tmp_path, capsys):
    (tmp_path / "policy.csv").write_text("state,action\nup,go\ndown,go")
    header, rows = "state,action,next_state,rate,cost\n", "up,go,down,1,5\ndown,go,up,2,0\n"

    def run(times, *more):
        files = map(str, (saved(header + rows * times), tmp_path / "policy.csv"))
        code = main(["evaluate", *files, "--discount", "0.5", "--start", "up", *more])
        return code, "".join(capsys.readouterr())

    assert "may be a model with rates, or a log" in run(1)[1]
    code, model = run(1, "--duration", "time")
    assert code == 0 and "time" in model and "rate " not in model
    assert "rate " in run(50)[1] and "rate " in run(1, "--objective-column", "rate")[1].replace('"rate"', "")
