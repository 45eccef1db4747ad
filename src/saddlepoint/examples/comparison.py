"""Sets a goal's best policy beside rules of thumb, and beside policies for fixed reward weights."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from saddlepoint.api.evaluate import evaluate
from saddlepoint.api.solve import solve
from saddlepoint.problems.goal import objective_named
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.wording import number
from saddlepoint.report.text.markup import text_table
from saddlepoint.results.result import Result

Candidates = Iterable[tuple[str, Any]]  # descriptions, each with a policy in a form that `evaluate` takes


@dataclass(frozen=True)
class Entry:
    """The best of some candidates: by the objective if any meets the targets, and else the nearest."""

    description: str
    figures: list[float]  # the objective, then what each target limits
    margin: float
    tried: int = 1
    meeting: int = 1


def fixed_weights(model: MDP, weights: Mapping[str, Sequence[float]]) -> Iterator[tuple[str, Any]]:
    """The best policy for one weighted reward, for each combination of `weights` by objective."""
    rows = model.pairs.rewards[
        [model.objectives.index(objective_named(each, model.objectives)) for each in weights]
    ]
    for chosen in product(*weights.values()):
        pairs = replace(model.pairs, rewards=np.array([chosen]) @ rows, outcome_rewards=None)
        terms = (f"{weight:g} {name}" for weight, name in zip(chosen, weights, strict=True) if weight)
        yield (
            " + ".join(terms).replace("+ -", "- "),
            solve(model.changed(pairs=pairs, objectives=("reward",))).closest,
        )


def best_of(model: MDP, result: Result, candidates: Candidates) -> Entry:
    """Judges candidates by the goal of `result`, which needs an objective, and by its tolerance."""
    goal, entries = result.goal, []
    for description, policy in candidates:
        values = evaluate(model, policy, per_step=goal.per_step)
        figures = [target.measure(values) for target in goal.targets]
        slacks = [
            target.sign * (figure - target.number) / (abs(target.number) or 1)
            for target, figure in zip(goal.targets, figures, strict=True)
        ]
        margin = float(np.nan_to_num(slacks, nan=-np.inf).min(initial=np.inf))
        entries.append(Entry(description, [values[str(goal.objective)], *figures], margin))
    meeting = [entry for entry in entries if entry.margin >= -(result.tol or 0)]
    best = (
        (max if goal.maximize else min)(meeting, key=lambda entry: entry.figures[0])
        if meeting
        else max(entries, key=lambda entry: entry.margin)
    )
    return replace(best, tried=len(entries), meeting=len(meeting))


def compare(model: MDP, result: Result, *rivals: Candidates) -> str:
    """A table with a row for `result`, and one for the best of each set of rivals."""
    rows = [
        [
            "policy",
            str(result.goal.objective),
            *(each.name for each in result.goal.targets),
            "meet the targets",
        ]
    ]
    for candidates in ([("solve", result.closest)], *rivals):
        best = best_of(model, result, candidates)
        figures = (number(figure, 4) for figure in best.figures)
        rows.append([best.description, *figures, f"{best.meeting} of {best.tried}"])
    return "\n".join(text_table(rows))
