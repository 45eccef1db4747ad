"""Finds a user's file, and refuses one that is missing, damaged or too large to unpack."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from saddlepoint.problems.errors import InputError

CODE_SUFFIXES = (".py", ".sql")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet")
UNPACKED_BYTES = 2_000_000_000
COMMENT = "saddlepoint names: "  # opens a comment that holds what another tool's format cannot

# What following the structure of a damaged file raises.
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def existing_file(source: Any) -> Path:
    """`source` as the path of a file that is there."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected the path of a file, not {type(source).__name__}.")
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (the Path method raises on a name like "~$plant.xlsx")
    with reading(path):
        if path.is_dir():
            raise InputError(f"{path} is a folder, not a file.")
        if not path.is_file():
            hint = f" For an environment, write gym:{path}." * bool(re.search(r"-v\d+$", path.name))
            raise InputError(f"There is no file {path}.{hint}")
    return path


@contextmanager
def reading(name: Any, *faults: type[BaseException], kind: str = "") -> Iterator[None]:
    """Turns a failure to read the file `name`, or a library's `faults` about it, into an `InputError`."""
    caught: tuple[type[BaseException], ...] = (OSError, *faults)
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f'{name} is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").') from None
    except caught as error:
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0][:200]
        cause = (cause or type(error).__name__).rstrip(".")
        raise InputError(f"Cannot read {name}{f' as {kind}' if kind else ''}: {cause}.") from None


def check_unpacked_size(name: Any, size: int) -> None:
    if size > UNPACKED_BYTES:
        raise InputError(f"{name} unpacks to {size:,} bytes or more, past the limit of {UNPACKED_BYTES:,}.")
