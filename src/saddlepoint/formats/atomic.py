"""Writes a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from saddlepoint.problems.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a scratch path to write to, which becomes `path` if the block ends without an error."""
    given = Path(os.path.expanduser(path))  # noqa: PTH111 (the Path method raises on a name like "~draft.csv")
    try:
        check_writable(given)
        if given.exists() and not given.is_file():  # A pipe or a device must not be replaced.
            yield given
            return
        target = given.resolve()
        scratch = target.with_name(f".{secrets.token_hex(8)}{given.suffix}")
        try:
            scratch.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, scratch)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write `text` to `path` as UTF-8."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def check_writable(path: Path) -> None:
    """Refuse a path that plainly cannot be written, before the work that would fill it."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only.")
