"""The default oracle for continuous states."""

from typing import Any

import numpy as np

from saddlepoint.policies.continuous import Signature
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats
from saddlepoint.sources.fitted.episodes import GatheredEpisodes
from saddlepoint.sources.fitted.grid_fit import GridFit
from saddlepoint.sources.fitted.iteration import Fit, FitSetting
from saddlepoint.sources.fitted.measuring import MeasuringOracle
from saddlepoint.sources.fitted.regressor_fit import RegressorFit, check_regressor

_AMPLE_STEPS = 40_000  # past these, a longer check is worth more than a longer search
_CURIOUS_ROUNDS = 4
_SLIPS = 0.1  # the share of random actions while exploring
_STALE = 1.25  # experience is fitted again once it has grown by this factor


class FittedOracle(MeasuringOracle):
    """Fitted Q-iteration on all experience so far, whichever weights it was gathered for."""

    def __init__(self, episodes: GatheredEpisodes, signature: Signature, regressor: Any) -> None:
        sampler = episodes.sampler
        super().__init__(episodes, float(np.clip(_AMPLE_STEPS / max(1, sampler.budget), 0.12, 0.35)))
        if regressor is not None:
            check_regressor(regressor)
        self._setting = FitSetting(signature, sampler.discount, episodes.horizon)
        self._rng, self._regressor = sampler.rng, regressor
        self._fit: Fit | None = None
        self._fitted_rows = 0

    def explore(self) -> None:
        curious = GridFit(self.episodes.experience(), self._setting, self._rng, wide=True).curious()
        self.episodes.run(curious, self.trial_steps, _SLIPS)

    def propose(self, weights: Floats) -> Policy:
        if not self.episodes.kept:
            self._first_look()
        steps = self.episodes.experience()
        if self._fit is None or len(steps) > _STALE * self._fitted_rows:
            self._fitted_rows, arguments = len(steps), (steps, self._setting, self._rng)
            self._fit = (
                GridFit(*arguments) if self._regressor is None else RegressorFit(*arguments, self._regressor)
            )
        return self._fit.best(weights)

    def _first_look(self) -> None:
        self.episodes.run(None, self.trial_steps)
        for _ in range(_CURIOUS_ROUNDS):
            if self.episodes.sampler.used < self.episodes.sampler.budget / 4:
                self.explore()
