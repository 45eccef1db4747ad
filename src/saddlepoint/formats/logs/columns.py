"""Which column of a log means what."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TypedDict

import polars as pl

from saddlepoint.formats.logs.features import can_be_listed
from saddlepoint.formats.tables.cells import flags_in
from saddlepoint.formats.tables.other_columns import DONE, ENDED, amounts, first_flags, first_numbers, may_end
from saddlepoint.formats.tables.reading import Table
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.labels import name_key
from saddlepoint.problems.limits import within_limit

HEADERS = ("episode", "state", "action", "next_state", "terminated", "truncated")
BATCH_ROWS = 500_000

# Other libraries' headers, by `name_key`.
_EPISODE = ("episodes", "episodeid", "episodeindex", "epsid", "trajectory", "trajectoryid", "trajid")
_CUT_OFF = ("truncateds", "truncation", "truncations", "istruncated", "timelimit.truncated", "timeouts")
_DATES = ("date", "datetime", "timestamp")  # even if a spreadsheet has made numbers of them
_STEP = ("step", "t", "timestep", "stepindex", "stepid")
_NO_REWARD = re.compile(r"count|weight|(action|log)?prob(ability)?|propensity(score)?|pscore|next.+|timeout")
_NAME_THEM = "Name the columns of rewards with objectives=, or in the command, --objective-column."


class ColumnNames(TypedDict, total=False):
    """The user's own names for the columns of a log."""

    state: str | Sequence[str] | None  # several columns make a state that is a tuple
    action: str | None
    next_state: str | Sequence[str] | None  # without one, it is the state of the episode's next row
    episode: str | None
    terminated: str | None
    time: str | None  # orders the rows of each episode
    propensity: str | None  # the chance that the logged action had
    objectives: str | Sequence[str] | None  # by default, every other column of numbers


@dataclass(frozen=True)
class Columns:
    """The headers of an open table, by their meaning."""

    table: Table
    state: list[str]
    action: str
    next_state: list[str]
    episode: str | None
    terminated: str | None
    truncated: str | None
    time: str | None
    objectives: list[str]
    propensity: str | None
    one_step: bool  # each row is an episode
    listed: bool  # the states are numbered as they are read; otherwise only those of the sample are read

    @classmethod
    def of(cls, table: Table, names: ColumnNames, one_step: bool = False) -> "Columns":
        def several(role: str, default: Sequence[str | None]) -> list[str]:
            given = listed(names.get(role))
            return [table.column(name) for name in given] or [header for header in default if header]

        def one(role: str) -> str | None:
            headers = several(role, [table.find(role)] * (role not in ("time", "propensity")))
            if len(headers) > 1:
                raise InputError(f"{role} must be the name of one column, not of {len(headers)}.")
            return headers[0] if headers else None

        state, action = several("state", [table.find("state")]), one("action")
        if not (state or one_step) or not action:
            role = "action" if state or one_step else "state"
            raise InputError(
                f"{table.name}: {unknown('column', role, table.columns)} Say which holds the {role} with "
                f"{role}=, or in the command, --{role}-column."
            )
        following = several("next_state", [table.find(f"next_{name}") for name in state])
        if not following and len(state) == 1:
            following = several("next_state", [table.find("next_state")])
        if following and len(following) != len(state):
            raise InputError(
                f"{table.name}: the state has {len(state)} columns, but the next state has {len(following)}. "
                "Name as many in next_state."
            )
        others = [one(role) for role in ("episode", "terminated", "truncated", "time")]
        objectives, propensity = several("objectives", ()), one("propensity")
        others = _by_other_names(table, others, {*state, action, *following, *objectives, propensity or ""})
        used = [*state, action, *following, *filter(None, [*others, propensity])]
        named, objectives = bool(objectives), objectives or _numeric(table, used)
        if not others[1] and not one_step:
            _refuse_unknown_flags(table, used, objectives, others[0], named)
        within_limit("objectives", len(objectives), table.name)
        for header in {header for header in used + objectives if (used + objectives).count(header) > 1}:
            raise InputError(f"{table.name}: the column {quoted(header)} is given two meanings.")
        episode, terminated, truncated, time = others
        episodic = one_step or (propensity and (episode or terminated or truncated))
        listed_states = not episodic or can_be_listed(table, state)
        following = following if listed_states and not one_step else []
        roles = episode, terminated, truncated, time, objectives, propensity
        return cls(table, state, action, following, *roles, one_step, listed_states)

    def batches(self) -> Iterator[pl.DataFrame]:
        """The checked rows, in the order of the file. Only a next state may be empty."""
        state, numbers = self.state * self.listed, [*self.objectives, *filter(None, [self.propensity])]
        names = [*state, self.action, *self.next_state, *filter(None, [self.episode, self.time])]
        flags = list(filter(None, [self.terminated, self.truncated]))
        size = min(BATCH_ROWS, 32 * BATCH_ROWS // len(names + self.objectives))
        frames = self.table.batches(names, numbers, flags, optional=self.next_state, size=size)
        if self.terminated and self.truncated and name_key(self.terminated) in DONE:
            ended = pl.col(self.terminated) & ~pl.col(self.truncated)  # "Done" is either of the two.
            return (frame.with_columns(ended) for frame in frames)
        return frames


def is_model(table: Table) -> bool:
    """Whether a table lists probabilities, and not episodes."""
    bounded = all(map(table.find, ("next_state", "low", "high")))
    return bool(table.find("probability") or bounded) and not any(map(table.find, ("episode", "terminated")))


def listed(names: object) -> list[str]:
    """No name, one or several, as a list."""
    if names is None or isinstance(names, str):
        return [] if names is None else [names]
    if isinstance(names, Sequence) and all(isinstance(name, str) for name in names):
        return list(names)
    raise InputError(f"A column is named by text, or by a list of texts, not by {quoted(names)}.")


def _by_other_names(table: Table, known: Sequence[str | None], taken: Collection[str]) -> list[str | None]:
    """The episode, terminated, truncated and time columns, with those added that go by another name."""
    episode, terminated, truncated, time = known
    free = [header for header in table.columns if header not in taken and header not in known]

    def called(keys: Collection[str]) -> Iterator[str]:
        return (header for header in free if name_key(header) in keys)

    def flag(keys: Collection[str]) -> str | None:
        return next((header for header in called(keys) if first_flags(table, header) is not None), None)

    episode = episode or next(called(_EPISODE), None)
    terminated, truncated, done = terminated or flag(ENDED), truncated or flag(_CUT_OFF), flag(DONE)
    if done and terminated and not truncated:
        ends, over = (flags_in(table.first_rows[header]) for header in (terminated, done))
        truncated = done if ends.any() and over.filter(ends).all() else None
    if episode and not time and (step := next(called(_STEP), None)):
        moments = table.first_rows.select(episode, step).drop_nulls()
        time = step if not first_numbers(table, step).has_nulls() and moments.is_unique().all() else None
    return [episode, terminated or done, truncated, time]


def _refuse_unknown_flags(
    table: Table, used: Sequence[str], objectives: Sequence[str], episode: str | None, named: bool
) -> None:
    """An end flag that is passed over, or taken for a reward, makes short episodes look endless."""
    for header in (each for each in table.columns if each not in used):
        suspect = may_end(header) and not (named and header in objectives)
        if not suspect and not named and [header] != objectives:
            suspect = not re.search("reward|cost", name_key(header)) and _is_like_an_end(
                table, header, episode
            )
        if suspect and first_flags(table, header) is not None:
            raise InputError(
                f"{table.name}: the column {quoted(header)} is a flag, and no column says where "
                "episodes end. "
                "If it does, name it with terminated=, or in the command, --terminated-column. If not, "
                "delete it, or list the rewards with objectives= (--objective-column)."
            )


def _is_like_an_end(table: Table, header: str, episode: str | None) -> bool:
    """Whether it is true only in the last rows of episodes, or without those, is written true and false."""
    if (flags := first_flags(table, header)) is None or not flags.any() or flags.all():
        return False
    if episode is None:
        return first_numbers(table, header).has_nulls()
    rows = table.first_rows
    earlier = ~rows[episode].is_last_distinct()
    return earlier.any() and not flags_in(rows[header]).filter(earlier).any()


def _numeric(table: Table, used: Sequence[str]) -> list[str]:
    """The other columns, but for remarks and dates."""
    if is_model(table):
        raise InputError(
            f'{table.name} has a column "probability" and no episodes, so it looks like a model: use read, '
            "or saddlepoint solve. If it is a log, name its objectives."
        )
    others = [header for header in table.columns if header not in used and name_key(header) not in _DATES]
    schema = table.rows.collect_schema()
    if not all(schema[name].is_numeric() for name in others):
        top = table.rows.head(20).collect()
        others = [name for name in others if not _dated(top[name].drop_nulls())]
    objectives = amounts(table, others, f"If it tells episodes apart, name it with episode=. {_NAME_THEM}")
    for name in objectives:
        if _NO_REWARD.fullmatch(name_key(name)):
            raise InputError(
                f"{table.name}: the column {quoted(name)} may not be a reward. Each row counts as one step, "
                "whatever its weight. If it is the chance that the logged action had, name it with "
                f"propensity= (--propensity-column). {_NAME_THEM}"
            )
    if not objectives:
        raise InputError(
            f"{table.name} has no column of rewards. Add a column of numbers for each objective."
        )
    return objectives


def _dated(cells: pl.Series) -> bool:
    if cells.dtype == pl.String:
        return (
            len(cells) > 0
            and cells.str.contains(r"^\s*\d+([-./]\d+){2}|^\s*\d+:\d\d|^\s*\d+[ -]\pL{3,9}[ -]\d+").all()
        )
    return cells.dtype.is_temporal()
