import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.runtime import threads


def best_first(second):
    return sd.solve(sd.example("head-start"), maximize="first", at_least={"second": second}).values["first"]


def work_on_the_pool():
    assert sum(threads.over_ranges(lambda first, last: last - first, 10, 10**9)) == 10
    assert best_first(0.9) == pytest.approx(1.1)


def test_several_threads_solve_side_by_side():
    seconds = np.linspace(0.1, 0.9, 16)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(best_first, seconds)) == pytest.approx(2 - seconds)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_solves_after_its_parent_has_used_threads(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 2)
    work_on_the_pool()
    child = multiprocessing.get_context("fork").Process(target=work_on_the_pool, daemon=True)
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    # Files stand where the cache folders would go, which stops even a superuser.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "installed.py").write_text(
        "from saddlepoint.runtime.compiling import kernel\nprint(kernel(lambda x: x + 1)(1))\n"
    )
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "home"))
    command = [sys.executable, tmp_path / "installed.py"]
    assert subprocess.check_output(command, env=os.environ | places, text=True) == "2\n"
