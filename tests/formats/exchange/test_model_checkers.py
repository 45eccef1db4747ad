"""DRN and UMB, against published answers and against Storm itself."""

import gzip
import io
import json
import tarfile

import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.formats import opening

DRN = """// Two reward models, the first without a name.
@type: MDP
@value_type: rational
@parameters

@placeholders
$0 : 1/4
@reward_models
 time 
@nr_states
4
@nr_choices
6
@model
state 0 [0, 1] init
//[x=0]
	action go [2, 1/2]
		1 : $0
		2 : 3/4
	action go [0, 4]
		2 : 1
	action __NOLABEL__
		3 : 1
state 1 [0, 0] fail "in a ditch"
	action __NOLABEL__ [0, 0]
		1 : 1
state 2 [0, 7] done
	action __NOLABEL__ [0, 0]
		2 : 1
state 3 [0, 9]
	action on [0, 0]
		2 : 1
"""  # noqa: W291 (Storm ends each reward model's name with a space)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "a.drn").write_text(text)
        return sd.read(tmp_path / "a.drn", discount=1, **options)

    return read


@pytest.mark.parametrize(
    ("name", "label", "goal", "answer", "precision"),
    [
        ("two_dice.drn", "done", {"minimize": "coinflips"}, 22 / 3, 1e-6),
        ("two_dice.drn", "done", {"maximize": "coinflips"}, 22 / 3, 1e-6),
        ("leader4.umb", "elected", {"minimize": "rounds"}, 30 / 7, 1e-6),
        ("csma2-2.drn", "all_delivered", {"minimize": "time"}, 66.99932, 1e-5),
        ("csma2-2.drn", "all_delivered", {"maximize": "time"}, 70.66576, 1e-5),
        ("csma2-2.umb", "all_delivered", {"minimize": "time"}, 66.99932, 1e-5),
        ("csma2-2.umb", "all_delivered", {"maximize": "time"}, 70.66576, 1e-5),
    ],
)
def test_storms_own_models_have_their_published_values(shared_data, name, label, goal, answer, precision):
    result = sd.solve(sd.read(shared_data / "storm" / name, discount=1, terminal=label), **goal)
    assert result.status == "met"
    assert result.values[next(iter(goal.values()))] == pytest.approx(answer, abs=precision)


def test_a_choice_pays_its_own_reward_and_its_states(read):
    model = read(DRN, terminal=["in a ditch", "done"])
    assert model.objectives == ("default", "time")
    assert sd.evaluate(model, {0: "go", 3: "on"}) == pytest.approx({"default": 2, "time": 1.5})
    assert sd.evaluate(model, {0: "go#2", 3: "on"}) == pytest.approx({"default": 0, "time": 5})
    assert sd.evaluate(model, {0: "2", 3: "on"}) == pytest.approx({"default": 0, "time": 10})


def test_a_terminal_label_is_an_objective_that_pays_on_arrival(read):
    result = sd.solve(read(DRN, terminal=["fail", "done"]), minimize="time", at_most={"fail": 0.01})
    assert result.values["time"] == pytest.approx(0.04 * 1.5 + 0.96 * 5)


def test_several_initial_states_are_no_start(read):
    assert read(DRN.replace("[0, 9]", "[0, 9] init")).start is None


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        *(
            (": MDP", f": {kind}", f"of type {kind}")
            for kind in ("DTMC", "CTMC", "POMDP", "Markov Automaton")
        ),
        ("@parameters\n", "@parameters\np q", "of type parametric MDP"),
        ("rational", "complex", "of type complex MDP"),
        ("@nr_states\n4", "@nr_states\n4000000000000", "past the limit"),
        ("@nr_states\n4", "@nr_states\n99000000", "@nr_states is 99,000,000, but 4 are listed"),
        ("2 : 3/4", "2 : 1/2", "lines 18-19: .* sum to 0.75"),
        ("2 : 3/4", "9 : 3/4", "line 19: there is no state 9"),
        ("2 : 3/4", "2 : p", "line 19: .* finite number"),
        ("2 : 3/4", "2 -> 3/4", "line 19: .* is not a state, action or successor"),
        ("[0, 4]", "[4]", "line 20: .* must have 2 rewards"),
        ("[0, 9]", "[0, 9", "line 30: .* cannot be read"),
        ("state 3", "state 5", "line 30: .* out of order"),
        ("\t\t3 : 1\n", "", "an action of state 0 has no successors"),
        ("@model", "", "not a DRN file"),
    ],
)
def test_a_bad_drn_file_is_refused_by_name_or_line(read, old, new, message):
    with pytest.raises(sd.InputError, match=message):
        read(DRN.replace(old, new))


def repacked(path, change):
    with tarfile.open(path) as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive}
    index = json.loads(files["index.json"])
    change(index, files)
    files["index.json"] = json.dumps(index).encode()
    with tarfile.open(path, "w:xz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ({"#players": 0}, "of type DTMC"),
        ({"#players": 0, "time": "stochastic"}, "of type CTMC"),
        ({"time": "urgent-stochastic"}, "of type Markov automaton"),
        ({"#players": 2, "player-names": ["a", "b"]}, "of type stochastic game"),
        ({"#observations": 2, "observations-apply-to": "states"}, "of type POMDP"),
        ({"branch-probability-type": {"type": "double-interval", "size": 128}}, "the index says"),
        ({"#states": 10**12}, "past the limit"),
        ({"#states": 10**8, "#choices": 10**9, "#branches": 10**9}, "the index says 1,000,000,000"),
    ],
)
def test_a_bad_umb_file_is_refused(tmp_path, system, message):
    sd.write(sd.example("coin-flip"), tmp_path / "a.umb")
    path = repacked(tmp_path / "a.umb", lambda index, _: index["transition-system"].update(system))
    with pytest.raises(sd.InputError, match=message):
        sd.read(path, discount=0.9)


def test_a_umb_file_may_hold_fractions_and_rewards_on_branches(tmp_path):
    def change(index, files):
        del index["model-data"]
        index["transition-system"]["branch-probability-type"] = {"type": "rational", "size": 128}
        files["branch-to-probability.bin"] = np.array([1, 3, 2, 3, 1, 1], "<i8").tobytes()
        index["annotations"]["rewards"]["a0"]["applies-to"] += ["branches", "states"]
        files["annotations/rewards/a0/states/values.bin"] = np.array([10, 0], "<f8").tobytes()
        files["annotations/rewards/a0/branches/values.bin"] = np.array([3, 6, 0], "<f8").tobytes()

    sd.write(sd.MDP([[[0.5, 0.5]], [[0, 1]]], [[1], [0]], discount=1, start=0), tmp_path / "a.umb")
    model = sd.read(repacked(tmp_path / "a.umb", change), discount=1, terminal=1)
    assert model.pairs.rewards.tolist() == [[10 + 1 + 3 / 3 + 6 * 2 / 3, 0]]


def test_an_archive_past_the_unpacked_limit_is_refused(tmp_path, monkeypatch):
    sd.write(sd.example("coin-flip"), tmp_path / "a.umb")
    monkeypatch.setattr(opening, "UNPACKED_BYTES", 100)
    with pytest.raises(sd.InputError, match=r"unpacks to .* past the limit of 100"):
        sd.read(tmp_path / "a.umb", discount=0.9)


def test_umbi_reads_what_we_write(tmp_path):
    from umbi.umb import read

    sd.write(sd.example("coin-flip"), tmp_path / "a.umb")
    assert read(tmp_path / "a.umb").branch_to_probability[:3] == [0.5, 0.5, 1]


@pytest.mark.parametrize("start", [0, {0: 0.3, 1: 0.7}])
@pytest.mark.parametrize("suffix", ["drn", "umb"])
def test_storm_reads_what_we_write_and_agrees(tmp_path, suffix, start):
    stormpy = pytest.importorskip("stormpy")
    rng = np.random.default_rng(1)
    rewards = {"cost": rng.random((12, 3, 12)), "late orders": rng.random((12, 3))}
    for paid in rewards.values():
        paid[-2:] = 0
    names = [*"abcdefghij", "fail", "done"]
    start = "a" if start == 0 else {names[state]: share for state, share in start.items()}
    transitions = rng.dirichlet(np.ones(12), (12, 3))
    model = sd.MDP(transitions, rewards, discount=1, start=start, terminal=names[-2:], state_names=names)
    path = tmp_path / f"a.{suffix}"
    sd.write(model, path)
    built = (
        stormpy.build_model_from_drn[float](path) if suffix == "drn" else stormpy.build_model_from_umb(path)
    )
    for query, goal in {
        'R{"cost"}min=? [F "terminal"]': {"minimize": "cost"},
        'R{"late_orders"}max=? [F "terminal"]': {"maximize": "late orders"},
        'Pmin=? [F "fail"]': {"minimize": "fail"},
    }.items():
        theirs = stormpy.model_checking(built, stormpy.parse_property(query))[built.initial_states[0]]
        assert sd.solve(model, **goal).values[next(iter(goal.values()))] == pytest.approx(
            float(theirs), rel=1e-5
        )


def test_action_names_that_are_digits_stay_names(read):
    text = DRN.replace("go [2", "7 [2").replace("go [0", "0 [0").replace("action on", "action 7")
    model = read(text, terminal=["fail", "done"])
    assert sd.evaluate(model, {0: 7, 3: 7})["time"] == 1.5
    assert sd.evaluate(model, {0: 0, 3: 7})["time"] == 5


@pytest.mark.parametrize(("listed", "names"), [("time  ", ("time", "default")), (" a  b", ("a", "b"))])
def test_the_reward_model_without_a_name_may_stand_anywhere(read, listed, names):
    assert read(DRN.replace(" time \n", f"{listed}\n"), terminal="done").objectives == names


def test_a_packed_drn_file_is_read(tmp_path):
    packed, path = gzip.compress(DRN.replace("\n", "\r\n").encode()), tmp_path / "a.drn.gz"
    path.write_bytes(packed)
    assert sd.read(path, discount=0.5).pairs.rewards[1, 0] == 1.5
    path.write_bytes(packed[:-20])
    with pytest.raises(sd.InputError, match="Cannot read"):
        sd.read(path, discount=0.5)


@pytest.mark.parametrize("name", ["a.prism", "a.jani"])
def test_a_model_checkers_program_is_told_to_be_exported(tmp_path, name):
    (tmp_path / name).write_text("mdp")
    with pytest.raises(sd.InputError, match=f"UMB.*storm --{name[2:]} {name}"):
        sd.read(tmp_path / name)


def test_a_umb_file_may_leave_out_default_sizes_and_files_of_zeros(tmp_path):
    def change(index, files):
        del index["transition-system"]["branch-probability-type"]["size"]
        del index["annotations"]["rewards"]["a0"]["type"]["size"]
        for name in [name for name, content in files.items() if not any(content)]:
            del files[name]
        assert "branch-to-target.bin" not in files

    model = sd.MDP([[[1]]], {"gain": [3], "cost": [0]}, discount=0.5, start=0, groups={"never": []})
    sd.write(model, tmp_path / "a.umb")
    again = sd.read(repacked(tmp_path / "a.umb", change), discount=0.5)
    assert sd.solve(again, maximize="gain").values == {"gain": 6, "cost": 0}


@pytest.mark.parametrize("suffix", ["drn", "umb"])
def test_storm_can_ask_for_every_written_name(tmp_path, suffix):
    stormpy, path = pytest.importorskip("stormpy"), tmp_path / f"a.{suffix}"
    rewards = {"on-time": [1, 0], "2nd": [2, 0], "on_time": [3, 0]}
    options = {"terminal": [1], "groups": {"1st stop": [1]}, "final_rewards": {"2nd": [0, 10]}}
    sd.write(sd.MDP([[[0.5, 0.5]], [[0, 1]]], rewards, discount=1, start=0, **options), path)
    built = (
        stormpy.build_model_from_drn[float](path) if suffix == "drn" else stormpy.build_model_from_umb(path)
    )
    for name, total in {"on_time_": 2, "_2nd": 14, "on_time": 6}.items():
        query = stormpy.parse_property(f'R{{"{name}"}}min=? [F "_1st_stop"]')
        assert float(stormpy.model_checking(built, query)[0]) == pytest.approx(total, rel=1e-5)
    again = sd.read(path, discount=1)
    assert again.objectives == tuple(rewards) and again.groups["1st stop"].tolist() == [1]


def test_a_umb_file_whose_checksum_is_wrong_is_refused(tmp_path):
    sd.write(sd.example("coin-flip"), path := tmp_path / "a.umb")
    packed = bytearray(path.read_bytes())
    packed[-8] ^= 1
    path.write_bytes(packed)
    with pytest.raises(sd.InputError, match="as UMB: CRC check failed"):
        sd.read(path, discount=0.9)
