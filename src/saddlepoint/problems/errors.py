"""The errors that saddlepoint raises, and checks of single numbers."""

import difflib
import math
import numbers
from collections.abc import Iterable
from itertools import islice
from typing import Any

from saddlepoint.problems.wording import printable


class InputError(ValueError):
    """Bad input. The message names the place, the cause and, where there is one, the way out."""


class SolverError(RuntimeError):
    """A method could not reach the accuracy asked for. The message says how near it came."""


class NoPolicyError(RuntimeError):
    """`Result.policy` was read although the targets are not known to be met."""


def quoted(label: Any) -> str:
    """A user's label as it appears in a message."""
    text = f'"{label}"' if isinstance(label, str) else str(label)
    # A no-break space or the like would make two names look the same.
    return printable(text if len(text) <= 80 else text[:77] + "...")


def unknown(what: str, name: Any, known: Iterable[Any]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    names = list(islice(known, 5_000))
    by_text = {str(each)[:200].casefold(): each for each in names}
    nearest = difflib.get_close_matches(str(name)[:200].casefold(), by_text, n=1)
    hint = f" Did you mean {quoted(by_text[nearest[0]])}?" if nearest else ""
    listed = ", ".join(map(quoted, names[:8])) + (", ..." if len(names) > 8 else "")
    return InputError(f"There is no {what} {quoted(name)}.{hint} The choices are: {listed}.")


def environment_failed(call: str, error: Exception) -> InputError:
    """The error for an exception in a user's environment."""
    return InputError(f"The environment's {call} failed: {type(error).__name__}: {error}")


def finite_number(value: Any, what: str) -> float:
    """`value` as a float, unless it is text, a truth value, NaN or infinite."""
    try:
        if not isinstance(value, str | bytes | bool) and math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{what} must be a finite number, not {quoted(value)}.")


def whole_number(value: Any, what: str, least: int = 1) -> int:
    """`value` as an int of at least `least`. A whole float such as 1e6 counts."""
    number = finite_number(value, what)
    if number != int(number) or number < least:
        raise InputError(f"{what} must be a whole number of at least {least}, not {value}.")
    return int(value) if isinstance(value, numbers.Integral) else int(number)


def confidence_level(value: Any) -> float:
    """`value` as a probability that is neither 0 nor 1."""
    confidence = finite_number(value, "confidence")
    if not 0 < confidence < 1:
        raise InputError(f"confidence must be between 0 and 1, such as 0.95, not {confidence:g}.")
    return confidence


def number_between(value: Any, what: str, low: float, high: float) -> float:
    """`value` as a float from `low` to `high`."""
    number = finite_number(value, what)
    if not low <= number <= high:
        raise InputError(f"{what} must be from {low:g} to {high:g}, not {value}.")
    return number
