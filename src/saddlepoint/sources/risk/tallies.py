"""Chooses how a total is kept: exactly, or on a grid that errs to one side."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from saddlepoint.linalg.condensation import Condensation
from saddlepoint.linalg.graph import Graph
from saddlepoint.policies.memory import CHANCE, EXCESS, LISTING, Tally
from saddlepoint.problems.arrays import Floats, Indices, offsets, owners, sums_by
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import CVaR, Tail
from saddlepoint.problems.risks import TIE, fine, gains_of, side_of, steps_that_count, terms_of, typical
from saddlepoint.runtime.compiling import lean_kernel

_MOST_CELLS = 20_000  # A lattice that is finer than this is no help in itself.
_HUGE = 30  # times the smaller rewards
_PROHIBITIVE = 10_000  # times the smaller rewards
_SWEEP_WORK = 30_000_000
_FEW = 5_000  # outcomes, which are swept before a search for shortest paths is even loaded


@dataclass(frozen=True)
class TallyGrid:
    cells: int | None = None  # across the range that matters; None keeps totals exactly
    stretch: int = 1  # how far out a range that has no end is followed
    focused: bool = False  # that range is of ordinary totals, and a few huge rewards lie beyond it
    capped: bool = False  # a CVaR keeps only the ordinary part of a prohibitive penalty

    def finer(self, stretching: bool) -> "TallyGrid":
        return replace(self, cells=self.cells and 4 * self.cells, stretch=self.stretch * (1 + stretching))


COARSEST = 32
FAIR = 0.1  # a gap past which another kind of grid is tried


class Watched:
    """The total in a chance or CVaR, negated if its lower tail is meant. No threshold passes a `ceiling`."""

    def __init__(
        self,
        model: MDP,
        name: str,
        risk: Tail | CVaR,
        unit: float,
        ceiling: float = math.inf,
        sought: bool = False,
        cap: float = math.inf,
    ) -> None:
        self.unit, self.cap = unit, cap
        self.sought = sought  # the goal seeks this CVaR's tail, instead of guarding against it
        self.model, self.name, self.risk, self.ceiling = model, name, risk, ceiling
        if isinstance(risk, Tail) or sought:
            self.ceiling = math.inf
        self.terms = terms_of(risk, unit)
        self.gains, self.finals = gains_of(model, self.terms)
        self.gains = self.gains.clip(max=cap)
        self.threshold = side_of(risk) * risk.threshold if isinstance(risk, Tail) else 0.0
        self.typical, self.fine = typical(self.gains, self.finals), fine(self.gains, self.finals)
        self.scale = max(abs(self.threshold), self.fine)

    @cached_property
    def cutoffs(self) -> Floats:
        model = self.model
        return np.array([_least(model, self.gains, self.finals), -_least(model, -self.gains, -self.finals)])

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The least and the most that an episode's total can be."""
        model = self.model
        least, most = np.where(model.terminal, self.finals, self.cutoffs[:, 0])[:, model.needed_start > 0]
        return float(least.min()), float(most.max())

    @cached_property
    def bounded(self) -> bool:
        """Whether a tally that is still open cannot run off to either side."""
        return bool(np.isfinite(self.cutoffs).all(axis=(1, 2)).any())

    @cached_property
    def lattice(self) -> float | None:
        """A number that all rewards are multiples of, if they add up without a discount."""
        paid = np.concatenate([self.gains, self.finals])
        return lattice_of(paid, self.typical, self.scale) if self.model.discount == 1 else None

    @cached_property
    def _span(self) -> float:
        """About how wide the range of totals is that must be told apart."""
        low, high = self.ends
        if self.model.discount < 1:
            span = high - low
        elif isinstance(self.risk, CVaR):
            span = min(high, max(self.ceiling, low + self.typical)) - low
        else:
            span = min(high - self.threshold, self.threshold - low)
        near = abs(self.threshold) + 8 * self.typical + (abs(low) if np.isfinite(low) else 0)
        return max(span, self.typical) if np.isfinite(span) else near

    @cached_property
    def _largest(self) -> tuple[float, float]:
        """Of the ordinary rewards, and of all."""
        sizes = np.abs(np.append(self.gains, self.finals))
        sizes = sizes[sizes > 0] if sizes.any() else np.ones(1)
        small = min(self.fine, np.quantile(sizes, 0.25, method="lower"))
        return float(sizes[sizes <= _HUGE * small].max(initial=small)), float(sizes.max())

    @cached_property
    def _ordinary_span(self) -> float:
        """The span, if the rewards that are huge beside the others were never paid."""
        model, usual = self.model, self._largest[0]
        steps = min(
            model.criterion.stages or math.inf, 1 / (1 - model.discount) if model.discount < 1 else math.inf
        )
        level = self.ceiling if np.isfinite(self.ceiling) else self.threshold
        return float(max(usual * (steps if steps < math.inf else 8), abs(level)))

    @property
    def outsized(self) -> bool:
        """Whether a few huge rewards would leave a grid with next to no cells for ordinary totals."""
        return (
            self._largest[0] < self._largest[1] and not self.sought and self._span > 8 * self._ordinary_span
        )

    @cached_property
    def capped(self) -> "Watched | None":
        """The same CVaR with its prohibitive penalties cut down to ordinary rewards, if it has any."""
        if not isinstance(self.risk, CVaR) or self.risk.share == 1 or self.sought or self.cap < math.inf:
            return None
        if self.gains.max(initial=0) <= _PROHIBITIVE * self._largest[0]:
            return None
        sizes = np.unique(np.append(self.gains[self.gains > self._largest[0]], self._largest[0]))
        below = sizes[:-1][sizes[1:] > _PROHIBITIVE * sizes[:-1]]
        if not len(below):
            return None
        capped = Watched(self.model, self.name, self.risk, self.unit, self.ceiling, cap=float(below[0]))
        return capped if capped.listable and capped.credit <= 1e-2 else None

    @cached_property
    def credit(self) -> float:
        """A share of what lies above the cap, with which each penalty still outweighs ordinary totals."""
        surplus = replace(self.listing, slope=1.0).surcharges_on(self.model)
        return 10 * max(self.ends[1] - self.ends[0], self.cap) / float(surplus[surplus > 0].min())

    def kept_on(self, grid: TallyGrid) -> "Watched":
        return (self.capped if grid.capped else None) or self

    @property
    def coarse(self) -> bool:
        """Whether the exact tally takes few enough values to be used on a model of any size."""
        return self.lattice is not None and self.bounded and self._span <= _MOST_CELLS * self.lattice

    @property
    def listable(self) -> bool:
        """Whether there may be finitely many totals."""
        return bool(np.isfinite(self.ends).all()) and not self.model.endless

    @cached_property
    def listing(self) -> Tally:
        """The total itself."""
        width = self.lattice or 2.0 ** (math.floor(math.log2(self.scale)) - 47)
        everything = np.repeat([-np.inf, np.inf], len(self.model.states)).reshape(2, 1, -1)
        zero = np.zeros(1)
        rules = LISTING, width, 0, False, math.inf, math.inf
        return Tally(self.name, self.terms, *rules, everything, zero, zero, cap=self.cap)

    def tally(self, grid: TallyGrid, lean: int, totals: Floats | None = None) -> Tally:
        """On a grid, the chance or CVaR errs upwards if `lean` is 1. `totals` are all that there are."""
        if self.sought:
            return self._sought(grid, lean)
        if (capped := self.kept_on(grid)) is not self:
            assert isinstance(self.risk, CVaR)
            slope = 1.0 if lean > 0 else capped.credit * self.risk.share
            rebate = slope * (capped.ends[1] - capped.ends[0]) * (lean <= 0)
            return replace(
                capped.tally(replace(grid, focused=False), lean, totals), slope=slope, rebate=rebate
            )
        model, chance = self.model, isinstance(self.risk, Tail)
        fading = model.discount < 1 and not model.criterion.stages
        tally = replace(
            self.listing,
            purpose=CHANCE if chance else EXCESS,
            cutoffs=self.cutoffs,
            until=float(steps_that_count(model)) if fading else math.inf,
        )
        aligned, focused = grid.cells is None, grid.focused and self.outsized
        span = self._ordinary_span if focused else self._span
        if grid.cells is not None:
            width = 2.0 ** math.floor(math.log2(span / grid.cells))
            aligned = self.lattice is not None and width <= self.lattice
            if not aligned:
                tally = replace(tally, width=width, lean=lean, shrinking=0 < model.discount < 1)
            if tally.shrinking and not focused:
                tally = replace(tally, until=min(tally.until, model.criterion.steps_until(0.5 / grid.cells)))
            if focused or not self.bounded:
                bound = math.ceil(2 * grid.stretch * span / tally.width) + 0.5 * (aligned and chance)
                tally = replace(tally, lean=lean, bound=bound, on_lattice=aligned)
        if isinstance(self.risk, CVaR):
            return self._with_thresholds(tally, self.risk.share, grid, aligned, totals)
        strict = len(self.risk.comparison) == 1
        level = (self.threshold + (TIE if strict else -TIE) * self.scale) / tally.width
        origin = -np.floor(level) - 0.5 if aligned else lean * np.ceil(-lean * level)
        return replace(tally, origins=np.array([origin + 0.0]))

    def _sought(self, grid: TallyGrid, lean: int) -> Tally:
        """Every total, rounded to the nearest cell. Its charge is the most that an episode's can be off."""
        clock = steps_that_count(self.model)
        width = 2.0 ** math.floor(math.log2(self._span / (grid.cells or 1)))
        if grid.cells is None or not clock or width <= self.listing.width:
            return self.listing
        steps = np.abs(self.gains).max(initial=0) * self.model.discount ** np.arange(clock)
        error = steps.clip(max=width / 2).sum() + min(np.abs(self.finals).max(), width / 2)
        return replace(self.listing, width=width, lean=lean, charges=np.array([lean * error * (1 + 1e-9)]))

    def _with_thresholds(
        self, tally: Tally, share: float, grid: TallyGrid, aligned: bool, totals: Floats | None
    ) -> Tally:
        """CVaR is the least of `z + E[max(total - z, 0)] / share`. An infinite origin bounds all z beyond."""
        if share == 1:
            return replace(tally, origins=np.array([np.inf]))
        if totals is not None:
            return replace(tally, origins=-totals + 0.0, charges=totals * tally.width)
        (low, high), width, reach = self.ends, tally.width, grid.stretch * self._span
        if grid.focused and self.outsized:
            reach = grid.stretch * self._ordinary_span
            low, high = low if low >= -reach else -np.inf, high if high <= reach else np.inf
        first = low if np.isfinite(low) else min(high, self.ceiling, 0) - reach
        last = min(high, self.ceiling + 1e-3 * abs(self.ceiling) + width)
        last = max(first, last if np.isfinite(last) else max(first, 0) + reach)
        points = np.arange(math.floor(first / width), math.ceil(last / width) + 1, dtype=np.float64)
        # Between two points of a grid, the threshold is counted at the lower and exceeded at the higher.
        origins, charges = -points + 0.0, width * (points - (tally.lean < 0 and not aligned))
        if not np.isfinite(low):
            origins, charges = (
                np.append(np.inf, origins),
                np.append(width * points[0] * (1 - 1 / share), charges),
            )
        if width * points[-1] < high:
            origins, charges = np.append(origins, -np.inf), np.append(charges, width * points[-1])
        return replace(tally, origins=origins, charges=charges)


def coarsest_grids(watched: list[Watched]) -> list[TallyGrid]:
    """One of each kind that may suit, the most promising first. The last covers all totals."""
    capped, focused = any(each.capped for each in watched), any(each.outsized for each in watched)
    return [
        *[TallyGrid(COARSEST, focused=True, capped=True)] * capped,
        *[TallyGrid(COARSEST, focused=True)] * focused,
        TallyGrid(COARSEST),
    ]


def lattice_of(amounts: Floats, usual: float, scale: float) -> float | None:
    """The largest number that `amounts` and `usual` are multiples of, unless it is tiny beside `scale`."""
    sizes, width = np.abs(amounts), usual
    while width * 1e9 > scale:
        off = np.abs(np.rint(sizes / width) * width - sizes) > TIE / 10 * np.maximum(sizes, min(usual, scale))
        if not off.any():
            return width
        ratio = Fraction(sizes[off.argmax()] / width).limit_denominator(100_000)
        if ratio.denominator == 1:
            break
        width /= ratio.denominator
    return None


def _least(model: MDP, gains: Floats, finals: Floats) -> Floats:
    """(1 or T + 1, S) no more than what any episode goes on to add."""
    pairs, live, stages = model.pairs, ~model.terminal, model.criterion.stages
    begins = pairs.first_outcome[pairs.first_pair[:-1]][live]

    def earlier(later: Floats) -> Floats:
        least = np.zeros(len(live))
        least[live] = np.minimum.reduceat(gains + model.discount * later.take(pairs.successor), begins)
        return least

    if not live.any():
        return np.zeros((1, len(live)))
    if stages:
        rows = [finals * live]
        for _ in range(stages):
            rows.append(earlier(rows[-1]))
        return np.array(rows[::-1])
    lowest = min(gains.min(), 0.0)
    least = np.where(live, lowest / (1 - model.discount) if model.discount < 1 else lowest and -np.inf, 0.0)
    if len(gains) > _FEW and model.discount == 1 and not model.endless:
        if lowest:  # Only states that lead to no cycle get a bound, and one pass from the end finds it.
            edges = pairs.first_outcome[pairs.first_pair]
            order = Condensation.of(edges[:-1], edges[1:], pairs.successor).order
            _least_in_order(order, edges, pairs.successor, gains, least)
            return least[None]
        cheapest = _cheapest_endings(model, gains)
        if cheapest is not None and np.all(cheapest <= earlier(cheapest)):
            return cheapest[None]
    # Every sweep leaves a valid bound, so they may stop at any time. A run without end may rest anywhere.
    for _ in range(0 if model.endless else _SWEEP_WORK // (len(gains) + 10_000) + 1):
        if np.array_equal(least, least := earlier(least)):
            break
    return least[None]


@lean_kernel
def _least_in_order(order: Indices, edges: Indices, successor: Indices, gains: Floats, least: Floats) -> None:
    for state in order:
        best = np.inf if edges[state] < edges[state + 1] else 0.0
        for outcome in range(edges[state], edges[state + 1]):
            best = min(best, gains[outcome] + least[successor[outcome]])
        least[state] = best


def _cheapest_endings(model: MDP, gains: Floats) -> Floats | None:
    """(S,) for gains of at least 0. None if some state cannot end, or a run can go on for nothing."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    pairs, size, order = model.pairs, len(model.states), np.argsort(model.pairs.successor)
    pair, edges = owners(pairs.first_outcome), offsets(np.bincount(pairs.successor, minlength=size))
    if Graph(pairs).end_components(sums_by(pair, gains, len(pairs.action)) == 0)[1].any():
        return None
    back = csr_array((gains[order], pairs.state[pair[order]], edges), shape=(size, size))
    cheapest = dijkstra(back, indices=np.flatnonzero(model.terminal), min_only=True)
    return cheapest if np.isfinite(cheapest).all() else None
