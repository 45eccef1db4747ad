"""`learn`: a policy and a verdict from a simulator or a log."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from saddlepoint.problems.arrays import frozen
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.goal import Goal, GoalArguments
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.result import Result
from saddlepoint.sources.log.summary import LogSummary

METHODS = ("auto", "model-based", "fitted", "q-learning", "minimax-q")
_NO_START = "the model has no start, so the values are averages over the states that have not ended."


def learn(
    source: Any,
    *,
    discount: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    confidence: float = 0.95,
    method: Any = "auto",
    objectives: Sequence[str] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    resume: Any = None,
    n_jobs: int = 1,
    scheduler: Any = None,
    actions: Any = None,
    episode_limit: int | None = None,
    start: Any = None,
    regressor: Any = None,
    step_size: Any = None,
    exploration: float | None = None,
    **goal: Unpack[GoalArguments],
) -> Result:
    """Learn a policy that meets the targets, and say at `confidence` whether it does.

    `source` is a Gymnasium environment or a function that makes one, an `MDP` that is used only as a
    simulator, or a `Log`. The goal is stated as for `solve`. A simulator is run for at most `steps` steps
    (500,000 by default), checking included, on `n_jobs` processes or the Dask cluster of `scheduler`.

    `objectives` names the entries of a vector reward, and `ranges` says what one step can pay of each.
    `actions` is the grid for a continuous action space. Totals run to `episode_limit` steps, if given.
    `resume` is an earlier result, its experience or its file. `start` is for logs, `regressor` for the
    fitted method, and `step_size` and `exploration` for "q-learning" and "minimax-q". `method` may also be
    a learner of your own.
    """
    asked, source = Goal.parse(goal), opened(source)
    if isinstance(resume, str | os.PathLike):
        from saddlepoint.formats.saved.saving import load

        resume = load(resume)
    if isinstance(resume, Result):
        discount = resume.discount if discount is None else discount
        if (resume := resume.experience) is None:
            raise InputError("That result holds no experience to resume from.")
    learner = None if isinstance(method, str) else method
    if learner is None and method not in METHODS:
        raise unknown("method", method, METHODS)
    if method == "auto" and resume is not None:
        method = {"Experience": "model-based", "QTables": getattr(resume, "method", None)}.get(
            type(resume).__name__, "fitted"
        )
    if learner is not None or (method == "auto" and regressor is not None):
        method = "fitted"
    if method not in ("q-learning", "minimax-q"):
        refuse(f"the method {quoted(method)}", step_size=step_size, exploration=exploration)
    if method != "fitted":
        refuse(f"the method {quoted(method)}", regressor=regressor)
    terms: Any = {
        "discount": discount,
        "seed": seed,
        "confidence": confidence,
        "ranges": ranges,
        "episode_limit": episode_limit,
    }
    if isinstance(source, LogSummary):
        refuse(
            "a log",
            resume=resume,
            objectives=objectives,
            actions=actions,
            scheduler=scheduler,
            learner=learner,
        )
        return _from_log(source, asked, method, regressor, terms | {"start": start})
    refuse("a simulator, which draws its own", start=start)
    terms |= {
        "steps": steps,
        "objectives": objectives,
        "actions": actions,
        "n_jobs": n_jobs,
        "scheduler": scheduler,
    }

    from saddlepoint.sources.simulator.sampler import open_simulator

    simulator, options = open_simulator(source, asked, terms), (regressor, learner, step_size, exploration)
    asked = asked.complete(simulator.objectives)
    if isinstance(simulator, MDP) and simulator.start is None and not asked.targets:
        live = ~simulator.terminal | simulator.terminal.all()
        everywhere = simulator.changed(start=frozen(live / live.sum()))
        result = _from_simulator(everywhere, asked, method, terms, resume, options)
        return replace(result, warnings=(*result.warnings, _NO_START))
    return _from_simulator(simulator, asked, method, terms, resume, options)


def _from_simulator(
    simulator: Any, asked: Goal, method: str, terms: Any, resume: Any, options: Any
) -> Result:
    regressor, learner, step_size, exploration = options
    continuous = getattr(simulator, "continuous", False)
    if method == "fitted" or (method == "auto" and continuous):
        from saddlepoint.sources.fitted.online import learn_fitted

        return learn_fitted(simulator, asked, terms, resume, regressor=regressor, learner=learner)
    if continuous:
        raise InputError(
            f"The observations are continuous, {quoted(simulator.observation_space)}, and the method "
            f'{quoted(method)} keeps a table of states. Use method="fitted", or round them to whole numbers.'
        )
    if method in ("q-learning", "minimax-q"):
        from saddlepoint.sources.simulator.q_learning import learn_temporal

        return learn_temporal(simulator, asked, terms, resume, method, step_size, exploration)
    from saddlepoint.sources.simulator.learner import learn_model_based

    return learn_model_based(simulator, asked, terms, resume)


def opened(source: Any) -> Any:
    """A table or its file is a log."""
    is_file = isinstance(source, os.PathLike) or (
        isinstance(source, str) and Path(source).suffix[1:].isalpha()
    )
    if is_file or type(source).__name__ in ("DataFrame", "LazyFrame"):
        from saddlepoint.formats.logs.reading import read_log

        return read_log(source)
    return source.removeprefix("gym:") if isinstance(source, str) else source


def refuse(where: str, **given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            raise InputError(f"{name} does not apply to {where}.")


def _from_log(log: LogSummary, goal: Goal, method: str, regressor: Any, terms: Any) -> Result:
    if method in ("q-learning", "minimax-q"):
        raise InputError(f"{method} needs a simulator. For a log, leave the method out.")
    if method == "fitted" or (method == "auto" and log.measured):
        from saddlepoint.sources.fitted.offline import learn_from_measurements

        refuse("a log of measured states", start=terms["start"], ranges=terms["ranges"])
        return learn_from_measurements(
            log, goal, discount=terms["discount"], seed=terms["seed"], regressor=regressor
        )
    from saddlepoint.sources.log.verdict import learn_from_log

    return learn_from_log(log, goal, **terms)
