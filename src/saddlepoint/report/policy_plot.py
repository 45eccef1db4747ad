"""A picture of a policy: a map where states lie on a grid, and bars where they do not."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from saddlepoint.policies.continuous import GridPolicy, TreePolicy
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.policies.tree import amounts_of
from saddlepoint.problems.arrays import Floats, owners
from saddlepoint.problems.coordinates import coordinates, named_parts
from saddlepoint.problems.labels import Labels
from saddlepoint.report.style import ACTION_COLOURS, BLUE, INK, literal, tidy

_NAMED_STATES = 24
_MARKED_STATES = 50
_PIXELS = 200


def drawable(policy: Policy) -> bool:
    if isinstance(policy, MixturePolicy):
        return all(map(drawable, policy.members))
    return (
        not policy.terminal.all()
        if isinstance(policy, TablePolicy)
        else isinstance(policy, GridPolicy | TreePolicy)
    )


def draw_policy(axes: Axes, policy: Policy, title: str = "Policy") -> None:
    if isinstance(policy, MixturePolicy):
        share = f", as drawn for {100 * policy.shares.max():.3g} % of episodes" * (len(policy.members) > 1)
        draw_policy(axes, policy.members[policy.shares.argmax()], title + share)
    elif isinstance(policy, TablePolicy):
        _draw_table(axes, policy, title)
    elif isinstance(policy, GridPolicy | TreePolicy):
        _draw_measured(axes, policy, title)


def draw_shares(axes: Axes, actions: Labels, shares: Floats, title: str, unit: str) -> None:
    """A bar for each of the actions with the largest `shares` (A,)."""
    shown = np.sort(np.argsort(-shares, kind="stable")[:12])
    shown = shown if len(shares) <= 12 else shown[shares[shown] > 0]
    bars = axes.barh(range(len(shown)), shares[shown], 0.6, color=BLUE)
    axes.bar_label(bars, [f"{100 * share:.3g} %" for share in shares[shown]], padding=3, fontsize=8.5)
    axes.set_yticks(range(len(shown)), [literal(actions[action], 24) for action in shown])
    axes.set(xlim=(0, 1.2 * shares.max()), ylim=(len(shown) - 0.4, -0.6))
    rest = np.count_nonzero(shares) - np.count_nonzero(shares[shown])
    tidy(axes, title, unit + f" (rarer actions left out: {rest:,})" * bool(rest), numbers="x")


def _draw_table(axes: Axes, policy: TablePolicy, title: str) -> None:
    live = np.flatnonzero(~policy.terminal)
    parts = named_parts(policy.states)
    places = {name: each[live] for name, each in parts.items() if each.dtype.kind == "i"}
    places = (
        places if parts and len(places) == len(parts) else coordinates(policy.states[each] for each in live)
    )
    if sum(np.ptp(each) > 0 for each in places.values()) >= 2 and _draw_map(
        axes, policy, live, places, title
    ):
        return
    row = owners(policy.first_entry)
    acting = ~policy.terminal[row % len(policy.states)]
    if policy.horizon and len(live) <= _NAMED_STATES:
        rows = np.arange(policy.horizon) * len(policy.states) + live[:, None]
        paint(
            axes,
            _likeliest(policy, rows),
            policy.actions,
            (-0.5, policy.horizon - 0.5, -0.5, len(live) - 0.5),
        )
        axes.set_yticks(range(len(live)), [literal(policy.states[state], 24) for state in live])
        tidy(axes, title, "step", numbers="")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    elif len(live) <= _NAMED_STATES:
        colour = _colours(axes, policy.action[acting], policy.actions)
        position, width = np.searchsorted(live, row[acting]), policy.probability[acting]
        before = np.cumsum(width) - width - position  # each earlier state's probabilities sum to 1
        axes.barh(position, width, 0.7, before, color=[ACTION_COLOURS[each] for each in colour])
        axes.set_yticks(range(len(live)), [literal(policy.states[state], 24) for state in live])
        axes.set(xlim=(0, 1), ylim=(len(live) - 0.4, -0.6))
        tidy(axes, title, "probability", numbers="x")
    else:
        weights = np.bincount(policy.action[acting], policy.probability[acting], len(policy.actions))
        unit = "share of states" + " and steps" * bool(policy.horizon)
        draw_shares(axes, policy.actions, weights / weights.sum(), title, unit)


def _draw_map(
    axes: Axes, policy: TablePolicy, live: np.ndarray, places: dict[str, np.ndarray], title: str
) -> bool:
    """A slice along the two coordinates with most values. False if its states are too scattered for a map."""
    widest = sorted(places, key=lambda name: -len(np.unique(places[name])))[:2]
    across, up = (name for name in places if name in widest)
    step = (policy.horizon or 0) // 2
    where, kept = [f"step {step}"] * bool(policy.horizon), np.ones(len(live), dtype=np.bool_)
    for name in (name for name in places if name not in widest):
        values, counts = np.unique(places[name][kept], return_counts=True)
        kept &= places[name] == values[counts.argmax()]
        where.append(f"{name} {values[counts.argmax()]}")
    x, y, rows = places[across][kept], places[up][kept], step * len(policy.states) + live[kept]
    shape = (int(np.ptp(y)) + 1, int(np.ptp(x)) + 1)
    if shape[0] * shape[1] > 10 * len(rows) or len(rows) <= _NAMED_STATES >= len(live) > len(rows):
        return False
    picture = np.full(shape, -1)
    picture[y - y.min(), x - x.min()] = _likeliest(policy, rows)
    paint(axes, picture, policy.actions, (x.min() - 0.5, x.max() + 0.5, y.min() - 0.5, y.max() + 0.5))
    mixed = np.isin(rows, policy.randomised)
    if 0 < mixed.sum() <= _MARKED_STATES:
        axes.scatter(x[mixed], y[mixed], 18, "white", edgecolors=INK)
    note = " (dots: randomised)" if mixed.sum() <= _MARKED_STATES else " (the likeliest action)"
    title += literal(f" at {', '.join(where)}", 50) * bool(where) + note * bool(mixed.any())
    tidy(axes, title, literal(across), literal(up), numbers="")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    return True


def _draw_measured(axes: Axes, policy: GridPolicy | TreePolicy, title: str) -> None:
    names, actions = policy.signature.names, policy.signature.actions
    if isinstance(policy, TreePolicy):
        counts = np.bincount(policy.action[policy.children[:, 0] < 0], minlength=len(actions))
        return draw_shares(axes, actions, counts / counts.sum(), title, "share of the tree's leaves")
    points = np.nan_to_num(policy.to_frame().drop("action").to_numpy())
    low, middle, high = np.quantile(points, [0, 0.5, 1], axis=0)
    shown = np.argsort(low == high, kind="stable")[:2]
    states = np.tile(middle, (_PIXELS if len(shown) > 1 else 1, _PIXELS, 1))
    extent = [0.0, 1.0, 0.0, 1.0]
    for side, measurement in enumerate(shown):
        ends = low[measurement], high[measurement] + (low[measurement] == high[measurement])
        states[:, :, measurement] = np.linspace(*ends, _PIXELS).reshape((1, -1) if side == 0 else (-1, 1))
        extent[2 * side : 2 * side + 2] = ends
    paint(
        axes, policy.choose_all(states.reshape(-1, len(names))).reshape(-1, _PIXELS), actions, tuple(extent)
    )
    axes.set_yticks([])
    title += ", with the other measurements at their middles" * (len(names) > 2)
    labels = [*(literal(names[each]) for each in shown), ""]
    return tidy(axes, title, labels[0], labels[1], numbers="xy"[: len(shown)])


def _likeliest(policy: TablePolicy, rows: np.ndarray) -> np.ndarray:
    """The most probable action in each of `rows`."""
    entry, last = policy.first_entry[rows], policy.first_entry[rows + 1]
    for at in zip(*np.nonzero(last - entry > 1), strict=True):
        entry[at] += policy.probability[entry[at] : last[at]].argmax()
    return policy.action[entry]


def paint(axes: Axes, picture: np.ndarray, actions: Labels, extent: tuple) -> None:
    """`picture` holds an action for each cell, or -1 where there is no state."""
    cells = np.full(picture.shape, np.nan)
    if (amounts := amounts_of(actions)) is not None and len(amounts) > 4:  # Quantities, and not mere codes.
        cells[picture >= 0] = amounts[picture[picture >= 0]]
        image = axes.imshow(
            cells, "viridis", aspect="auto", interpolation="nearest", origin="lower", extent=extent
        )
        bar = axes.figure.colorbar(image, ticks=MaxNLocator(integer=not np.any(amounts % 1), min_n_ticks=1))
        bar.ax.tick_params(labelsize=8.5)
        return
    cells[picture >= 0] = _colours(axes, picture[picture >= 0], actions)
    palette, norm = ListedColormap(ACTION_COLOURS), Normalize(-0.5, len(ACTION_COLOURS) - 0.5)
    axes.imshow(cells, palette, norm, aspect="auto", interpolation="nearest", origin="lower", extent=extent)


def _colours(axes: Axes, taken: np.ndarray, actions: Labels) -> np.ndarray:
    """The number of the colour for each action `taken`. Adds the legend."""
    counts, last = np.bincount(taken), len(ACTION_COLOURS) - 1
    named = np.sort(np.argsort(-counts, kind="stable")[: min(last, np.count_nonzero(counts))])
    colour = np.full(len(counts), last)
    # Where colours suffice, an action has the same one in every picture.
    colour[named] = named if len(actions) <= last else range(len(named))
    entries = {colour[action]: literal(actions[action], 24) for action in named}
    entries |= {last: "others"} if np.count_nonzero(counts) > last else {}
    # The space keeps Matplotlib from hiding a name that begins with an underscore.
    patches = [Patch(color=ACTION_COLOURS[each], label=f" {name}") for each, name in entries.items()]
    axes.legend(handles=patches, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=8.5)
    return colour[taken]
