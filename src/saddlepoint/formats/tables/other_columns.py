"""The columns that a reader has no header for: each holds amounts, or remarks, or is refused."""

import re
from collections.abc import Sequence

import polars as pl

from saddlepoint.formats.tables.cells import flags_in, in_player_order, numbers_in
from saddlepoint.formats.tables.rows import Table
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import name_key

# What pandas, Polars and R call an index that they save, or a column that has no header.
_UNNAMED = re.compile(r"(unnamed:|column)\d+(\.\d+)?|\.\.\.\d+|(index)?level\d+|index|rownr")
_IDENTIFIER = re.compile(
    r"(?i:ids?|idx|key|serial|line|row|#|n[or]\.?|(row|line)[\s_-]*(id|no|nr|num|number|index)|.*[\s_-]id)"
    r"|.*[a-z]I[Dd]"
)
_NOTES = re.compile(r"(note|comment|remark|description|source|memo)s?")
_PAYOFF = re.compile(r"pay|reward|utility|player|\d$")

# By `name_key`. The flags that say that an episode is over, and those that may also mean a time limit.
ENDED = ("terminated", "terminateds", "termination", "terminations", "terminal", "terminals", "isterminal")
DONE = ("done", "dones", "isdone")
_MAY_END = re.compile(
    r"(is|episode|ep|game)?(end|ends|ended|finish|finished|last|over|stop|stopped|final|absorbing|complete"
    r"|completed|term|done|terminal|terminated|notdone|continue|continues)(of)?(episode|flag|step|state)?"
)


def is_unnamed(header: str) -> bool:
    return bool(_UNNAMED.fullmatch(name_key(header)))


def names_rows(header: str) -> bool:
    """Whether a column of this name tells rows or things apart, so that its numbers are no amounts."""
    return is_unnamed(header) or bool(_IDENTIFIER.fullmatch(header))


def may_end(header: str) -> bool:
    """Whether a flag of this name may say where episodes end."""
    return name_key(header) in ENDED + DONE or bool(_MAY_END.fullmatch(name_key(header)))


def first_flags(table: Table, header: str) -> pl.Series | None:
    """The first filled cells of a column as true or false, or None if it holds anything else."""
    flags = flags_in(table.first_cells(header))
    return None if flags.has_nulls() or flags.is_empty() else flags


def first_numbers(table: Table, header: str) -> pl.Series:
    """The first filled cells of a column as numbers, with a null for each that is none."""
    cells = table.first_cells(header)
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64)
    return numbers_in(cells if cells.dtype == pl.String else pl.repeat("", len(cells), eager=True))


def is_saved_index(table: Table, header: str) -> bool:
    """Whether a column only labels the rows. A library's index may have been filtered, shuffled or joined."""
    if not names_rows(header):
        return False
    numbers = first_numbers(table, header)
    if numbers.null_count() == len(numbers):
        return True
    if numbers.has_nulls() or not ((numbers >= 0) & (numbers % 1 == 0)).all():
        return False
    counting = numbers[0] <= 1 and (numbers.diff() == 1).all()
    if not is_unnamed(header) or (header != table.columns[0] and re.search("[1-9]", header)):
        return counting
    return numbers.n_unique() == len(numbers) or ((numbers.diff() == 1) | (numbers == 0)).all()


def amounts(table: Table, others: Sequence[str], advice: str = "Delete it, or rename it.") -> list[str]:
    """Those of `others` that hold amounts: all but remarks, empty columns and a saved index."""
    remarks = table.remarks(others)
    kept = [name for name in others if name not in remarks and not _is_notes(table, name)]
    kept = [name for name in kept if not is_saved_index(table, name)]
    for name in filter(names_rows, kept):
        raise InputError(
            f"{table.name}: the column {quoted(name)} holds numbers that do not count the rows, and its "
            f"header does not name an amount. {advice}"
        )
    return kept


def payoff_columns(table: Table, others: Sequence[str]) -> list[str]:
    """One column for a zero-sum game, else the first player's and the second's."""
    paid = amounts(table, others)
    if len(paid) not in (1, 2) or table.find("action_3"):
        raise InputError(
            f"{table.name}: beside action_1 and action_2 there must be one column of payoffs (zero-sum) "
            f"or one for each of two players, not: {', '.join(map(quoted, paid[:8])) or 'none'}."
        )
    for name in others if len(paid) == 1 else ():
        passed_over = name not in paid and not names_rows(name) and not _NOTES.match(name_key(name))
        if passed_over and (_PAYOFF.search(name_key(name)) or table.first_cells(name).is_empty()):
            raise InputError(
                f"{table.name}: the column {quoted(name)} holds no numbers. Fill in that player's payoffs, "
                "or delete it if the game is zero-sum."
            )
    named = [name for name in paid if _PAYOFF.search(name_key(name))]
    for name in set(paid) - set(named) if named else ():
        if (
            len(numbers := first_numbers(table, name).drop_nulls()) > 1
            and numbers.min() == numbers.max() != 0
        ):
            raise InputError(
                f"{table.name}: the column {quoted(name)} is the same in every row, so it may not be a "
                'player\'s payoffs. Delete it, or name the two columns "payoff_1" and "payoff_2".'
            )
    return in_player_order(paid)


def _is_notes(table: Table, header: str) -> bool:
    """Notes may begin with a digit, as "2nd shift" does."""
    return bool(_NOTES.fullmatch(name_key(header))) and first_numbers(table, header).has_nulls()
