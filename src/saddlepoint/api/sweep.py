"""`sweep`: one goal for each number of one target, every answer starting from the policies of the last."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from saddlepoint.api.solve import solve
from saddlepoint.problems.errors import InputError, finite_number, quoted
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.step_targets import each_step
from saddlepoint.results.result import Result
from saddlepoint.results.sweep import Sweep
from saddlepoint.runtime.progress import listening, report


def sweep(
    model: MDP | Fleet,
    *,
    tol: float = 1e-6,
    time_limit: float | None = None,
    warm_start: Any = None,
    **goal: Any,
) -> Sweep:
    """Solve for each number of the one target that is given several, as in `at_least={"volume": [30, 40]}`.

    The other arguments are those of `solve`, and `time_limit` is for each number.
    """
    swept = [
        (name, kind)
        for kind in ("at_least", "at_most", "capacity")
        if isinstance(goal.get(kind), Mapping)
        for name, given in goal[kind].items()
        if isinstance(given, Iterable) and not isinstance(given, str) and getattr(given, "ndim", None) != 0
    ]
    if len(swept) > 1:  # The others may have a number for each step.
        swept = [each for each in swept if not each_step(each[0])] or [
            (name, kind)
            for name, kind in swept
            if np.size(goal[kind][name]) != getattr(model, "horizon", None)
        ]
    if len(swept) != 1:
        raise InputError(
            f"A sweep needs exactly one target with several numbers, not {len(swept)}: "
            'for example at_least={"volume": [30, 35, 40]}.'
        )
    [(name, kind)] = swept
    numbers = [finite_number(each, f"Each number of the target {quoted(name)}") for each in goal[kind][name]]
    if not numbers:
        raise InputError(f"The target {quoted(name)} has no numbers to sweep.")
    results: list[Result] = []
    for number in numbers:
        report(f"sweep: {name} {number:.7g}", len(results), len(numbers))
        own: dict[str, Any] = goal | {kind: {**goal[kind], name: number}}
        with listening(None):
            warm_start = solve(model, tol=tol, time_limit=time_limit, warm_start=warm_start, **own)
        results.append(warm_start)
    return Sweep((name, kind), tuple(results))  # type: ignore[arg-type]
