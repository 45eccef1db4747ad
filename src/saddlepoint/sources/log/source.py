"""A log as a source. It is split in two, so that the rows that check a policy had no part in choosing it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from saddlepoint.planning.evaluation import strategy_of, totals
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, sums_by
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.frontier_request import Request
from saddlepoint.problems.goal import Goal, LinearGoal, Target
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import report
from saddlepoint.sources.counts import Counts
from saddlepoint.sources.known.frontier import model_frontier
from saddlepoint.sources.log import advice
from saddlepoint.sources.log.choices import SupportedActions
from saddlepoint.sources.log.estimate import LogModel, counts_of
from saddlepoint.sources.log.examiner import Examiner
from saddlepoint.sources.log.extremes import SIDES
from saddlepoint.sources.log.forecast import forecast
from saddlepoint.sources.log.regions import LEAST_ROWS, Regions
from saddlepoint.sources.log.replay import Replay, Tactics
from saddlepoint.sources.log.risks import FallingRisks, for_tests, jointly
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.upper_bound import optimistic_proof
from saddlepoint.targets.choosers import Candidate, Chooser, PlannerChooser
from saddlepoint.targets.frontiers.sampled import EFFORT
from saddlepoint.targets.play import Outcome, Proof
from saddlepoint.targets.risk import RiskAccount, by_end
from saddlepoint.targets.selection import Selection
from saddlepoint.targets.source import Details, Evaluation, Forecast, FrontierSource

# The policy is chosen on this many rows a pair, within these shares of the log. The rest check it.
_CHOOSING_ROWS, _CHOOSING_SHARES = 1000, (0.2, 1 / 3)
# The share of the risk for the bound on all policies, where the available actions are known.
_FOR_UPPER_BOUNDS = 0.2
_MOST_AIMED_AT = 20  # ends of intervals, where there are no targets to suit the replay to
_FIXED_RULE = "in each state, every action always had the one propensity that the log gives it."


def _will_do(counts: Counts) -> bool:
    """Whether more rows would choose little better: these show no noise in rewards, and few are alone."""
    rows = np.bincount(counts.pair, counts.count)
    exact = np.all(counts.scatter.sum(axis=1) <= 1e-9 * (counts.means**2 @ counts.count))
    return bool(exact and rows[rows < LEAST_ROWS].sum() < 0.02 * rows.sum())


class _OnAllRows(PlannerChooser[Strategy]):
    def realise(self, goal: LinearGoal, outcome: Outcome[Indices]) -> Strategy:
        return self.strategy(goal, outcome)[0]


class LogSource(FrontierSource[Strategy]):
    """Its policies are strategies on the model of the choosing rows."""

    method = "log"
    cautions = (1.5, 5.0)
    _final = True  # whether the verdict rests on the targets of `linear` as they stand

    def __init__(self, setting: Setting, goal: Goal) -> None:
        if not setting.log.listed:
            raise InputError("This needs a log whose states repeat. Round or bin the columns of its state.")
        if setting.log.propensity_column and not (setting.markov or setting.log.unconfounded):
            raise InputError(
                "With a start, a form or a frontier, the log is replayed as if its state held all that "
                "matters. But its propensities vary for the same state and action, so the logged choices "
                'rested on something else. If that has no bearing on outcomes, add assume=["markov"].'
            )
        self.setting, self.log = setting, setting.log
        self.objectives, self.criterion = setting.log.objectives, setting.criterion
        self.everything = LogModel(self.log.counts, setting, setting.start)
        self.examiner, self._has_targets = Examiner(setting, self.everything), bool(goal.targets)
        # Where a missing range bars "met", a safer policy would fare no better than the first.
        retrying = goal.objective and goal.targets and not setting.ranges.advice(self.linear(goal).rows)
        self.risk: RiskAccount = FallingRisks(
            setting.confidence,
            _FOR_UPPER_BOUNDS * (self.log.offered is not None),
            1 + len(self.cautions) * bool(retrying),
        )
        self._forecasts: dict[Candidate[Strategy], Forecast] = {}
        self._proofs: dict[bytes, Proof | None] = {}
        self._oracles: dict[Goal, Sequence[Chooser[Strategy]]] = {}
        self._checked: dict[
            Strategy, tuple[LogModel, SupportedActions]
        ] = {}  # with the model that gave its values
        self._all_ends = False  # whether every end of every interval matters alike

    @property
    def can_evaluate(self) -> bool:
        return super().can_evaluate and not self.examiner.objection

    @property
    def steps(self) -> int:
        return self.log.rows

    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        return self.setting.ranges.linear(goal, self.criterion, near)

    @cached_property
    def _replay(self) -> Replay:
        log, least = self.log, _CHOOSING_SHARES[0]
        choosing = np.clip(_CHOOSING_ROWS * len(log.counts.heads) / log.rows, *_CHOOSING_SHARES)
        if choosing > least and len(log.sample) == log.rows:
            first = counts_of(log.sample.rows(slice(int(least * log.rows))), log.counts)
            choosing = least if _will_do(first) else choosing
        held_out = log.sample.last(int((1 - choosing) * (len(log.sample) if log.chronological else log.rows)))
        return Replay(
            self.setting, held_out, self.setting.fixed_propensities(len(log.sample) - len(held_out))
        )

    @cached_property
    def _split(self) -> tuple[Regions, Counts]:
        """What the choosing rows suggest, and what the others do."""
        log, sample, start = self.log, self._replay.sample, self.setting.start
        held_out, counts = counts_of(sample, log.counts), log.counts
        if not self.setting.known_start:
            start = log.starts - np.bincount(counts.state[sample.outcome[sample.first]], minlength=len(start))
        # The rows that chose a policy would overrate it, so in its values they count as one for each pair.
        fair = held_out.plus(counts, 1 / np.bincount(counts.pair, counts.count)[counts.pair])
        choosing = counts.plus(held_out, -1)
        if (
            log.chronological
        ):  # Rows outside the sample may be later ones, whose actions tell of those held out.
            choosing = counts_of(log.sample.rows(slice(len(log.sample) - len(sample))), counts)
        regions = Regions(choosing, start / start.sum(), self._replay)
        return regions, fair

    @cached_property
    def _fair(self) -> LogModel:
        return LogModel(self._split[1], self.setting, self.setting.start)

    def oracle(self, goal: Goal) -> Chooser[Strategy]:
        return _OnAllRows(oracle_for(self.everything.model), lambda near: self.linear(goal, near), Budget())

    def cautious_oracles(self, goal: Goal) -> Sequence[Chooser[Strategy]]:
        report("choosing a policy, and replaying it")
        if goal not in self._oracles:
            split = self._split[0]
            linear = split.levelled(self.linear(goal))
            regions = list(islice(split.of(linear), None if goal.targets else 1))
            self._oracles[goal] = list(regions)
            if goal.targets and not self._all_ends and self._short_of_rows(regions[0], linear):
                risk = self._by_end(linear, self.risk.next_check).max()
                spread = split.spread(regions[0])
                self._oracles[goal] = [*regions, *spread, *split.balanced(regions[0], linear, risk)]
        return self._oracles[goal]

    def _short_of_rows(self, region: Chooser[Strategy], goal: LinearGoal) -> bool:
        """Whether the bounds would take a fair part of what the targets have to spare."""
        if (roomiest := region.choose(optimise=False)).status != Status.MET:
            return False
        width = self.forecast(roomiest, goal, self.risk.next_check).width
        return bool(np.any(width > 0.25 * (roomiest.earned[1:] - goal.levels)))

    def _by_end(self, goal: LinearGoal, risk: float) -> Floats:
        """(2, J) the risk of each end of each interval, when the targets are tested."""
        if self._final and not self._all_ends and len(goal.rows):
            return for_tests(goal.rows, risk)
        return by_end(goal.rows * (not self._all_ends), risk)

    def _chosen_on(self) -> tuple[LogModel, Floats]:
        """The model that policies are strategies on, and about how many rows of each pair the replay has."""
        return self._split[0].estimate, self._split[0].supply

    def _choices(self, policy: Strategy, rows: Floats) -> tuple[SupportedActions, bool]:
        """A policy's entries, and whether they may name actions of which the log has no rows."""
        return self._split[0].choices(policy, rows, self._has_targets), False

    def _outlook(self, policy: Strategy, rows: Floats, risk: float) -> tuple[Tactics, Forecast]:
        """The replay bounds each objective by itself, so the widths of a row's terms add up."""
        asked = rows != 0
        asked[:, 0] |= ~asked.any(axis=1)
        (row, column), (estimate, supply) = np.nonzero(asked), self._chosen_on()
        terms = rows[row] * np.eye(len(self.objectives))[column]
        own, stakes = (
            forecast(estimate, policy, terms, self._replay, supply, risk),
            np.full((2, rows.shape[1]), -1, np.int32),
        )
        stakes[1 * (rows[row, column] < 0), column] = own.stakes
        summed = Forecast(*(sums_by(row, each, len(rows)) for each in (own.width, own.noise)))
        return Tactics(own.scheme, stakes, {}), summed

    def _tactics(self, policy: Strategy, rows: Floats, watched: Mask, risks: Floats) -> Tactics:
        """The scheme that suits `rows`. A flow is staked for each end, at its own `risks` (2, J)."""
        tactics, (estimate, supply) = self._outlook(policy, rows, risks.max())[0], self._chosen_on()
        columns = np.union1d(np.flatnonzero(watched), np.arange(min(len(watched), _MOST_AIMED_AT)))
        side, column = np.repeat([0, 1], len(columns)), np.tile(columns, 2)
        ends = SIDES[side] * np.eye(len(watched))[column]
        own = forecast(estimate, policy, ends, self._replay, supply, risks[side, column], 1, [tactics.scheme])
        return replace(tactics, stakings={(side[at], column[at]): each for at, each in own.stakings.items()})

    def forecast(self, candidate: Candidate[Strategy], goal: LinearGoal, risk: float) -> Forecast:
        if candidate not in self._forecasts:
            risk = self._by_end(goal, risk).max()
            self._forecasts[candidate] = self._outlook(candidate.policy, goal.rows, risk)[1]
        return self._forecasts[candidate]

    def evaluate(self, policy: Strategy, goal: LinearGoal, risk: float) -> Evaluation:
        counts, setting = self._split[1], self.setting
        each = np.eye(len(self.objectives))
        rows = np.vstack([each, -each] if self._all_ends else [goal.direction, goal.rows])
        chosen, anywhere = self._choices(policy, rows)
        # The bounds allow for any outcome in the thin states, so the logged behaviour may stand there.
        choices = chosen.otherwise(SupportedActions.logged(self.log.counts))
        fair = (
            LogModel(counts, setting, setting.start, also=choices)
            if setting.horizon or anywhere
            else self._fair
        )
        self._checked[policy] = fair, choices
        aimed_at = goal.rows if len(goal.rows) and not self._all_ends else rows[:_MOST_AIMED_AT]
        watched = np.abs(rows).sum(axis=0) > 0
        tactics = self._tactics(policy, aimed_at, watched, self._by_end(goal, risk))
        evaluation = self.examiner.evaluation(
            choices,
            fair,
            watched,
            lambda blind: self._replay.run(chosen, self._chosen_on()[0], blind, tactics),
            lambda bounds: (
                jointly(bounds, goal, risk)
                if self._final and not self._all_ends
                else (bounds(self._by_end(goal, risk)), None)
            ),
        )
        self.assumed = self.examiner.assumed
        if self._replay.propensities is not None:
            return replace(evaluation, assumptions=(*evaluation.assumptions, _FIXED_RULE))
        return evaluation

    def upper_bound(self, goal: LinearGoal, weights: Proof, risk: float) -> Proof | None:
        if self.log.offered is None or self.examiner.objection:
            return None
        # A frontier with targets has two sets of weights to cover: on its axes, and on its targets.
        risk /= 1 + (self._all_ends and self._has_targets)
        key = np.append(goal.direction, weights.multipliers @ goal.rows).tobytes() + goal.levels.tobytes()
        if key not in self._proofs:
            self._proofs[key] = optimistic_proof(self.setting, goal, weights.multipliers, risk)
        if proof := self._proofs[key]:
            self.assumed = (*self.examiner.assumed, *(each.rstrip(".") for each in proof.assumptions))
        return proof

    def explain(
        self, goal: Goal, lead: Candidate[Strategy], evaluation: Evaluation, gap: float | None
    ) -> str:
        linear = self.linear(goal)
        short = np.flatnonzero(evaluation.shown(linear) < 0)
        if lacking := self.examiner.lacking(linear.rows[short]):
            return advice.estimates_only(linear, evaluation, lacking)
        choices, promising = self.examiner.latest, bool(linear.slacks(evaluation.totals)[short].min() >= 0)
        whole = LogModel(self.log.counts, self.setting, self.setting.start, also=choices)
        return (
            advice.doubts(self, goal, evaluation)
            + advice.few_starts(self.setting)
            + advice.more_rows(self.log, self.growth(goal))
            + advice.where(self.setting, promising, whole, whole.strategy(choices))
        )

    def growth(self, goal: Goal) -> advice.Growth:
        """How many times its size the log must be to show that the targets hold, by the estimates."""
        linear, roomiest = self.linear(goal), self.cautious_oracles(goal)[0].choose(optimise=False).policy
        flattered = self.oracle(goal).choose(optimise=False).earned[1:]
        checked = (self._growth(linear, each, None) for each in self._checked if each is not roomiest)
        return min((self._growth(linear, roomiest, flattered), *checked))

    def _growth(self, goal: LinearGoal, policy: Strategy, flattered: Floats | None) -> advice.Growth:
        """With the targets' rows under the optimum on all rows, it allows for a better choice of policy."""
        (estimate, supply), setting = self._chosen_on(), self.setting
        choices = self._choices(policy, goal.rows)[0].otherwise(SupportedActions.logged(self.log.counts))
        fair = LogModel(self._split[1], setting, setting.start, also=choices)
        strategy = fair.strategy(choices)
        shown = goal.rows @ totals(fair.model, strategy)
        error = np.abs(goal.rows) @ fair.errors(
            strategy, np.inf if setting.known_start else self.log.starts.sum()
        )
        risk = self._by_end(goal, (1 - setting.confidence) / (self.risk.most_checks or 1)).max()

        def width(growth: float) -> Floats:
            # A policy that is suited to the larger log will use its rows somewhat better.
            return (
                0.92 * forecast(estimate, policy, goal.rows, self._replay, supply + 0.5, risk, growth).width
            )

        flattery = 0.0 if flattered is None else flattered - shown
        return advice.needed_growth(shown - goal.levels, error, flattery, width)

    def details(self, goal: Goal, chosen: Candidate[Strategy], evaluation: Evaluation) -> Details:
        if goal.objective is None:
            return {}
        fair, choices = self._checked[chosen.policy]
        strategy = fair.strategy(choices)
        size, unit = len(self.log.states), self.criterion.unit(goal.per_step)
        by_state, by_action = fair.tables(
            fair.model, strategy, self.linear(goal).direction, unit, np.arange(size), np.zeros(size, np.bool_)
        )
        return {"state_values": by_state, "q_values": by_action}

    def trace(self, request: Request) -> Frontier | None:
        self._all_ends = True
        model, per_step = self.everything.model, request.goal.per_step
        # The estimate ignores a limit that no episode reaches, but rates are still per step of that limit.
        if (scale := self.criterion.unit(per_step) / model.criterion.unit(per_step)) != 1:
            model = self.everything.mdp(model.criterion, None, scale * model.pairs.rewards)
        return model_frontier(model.changed(objectives=self.objectives), request, EFFORT)

    def objection(self, rows: Floats) -> str | None:
        return self.examiner.objection or self.examiner.lacking(rows)

    def vertices(self, request: Request, traced: Frontier, risk: float) -> list[Strategy]:
        """The axes are carried along as targets at level 0, so that they are treated with the same doubt."""
        targets, axes = self.linear(request.goal), request.axes(self.objectives)[1]
        rooms, best = [np.zeros(0)], 0
        if request.goal.targets:
            selection = Selection(request.goal, self, risk / 10)
            best = selection.oracles.index(oracle := selection.safest_oracle())
            rooms = [selection.forecast(selection.safest(oracle)).room(caution) for caution in self.cautions]
        rows, levels = np.vstack([axes, targets.rows]), np.append(np.zeros(len(axes)), targets.levels)
        region = list(
            self._split[0].of(replace(targets, rows=rows, levels=levels, sizes=np.ones(len(rows))))
        )[best]
        model, proposed = region.oracle.model, []
        names, held = model.objectives[1 : 1 + len(axes)], model.objectives[1 + len(axes) :]
        for room in rooms:
            numbers = (targets.levels + room).tolist()
            goal = Goal(targets=tuple(Target(name, "at_least", numbers[at]) for at, name in enumerate(held)))
            front = model_frontier(model, replace(request, objectives=names, minimize=(), goal=goal), EFFORT)
            proposed += [
                region.widened(strategy_of(model, each)) for each in (front.policies if front else ())
            ]
        return proposed
