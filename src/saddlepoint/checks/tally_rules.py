"""Whether a running total really bounds the chance or CVaR that it is kept for."""

from collections.abc import Callable

import numpy as np

from saddlepoint.policies.memory import CHANCE, EXCESS, LISTING, Tally
from saddlepoint.problems.arrays import Floats, owners
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import CVaR, Tail
from saddlepoint.problems.risks import TIE, fine, side_of, steps_that_count, terms_of


class TallyRules:
    def __init__(self, model: MDP, tally: Tally, risk: Tail | CVaR, unit: float) -> None:
        self.model, self.tally, self.risk, self.unit = model, tally, risk, unit
        self.gains, self.finals = tally.gains_on(model)
        self.fine = fine(self.gains, self.finals)
        self.threshold = side_of(risk) * risk.threshold if isinstance(risk, Tail) else 0.0
        self.scale = max(abs(self.threshold), self.fine)
        paid = np.append(self.gains, self.finals)
        errors = np.abs(paid - tally.width * np.rint(paid / tally.width))
        self.lattice = model.discount == 1 and np.all(errors <= TIE * np.maximum(np.abs(paid), self.scale))

    def bounds(self, lean: int, every_total: Callable[[], Floats]) -> bool:
        """Whether the least of its values is a bound from above if `lean` is 1, or from below if it is -1."""
        tally, model = self.tally, self.model
        if not self._is_of_the_total() or tally.lean not in (0, lean) or not tally.bound > 0:
            return False
        if not self._pays_for_its_cap(lean):
            return False
        if tally.purpose == LISTING and tally.lean:
            return isinstance(self.risk, CVaR) and self._covers_rounding()
        exact = not tally.shrinking and (self.lattice or tally.width <= 2.0**-46 * self.scale)
        if not tally.rounding and not exact:
            return False
        if tally.purpose == LISTING:
            return tally.origins.tolist() == tally.charges.tolist() == [0]
        faded = steps_that_count(model) if model.discount < 1 and not model.criterion.stages else np.inf
        early, held_back = tally.until < faded, tally.bound < np.inf
        if (early and held_back) or (not tally.lean and (early or held_back)):
            return False
        if not self._cutoffs_hold() or tally.purpose != (CHANCE if isinstance(self.risk, Tail) else EXCESS):
            return False
        if isinstance(self.risk, CVaR):
            return self._thresholds_hold(self.risk.share, lean, every_total)
        level = (self.threshold + TIE * self.scale * (-1 if "=" in self.risk.comparison else 1)) / tally.width
        if len(tally.origins) != 1:
            return False
        origin = tally.origins[0]
        return bool(lean * (origin + level) >= 0 if tally.rounding else origin == -np.floor(level) - 0.5)

    def _ends(self) -> tuple[float, float]:
        """The least and the most that a total can be, if the cutoffs hold."""
        model = self.model
        least, most = np.where(model.terminal, self.finals, self.tally.cutoffs[:, 0])[
            :, model.needed_start > 0
        ]
        return least.min(), most.max()

    def _pays_for_its_cap(self, lean: int) -> bool:
        """With T the total that is kept and H >= 0 the rest, `CVaR(T + H) <= CVaR(T) + E[H] / share`.

        It is at least `CVaR(T)` and `E[T + H]`, and so `CVaR(T) + c (E[H] - range of T)` for c in [0, 1].
        """
        tally = self.tally
        if tally.cap == np.inf:
            return tally.slope == tally.rebate == 0
        if tally.purpose != EXCESS or not isinstance(self.risk, CVaR) or self.model.endless:
            return False
        if lean > 0:
            return tally.slope == 1 and tally.rebate == 0
        least, most = self._ends()
        return bool(
            0 < tally.slope <= self.risk.share and np.inf > tally.rebate >= tally.slope * (most - least)
        )

    def _covers_rounding(self) -> bool:
        """Rounding to the nearest cell changes an amount by at most half a cell, and at most its own size."""
        tally, steps = self.tally, np.arange(steps_that_count(self.model))
        sizes = np.append(
            np.abs(self.gains).max(initial=0) * self.model.discount**steps, abs(self.finals).max()
        )
        plain = len(steps) > 0 and not tally.shrinking and tally.origins.tolist() == [0]
        return bool(plain and tally.lean * tally.charges[0] >= np.minimum(sizes, tally.width / 2).sum())

    def _is_of_the_total(self) -> bool:
        stated, true = self.tally.terms, terms_of(self.risk, self.unit)
        if [name for name, _ in stated] != [name for name, _ in true] or not self.tally.width > 0:
            return False
        return np.allclose([factor for _, factor in stated], [factor for _, factor in true], TIE, 0)

    def _cutoffs_hold(self) -> bool:
        """No step, with the least that can follow it, adds less than the least. Likewise the most."""
        model, pairs, stages = self.model, self.model.pairs, self.model.criterion.stages
        state, live = pairs.state[owners(pairs.first_outcome)], ~model.terminal
        for sign, cutoffs in zip((1, -1), self.tally.cutoffs, strict=True):
            least = sign * np.where(live, cutoffs, 0)
            if np.isnan(least).any() or (least == np.inf).any() or (model.endless and least.max() > 0):
                return False
            if live.any() and len(least) != (stages or 0) + 1:
                return False
            if stages:
                least[-1] = sign * self.finals * live
            for now, later in zip(least, least[1:] if stages else least, strict=False):
                following = model.discount * later[pairs.successor] if model.discount else 0.0
                noise = TIE / 100 * (np.abs(self.gains) + np.abs(np.nan_to_num(following, neginf=0)))
                if not np.all(now[state] <= sign * self.gains + following + noise):
                    return False
        return True

    def _thresholds_hold(self, share: float, lean: int, every_total: Callable[[], Floats]) -> bool:
        """`charge + E[max(total - z, 0)] / share` is a lower bound for all thresholds from charge to z."""
        tally = self.tally
        origins, charges, finite = tally.origins, tally.charges, np.isfinite(tally.origins)
        if share == 1:
            return origins.tolist() == [np.inf] and charges.tolist() == [0]
        points, paid = -origins[finite] * tally.width, charges[finite]
        if not finite.any() or np.any(origins[finite] % 1):
            return False
        noise = TIE * max(np.abs(points).max(), self.scale)
        if lean > 0 or np.any(paid > points + noise):
            return bool(lean > 0 and np.all(paid >= points - noise))
        least, most = self._ends()
        skipped = tally.width * self.lattice + noise  # No total lies between two points of a lattice.
        below = paid[0] <= least + noise or np.any(
            charges[origins == np.inf] <= paid[0] * (1 - 1 / share) + noise / share
        )
        above = points[-1] >= most - noise or np.any(charges[origins == -np.inf] <= points[-1] + noise)
        if below and above and np.all(paid[1:] <= points[:-1] + skipped):
            return True
        return not tally.lean and bool(np.isin(every_total(), -origins).all())
