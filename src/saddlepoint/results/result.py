"""A policy, its values and the verdict on them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from types import FunctionType
from typing import Any, Generic, TypeVar

from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.combinations import interval, is_combination, measure, parts_of, underlying
from saddlepoint.problems.criterion import Criterion, UnderCriterion
from saddlepoint.problems.errors import NoPolicyError
from saddlepoint.problems.goal import Goal, TargetKey
from saddlepoint.problems.quantities import is_risk
from saddlepoint.problems.step_targets import by_step, each_step
from saddlepoint.results.cases import Cases
from saddlepoint.results.displayed import Displayed, description_of
from saddlepoint.results.form import FormEvidence

Field = TypeVar("Field")


class Status(StrEnum):
    MET = "met"
    INFEASIBLE = "infeasible"
    UNDECIDED = "undecided"


@dataclass(frozen=True, eq=False)
class Certificate:
    """Weights and a value function that bound every policy.

    Take the reward `objective (negated if minimised) + sum of weight * target's objective (negated if at
    most)`, leaving out the objective if the verdict is "infeasible". No policy earns more of that reward,
    in total, than `values` and their Bellman residual allow.
    """

    weights: dict[TargetKey, float]  # none is negative
    values: Floats  # (S,); (T, S) under a horizon; for averages (2, S), a gain and a bias
    # At discount 1: (S,) 0 where the episode can be ended for sure, and elsewhere a rank from 1. Each
    # action of a ranked state may lead to a lower rank, or can only lead to its own.
    ranks: Indices | None = None
    # If the targets hold only where a ratio divides by 0: what it divides by. That then takes the
    # objective's place in the reward, and the bound on it is 0.
    denominator: str | None = None


class Values(dict[str, float]):
    """Values by objective. Any sum or ratio of them can be looked up too.

    Where they are sampled, `intervals` hold together at `confidence`.
    """

    intervals: dict[str, tuple[float, float]] | None = None
    errors: dict[str, float] | None = None  # standard errors, which promise nothing about what was not seen
    confidence: float | None = None
    assumptions: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    chance: float | None = None  # from counts: the share of the posterior in which the targets hold
    behaviour: dict[str, float] | None = None  # from a log: the estimated values of what was done
    goal: Goal | None = None  # if `evaluate` was given one
    met: dict[TargetKey, bool | None] | None = None  # by target; None where its interval leaves that open

    @property
    def status(self) -> str | None:
        """Of the targets together: "met", "missed" or "undecided"."""
        if self.met is None:
            return None
        return "missed" if False in self.met.values() else "undecided" if None in self.met.values() else "met"

    def __str__(self) -> str:
        return description_of(self).text() if self.met else repr(self)

    def __missing__(self, name: str) -> Any:
        if each_step(name) and (series := by_step(self, name)) is not None:
            return series
        if not isinstance(name, str) or not is_combination(name, list(self)):
            raise KeyError(name)
        return measure(name, self)

    def __contains__(self, name: object) -> bool:
        is_ratio = isinstance(name, str) and "/" in name and is_combination(name, list(self))
        return (
            is_ratio
            or (bool(each_step(name)) and by_step(self, name) is not None)
            or super().__contains__(name)
        )

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def including(self, quantities: Iterable[str]) -> "Values":
        """With a key for each sum and ratio in `quantities`, as it is written."""
        names = list(self)
        new = [text for text in quantities if parts_of(text, names) not in [(name, None) for name in names]]
        values = Values(self | {text: measure(text, self) for text in new})
        vars(values).update(vars(self))
        if (own := self.intervals) is not None:
            values.intervals = own | {text: interval(text, own) for text in new}
        if (logged := self.behaviour) is not None:
            values.behaviour = logged | {text: measure(text, logged) for text in new}
        return values


class Prices(dict[TargetKey, float]):
    """By target. `("spend each step", "at_most")` gives an array, with 0 where there is no limit."""

    steps: int | None = None

    def __missing__(self, key: TargetKey) -> Any:
        name, kind = key if isinstance(key, tuple) and len(key) == 2 else (None, None)
        series = by_step(
            {own: price for (own, side), price in self.items() if side == kind}, name, self.steps
        )
        if series is None:
            raise KeyError(key)
        return series


@dataclass(frozen=True, eq=False)
class CurvePoint:
    """The values of the best policy after some number of steps."""

    steps: int
    values: dict[str, float]
    intervals: dict[str, tuple[float, float]] | None = None


_DEFERRED = ("closest", "state_values", "q_values", "certificate")


class _Deferred(Generic[Field]):
    """A field that may be given as a plain function, which is called when the field is first read."""

    def __init__(self, required: bool = False) -> None:
        self.required = required  # Otherwise its default is None.

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, result: Any, owner: type) -> Field:
        if result is None and self.required:
            raise AttributeError(self.name)
        own: Any = None if result is None else vars(result)[self.name]
        if isinstance(own, FunctionType):
            own = vars(result)[self.name] = own()
        return own

    def __set__(self, result: Any, value: Field | Callable[[], Field]) -> None:
        vars(result)[self.name] = value


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(UnderCriterion, Displayed):
    """What `solve` and `learn` return. Numbers are in the user's units; print it to read the verdict."""

    status: Status
    goal: Goal
    closest: _Deferred[Policy] = _Deferred(required=True)  # the best policy found, whatever the status
    values: dict[str, float]  # by objective, for `closest`; empty if the model has no start
    intervals: dict[str, tuple[float, float]] | None = None
    errors: dict[str, float] | None = None  # standard errors of sampled values
    state_values: _Deferred[Floats | None] = _Deferred()  # (S,) the objective's value under `closest`
    q_values: _Deferred[Floats | None] = (
        _Deferred()
    )  # (S, A) the worst infinity where an action is not available
    margin: float | None = None  # the smallest slack, as a share of the target's size
    gap: float | None = None  # how far the objective may be from its best, as a share of its size
    prices: dict[TargetKey, float] = field(default_factory=dict)
    conflict: tuple[TargetKey, ...] = ()
    relaxed: dict[str, dict[str, float]] | None = None
    certificate: _Deferred[Certificate | None] = _Deferred()
    form: FormEvidence | None = None  # where one was asked for
    reason: str | None = None  # why it is undecided, and what would settle it
    steps: int = 0  # simulator steps or log rows used
    resumed: bool = False  # it also rests on the steps of earlier runs
    assumed: tuple[str, ...] = ()  # what the user has vouched for
    assumptions: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    method: str = "exact"
    criterion: Criterion
    tol: float | None = None  # of an exact verdict
    confidence: float | None = None  # of a sampled verdict
    behaviour: dict[str, float] | None = None  # from a log: the values of what was done
    curve: tuple[CurvePoint, ...] = ()
    model_options: dict[str, tuple[str, ...]] | None = None  # the command's --start and the like, as typed
    experience: Any = None  # what `learn(resume=result)` continues from
    cases: Cases | None = None  # under uncertainty: the worst cases, and the one that bounds all policies
    found: Any = None  # the policies that `solve(warm_start=result)` starts from; never saved

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", Values(self.values))
        object.__setattr__(self, "prices", prices := Prices(self.prices))
        prices.steps = self.horizon

    @property
    def objectives(self) -> list[str]:
        """The keys of `values`, without the sums and ratios that the goal added."""
        kept, asked = underlying(self.values), self.goal.quantities
        return [name for name in self.values if name in kept or not (name in asked or " " in name)]

    @property
    def rewards(self) -> list[str]:
        """The `objectives` that a step pays, which leaves out the goal's chances and CVaRs."""
        return [name for name in self.objectives if not (name in self.goal.quantities and is_risk(name))]

    def with_quantities(self) -> "Result":
        """With what the goal has `listed` in `values`, and in what goes with them."""
        if self.values.keys() >= set(self.goal.quantities):
            return self
        values = Values(self.values)
        values.intervals, values.behaviour = self.intervals, self.behaviour
        values = values.including(self.goal.listed(list(values)))
        if len(values) == len(self.values):
            return self
        return self.changed(values=values, intervals=values.intervals, behaviour=values.behaviour)

    def changed(self, **fields: Any) -> "Result":
        """With other fields. Unlike `replace`, this does not work out those that nobody has read."""
        return replace(self, **{name: vars(self)[name] for name in _DEFERRED} | fields)

    @property
    def policy(self) -> Policy:
        """The policy that meets the targets. Raises unless the status is "met"."""
        if self.status == Status.MET:
            return self.closest
        advice = (
            "No policy meets these targets: see result.conflict, and result.relaxed for targets that hold."
            if self.status == Status.INFEASIBLE
            else f"The targets are undecided. {self.reason}"
        )
        raise NoPolicyError(f"{advice} The best policy found is result.closest.")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {name: getattr(self, name) for name in _DEFERRED}
