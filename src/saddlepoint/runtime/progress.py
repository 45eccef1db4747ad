"""How long computations say how far they are, without knowing who listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float | None, float | None], None]

_listener: ContextVar[Listener | None] = ContextVar("progress listener", default=None)


def report(message: str, done: float | None = None, total: float | None = None) -> None:
    """Tell the listener, if there is one, what is under way and how much of `total` is done."""
    if listener := _listener.get():
        listener(message, done, total)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send every report made inside the block to `listener`. `None` silences an inner computation."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
