"""How much work evaluating the last policy may take once a time limit has run out.

It is counted in entries that a sweep visits and not in seconds, so that compiling uses none of it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from saddlepoint.problems.errors import SolverError
from saddlepoint.runtime.budget import Budget

_PER_SECOND = 1e9
# What is allowed: about a second, this share of the time limit, and so many passes over the model.
_SHARE, _PASSES = 0.4, 500


class OutOfTime(SolverError):
    """A policy cannot be evaluated within the time limit and its overtime."""


@dataclass
class _Overtime:
    budget: Budget
    work: float


_current: ContextVar[_Overtime | None] = ContextVar("overtime", default=None)


@contextmanager
def limited_overtime(budget: Budget, entries: int) -> Iterator[None]:
    """Inside the block, `charge` holds the chains of a model with so many `entries` to `budget`."""
    work = _PER_SECOND * (1 + _SHARE * budget.seconds) + _PASSES * entries
    token = _current.set(_Overtime(budget, work))
    try:
        yield
    finally:
        _current.reset(token)


def charge(work: float) -> None:
    """Raises `OutOfTime` unless `work` fits into the time and the overtime that are left."""
    if (overtime := _current.get()) and (over := work - _PER_SECOND * max(overtime.budget.left, 0.0)) > 0:
        if over > overtime.work:
            overtime.budget.end()
            raise OutOfTime("The time limit ran out before a policy could be evaluated.")
        overtime.work -= over
