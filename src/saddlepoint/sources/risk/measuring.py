"""The chances, CVaRs and distributions of a given policy on a model."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from saddlepoint.linalg.recurrent_classes import RecurrentClasses
from saddlepoint.planning.evaluation import process_of, state_totals, whole_totals
from saddlepoint.policies.memory import EXCESS, Event, Memory, Tally
from saddlepoint.policies.memory_policy import MemoryPolicy, members_of
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats, sums_by
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import CVaR, Reach
from saddlepoint.problems.risks import TIE, Risk, marks_of, side_of, steps_that_count, upper_tail
from saddlepoint.sources.known.alignment import aligned
from saddlepoint.sources.risk.carrying import carried
from saddlepoint.sources.risk.product import MemoryTooLarge, Product, unfold
from saddlepoint.sources.risk.tallies import COARSEST, TallyGrid, Watched, coarsest_grids

EFFORT = 1_500_000  # transitions, beyond which a grid is not refined for accuracy alone
_CARRIED = 1000  # A total is carried over a transition this many times faster than one is unfolded.
Guides = list[tuple[float, MemoryPolicy]]


@dataclass(frozen=True)
class MeasuredRisk:
    low: float
    high: float
    gauges: tuple[Tally, ...] = ()  # one if it is exact, or one for each end


def rounding_notes(measured: dict[str, MeasuredRisk], tol: float, advice: str) -> tuple[str, ...]:
    return tuple(
        f"Totals were rounded to a grid, so {name} is known to lie from {each.low:.6g} to "
        f"{each.high:.6g}. {advice}"
        for name, each in measured.items()
        if each.high - each.low > tol * max(abs(each.low), abs(each.high))
    )


def guides_of(model: MDP, policy: Policy) -> Guides:
    """The policy's members as tables with memory, in the model's own states and actions."""
    return [(share, _guide(model, member)) for share, member in members_of(policy)]


def _guide(model: MDP, policy: Policy) -> MemoryPolicy:
    if isinstance(policy, MemoryPolicy):
        return policy.restated(model.states, model.actions, model.criterion)
    table = aligned(policy, model)
    step, state = np.divmod(np.arange(len(table.first_entry) - 1.0), len(model.states))
    memory, entries = (
        Memory((), (), table.horizon or 0, 1.0),
        (table.first_entry, table.action, table.probability),
    )
    first = model.pairs.action[model.pairs.first_pair[:-1]]
    rows = np.column_stack([state, step])
    return MemoryPolicy(model.states, model.actions, memory, rows, *entries, model.terminal, first)


def means(model: MDP, guides: Guides, unit: float) -> Floats:
    """(J,) the expected totals of the model's own objectives."""
    values = np.zeros(len(model.objectives))
    for share, guide in guides:
        clock = steps_that_count(model) if guide.memory.clock or model.criterion.stages else 0
        product = unfold(model, Memory((), (), clock, model.discount), unit, guide)
        chain, strategy = product.model, product.strategy
        if model.discount < 1 and not clock:  # The moment before the start takes no time.
            values += share * chain.pairs.rewards[:, 0]
            start = chain.pairs.transitions[[0]].toarray()[0]
            chain = chain.changed(criterion=Criterion(model.discount), start=start)
        chain = chain.changed(counted=()) if model.endless else chain
        values += share * whole_totals(chain, strategy)
    return values


def every_total(watched: Watched, most: float) -> Floats:
    """The totals that any policy can end with, in multiples of the listing's width."""
    product = unfold(watched.model, _memory(watched.model, watched.listing), most=most)
    return np.unique(product.rows[product.model.terminal, 2])


def distribution(
    watched: Watched, guides: Guides, most: float = EFFORT, listing: Tally | None = None
) -> tuple[Floats, Floats] | None:
    """The totals in order and their chances, unless there are too many."""
    model, listing, ends, chances = watched.model, listing or watched.listing, [], []
    for share, guide in guides:
        try:
            product = unfold(model, _memory(model, listing), guide=guide, most=most)
        except MemoryTooLarge:
            return None
        chain, rows = product.model, product.rows
        ended = np.flatnonzero(chain.terminal)
        if not _surely_ends(product):
            return None
        visits = process_of(chain, product.strategy).visits(chain.needed_start)
        arrivals = (visits[chain.pairs.state] * product.share) @ chain.pairs.transitions
        ends.append(rows[ended, 2 + len(product.memory.events)])
        chances.append(share * arrivals[ended])
    points, which = np.unique(np.concatenate(ends), return_inverse=True)
    return points * listing.width, sums_by(which, np.concatenate(chances))


def _memory(model: MDP, *tallies: Tally) -> Memory:
    return Memory((), tallies, steps_that_count(model), model.discount)


def _surely_ends(product: Product) -> bool:
    chain = product.model
    return not np.any(RecurrentClasses(chain.pairs, product.strategy).recurrent & ~chain.terminal)


def measure_risk(model: MDP, guides: Guides, name: str, risk: Risk, unit: float) -> MeasuredRisk:
    """Exactly if it can, and otherwise as finely as is quick."""
    if isinstance(risk, Reach):
        memory = Memory(
            (Event(name, marks_of(model, risk)),), (), model.criterion.stages or 0, model.discount
        )
        value = float(_by_option(model, guides, memory, np.inf)[0][0].clip(0, 1))
        return MeasuredRisk(value, value)
    return measure_total(Watched(model, name, risk, unit), guides)


def measure_total(watched: Watched, guides: Guides, grid: TallyGrid | None = None) -> MeasuredRisk:
    """On the `grid` that the policy was found with, it errs no further than it did there."""
    if watched.sought:
        return _listed(watched, guides, grid or TallyGrid())
    model, risk = watched.model, watched.risk
    if model.criterion.stages and watched.lattice:
        most = EFFORT if grid and grid.cells else _CARRIED * EFFORT
        if found := _in_one_pass(watched, guides, most):
            return found
    short = model.discount == 1 or model.horizon or (model.terminal.any() and not (grid and grid.cells))
    if watched.coarse and sum(len(guide.rows) for _, guide in guides) > EFFORT / 16:
        short = False  # One threshold at a time is less work than every total.
    if watched.listable and short and (listed := distribution(watched, guides)) is not None:
        value = upper_tail(risk, *listed, watched.scale)
        return MeasuredRisk(value, value, (watched.listing,))
    exact = grid is None or grid.cells is None
    if exact and (watched.coarse or not isinstance(risk, CVaR)):
        with suppress(MemoryTooLarge):
            return _exactly(watched, guides, np.inf if watched.coarse or grid else EFFORT / 4)
    if grid is not None and not exact:
        return _between(watched, guides, grid, np.inf)[0]
    grids = coarsest_grids([watched])
    return min((_refined(watched, guides, each) for each in grids), key=lambda each: each.high - each.low)


def _in_one_pass(watched: Watched, guides: Guides, most: float) -> MeasuredRisk | None:
    """Over a horizon and on a lattice, one pass gives the chance of every total."""
    model, risk, listing, ends, flows = watched.model, watched.risk, watched.listing, [], []
    amounts = [np.rint(each / listing.width) for each in (watched.gains, watched.finals)]
    for share, guide in guides:
        if (
            found := carried(unfold(model, _memory(model), guide=guide), amounts[0], amounts[1], most)
        ) is None:
            return None
        ends.append(found[0])
        flows.append(share * found[1])
    points, which = np.unique(np.concatenate(ends), return_inverse=True)
    chances = sums_by(which, np.concatenate(flows))
    value = upper_tail(risk, points * listing.width, chances, watched.scale)
    if not isinstance(risk, CVaR) or risk.share == 1:
        return MeasuredRisk(value, value, (watched.tally(TallyGrid(), 0),))
    # The quantile is the best threshold, which its two neighbours prove.
    near = points[max(int(np.sum(np.cumsum(chances[::-1]) >= risk.share)), 1) - 1] + np.arange(-1, 2)
    gauge = replace(listing, purpose=EXCESS, cutoffs=watched.cutoffs)
    return MeasuredRisk(value, value, (replace(gauge, origins=0 - near, charges=near * listing.width),))


def _refined(watched: Watched, guides: Guides, now: TallyGrid) -> MeasuredRisk:
    found, size = _between(watched, guides, now, np.inf)
    with suppress(MemoryTooLarge):
        while 4 * size < EFFORT and now.stretch < 2**30 and (now.cells or 0) < 2**40:
            if found.high - found.low <= 1e-9 * abs(found.high):
                break
            now = now.finer(not watched.bounded or not (watched.listable or now.focused))
            found, size = _between(watched, guides, now, 2 * EFFORT)
    return found


def _listed(watched: Watched, guides: Guides, grid: TallyGrid) -> MeasuredRisk:
    """A CVaR that is sought, from the totals that its policy keeps."""
    down, up = (watched.tally(grid, lean) for lean in (-1, 1))
    if (listed := distribution(watched, guides, np.inf, down)) is None:
        raise InputError(f"{quoted(watched.name)} is undefined: this policy may never end.")
    value = side_of(watched.risk) * upper_tail(watched.risk, *listed, watched.scale)
    low, high = (value + float(each.charges[0]) for each in (down, up))
    return _as_asked(watched, low, high, *((down, up) if down.lean else (down,)))


def _exactly(watched: Watched, guides: Guides, most: float) -> MeasuredRisk:
    if watched.coarse and isinstance(watched.risk, CVaR) and watched.risk.share < 1:
        return _descended(watched, guides)
    grid = TallyGrid()
    while True:
        tally = watched.tally(grid, 0)
        (low, high), _ = _ends(watched, guides, tally, most)
        if high - low <= 1e-12 * abs(high):
            return _as_asked(watched, high, high, tally)
        if grid.stretch > 2**20:
            raise MemoryTooLarge(_memory(watched.model, tally), EFFORT)
        grid = grid.finer(True)


def _descended(watched: Watched, guides: Guides) -> MeasuredRisk:
    """A CVaR is convex in its threshold, so one that beats both its neighbours on the lattice is the best."""
    assert isinstance(watched.risk, CVaR)
    tally, low, high = watched.tally(TallyGrid(), 0), -np.inf, np.inf
    listed = -tally.origins[np.isfinite(tally.origins)]
    own = [each.charges[0] for each in guides[0][1].memory.tallies if each.name == tally.name]
    middle, stride = np.rint(own[0] / tally.width if own else np.median(listed)), 1 + len(listed) // 64
    while True:
        points = middle + np.array([-1.0, 0.0, 1.0])
        tally = replace(tally, origins=0 - points, charges=points * tally.width)
        values = _by_option(watched.model, guides, _memory(watched.model, tally), np.inf)[0]
        values *= side_of(watched.risk)
        low, high = (middle + 1, high) if values[2] < values[0] else (low, middle - 1)
        if values[1] <= values.min() + TIE / 10 * np.abs([values, tally.charges]).max() or low > high:
            return _as_asked(watched, float(values.min()), float(values.min()), tally)
        if np.isfinite(high - low):
            middle = (low + high) // 2
        else:
            middle, stride = middle + (stride if high == np.inf else -stride), 4 * stride


def _between(watched: Watched, guides: Guides, grid: TallyGrid, most: float) -> tuple[MeasuredRisk, int]:
    down, (low, _), _ = _one_side(watched, guides, grid, -1, most)
    up, (_, high), size = _one_side(watched, guides, grid, 1, most)
    return _as_asked(watched, min(low, high), high, down, up), size


def _one_side(
    watched: Watched, guides: Guides, grid: TallyGrid, lean: int, most: float
) -> tuple[Tally, tuple[float, float], int]:
    """All thresholds beside a policy's own memory can be too many. Then its own will do, or fewer."""
    tally = watched.tally(grid, lean)
    if most < np.inf or not isinstance(watched.risk, CVaR):
        return tally, *_ends(watched, guides, tally, most)
    own = [
        each
        for each in guides[0][1].memory.tallies
        if (each.name, each.terms, each.lean, each.width) == (tally.name, tally.terms, 1, tally.width)
        and lean > 0
        and np.isfinite(each.origins[0])
    ]
    coarser = [
        watched.tally(replace(grid, cells=cells), lean)
        for cells in (COARSEST, 4)
        if cells < (grid.cells or 0)
    ]
    *tried, last = (
        tally,
        *([replace(tally, origins=own[0].origins, charges=own[0].charges)] if own else coarser),
    )
    for each in tried:
        with suppress(MemoryTooLarge):
            return each, *_ends(watched, guides, each, EFFORT)
    return last, *_ends(watched, guides, last, most)


def _as_asked(watched: Watched, low: float, high: float, *gauges: Tally) -> MeasuredRisk:
    if not isinstance(watched.risk, CVaR):
        return MeasuredRisk(min(max(low, 0.0), 1.0), min(max(high, 0.0), 1.0), gauges)
    return MeasuredRisk(low, high, gauges) if watched.risk.high else MeasuredRisk(0 - high, 0 - low, gauges)


def _ends(watched: Watched, guides: Guides, tally: Tally, most: float) -> tuple[tuple[float, float], int]:
    """The least over all origins, and over those that are thresholds themselves."""
    values, size = _by_option(watched.model, guides, _memory(watched.model, tally), most)
    values *= side_of(watched.risk) if isinstance(watched.risk, CVaR) else 1
    return (float(values.min()), float(values[~tally.beyond].min())), size


def _by_option(model: MDP, guides: Guides, memory: Memory, most: float) -> tuple[Floats, int]:
    """The value of the memory's one quantity for each of its origins, and the size of the work."""
    values, size = np.zeros(1), 0
    for share, guide in guides:
        product = unfold(model, memory, guide=guide, most=most)
        chain, count = product.model, len(product.options)
        if (
            memory.tallies
            and model.criterion.kind == "total"
            and not model.endless
            and not _surely_ends(product)
        ):
            raise InputError(f"{quoted(memory.tallies[0].name)} is undefined: this policy may never end.")
        paid, first = chain.pairs.rewards[-1], chain.pairs.first_outcome[: count + 1]
        later = state_totals(chain, product.strategy, paid)[chain.pairs.successor[: first[-1]]]
        if not np.isfinite(later).all():
            raise InputError(f"{quoted(chain.objectives[-1])} is undefined: this policy is paid without end.")
        later = np.add.reduceat(later * chain.pairs.probability[: first[-1]], first[:-1])
        values, size = values + share * (paid[:count] + later), size + len(chain.pairs.successor)
    return values, size
