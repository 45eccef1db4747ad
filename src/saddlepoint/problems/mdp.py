"""A known Markov decision process with several objectives."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, frozen, owners
from saddlepoint.problems.clock import TimedStates
from saddlepoint.problems.combinations import is_combination, mentioned, missing_sums, parts_of
from saddlepoint.problems.criterion import Criterion, UnderCriterion
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.input import timing
from saddlepoint.problems.input.final_rewards import final_table, without_time
from saddlepoint.problems.input.labelled import aligned_arrays
from saddlepoint.problems.input.layouts import dense_rows, outcome_rows, pair_rows
from saddlepoint.problems.input.rows import UncheckedPairs
from saddlepoint.problems.input.starts_and_ends import checked_groups, start_distribution, terminal_mask
from saddlepoint.problems.input.step_functions import Step, enumerate_states
from saddlepoint.problems.input.time_varying import from_timed_arrays, varies_with_time
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.pairs import Pairs
from saddlepoint.problems.places import place_mask
from saddlepoint.problems.quantities import place_timed

if TYPE_CHECKING:
    from saddlepoint.problems.uncertain.models import CountModel, IntervalModel, ScenarioModel


class ModelOptions(TypedDict, total=False):
    """What every constructor of an `MDP` takes besides the dynamics."""

    discount: float | None  # 0 to 1; at 1, values are totals until the episode ends
    start: Any  # a state, a dict of probabilities by state, or (S,) probabilities
    terminal: Any  # states, names of groups, or an (S,) mask: their rows are never taken
    final_rewards: Any  # by objective: (S,), a dict by state or a function of it, paid as the episode ends
    horizon: int | None  # values are totals over this many steps
    average: bool  # values are long-run averages
    duration: str | None  # the objective that is each step's length; averages and the discount are per unit
    rates: bool  # time is continuous: the probabilities are rates of events, and rewards are paid at events
    flow: Callable[[Any, Any], Any] | None  # with rates: a state's and action's rewards per unit of time
    state_names: Iterable[Any] | None
    action_names: Iterable[Any] | None
    groups: Mapping[str, Any] | None  # state numbers by label, as model checkers keep them


@dataclass(frozen=True, eq=False, init=False, repr=False)
class MDP(UnderCriterion):
    """A model that was validated once and never changes.

    `transitions` is (S, A, S), or (A, S, S) with `layout="ASS"`. `rewards` is (S, A), shaped like the
    transitions, or a dict of those by objective. A reward of -inf, or False in `available` (S, A),
    marks an action that a state does not offer. For the other arguments see `ModelOptions`.
    Under a horizon, each array may have one more axis first, for the step.

    `final` (J, S) is the value of being in a state when the episode is over, or None. `pairs` already pays it
    on arrival in a terminal state. So a total is that of `pairs`, plus `final[:, s]` if the episode starts
    in a terminal state s, plus `discount ** horizon * final[:, s]` if at the horizon it is in a state s that
    is not terminal. The value of a terminal state, as in `state_values`, is its `final`.
    """

    states: Labels
    actions: Labels
    objectives: tuple[str, ...]
    pairs: Pairs
    criterion: Criterion
    start: Floats | None
    groups: Mapping[str, np.ndarray]
    final: Floats | None = None
    counted: tuple[int, ...] | None = None  # the objectives that a goal names, and None for all
    discounts_final: bool = False  # `pairs` holds final rewards times the discount, so that cannot change
    duration: str | None = None  # the objective that is each step's length, if steps differ in length
    events: timing.Events | None = None  # with rates, where a step's length is exponential

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        *,
        layout: str = "SAS",
        available: Any = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        transitions, rewards, available = aligned_arrays([transitions, rewards, available], layout, options)
        if varies_with_time(transitions, rewards, layout, available, options.get("horizon")):
            vars(self).update(
                vars(from_timed_arrays(type(self), transitions, rewards, layout, available, options))
            )
        else:
            self._build(*dense_rows(transitions, rewards, layout, available), options)

    @classmethod
    def from_pairs(
        cls, states: Any, actions: Any, transitions: Any, rewards: Any, **options: Unpack[ModelOptions]
    ) -> Self:
        """From a row for each available pair: two (L,) integer arrays, a sparse (L, S), and rewards (L,)."""
        return cls.__new__(cls)._build(*pair_rows(states, actions, transitions, rewards), None, options)

    @classmethod
    def from_outcomes(
        cls,
        states: Any,
        actions: Any,
        next_states: Any,
        probabilities: Any,
        rewards: Any,
        *,
        place: Callable[[np.ndarray], str] | None = None,
        **options: Unpack[ModelOptions],
    ) -> Self:
        """From (N,) arrays with an entry for each outcome, in any order. States and actions are numbers.

        `place` turns positions in these arrays into the opening of an error, such as "plant.csv, row 3".
        """
        rows = outcome_rows(states, actions, next_states, probabilities, rewards, place)
        return cls.__new__(cls)._build(rows, None, None, options)

    @classmethod
    def from_function(cls, step: Step, *, actions: Any, **options: Unpack[ModelOptions]) -> Self:
        """From `step(state, action)`, which yields `(probability, next_state, rewards)`.

        The states are those reachable from `start`: a state, or a dict of probabilities by state.
        `actions` is a list or a function of the state; `terminal` a collection or a test of the state.
        Under a horizon, `step(state, action, t)` may depend on the time, counted from 0.
        With `rates=True` it yields `(rate, next_state, rewards)` for each event that can come next.
        """
        start = options.get("start")
        if start is None:
            raise InputError("A step function needs a start: a state, or a dict of probabilities by state.")
        if not isinstance(start, Mapping | Hashable):
            raise InputError(
                f"start must be a hashable state, such as a tuple, or a dict of probabilities by state, "
                f"not {quoted(start)}."
            )
        starts = start if isinstance(start, Mapping) else {start: 1.0}
        criterion = _criterion(options)
        found, rows = enumerate_states(
            step, starts, actions, options.get("terminal", ()), criterion.horizon, options.get("rates", False)
        )
        options["state_names"], options["action_names"] = found.labels()
        options["start"], options["terminal"] = found.starts, np.array(found.ended)
        if found.clock:
            options["discount"], options["horizon"], options["groups"] = (
                criterion.discount,
                None,
                found.groups,
            )
            if options.get("final_rewards") is not None:
                options["final_rewards"] = without_time(options["final_rewards"], found.states)
        model = cls.__new__(cls)._build(rows, len(found.states), None, options)
        return model.changed(criterion=replace(criterion, clocked=bool(found.clock)))

    @classmethod
    def from_dynamics(
        cls,
        step: Callable[..., Any],
        *,
        state: Mapping[str, Any],
        actions: Any,
        noise: Any = None,
        allowed: Callable[..., Any] | None = None,
        **options: Unpack[ModelOptions],
    ) -> Self:
        """From `step(state, action, noise)` on broadcasting arrays, which gives the next state and rewards.

        `state` lists the values of each named part, and the states are those reachable from `start`.
        `noise` is a discrete SciPy distribution, a dict of probabilities by value, or a function of the state
        and action that returns one. `allowed(state, action)` and `terminal(state)` work on arrays too.
        Under a horizon, `step`, `noise` and `allowed` may take the time `t` last.
        """
        from saddlepoint.problems.input.dynamics.building import build

        _known_options(options)
        for name in options.keys() & {"state_names", "action_names", "groups"}:
            raise InputError(f"from_dynamics takes no {name}: its states and actions are their own names.")
        criterion = _criterion(options)
        if options.get("rates"):
            raise InputError("from_dynamics takes a duration, but no rates. For those, use from_function.")
        built = build(
            step,
            state,
            actions,
            noise,
            allowed,
            options.get("start"),
            options.get("terminal"),
            criterion.horizon,
        )
        options["start"] = built.start
        if clocked := built.groups is not None:
            options["discount"], options["horizon"] = criterion.discount, None
            if options.get("final_rewards") is not None:
                options["final_rewards"] = without_time(options["final_rewards"], list(built.states))
        else:
            within_limit("states times steps in a horizon", len(built.states) * (criterion.horizon or 0))
        groups = {name: frozen(np.array(each)) for name, each in (built.groups or {}).items()}
        model = cls.__new__(cls)._assemble(
            built.pairs, built.objectives, built.states, built.actions, groups, options
        )
        return model.changed(criterion=replace(criterion, clocked=clocked))

    @staticmethod
    def from_intervals(low: Any, high: Any, rewards: Any, **options: Any) -> "IntervalModel":
        """From bounds (S, A, S) on each probability, which may lie anywhere in them at every step anew."""
        from saddlepoint.problems.uncertain import building

        return building.intervals(building.dense({"low": low, "high": high}, rewards, options), options)

    @staticmethod
    def from_scenarios(models: Any) -> "ScenarioModel":
        """From a list of models, or a dict by name. One is true throughout, and no policy sees which."""
        from saddlepoint.problems.uncertain import building

        return building.scenarios(models)

    @staticmethod
    def from_counts(
        counts: Any, rewards: Any = None, prior: float = 0.5, possible: Any = None, **options: Any
    ) -> "CountModel":
        """From how often each outcome (S, A, S) was seen, or from a `Log`, which has its own rewards.

        Each row has a Dirichlet posterior, with `prior` added to each outcome, or to each `possible` one.
        """
        from saddlepoint.problems.uncertain import building

        return building.from_counts(counts, rewards, prior, possible, options)

    def _build(
        self, rows: UncheckedPairs, n_states: int | None, n_actions: int | None, options: ModelOptions
    ) -> Self:
        _known_options(options)
        criterion = _criterion(options)
        states = _labels(options.get("state_names"), n_states, "state", rows.state, rows.successor)
        actions = _labels(options.get("action_names"), n_actions, "action", rows.action)
        within_limit("states times steps in a horizon", len(states) * (criterion.horizon or 0))
        groups = checked_groups(options.get("groups"), states)
        terminal = terminal_mask(options.get("terminal"), states, groups)
        pairs, objectives, events = timing.checked_pairs(rows, states, actions, terminal, options)
        return self._assemble(pairs, objectives, states, actions, groups, options, events)

    def _assemble(
        self,
        pairs: Pairs,
        objectives: tuple[str, ...],
        states: Labels,
        actions: Labels,
        groups: Mapping[str, np.ndarray],
        options: ModelOptions,
        events: timing.Events | None = None,
    ) -> Self:
        criterion, final, duration = _criterion(options), None, options.get("duration")
        if events is not None:
            duration = objectives[-1]
        elif duration is not None:
            duration = timing.checked_duration(duration, pairs, objectives, states, actions)
        if (given := options.get("final_rewards")) is not None:
            objectives, final = final_table(given, objectives, states, groups, pairs.terminal, criterion)
            if duration is None:
                pairs = pairs.paying(criterion.discount * final * pairs.terminal)
            else:
                pairs = timing.paying_final(
                    pairs, final, objectives.index(duration), criterion.discount, events
                )
        vars(self).update(
            final=None if final is None else frozen(final),
            discounts_final=final is not None,
            states=states,
            actions=actions,
            objectives=objectives,
            pairs=pairs,
            criterion=criterion,
            start=start_distribution(options.get("start"), states),
            groups=groups,
            duration=duration,
            events=events,
        )
        return self

    @property
    def terminal(self) -> Mask:
        """(S,) the states in which an episode has ended."""
        return self.pairs.terminal

    @property
    def needed_start(self) -> Floats:
        """(S,) the start distribution, for work that cannot be done without one."""
        if self.start is None:
            raise InputError(
                "This model has no start. Give `start`: a state, or a probability for each state."
            )
        return self.start

    def require_steps(self, what: str) -> None:
        """Refuse a model with durations for `what`, such as "A fleet", which counts steps and not time."""
        if self.duration is not None:
            raise InputError(
                f"{what} counts steps of equal length, but here {quoted(self.duration)} is each step's "
                "length. Use solve, sweep, frontier, evaluate or spread on totals, sums and ratios, or "
                "build the model in equal steps."
            )

    def require_start(self, what: str) -> None:
        if self.start is None:
            raise InputError(f"{what} needs a start. Give `start`: a state, or a probability for each state.")

    def changed(self, **fields: Any) -> Self:
        """The same model with other fields, which the caller vouches for: nothing is checked again."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), **fields)
        return other

    def with_clock(self) -> Self:
        """The same model, which need not count steps if its states are `(step, state)` and end in time."""
        if not self.criterion.stages or self.start is None or (timed := TimedStates.of(self.states)) is None:
            return self
        pairs, ended = self.pairs, self.terminal
        origin = pairs.state[owners(pairs.first_outcome)]
        ticks = (timed.step[pairs.successor] == timed.step[origin] + 1) | ended[origin]
        if not ticks.all() or timed.step[self.start > 0].any() or (timed.step[~ended] >= self.horizon).any():
            return self
        groups: dict[str, list[int]] = {}
        for state in np.flatnonzero(~np.isin(timed.state, timed.state[~ended])).tolist():
            groups.setdefault(str(timed.names[timed.state[state]]), []).append(state)
        named = {name: frozen(np.array(members)) for name, members in groups.items()} | dict(self.groups)
        return self.changed(criterion=replace(self.criterion, clocked=True), groups=named)

    def including(self, names: Iterable[str], with_sums: bool = True) -> Self:
        """This model with an objective for each sum in `names`, and each terminal state or group.

        The latter pays 1 for ending there.
        """
        model, names = self, list(names)
        # The brackets in an objective such as "time (up)" name no state.
        inside = {word for name in names if name in self.objectives for word in mentioned(name)}
        for name in names:
            state = None if name in model.objectives else self.states.find(name)
            members = self.groups.get(name, [] if state is None else [state])
            if name not in model.objectives and (name in self.groups or state is not None):
                if not self.terminal[members].all():
                    if name in inside:
                        continue
                    raise InputError(f'"{name}" can be an objective only if it is named in `terminal`.')
                paid = np.zeros((len(model.objectives) + 1, len(self.states)))
                paid[-1, members] = 1
                final = paid if model.final is None else np.vstack([model.final, paid[-1]])
                model = model.changed(
                    pairs=model.pairs.paying(paid),
                    objectives=(*model.objectives, name),
                    final=None if self.average else frozen(final),
                )
            elif (place := place_timed(name, model.objectives)) is not None:
                model = model._timing(name, place)
        if not with_sums or not (sums := missing_sums(names, model.objectives)):
            return model
        rows, own = np.array(list(sums.values())), model.final
        return model.changed(
            pairs=model.pairs.summing(rows, list(sums)),
            objectives=(*model.objectives, *sums),
            final=None if own is None else frozen(np.vstack([own, rows @ own])),
        )

    def _timing(self, name: str, place: str) -> Self:
        """With an objective that pays the length of each step that is taken from `place`."""
        pairs, final = self.pairs, self.final
        inside = place_mask(place, self.states, self.groups, self.criterion.clocked)
        if self.average and np.any(inside & self.terminal):
            raise InputError(
                f"{quoted(name)} names a terminal state, where no step is taken. Leave it out of `terminal`."
            )
        paid, by_outcome = 1.0 * (inside & ~self.terminal)[pairs.state], pairs.outcome_rewards
        length = None if self.duration is None else self.objectives.index(self.duration)
        if by_outcome is not None:
            each = np.repeat(paid, np.diff(pairs.first_outcome))
            by_outcome = np.vstack([by_outcome, each if length is None else each * by_outcome[length]])
        rewards = np.vstack([pairs.rewards, paid if length is None else paid * pairs.rewards[length]])
        return self.changed(
            pairs=replace(pairs, rewards=rewards, outcome_rewards=by_outcome),
            objectives=(*self.objectives, name),
            final=None if final is None else frozen(np.pad(final, ((0, 1), (0, 0)))),
        )

    def counting(self, names: Iterable[str]) -> Self:
        """This model for a goal that names these objectives. A policy may rest where they pay nothing."""
        names = [name for name in names if is_combination(name, self.objectives)]
        named = {part for name in names for part in parts_of(name, self.objectives)}
        columns = tuple(column for column, name in enumerate(self.objectives) if name in named)
        return self.changed(counted=columns or None)

    @property
    def free(self) -> Mask:
        """(L,) the pairs that pay nothing on the objectives that count."""
        rewards = self.pairs.rewards
        return ~np.any(rewards if self.counted is None else rewards[list(self.counted)], axis=0)

    @property
    def endless(self) -> bool:
        """Whether values are undiscounted totals over a run that nothing ends."""
        return self.criterion.kind == "total" and not self.terminal.any()

    def __repr__(self) -> str:
        adding = "long-run averages" if self.average else f"discount {self.discount:g}"
        adding += f" per unit of {self.duration}" * (self.duration is not None)
        return (
            f"MDP({len(self.states):,} states, {len(self.actions):,} actions, "
            f"objectives {', '.join(self.objectives)}; {adding}"
            + (f", horizon {self.horizon})" if self.horizon else ")")
        )


def _known_options(options: ModelOptions) -> None:
    if stray := options.keys() - ModelOptions.__annotations__.keys():
        Labels(ModelOptions.__annotations__, "option").index(stray.pop())


def _criterion(options: ModelOptions) -> Criterion:
    timing.check_options(options)
    return Criterion.checked(options.get("discount"), options.get("horizon"), options.get("average", False))


def _labels(names: Any, count: int | None, what: str, *used: np.ndarray) -> Labels:
    """Labels for `count` things, or if that is not known, for all that are named or used."""
    if names is not None and not isinstance(names, Labels):
        if not isinstance(names, Iterable):
            raise InputError(f"{what}_names must be a list of names, not {quoted(names)}.")
        names = list(names)
    if count is None:
        count = max(0 if names is None else len(names), *(int(each.max(initial=0)) + 1 for each in used))
    return Labels.checked(names, count, what)
