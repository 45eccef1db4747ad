"""`learn`: a policy and a verdict from a simulator or a log."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from saddlepoint.api.opening import opened, refuse
from saddlepoint.api.policies import loaded
from saddlepoint.problems.arrays import frozen
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.goal import Goal, GoalArguments
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import is_risk
from saddlepoint.results.chances import with_chances_clipped
from saddlepoint.results.result import Result
from saddlepoint.sources.log.summary import LogSummary
from saddlepoint.sources.simulator.experience import Experience
from saddlepoint.td.q_tables import QTables

if TYPE_CHECKING:
    from saddlepoint.forms.kinds import Form
    from saddlepoint.sources.simulator.source import SimulatorSource

METHODS = ("auto", "model-based", "fitted", "q-learning", "minimax-q")
_NO_FORM = (
    "A policy of a given form is learned on a table of states, by the default method. Leave the method out, "
    "and round any measured states to whole numbers. To judge one rule on them as they are, use evaluate."
)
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
    total_ranges: Mapping[str, tuple[float, float]] | None = None,
    assume: Iterable[str] | None = None,
    resume: Any = None,
    n_jobs: int = 1,
    scheduler: Any = None,
    actions: Any = None,
    episode_limit: int | None = None,
    start: Any = None,
    regressor: Any = None,
    step_size: Any = None,
    exploration: float | None = None,
    form: "Form | None" = None,
    **goal: Unpack[GoalArguments],
) -> Result:
    """Learn a policy that meets the targets, and say at `confidence` whether it does.

    `source` is a Gymnasium environment or a function that makes one, an `MDP` that is used only as a
    simulator, or a `Log`. The goal is stated as for `solve`. A simulator is run for at most `steps` steps
    (500,000 by default), checking included, on `n_jobs` processes or the Dask cluster of `scheduler`.

    `objectives` names the entries of a vector reward. `ranges` says what one step can pay of each, and
    `total_ranges` an episode; a verdict needs them. `assume` lists "observed-ranges", "markov" and,
    for a log, "exact-propensities".
    `actions` is the grid for a continuous action space. Totals run to `episode_limit` steps, if given.
    `resume` is an earlier result, its experience or its file. `start` is for logs, `regressor` for the
    fitted method, and `step_size` and `exploration` for "q-learning" and "minimax-q". `method` may also be
    a learner of your own. `form` is as for `solve`, and needs states that can be listed.
    """
    asked, source, resume = Goal.parse(goal), opened(source), loaded(resume)
    before = resume if isinstance(resume, Result) else None
    if isinstance(resume, Result):
        discount = resume.discount if discount is None else discount
        episode_limit = resume.horizon if episode_limit is None else episode_limit
        if (resume := resume.experience) is None:
            raise InputError("That result holds no experience to resume from.")
    learner = None if isinstance(method, str) else method
    if learner is None and method not in METHODS:
        raise unknown("method", method, METHODS)
    if method == "auto" and resume is not None:
        method = "model-based" if isinstance(resume, Experience) else "fitted"
        method = resume.method if isinstance(resume, QTables) else method
    if learner is not None or (method == "auto" and regressor is not None):
        method = "fitted"
    if method not in ("q-learning", "minimax-q"):
        refuse(f"the method {quoted(method)}", step_size=step_size, exploration=exploration)
    if method != "fitted":
        refuse(f"the method {quoted(method)}", regressor=regressor)
    if form is not None:
        from saddlepoint.forms.kinds import checked_form

        form = checked_form(form)
        if method not in ("auto", "model-based"):
            raise InputError(_NO_FORM)
    terms: Any = {
        "discount": discount,
        "seed": seed,
        "confidence": confidence,
        "ranges": ranges,
        "total_ranges": total_ranges,
        "assume": assume,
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
        from saddlepoint.api.logs import learn_from_log

        return learn_from_log(
            source, asked, method, regressor, terms | {"start": start}, form
        ).with_quantities()
    refuse("a simulator, which draws its own", start=start)
    terms |= {
        "steps": steps,
        "objectives": objectives,
        "actions": actions,
        "n_jobs": n_jobs,
        "scheduler": scheduler,
    }
    run = partial(
        _from_simulator,
        asked=asked,
        method=method,
        tuning=(step_size, exploration),
        regressor=regressor,
        learner=learner,
        form=form,
        resume=resume,
        before=before,
    )
    if any(is_risk(text, _own_names(source)) for text in asked.quantities):
        from saddlepoint.sources.risk.learning import learn_risks

        refuse(
            "a goal with a chance or a CVaR", resume=resume, regressor=regressor, learner=learner, form=form
        )
        if method == "fitted":
            raise InputError('A chance or a CVaR needs states that can be listed: leave out method="fitted".')
        return learn_risks(source, asked, terms, partial(run, resumable=False))
    return run(source, **terms)


def _from_simulator(
    source: Any,
    *,
    asked: Goal,
    method: str,
    tuning: tuple[Any, float | None],
    regressor: Any,
    learner: Any,
    form: "Form | None",
    resume: Any,
    before: Result | None,
    resumable: bool = True,
    **given: Any,
) -> Result:
    """`tuning` is the step size and the exploration. `before` is the result that held `resume`."""
    from saddlepoint.sources.simulator.resuming import in_earlier_order, resumed
    from saddlepoint.sources.simulator.sampler import open_simulator, sampling

    terms: Any = given

    simulator = open_simulator(source, asked, terms)
    asked, warnings = in_earlier_order(asked.complete(simulator.objectives), resume), []
    if isinstance(simulator, MDP) and simulator.start is None and not asked.targets:
        live = ~simulator.terminal | simulator.terminal.all()
        simulator, warnings = simulator.changed(start=frozen(live / live.sum())), [_NO_START]
    method = _method_for(simulator, method, resume)
    if form is not None and method != "model-based":
        raise InputError(_NO_FORM)
    earlier = resume if method == "model-based" else None
    with sampling(simulator, asked, terms, earlier, counting=method != "fitted") as sampler:
        if method == "fitted":
            from saddlepoint.sources.fitted.online import FittedSimulator

            learning: SimulatorSource[Any] = FittedSimulator(
                sampler, resume, regressor, learner, terms["actions"] is not None
            )
        elif form is not None:
            from saddlepoint.forms.simulated import FormedSimulator

            learning = FormedSimulator(sampler, form)
        elif method == "model-based":
            from saddlepoint.sources.simulator.model_based import ModelBased

            learning = ModelBased(sampler)
        else:
            from saddlepoint.sources.simulator.q_learning import TemporalDifference
            from saddlepoint.td.learner import Learner

            rule = Learner(method, 1, sampler.discount, *tuning)
            learning = TemporalDifference(sampler, asked, rule, resume)
        if not resumable:
            learning.continues, sampler.keepsake = False, lambda: None
        learning.announce(asked)
        result = resumed(asked, learning, resume, before)
    if isinstance(source, MDP) and isinstance(simulator, MDP):
        from saddlepoint.sources.simulator.final_steps import in_own_states

        result = with_chances_clipped(in_own_states(result, source, simulator), source, asked.per_step)
    result = replace(result, resumed=resume is not None).with_quantities()
    return result.changed(warnings=(*result.warnings, *warnings)) if warnings else result


def _own_names(source: Any) -> Sequence[str]:
    """The objectives that a source has before it is opened."""
    names = getattr(source, "objectives", ())
    return names if isinstance(names, tuple) else ()


def _method_for(simulator: Any, method: str, resume: Any) -> str:
    """What "auto" stands for. Refuses a method that does not suit the simulator, or `resume`."""
    continuous = not isinstance(simulator, MDP) and simulator.continuous
    if method == "auto":
        method = "fitted" if continuous else "model-based"
    if continuous and method != "fitted":
        raise InputError(
            f"The observations are continuous, {quoted(simulator.observation_space)}, and the method "
            f'{quoted(method)} keeps a table of states. Use method="fitted", or round them to whole numbers.'
        )
    if method == "model-based" and not isinstance(resume, Experience | None):
        raise InputError("resume must be a result or the experience of the same method, from a simulator.")
    return method
