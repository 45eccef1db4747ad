import sys
from types import SimpleNamespace

import pytest

import saddlepoint as sd
from saddlepoint.report import progress_bar
from saddlepoint.runtime.progress import report


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress_bar, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_a_redirected_stream_gets_a_line_now_and_then(clock, capsys):
    with sd.show_progress():
        for clock.now in range(12):
            report("sweeping", clock.now, 20)
    report("after the block")
    assert capsys.readouterr() == ("", "sweeping (25%)\nsweeping (50%)\n")


def test_a_terminal_gets_a_bar_in_which_names_stay_text(clock, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with sd.show_progress():
        report("too quick to show")
        clock.now = 1
        report("[red]cost\a", 1, 2)
    out, error = capsys.readouterr()
    assert (out, "[red]cost " in error, "too quick" in error) == ("", True, False)
