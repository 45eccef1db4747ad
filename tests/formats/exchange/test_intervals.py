import pytest

import saddlepoint as sd
from benchmarks.uncertain_problems import interval_drn


@pytest.mark.parametrize("suffix", ["drn", "umb"])
def test_an_interval_model_that_storm_exports_has_storms_worst_case(suffix, tmp_path):
    stormpy = pytest.importorskip("stormpy")
    interval_drn(tmp_path / "given.drn", 5, seed=0)
    theirs, path = (
        stormpy.build_model_from_drn[stormpy.Interval](tmp_path / "given.drn"),
        tmp_path / f"a.{suffix}",
    )
    getattr(stormpy.io, f"export_to_{suffix}")(theirs, path)
    query, robust = stormpy.parse_property('Pmax=? [F "goal"]'), stormpy.UncertaintyResolutionMode.ROBUST
    expected = stormpy.model_checking(theirs, query, uncertainty_resolution_mode=robust).get_value(0)
    model = sd.read(path, discount=1, terminal=["goal", "sink"])
    result = sd.solve(model, maximize="goal")
    assert result.values["goal"] == pytest.approx(expected, abs=1e-4)
    assert sd.verify(model, result)
