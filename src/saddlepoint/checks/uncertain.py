"""Checks a verdict on intervals, scenarios, counts or a game."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc

from saddlepoint.checks.claims import NOT_REFUTED, Claims
from saddlepoint.checks.dual_bound import ROUNDING, DualBound
from saddlepoint.checks.requirements import Requirement, size_of
from saddlepoint.checks.requirements import require as _require
from saddlepoint.checks.worst_cases import PosteriorDraws, WorstCases, members, reached_part
from saddlepoint.problems.arrays import Floats, owners, sums_by
from saddlepoint.problems.combinations import parts_of
from saddlepoint.problems.goal import Target
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.uncertain.beliefs import mixed
from saddlepoint.problems.uncertain.models import (
    CountModel,
    IntervalModel,
    ModelSet,
    OpposedModel,
    ScenarioModel,
    posed,
)
from saddlepoint.problems.uncertain.parts import Part
from saddlepoint.results.result import Result, Status

_UNLIKELY = 1e-6  # draws that are no likelier than this under a claim refute it
_MOST_BELIEFS = 100_000


def _luck(share: float, draws: int) -> float:
    """How far apart two estimates of a `share` may fall, each from at least so many `draws`."""
    return float(6 * np.sqrt(2 * share * (1 - share) / draws) + 15 / draws)


class UncertainClaims(Claims):
    def __init__(self, models: ModelSet, result: Result) -> None:
        _require(result.cases and result.cases.kind == models.kind, "the result is for another kind of model")
        given, goal = posed(models, result.goal.names), result.goal
        super().__init__(result, given.objectives, given.criterion)
        self.models = given.unrolled()
        self.cases: Any = result.cases
        self.tables = members(given.nominal, result.closest)
        if given.criterion.kind == "total":
            _require(all(given.ending(own > 0).all() for _, own in self.tables), "the policy may never end")
        self.aim = None  # the objective, as a target of 0
        if goal.objective is not None:
            self.aim = Requirement.of(
                Target(goal.objective, "at_least" if goal.maximize else "at_most", 0), self.names
            )
        _require(self.aim or self.targets, "the result has no goal")

    def check(self) -> None:
        _require(not self.result.prices, "a set of models has no prices")
        if self.result.status == Status.INFEASIBLE:
            weights = self.cases.weights
            _require(np.shape(weights)[1:] == (1 + len(self.targets),), "the weights do not fit the goal")
            self._check_conflict(self._weighted(weights[:, 1:].any(axis=0)))
        if isinstance(self.models, CountModel):
            return self._check_shares(self.models)
        result, self.worst = self.result, WorstCases(self.models, self.tables)
        self._check_values()
        for text, case in (self.cases.worst or {}).items():
            self._check_worst(text, case)
        if result.status == Status.INFEASIBLE:
            _require(self._proves(0.0, False), NOT_REFUTED)
        if result.status == Status.MET and self.targets:
            self._check_least_margin()
        for asked in self._relaxed() if result.status == Status.MET or result.relaxed else ():
            values, collected = self._end(asked.target.name, asked.side)
            _require(
                asked.holds(values, collected, self.tol),
                f"in its worst case the policy misses {asked.target}",
            )
        if result.status == Status.MET and result.gap is not None:
            self._check_gap(result.gap)
        return None

    def _check_gap(self, gap: float) -> None:
        _require(self.aim and gap >= 0, "the result can have no gap")
        aim: Any = self.aim
        values, collected = self._end(aim.target.name, aim.side)
        room = (gap * (1 + self.tol) + self.tol) * size_of(values[aim.above], collected[aim.above])
        limit = aim.side * values[aim.above] + room
        if aim.below is not None:  # No ratio passes a level that leaves every policy a slack of at most 0.
            level, limit = aim.side * limit / aim.per(values), 0.0
            self.aim = replace(aim, target=replace(aim.target, number=level))
        _require(self._proves(limit, True), "the certificate does not prove the gap")

    def _check_least_margin(self) -> None:
        """Cases that tie may collect different amounts, so only a target's own number is a sure size."""
        for each in (each for each in self.targets if each.target.number):
            values = self._end(each.target.name, each.side)[0]
            most = max(each.slack(values), 0) / abs(each.target.number * each.per(values))
            stated = self.result.margin
            _require(
                stated is not None and not stated > most + self.tol * (1 + most), "the margin is overstated"
            )

    def _end(self, text: str, side: int) -> Any:
        """(2, J) values and magnitudes in the user's units, where `side` times the quantity is least."""
        above, below = (
            part and np.eye(len(self.names))[self.names.index(part)] for part in parts_of(text, self.names)
        )
        found = self.worst.least(side * above) if below is None else self.worst.ratio(side * above, below)  # type: ignore
        return found / self.steps

    def _check_values(self) -> None:
        result, asked = self.result, [*self.targets, *([self.aim] if self.aim else [])]
        _require(set(self.names) <= set(result.values), "the values are not those of the model's objectives")
        for text, stated in result.values.items():
            own, ends = Requirement.of(Target(text, "at_least", 0), self.names), {}
            for side, claimed in zip((1, -1), (result.intervals or {}).get(text, (np.nan,) * 2), strict=True):
                values, collected = self._end(text, side)
                per = own.per(values)
                value, room = np.divide(
                    [values[own.above], self.tol * size_of(values[own.above], collected[own.above])], per
                )
                fits = abs(value - claimed) <= room if per > 0 else np.isnan(claimed)
                _require(fits, f"{text} reaches {value:.9g} over the cases, not {claimed:.9g}")
                ends[side] = claimed
            sides = [each.side for each in asked if (each.above, each.below) == (own.above, own.below)]
            allowed = [ends[side] for side in sides] or [(ends[1] + ends[-1]) / 2]
            _require(
                np.isclose(stated, allowed, 1e-9, 0, True).any(), f"the value of {text} is not its worst case"
            )

    def _check_worst(self, text: str, case: Floats) -> None:
        """The case that is shown for a quantity gives it its value."""
        models, own = self.models, Requirement.of(Target(text, "at_least", 0), self.names)
        model, key = self._case(case), self.names[own.above] if own.below is None else text
        values, collected = model.needed_start @ self.worst.values(model) / self.steps
        miss = abs(values[own.above] - (stated := self.result.values.get(key, np.inf)) * own.per(values))
        fits = bool(miss <= self.tol * size_of(values[own.above], collected[own.above]) or np.isnan(stated))
        if isinstance(models, ScenarioModel):
            fits = fits and (self.cases.scenarios or {}).get(text) == models.names[int(case[0])]
        if isinstance(models, OpposedModel):
            reply, chosen = (self.cases.replies or {}).get(text), models.reply_action[case > 0]
            fits = fits and reply is not None and np.array_equal(reply.action, chosen[: len(reply.action)])
        _require(fits, f"the case that is shown for {text} is not its worst")

    def _bounding_model(self) -> MDP:
        if isinstance(self.models, ScenarioModel) and self.cases.witness is None:
            _require(0 <= (self.cases.beliefs or 0) <= _MOST_BELIEFS, "the mix of scenarios is too large")
            return mixed(self.models, self.cases.beliefs or 0)
        return self._case(self.cases.witness)

    def _case(self, case: Floats) -> MDP:
        inside: object
        models = self.models
        if isinstance(models, IntervalModel):
            inside = np.shape(case) == models.low.shape and np.all(
                np.abs(case - case.clip(models.low, models.high)) <= 1e-14
            )
            inside = inside and np.all(np.abs(models.by_pair(case)[models.pair] - 1) <= 1e-12)
        elif isinstance(models, OpposedModel):
            inside = np.shape(case) == models.reply_action.shape and case.min() >= 0
            inside = inside and np.all(np.abs(sums_by(owners(models.first_reply), case) - 1) <= 1e-12)
        else:
            assert isinstance(models, ScenarioModel)
            inside = np.shape(case) == (1,) and case[0] in range(len(models.scenarios))
        _require(inside, "a case of the result is not one of the model's")
        return models.case(case)

    def _weights(self, cases: int) -> tuple[Floats, Floats]:
        """On each case's objectives, and the constants that the weighted slacks take away."""
        stated, weights = self.cases.weights, np.zeros((cases, len(self.names)))
        fits = np.shape(stated) == (cases, 1 + len(self.targets)) and np.all(
            (stated >= 0) & (stated < np.inf)
        )
        _require(fits, "the certificate's weights do not fit the goal")
        parts = [self.aim, *self.targets]
        levels = [
            each.priced(weight, own)
            for row, own in zip(stated, weights, strict=True)
            for each, weight in zip(parts, row, strict=True)
            if each
        ]
        return weights.ravel(), np.array(levels)

    def _proves(self, limit: float, with_objective: bool) -> bool:
        model = self._bounding_model()
        weights, levels = self._weights(len(model.objectives) // len(self.names))
        _require(
            abs(self.cases.weights[:, 0].sum() - with_objective) <= 1e-9 * with_objective,
            "the objective's weight is wrong",
        )
        rounding = 10 * ROUNDING * np.abs(levels).sum() + 1e-300
        total = self.steps * (limit + levels.sum() + (rounding if with_objective else -rounding))
        bound = DualBound(model, weights, total, list(range(len(weights))), True)
        return bound.proved_by(self.result.certificate, model.states)

    def _check_mean_gap(self, models: CountModel, rng: np.random.Generator, gap: float, share: float) -> None:
        """With foresight a policy earns the priced best where it keeps the targets, and else the best."""
        aim: Any = self.aim
        _require(aim and aim.below is None and gap >= 0, "the result can have no gap")
        (weights, levels), objective = self._weights(1), aim.side * np.eye(len(self.names))[aim.above]
        _require(abs(self.cases.weights[0, 0] - 1) <= 1e-9, "the objective's weight is wrong")
        chunk, found = int(np.clip(5e4 / len(models.pair), 1, 1000)), []
        whole = Part(models)
        for _ in range(-(-40 // chunk)):
            draws = PosteriorDraws(whole, rng, chunk)
            own = np.sum([part * draws.totals(table) for part, table in self.tables], axis=0) @ objective
            found.append([own, draws.best(objective), draws.best(weights) - self.steps * levels.sum()])
        own, free, priced = np.hstack(found)
        threshold = np.quantile(np.maximum(free - priced, 0), share, method="inverted_cdf")
        ahead = np.clip(priced, free - threshold, free) + (1 - share) * threshold - own
        error = 6 / len(own) ** 0.5
        size = size_of(abs(own.mean()) + error * own.std(), np.abs(own).mean())
        _require(
            ahead.mean() - error * ahead.std() <= (gap + self.tol) * size, "new draws do not bear out the gap"
        )

    def _check_spread(self, name: str, drawn: Floats, number: int, share: float, usual: float) -> None:
        """An objective's mean and interval, where they and `drawn` each rest on at least `number` draws.

        No draw up to the size `usual` is extreme.
        """
        result, sizes = self.result, np.abs(drawn)
        stated = result.values.get(name, np.nan)
        # Under a small prior, an episode that waits for an unseen outcome can pass the range of floats.
        if not np.isfinite(spread := drawn.std()):
            warned = name in result.values and result.warnings
            _require(warned, f"the posterior mean of {name} is too large to be measured")
        else:
            # The result's draws may have had an extreme that these have not. It then warns.
            most = np.inf if result.warnings else 2 * np.ptp(drawn) / number**0.5
            error = max(spread / number**0.5, min((result.errors or {}).get(name, 0.0), most))
            _require(
                abs(stated - drawn.mean()) <= 8 * error + self.tol * sizes.mean(),
                f"the posterior mean of {name} is about {drawn.mean():.4g}",
            )
        # Extreme draws must not widen the room for rounding. One that has no total lies outside.
        rounding = self.tol * np.fmin(sizes, np.fmax(np.sort(sizes)[len(sizes) // 2], usual)).mean()
        low, high = (result.intervals or {}).get(name, (np.nan, np.nan))
        inside = float(np.mean((low - rounding <= drawn) & (drawn <= high + rounding)))
        _require(
            share - inside <= _luck(share, number),
            f"the interval of {name} holds only {100 * inside:.1f} % of new draws",
        )

    def _check_shares(self, models: CountModel) -> None:
        """Draws cannot prove a share, so the claim stands unless new ones make it too unlikely."""
        result, rng, hits = self.result, np.random.default_rng(), 0
        share, met = result.confidence or np.nan, result.status == Status.MET
        _require(0.5 <= share <= 0.999, "the result names no share of the posterior")
        _require(self.cases.prior == models.prior, "the result is for another prior")
        _require(result.margin is None, "draws prove no margin")
        if result.gap is not None:
            self._check_mean_gap(models, rng, result.gap, share)
        needed = reached_part(models, self.tables) if met else Part(models)
        chunk = int(np.clip(2e5 / (len(needed.pair) + 1), 1, 500))
        rounds = -(
            -int(np.clip(1e7 / (len(needed.pair) + 1), 50, 500) / (1 - share) if met else 1000) // chunk
        )
        count, drawn = rounds * chunk, []
        for _ in range(rounds):
            draws = PosteriorDraws(needed, rng, chunk)
            values = np.sum([part * draws.totals(own) for part, own in self.tables], axis=0) / self.steps
            drawn.append(values)
            if met:
                hits += sum(
                    all(each.holds(row, np.abs(row), self.tol) for each in self.targets) for row in values
                )
            else:
                weights, levels = self._weights(1)
                _require(not self.cases.weights[0, 0], "the objective's weight is wrong")
                hits += int(np.count_nonzero(~(draws.best(weights) / self.steps < levels.sum())))
        totals, enough = np.vstack(drawn), max(1, min(count, self.cases.draws if met else 100))
        # All that an episode of a thousand steps could be paid.
        usual = 1000 * np.abs(models.nominal.pairs.extreme_rewards).max(axis=1)
        for name, column, own in zip(self.names, totals.T, usual, strict=True):
            self._check_spread(name, column, enough, share, own)
        for text in self.ratios:
            above, below = (totals[:, self.names.index(str(part))] for part in parts_of(text, self.names))
            if below.all():
                self._check_spread(text, above / below, enough, share, 1.0)
        found = f"{100 * hits / count:.1f} % of {count:,} new draws"
        if met:
            stated, number = self.cases.share or float(not self.targets), self.cases.draws
            shown = number > 0 and bdtrc(round(stated * number) - 1, number, share) <= 1e-3
            _require(shown, "the stated draws do not show the share")
            fits = stated - hits / count <= _luck(hits / count, enough)
            _require(fits and bdtr(hits, count, share) > _UNLIKELY, f"the targets hold in only {found}")
        else:
            _require(
                bdtrc(hits - 1, count, share) > _UNLIKELY and hits < count,
                f"the targets may hold in {found}",
            )
