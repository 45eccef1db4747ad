"""Which column of a model's table means what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from saddlepoint.formats.tables.other_columns import (
    DONE,
    ENDED,
    amounts,
    first_flags,
    first_numbers,
    names_rows,
    payoff_columns,
)
from saddlepoint.formats.tables.reading import Table
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import name_key
from saddlepoint.problems.limits import within_limit

HEADERS = ("state", "action", "action_1", "action_2", "next_state", "probability")
CRAAM = {"state": "idstatefrom", "action": "idaction", "next_state": "idstateto"}

_SCENARIOS = ("scenario", "scenarioid", "idoutcome", "idmodel", "modelid")
_IN_PLACE_OF_PROBABILITY = {
    "n|frequency": 'If it holds counts, call it "count".',
    "low|high|lower|upper": 'For bounds on probabilities, give both a column "low" and a column "high".',
}
_RATE, _COUNT = "rates?", "counts?"
_FLAGS = {
    "(is)?(available|allowed|feasible|valid|enabled|legal)": "Leave out the actions that are not offered",
    "(is)?(start|initial|init)(state)?": 'Name the first state "start", or give it as `start`',
}


@dataclass(frozen=True)
class ModelColumns:
    state: str
    actions: list[str]  # one, or one for each player
    successor: str
    probability: str  # or the rate, the count, or the low bound
    objectives: list[str]
    end_flags: list[str]  # which must agree with the terminal states
    is_craam: bool
    high: str | None = None
    scenario: str | None = None  # if there are several

    @property
    def has_counts(self) -> bool:
        return bool(_called(_COUNT, [self.probability]))

    @property
    def uncertain(self) -> bool:
        return bool(self.high or self.scenario or self.has_counts)

    @property
    def has_rates(self) -> bool:
        return bool(_called(_RATE, [self.probability]))

    @classmethod
    def of(cls, table: Table, first_player: bool = False) -> "ModelColumns":
        is_craam = not table.find("state") and bool(table.find(CRAAM["state"]))
        is_game = not table.find("action") and any(map(table.find, ("action_1", "action_2")))
        roles = ("state", "next_state", *(("action_1", "action_2") if is_game else ("action",)))
        state, successor, *actions = (
            table.column(CRAAM.get(role, role) if is_craam else role) for role in roles
        )
        probability = _probability(table)
        high = table.find("high") if probability == table.find("low") else None
        others = [
            name for name in table.columns if name not in (state, successor, *actions, probability, high)
        ]
        within_limit("objectives", len(others), table.name)
        varying = [name for name in others if _has_scenarios(table, name)]
        if len(varying) + is_game + (probability != table.find("probability")) > 1 and (
            varying or not _called(_RATE, [probability])
        ):
            raise InputError(
                f"{table.name} has more than one of: scenarios, bounds, counts, rates and a second player. "
                "They cannot be combined: keep one."
            )
        if first_player and not is_game:
            raise InputError(f"{table.name} is no Markov game, so leave out first_player.")
        others = [name for name in others if name_key(name) not in _SCENARIOS]
        for name in others:
            _refuse_other_meaning(table, name)
        flags = [name for name in others if is_end_flag(name) and first_flags(table, name) is not None]
        if is_game and not first_player:
            objectives = payoff_columns(table, [name for name in others if name not in flags])
        elif not (objectives := amounts(table, others)):
            raise InputError(f"{table.name} has no objective. Add a column of rewards, such as profit.")
        return cls(state, actions, successor, probability, objectives, flags, is_craam, high, *varying)


def is_end_flag(header: str) -> bool:
    return name_key(header) in ENDED + DONE


def is_reserved(header: str) -> bool:
    """Whether a column of this name is never an objective."""
    return name_key(header) in (*map(name_key, HEADERS), *_SCENARIOS) or names_rows(header)


def may_list_rates(table: Table) -> bool:
    return _lists(table, _RATE)


def may_list_counts(table: Table) -> bool:
    return _lists(table, _COUNT)


def _lists(table: Table, pattern: str) -> bool:
    """Whether rows have such a column and a next state, and nothing tells episodes apart."""
    onward = any(name_key(header).startswith("next") for header in table.columns)
    episodic = any(map(table.find, ("episode", "terminated"))) or any(map(is_end_flag, table.columns))
    return onward and not episodic and bool(_called(pattern, table.columns))


def repeats_like_a_log(table: Table) -> bool:
    """Whether its transitions recur, or its states are measured, as in no model's list of events."""
    state, action, successor = (table.find(name) for name in ("state", "action", "next_state"))
    if not (state and action and successor):
        return False
    rows = table.first_rows.select(state, action, successor).drop_nulls().cast(pl.String)
    in_one_run = (rows[successor] == rows[state].shift(-1)).sum() > 0.9 * len(rows)
    measured = rows[state].n_unique() > 0.9 * len(rows) and (first_numbers(table, state) % 1 > 0).any()
    return bool(measured or len(rows) > rows.n_unique() * (1 if in_one_run else 3))


def probability_column(table: Table) -> str | None:
    """Or what stands in its place: a rate, a low bound or a count."""
    low = table.find("high") and table.find("low")
    named = [table.find("probability"), *_called(_RATE, table.columns), low, *_called(_COUNT, table.columns)]
    return next(filter(None, named), None)


def _probability(table: Table) -> str:
    if name := probability_column(table):
        return name
    for pattern, advice in _IN_PLACE_OF_PROBABILITY.items():
        for name in _called(pattern, table.columns):
            raise InputError(f'{table.name} has a column {quoted(name)}, and none "probability". {advice}')
    return table.column("probability")


def _called(pattern: str, headers: Sequence[str]) -> list[str]:
    return [header for header in headers if re.fullmatch(pattern, name_key(header))]


def _has_scenarios(table: Table, header: str) -> bool:
    return name_key(header) in _SCENARIOS and table.read([header], optional=[header])[header].n_unique() > 1


def _refuse_other_meaning(table: Table, header: str) -> None:
    opening = f"{table.name}: the column {quoted(header)}"
    if name_key(header) in map(name_key, HEADERS):
        raise InputError(f"{opening} is one too many. A model has action, and a game action_1 and action_2.")
    for pattern, advice in _FLAGS.items():
        if _called(pattern, [header]) and first_flags(table, header) is not None:
            raise InputError(f"{opening} is no objective. {advice}, and delete the column. Or rename it.")
    if _called("discount(factor)?|gamma", [header]):
        numbers = first_numbers(table, header)
        if numbers.n_unique() == 1 and ((numbers > 0) & (numbers <= 1)).any():
            raise InputError(
                f"{opening} is no objective. Give `discount`, and delete the column. Or rename it."
            )
