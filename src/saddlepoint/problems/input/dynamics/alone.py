"""Asks a user's functions again about single pairs.

A sum or maximum over a whole array raises nothing, but gives a pair another answer on its own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Mask
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.input.dynamics.blocks import ON_ARRAYS, Block, Dynamics


class NotByElementError(InputError):
    """A fault of the function itself, which counts even if it shows in a state that is never reached."""

    @classmethod
    def at(cls, place: str, what: str, alone: Any, together: Any) -> "NotByElementError":
        return cls(
            f"In {place}, {what} {alone} alone and {together} among other states. It may draw no random "
            f"numbers. {ON_ARRAYS}"
        )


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
        among = _row(block, block.noise.chances, own)
        if not np.isfinite(chances).all():  # Refused if the pair is reached.
            continue
        answers: list[tuple[str, np.ndarray, np.ndarray, Any]] = [
            ("noise gave the probability", chances, np.where(columns < 0, 0, among[columns]), True)
        ]
        possible = (chances > 0) & (columns >= 0)
        for single, together in ((alone.following, block.following), (alone.rewards, block.rewards)):
            for name in (name for name in single if name in together):
                both = _row(alone, single[name], 0), _row(block, together[name], own)[columns]
                answers.append((f"step gave {quoted(name)} as", *both, possible))
        for what, one, other, counted in answers:
            numbers = one.dtype.kind == "f" or other.dtype.kind == "f"
            same = np.isclose(one, other, 1e-5, 1e-9, equal_nan=True) if numbers else one == other
            if (differs := counted & ~same).any():
                value = int(differs.argmax())
                place = dynamics.place(int(codes[state]), action, time, [alone.noise.values[value]])
                raise NotByElementError.at(place, what, one[value], other[value])


def _row(block: Block, array: np.ndarray, pair: int) -> np.ndarray:
    """(W,) for the pair at a flat position of the block."""
    whole = np.broadcast_to(array, (*block.wanted.shape, len(block.noise.values)))
    return whole[divmod(pair, block.wanted.shape[1])]
