"""The three applications

Each is solved for its own goal by one `saddlepoint solve example:...` command, timed from start to exit
with the kernels already compiled. That includes building the model. A run is cut off after 25 seconds.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import saddlepoint as sd
from benchmarks.measure import Figure, seconds, timed
from saddlepoint.examples.catalogue import parse_example

LARGE = {
    "factory": "stock=950,backlog=49,wear=99",
    "radio": "users=446",
    "advertising": "budget=499,audience=99",
}
GOAL, CUT_OFF = 10, 25


def _solve(source: str, limit: float | None = CUT_OFF) -> str:
    """The verdict's first word."""
    command = [str(Path(sys.executable).with_name("saddlepoint")), "solve", f"example:{source}"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return "cut off"
    return {0: "met", 3: "infeasible", 4: "undecided"}.get(done.returncode, "failed")


def run() -> Iterator[Figure]:
    for name, large in LARGE.items():
        _solve(name, None)
        for source in (name, f"{name},{large}"):
            took, verdict = timed(lambda source=source: _solve(source))
            states = len(sd.example(name, **parse_example(source)[1]).states)
            reached = verdict == "met" and took < GOAL
            yield Figure(
                f"{name}, {states:,} states", seconds(took), "", verdict, f"met in {GOAL} s", reached
            )
