"""Raises a small model's certificate in decimals of many digits, for chains too stiff for floats.

The least values above v that obey Bellman's inequalities are the best values if one may stop in any state
and take v there. Policy iteration from stopping everywhere finds them, and meets a policy that never stops
only if some loop gains without end.
"""

from decimal import Context, Decimal, localcontext

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.pairs import Pairs

_DIGITS = 120
_ROUNDING = Decimal(10) ** (20 - _DIGITS)
_MOST_OUTCOMES = 2_000
_MOST_WORK = 300_000

Step = tuple[Decimal, dict[int, Decimal]]  # a reward, and the discounted chance of each other state


def stopping_values(
    pairs: Pairs, rewards: Floats, discount: float, leeway: float, values: Floats, order: Indices
) -> Floats | None:
    """For the states in `order`: infinite if there is no limit, None if finding them is too much work."""
    if len(pairs.successor) > _MOST_OUTCOMES:
        return None
    with localcontext(Context(prec=_DIGITS)):
        leak, share, work = 1 - Decimal(discount), Decimal(leeway), 0
        steps = {state: _steps(pairs, rewards, discount, state) for state in order.tolist()}
        worth, taken = {state: Decimal(values[state]) for state in steps}, dict[int, Step]()
        while work <= _MOST_WORK:
            better = {}
            for state, offered in steps.items():
                own, most = worth[state], _ROUNDING * abs(worth[state])
                for reward, moves in offered:
                    terms = [-leak * own, *(chance * (worth[other] - own) for other, chance in moves.items())]
                    if (excess := reward + sum(terms) - share * sum(map(abs, terms))) > most:
                        better[state], most = (reward, moves), excess
            if not better:
                raised = values.copy()
                raised[order] = [float(each) for each in worth.values()]
                return raised
            taken |= better
            spent = _evaluate({state: taken[state] for state in steps if state in taken}, leak, worth)
            if spent is None:
                return np.full(len(values), np.inf)
            work += spent + len(pairs.successor)
    return None


def _steps(pairs: Pairs, rewards: Floats, discount: float, state: int) -> list[Step]:
    steps = []
    for pair in range(pairs.first_pair[state], pairs.first_pair[state + 1]):
        outcomes, moves = slice(*pairs.first_outcome[pair : pair + 2]), dict[int, Decimal]()
        for other, chance in zip(
            pairs.successor[outcomes].tolist(), pairs.probability[outcomes], strict=True
        ):
            moves[other] = moves.get(other, 0) + Decimal(discount) * Decimal(chance)
        moves.pop(state, None)
        if rewards[pair] > -np.inf:
            steps.append((Decimal(rewards[pair]), moves))
    return steps


def _evaluate(taken: dict[int, Step], leak: Decimal, worth: dict[int, Decimal]) -> int | None:
    """Sets the `worth` of the states that go on, by state reduction. Returns the work, or None for a loop."""
    reduced: dict[int, tuple[Decimal, Decimal, dict[int, Decimal]]] = {}
    work = 0
    for state, (paid, moves) in taken.items():
        row, leaving = {other: chance for other, chance in moves.items() if other in taken}, leak
        for other in moves.keys() - row.keys():
            paid, leaving = paid + moves[other] * worth[other], leaving + moves[other]
        for through, (pays, leaves, onward) in reduced.items():
            if chance := row.pop(through, None):
                paid, leaving, work = paid + chance * pays, leaving + chance * leaves, work + len(onward)
                for other, then in onward.items():
                    row[other] = row.get(other, 0) + chance * then
        row.pop(state, None)
        work += len(reduced) // 8
        if not (outflow := leaving + sum(row.values())):
            return None
        if work > _MOST_WORK:
            return work
        reduced[state] = paid / outflow, leaving / outflow, {other: p / outflow for other, p in row.items()}
    for state, (pays, _, onward) in reversed(reduced.items()):
        worth[state] = pays + sum(chance * worth[other] for other, chance in onward.items())
    return work
