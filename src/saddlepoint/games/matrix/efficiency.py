"""The Pareto frontier of the payoffs that lotteries over a game's outcomes can give."""

from itertools import chain, pairwise

from saddlepoint.games.matrix.rationals import Ratio

PayoffPair = tuple[int, int]


def pareto_corners(first: list[list[int]], second: list[list[int]]) -> list[PayoffPair]:
    """The frontier's corners, from the first player's best to the second's."""
    corners: list[PayoffPair] = []
    for point in sorted(zip(chain(*first), chain(*second), strict=True), reverse=True):
        if not corners or point[1] > corners[-1][1]:
            while len(corners) > 1 and _beyond(corners[-2], point, *corners[-1], 1) <= 0:
                corners.pop()
            corners.append(point)
    return corners


def pareto_dominated(corners: list[PayoffPair], one: Ratio, other: Ratio) -> bool:
    """Whether a pair of payoffs that can be reached lies off the frontier."""
    u, v, scale = one[0] * other[1], other[0] * one[1], one[1] * other[1]
    if u < corners[-1][0] * scale or v < corners[0][1] * scale:
        return True
    return len(corners) > 1 and all(_beyond(start, end, u, v, scale) for start, end in pairwise(corners))


def _beyond(start: PayoffPair, end: PayoffPair, u: int, v: int, scale: int) -> int:
    """Positive if (u, v) / scale lies beyond the line through two corners, and 0 if on it."""
    return (u - start[0] * scale) * (end[1] - start[1]) + (v - start[1] * scale) * (start[0] - end[0])
