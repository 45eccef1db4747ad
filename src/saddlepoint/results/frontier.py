"""The trade-off between several objectives: its vertices, their policies, and the bounds around it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats, as_floats
from saddlepoint.problems.criterion import Criterion, UnderCriterion
from saddlepoint.problems.errors import InputError, NoPolicyError, finite_number, quoted
from saddlepoint.problems.goal import Goal, objective_named
from saddlepoint.results.displayed import Displayed
from saddlepoint.results.result import Status

if TYPE_CHECKING:
    import polars as pl

# A value for every objective in order, or for some of them by name.
Point = Mapping[str, float] | Sequence[float] | Floats


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Frontier(UnderCriterion, Displayed):
    """What `frontier` returns. Numbers are in the user's units, and columns in the order of `objectives`.

    The inner bound is what mixtures of `points` earn, plus any multiple of `rays`. The outer bound is
    `weights @ values <= limits`, which holds for every policy that meets the targets.
    """

    status: Status  # "infeasible" if the targets cannot hold; "undecided" if the gap is wider than was asked
    objectives: tuple[str, ...]
    minimize: tuple[str, ...]
    points: Floats  # (n, J) the vertices, by rising first objective
    policies: tuple[Policy, ...]  # (n,)
    gap: float | None  # no policy beats the inner bound in every objective by more than gap * sizes
    sizes: Floats  # (J,) about how far each objective varies along the frontier
    ranges: dict[str, tuple[float, float]]  # the least and most that any policy earns; may be infinite
    weights: Floats  # (m, J) negative for a minimised objective
    limits: Floats  # (m,)
    rays: Floats  # (r, J) at discount 1, directions in which loops extend the frontier without end
    goal: Goal  # the targets, and whether values are per step
    convex: bool = True  # otherwise, as with a ratio or without dice, the inner bound is the points alone
    intervals: Floats | None = None  # (n, J, 2) where points are sampled; all hold together at `confidence`
    reason: str | None = None  # why the status is not "met"
    steps: int = 0
    assumed: tuple[str, ...] = ()  # what the user has vouched for
    assumptions: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    criterion: Criterion
    confidence: float | None = None
    deterministic: bool = False  # the points are those of policies without dice, and are not to be mixed
    found: Any = None  # the policies that `solve(warm_start=frontier)` starts from; never saved

    def __post_init__(self) -> None:
        count, width = len(self.policies), len(self.objectives)
        if not (
            self.points.shape == (count, width)
            and self.sizes.shape == self.rays.shape[1:] == (width,)
            and self.weights.shape == (*self.limits.shape, width)
            and (self.intervals is None or self.intervals.shape == (count, width, 2))
        ):
            raise InputError("A frontier needs a policy for each point, and a column for each objective.")

    @property
    def signs(self) -> Floats:
        """(J,) 1 where an objective is maximised, and -1 where it is minimised."""
        return np.array([-1.0 if name in self.minimize else 1.0 for name in self.objectives])

    def scaled(self, unit: float) -> "Frontier":
        """With every value multiplied by `unit`."""
        ranges = {name: (unit * low, unit * high) for name, (low, high) in self.ranges.items()}
        return replace(
            self, points=unit * self.points, sizes=unit * self.sizes, limits=unit * self.limits, ranges=ranges
        )

    def point_at(self, point: Point) -> dict[str, float]:
        """The values on the frontier that are no worse than `point`, and the best in what it leaves open."""
        values = self._shares(point) @ np.vstack([self.points, self.rays])
        return dict(zip(self.objectives, values.tolist(), strict=True))

    def policy_at(self, point: Point) -> Policy:
        """A policy that earns `point_at(point)`.

        Between vertices it is one table if the model is at hand. Otherwise, as after `load`, it draws a
        vertex's policy for each episode.
        """
        shares = self._shares(point)
        used = np.flatnonzero(shares)
        if len(used) == 1:
            return self.policies[used[0]]
        if self.found is not None:
            return self.found.blend(shares)
        if used[-1] >= len(self.points):
            raise NoPolicyError(
                "That point repeats a loop, which needs the model: pass it to solve as targets."
            )
        return MixturePolicy(tuple(self.policies[each] for each in used), shares[used])

    def shortfall(self, point: Point) -> float:
        """By what share of `sizes` every mixture falls short of `point` in some objective."""
        return float(self._shares(point, measuring=True)[-1])

    def _shares(self, point: Point, measuring: bool = False) -> Floats:
        """(n + r,) how much of each vertex and ray makes up `point_at(point)`."""
        from scipy.optimize import linprog

        if not len(self.points):
            raise NoPolicyError(f"The frontier is empty. {self.reason}")
        scale, origin = self.signs / self.sizes, self.points[0]
        wanted = (self._spelt_out(point) - origin) * scale
        columns = (np.vstack([self.points - origin, self.rays]) * scale).T
        named, is_point = ~np.isnan(wanted), np.arange(columns.shape[1]) < len(self.points)
        if not self.convex:
            return self._one_point(columns, wanted)

        def best(costs: Floats, most_shortfall: float | None) -> Any:
            """The last variable is by how much the named objectives may fall short."""
            rows = np.column_stack([-columns[named], -np.ones(named.sum())])
            bounds = [(0, None)] * len(is_point) + [(0, most_shortfall)]
            options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
            return linprog(costs, rows, -wanted[named], [[*is_point, 0]], [1], bounds, options=options).x

        shares = best(np.append(0.0 * is_point, 1), None)
        if measuring:
            return shares
        if shares[-1] > 1e-6:
            nearest = shares[:-1] @ np.vstack([self.points, self.rays])
            listed = ", ".join(
                f"{name} {value:.7g}" for name, value in zip(self.objectives, nearest, strict=True)
            )
            raise InputError(f"That point lies beyond the frontier. The nearest on it has {listed}.")
        # The named objectives break ties, so that the answer is never dominated.
        for worth in (np.where(named, 1e-6, 1.0) if not named.all() else 1.0 * named, *self._bounded_worth()):
            if (better := best(np.append(-worth @ columns, 0), shares[-1])) is not None:
                shares = better
                break
        shares = np.where(shares[:-1] > 1e-11, shares[:-1], 0)
        if shares.max() < 1 - 1e-6 and any(re.match(r"(?i)\s*CVaR\s*\(", name) for name in self.objectives):
            raise NoPolicyError(
                "No mixture earns a point between two with a CVaR. Pass that point to solve as targets."
            )
        return shares / shares[is_point].sum()

    def _one_point(self, columns: Floats, wanted: Floats) -> Floats:
        """The shares of the best listed point that is no worse than `wanted`."""
        named = ~np.isnan(wanted)
        enough = (columns[named] >= wanted[named, None] - 1e-6).all(axis=0)
        if not enough.any():
            raise InputError(
                "No point of this frontier is as good as that. With a ratio on an axis nothing is promised "
                "between points: pass it to solve as targets."
            )
        worth = np.where(enough, np.where(named, 1e-6, 1.0) @ columns, -np.inf)
        return 1.0 * (np.arange(len(worth)) == worth.argmax())

    def _bounded_worth(self) -> list[Floats]:
        """Weights under which no ray gains, for when the open objectives can be traded without end."""
        return [(np.abs(self.weights) * self.sizes).mean(axis=0)] if len(self.rays) else []

    def _spelt_out(self, point: Point) -> Floats:
        """(J,) NaN for an objective that `point` leaves open."""
        if isinstance(point, Mapping):
            given = {
                objective_named(str(name), self.objectives): finite_number(
                    value, f"The point's {quoted(name)}"
                )
                for name, value in point.items()
            }
            return np.array([given.get(name, np.nan) for name in self.objectives])
        values = as_floats(point, "A point")
        if values.shape != self.sizes.shape or not np.isfinite(values).all():
            raise InputError(
                f"A point is a finite value for each of {', '.join(self.objectives)}, or a dict of some."
            )
        return values

    def to_frame(self) -> "pl.DataFrame":
        """A row for each vertex, and a column for each objective."""
        import polars as pl

        return pl.DataFrame(dict(zip(self.objectives, self.points.T, strict=True)))
