"""Says what is wrong with a pair that a step on arrays can reach."""

import numpy as np

from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.input.dynamics.blocks import Dynamics
from saddlepoint.problems.input.dynamics.declarations import digits
from saddlepoint.problems.input.rows import SUM_TOLERANCE, wrong_sum
from saddlepoint.problems.limits import LARGEST_REWARD


def fault(dynamics: Dynamics, time: int, code: int, pair: int) -> InputError:
    """`pair` counts among the allowed actions of the state at `code`, and is -1 if there are none."""
    grid, codes = dynamics.grid, np.array([code])
    if pair < 0:
        return InputError(
            f"State {quoted(grid.at(code))} has no allowed action{f' at t = {time}' * dynamics.timed}. "
            "Allow one, or name it in `terminal` if episodes end there."
        )
    action = int(np.flatnonzero(dynamics.offered(codes, time))[pair])
    block = dynamics.listed(codes, np.array([action]), time)
    values = block.noise.values
    chances = np.broadcast_to(block.noise.chances[0, 0], len(values))

    def at(value: int) -> str:
        return f"In {dynamics.place(code, action, time, [values[value]])}"

    if (bad := ~(chances >= 0)).any():
        return InputError(f"{at(int(bad.argmax()))}, the probability of the noise is {chances[bad][0]}.")
    if not abs(chances.sum() - 1) <= SUM_TOLERANCE:
        return InputError(
            f"In {dynamics.place(code, action, time)}, the probabilities of the noise {wrong_sum(chances)}"
        )
    for (name, given), declared, array in zip(
        block.following.items(), grid.values.values(), grid.arrays, strict=True
    ):
        given = np.broadcast_to(given[0, 0], len(values))
        with np.errstate(invalid="ignore"):
            outside = digits(given, declared, array)[1]
        if (bad := outside & (chances > 0)).any():
            return InputError(
                f"{at(int(bad.argmax()))}, the next {quoted(name)} is "
                f"{quoted(given[bad].tolist()[0])}, which is not "
                f"among its declared values, {quoted(declared)}. Declare more values, cap it with "
                "np.clip, or "
                "withhold the action in `allowed`."
            )
    for name, given in block.rewards.items():
        given = np.broadcast_to(given[0, 0], len(values))
        if (bad := ~(np.abs(given) <= LARGEST_REWARD) & (chances > 0)).any():
            return InputError(
                f"{at(int(bad.argmax()))}, the reward {quoted(name)} is {given[bad][0]}; it must be a "
                "number of "
                f"size at most {LARGEST_REWARD:g}. To withhold an action, use `allowed`."
            )
    return InputError(
        f"In {dynamics.place(code, action, time)}, step or noise gave another answer alone than among other "
        "states. They must work element by element, and draw no random numbers."
    )
