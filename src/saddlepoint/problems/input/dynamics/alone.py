"""Asks a user's functions again about single pairs.

A sum or maximum over a whole array raises nothing, but gives a pair another answer on its own. Nor does a
whole number that overflows, which gives another answer in floating point.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Mask
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.input.dynamics.blocks import ON_ARRAYS, Block, Dynamics

_CHANCES = np.array([0.0, 1.0])  # how much a probability may vary


class NotByElementError(InputError):
    """A fault of the function itself, which counts even if it shows in a state that is never reached."""

    @classmethod
    def at(cls, place: str, what: str, alone: Any, together: Any) -> "NotByElementError":
        return cls(
            f"In {place}, {what} {alone} alone and {together} among others. It may draw no random "
            f"numbers. {ON_ARRAYS}"
        )


class WrappedError(InputError):
    """A whole number overflowed, which counts only in a state that is reached."""


def _sample(mask: Mask) -> list[int]:
    """A few of the flat positions where `mask` holds."""
    where = np.flatnonzero(mask)
    return np.unique(where[[0, len(where) // 3, -1]]).tolist() if len(where) else []


def check_terminal(
    dynamics: Dynamics, test: Callable[[np.ndarray], Mask], codes: np.ndarray, ended: Mask
) -> None:
    for each in _sample(ended) + _sample(~ended):
        if (alone := test(codes[[each]])[0]) != ended[each]:
            place = f"state {quoted(dynamics.grid.at(int(codes[each])))}"
            raise NotByElementError.at(place, "terminal gave", alone, ended[each])


def check_allowed(dynamics: Dynamics, codes: np.ndarray, wanted: Mask, time: int) -> None:
    for each in _sample(wanted) + _sample(~wanted):
        state, action = divmod(each, wanted.shape[1])
        if (alone := dynamics.offered(codes[[state]], time, action)[0, 0]) != wanted[state, action]:
            place = dynamics.place(int(codes[state]), action, time)
            raise NotByElementError.at(place, "allowed gave", alone, wanted[state, action])


def check_step(dynamics: Dynamics, codes: np.ndarray, wanted: Mask, time: int, block: Block) -> None:
    """The noise too, whose list of values may be longer among other states."""
    values = block.noise.values
    position = {value: column for column, value in enumerate(values)}
    for each, own in zip(_sample(wanted), _sample(block.wanted), strict=True):
        state, action = divmod(each, wanted.shape[1])
        alone = dynamics.listed(codes[[state]], np.array([action]), time)
        chances = _row(alone, alone.noise.chances, 0)
        columns = np.array([position.get(value, -1) for value in alone.noise.values])
        among = np.where(columns < 0, 0, _row(block, block.noise.chances, own)[columns])
        if not np.isfinite(chances).all():  # Refused if the pair is reached.
            continue
        answers: list[tuple[str, np.ndarray, np.ndarray, np.ndarray, Any]] = [
            ("noise gave the probability", chances, among, _CHANCES, True)
        ]
        possible = (chances > 0) & (columns >= 0)
        for name, single, together in _answers(alone, block):
            both = _row(alone, single, 0), _row(block, together, own)[columns]
            answers.append((f"step gave {quoted(name)} as", *both, together, possible))
        for what, one, other, whole, counted in answers:
            if (differs := counted & _differs(one, other, whole)).any():
                value = int(differs.argmax())
                place = dynamics.place(int(codes[state]), action, time, [alone.noise.values[value]])
                raise NotByElementError.at(place, what, one[value], other[value])
        for value in _sample(chances > 0):
            _check_outcome(dynamics, int(codes[state]), action, time, alone, value)


def _check_outcome(dynamics: Dynamics, code: int, action: int, time: int, pair: Block, value: int) -> None:
    """One `value` of the noise on its own, with the numbers as they are and then as floats."""
    for floats in (False, True):
        try:
            single = dynamics.outcome(code, action, time, pair.noise, value, floats)
        except Exception:  # A step may index by its numbers, or hold a table for all of the noise.
            continue
        for name, one, among in _answers(single, pair):
            one = one.ravel()
            other = _row(pair, among, 0)[[value]]
            if not _differs(one, other, among)[0]:
                continue
            place = dynamics.place(code, action, time, [pair.noise.values[value]])
            if not floats:
                raise NotByElementError.at(place, f"step gave {quoted(name)} as", one[0], other[0])
            if one.dtype.kind == "f" and 2.0**63 <= abs(one[0]) < np.inf:
                raise WrappedError(
                    f"In {place}, step gave {quoted(name)} as {other[0]}, not {one[0]:g}: NumPy's whole "
                    "numbers overflow at 2**63. Compute with floats, as in 2.0 ** n."
                )


def _answers(one: Block, other: Block) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each part of the next state and each reward, as both give it."""
    for first, second in ((one.following, other.following), (one.rewards, other.rewards)):
        yield from ((name, first[name], second[name]) for name in first if name in second)


def _differs(one: np.ndarray, other: np.ndarray, whole: np.ndarray) -> Mask:
    """By more than rounding, which is small beside how much the `whole` array varies, whatever its units."""
    kinds = one.dtype.kind + other.dtype.kind
    if (differs := one != other).any() and "f" in kinds and set(kinds) <= set("iubf"):
        finite = whole[np.isfinite(whole)].astype(np.float64)
        spread = np.ptp(finite) if len(finite) else 0.0
        rounding = 1e-5 if np.float32 in (one.dtype, other.dtype) else 1e-11
        differs = ~np.isclose(one, other, 1e-5, 1e-9, equal_nan=True)
        differs |= ~np.isclose(one, other, rounding, 1e-5 * spread, equal_nan=True)
    return differs


def _row(block: Block, array: np.ndarray, pair: int) -> np.ndarray:
    """(W,) for the pair at a flat position of the block."""
    whole = np.broadcast_to(array, (*block.wanted.shape, len(block.noise.values)))
    return whole[divmod(pair, block.wanted.shape[1])]
