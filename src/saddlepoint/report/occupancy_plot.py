"""Maps of a policy over the states that really occur, and over time."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.ticker import MaxNLocator

from saddlepoint.policies.situations import Situations
from saddlepoint.policies.tree import amounts_of
from saddlepoint.problems.arrays import owners
from saddlepoint.report.policy_plot import paint
from saddlepoint.report.style import BLUE, literal, tidy
from saddlepoint.results.explanation import Explanation

_SHOWN = 0.999  # the share of all steps that a map covers
_MOST_CELLS = 60  # along one axis


class OccupancyMaps:
    """Each cell shows the mean or commonest action of its states, weighted by how often they occur."""

    def __init__(self, found: Explanation) -> None:
        model, policy = found.model, found.policy
        own = Situations.of(model.states, model.terminal, model.criterion.stages, model.criterion.clocked)
        weights = found.visits.ravel()[own.rows]
        order = np.argsort(-weights, kind="stable")
        kept = order[: np.searchsorted(np.cumsum(weights[order]), _SHOWN * weights.sum()) + 1]
        kept = kept[weights[kept] > 0]
        row = own.rows[kept] % (len(policy.first_entry) - 1)
        counts = np.diff(policy.first_entry)[row]
        which = owners(np.append(0, np.cumsum(counts)))
        entry = policy.first_entry[row][which] + np.arange(len(which)) - (np.cumsum(counts) - counts)[which]
        self._actions, self._action = policy.actions, policy.action[entry]
        self._weights = weights[kept][which] * policy.probability[entry]
        columns = [each[kept][which] for each in own.columns] if len(kept) else []
        parts = sorted(zip(own.parts, columns, strict=False), key=lambda part: -len(np.unique(part[1])))
        parts = [
            part
            for part in parts
            if len(np.unique(part[1])) > 1 and (part[1].dtype != object or len(np.unique(part[1])) <= 24)
        ]
        # The step or a part across, and another part or None up.
        self.maps: list[tuple[str, tuple[str, np.ndarray], tuple[str, np.ndarray] | None]] = []
        if parts:
            others = ", over the other parts" * (len(parts) > 2)
            self.maps.append((f"The action{others}", parts[0], parts[1] if len(parts) > 1 else None))
        if parts and own.step is not None and np.ptp(columns[-1]):
            self.maps.append(("The action over time", ("step", columns[-1]), parts[0]))

    def draw(self, figure: SubFigure) -> None:
        grid = figure.subplots(len(self.maps), 2, squeeze=False)
        for (acting, occurring), (title, across, up) in zip(grid, self.maps, strict=True):
            (x, x_names), (y, y_names) = _cells(across[1]), _cells(up[1] if up else 0 * self._weights)
            shape, cell = (len(y_names), len(x_names)), y * len(x_names) + x
            shares = (
                np.bincount(cell, self._weights, shape[0] * shape[1]).reshape(shape) / self._weights.sum()
            )
            extent = (-0.5, shape[1] - 0.5, -0.5, shape[0] - 0.5)
            paint(acting, self._typical(cell, shares), self._actions, extent)
            if up is None:
                occurring.bar(range(shape[1]), 100 * shares[0], color=BLUE)
            else:
                shown = np.where(shares > 0, 100 * shares, np.nan)
                image = occurring.imshow(
                    shown, "Blues", aspect="auto", origin="lower", vmin=-0.1 * np.nanmax(shown)
                )
                figure.colorbar(image).ax.tick_params(labelsize=8.5)
            for axes, heading in ((acting, title), (occurring, "How often, in % of steps")):
                tidy(axes, heading, literal(across[0]), literal(up[0]) if up else "", numbers="")
                _name_ticks(axes, x_names, y_names if up else None)
            if up is None:
                acting.set_yticks([])

    def _typical(self, cell: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The action in each cell, or -1."""
        by_action = np.zeros((shares.size, len(self._actions)))
        np.add.at(by_action, (cell, self._action), self._weights)
        typical = by_action.argmax(axis=1)
        if (amounts := amounts_of(self._actions)) is not None and len(amounts) > 2:
            means = by_action @ amounts / np.maximum(by_action.sum(axis=1), 1e-300)
            typical = np.where(by_action > 0, np.abs(means[:, None] - amounts), np.inf).argmin(axis=1)
        return np.where(shares > 0, typical.reshape(shares.shape), -1)


def _cells(column: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The cell of each entry along one axis, and the first value in each cell."""
    values, place = np.unique(column, return_inverse=True)
    width = -(-len(values) // _MOST_CELLS)
    names = [literal(each, 14) if isinstance(each, str) else f"{each:.6g}" for each in values[::width]]
    return place // width, names


def _name_ticks(axes: Axes, across: list[str], up: list[str] | None) -> None:
    for axis, names in ((axes.xaxis, across), (axes.yaxis, up)):
        if names is not None:
            ticks = MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]).tick_values(0, max(1, len(names) - 1))
            kept = [int(each) for each in ticks if 0 <= each < len(names)]
            axis.set_ticks(kept, [names[each] for each in kept])
