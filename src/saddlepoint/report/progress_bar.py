"""Shows on standard error how far a long computation is."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from saddlepoint.runtime.progress import Listener, listening

# A quick job shows nothing, and does not pay for importing Rich.
_QUIET_SECONDS = 0.5
_SECONDS_BETWEEN_LINES = 5.0


@contextmanager
def show_progress() -> Iterator[None]:
    """Inside this block, long computations draw a bar, or if redirected, write a line now and then."""
    with ExitStack() as stack:
        drawn = sys.stderr.isatty() or "ipykernel" in sys.modules
        due = time.monotonic() + (_QUIET_SECONDS if drawn else _SECONDS_BETWEEN_LINES)
        bar: Listener | None = None

        def listen(message: str, done: float | None, total: float | None) -> None:
            nonlocal bar, due
            if time.monotonic() < due:
                return
            message = "".join(filter(str.isprintable, message))
            if drawn:
                bar = bar or _start_bar(stack)
                bar(message, done, total)
            else:
                due = time.monotonic() + _SECONDS_BETWEEN_LINES
                print(message + (f" ({done / total:.0%})" if done and total else ""), file=sys.stderr)

        with listening(listen):
            yield


def _start_bar(stack: ExitStack) -> Listener:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    progress = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    stack.enter_context(progress)
    task = progress.add_task("", total=None)

    def draw(message: str, done: float | None, total: float | None) -> None:
        progress.tasks[0].total = total  # `update` cannot set it back to unknown.
        progress.update(task, description=message, completed=done or 0)

    return draw
