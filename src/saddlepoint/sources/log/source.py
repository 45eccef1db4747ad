"""A log as a source. It is split in two, so that the rows that check a policy had no part in choosing it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from saddlepoint.planning.evaluation import strategy_of, totals
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.problems.errors import quoted
from saddlepoint.problems.frontier_request import Request
from saddlepoint.problems.goal import Goal, LinearGoal, Target
from saddlepoint.results.frontier import Frontier
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import report
from saddlepoint.sources.known.frontier import model_frontier
from saddlepoint.sources.log import advice
from saddlepoint.sources.log.contradictions import contradictions
from saddlepoint.sources.log.estimate import Choices, LogModel, counts_of, policy_for
from saddlepoint.sources.log.forecast import forecast
from saddlepoint.sources.log.regions import Regions
from saddlepoint.sources.log.replay import Replay, Replayed
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.upper_bound import optimistic_proof
from saddlepoint.targets.choosers import Candidate, Chooser, PlannerChooser
from saddlepoint.targets.frontiers.sampled import EFFORT
from saddlepoint.targets.play import Outcome, Proof
from saddlepoint.targets.risk import RiskAccount, by_end
from saddlepoint.targets.selection import Selection
from saddlepoint.targets.source import Details, Evaluation, Forecast, FrontierSource
from saddlepoint.targets.verdict import values_of

# The policy is chosen on this many rows a pair, within these shares of the log. The rest check it.
_CHOOSING_ROWS, _CHOOSING_SHARES = 1000, (0.15, 1 / 3)
# The share of the risk for the bound on all policies, where the available actions are known.
_FOR_UPPER_BOUNDS = 0.2


class _OnAllRows(PlannerChooser[Strategy]):
    def realise(self, goal: LinearGoal, outcome: Outcome[Indices]) -> Strategy:
        return self.strategy(goal, outcome)[0]


class LogSource(FrontierSource[Strategy]):
    """Its policies are strategies on the model of the choosing rows."""

    method = "log"
    cautions = (1.5, 5.0)

    def __init__(self, setting: Setting, goal: Goal) -> None:
        self.setting, self.log = setting, setting.log
        self.objectives, self.criterion = setting.log.objectives, setting.criterion
        checks = 1 + len(self.cautions) * bool(goal.objective and goal.targets)
        self.risk = RiskAccount(
            setting.confidence, _FOR_UPPER_BOUNDS * (self.log.offered is not None), checks
        )
        self.everything = LogModel(self.log.counts, setting, setting.start)
        self._limit: int | None = None  # of the latest replay
        self._forecasts: dict[Candidate[Strategy], Forecast] = {}
        self._proofs: dict[tuple[bytes, int], Proof | None] = {}
        self._oracles: dict[Goal, Sequence[Chooser[Strategy]]] = {}
        self._warnings: dict[bytes, tuple[str, ...]] = {}
        self._objection: str | None = None  # once any replay has shown that the rows disagree
        self._all_ends = False  # whether every end of every interval matters alike

    @property
    def steps(self) -> int:
        return self.log.rows

    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        return self.setting.ranges.linear(goal, self.criterion, near)

    @cached_property
    def _replay(self) -> Replay:
        choosing = np.clip(_CHOOSING_ROWS * len(self.log.counts.heads) / self.log.rows, *_CHOOSING_SHARES)
        return Replay(self.setting, self.log.sample.last(int((1 - choosing) * self.log.rows)))

    @cached_property
    def _split(self) -> tuple[Regions, LogModel]:
        """What the choosing rows suggest, and what the others do."""
        log, sample, start = self.log, self._replay.sample, self.setting.start
        held_out, counts = counts_of(sample, log.counts), log.counts
        if self.setting.replays_starts:
            start = log.starts - np.bincount(counts.state[sample.outcome[sample.first]], minlength=len(start))
        # The rows that chose a policy would overrate it, so in its values they count as one for each pair.
        fair = held_out.plus(counts, 1 / np.bincount(counts.pair, counts.count)[counts.pair])
        regions = Regions(counts.plus(held_out, -1), start / start.sum(), self._replay)
        return regions, LogModel(fair, self.setting, self.setting.start)

    def oracle(self, goal: Goal) -> Chooser[Strategy]:
        return _OnAllRows(oracle_for(self.everything.model), lambda near: self.linear(goal, near), Budget())

    def cautious_oracles(self, goal: Goal) -> Sequence[Chooser[Strategy]]:
        report("choosing a policy, and replaying it")
        if goal not in self._oracles:
            regions = self._split[0].of(self.linear(goal))
            self._oracles[goal] = list(regions) if goal.targets else [next(regions)]
        return self._oracles[goal]

    def _by_end(self, goal: LinearGoal, risk: float) -> Floats:
        """(2, J) the risk of each end of each interval."""
        return by_end(goal.rows * (not self._all_ends), risk)

    def forecast(self, candidate: Candidate[Strategy], goal: LinearGoal, risk: float) -> Forecast:
        if candidate not in self._forecasts:
            regions, risk = self._split[0], self._by_end(goal, risk).max()
            self._forecasts[candidate] = forecast(
                regions.estimate, candidate.policy, goal.rows, self._replay, regions.supply, risk
            )
        return self._forecasts[candidate]

    def _completed(self, policy: Strategy) -> Choices:
        """The bounds allow for any outcome in the thin states, so the logged behaviour may stand there."""
        return self._split[0].choices(policy).otherwise(Choices.logged(self.log.counts))

    def evaluate(self, policy: Strategy, goal: LinearGoal, risk: float) -> Evaluation:
        (regions, fair), choices = self._split, self._completed(policy)
        replayed = self._replay.run(regions.choices(policy), regions.estimate, self._by_end(goal, risk))
        watched = (np.abs(goal.direction) + np.abs(goal.rows).sum(axis=0) > 0) | self._all_ends
        return self.evaluation(choices, totals(fair.model, fair.strategy(choices)), replayed, watched)

    def evaluation(
        self, choices: Choices, estimated: Floats, replayed: Replayed, watched: Mask
    ) -> Evaluation:
        """A replay with all that goes with it. `watched` (J,) marks the objectives that matter."""
        setting, self._limit, assumptions = self.setting, replayed.limit, self.setting.assumptions
        if (warnings := self._warnings.get(watched.tobytes())) is None:
            warnings = self._warnings[watched.tobytes()] = contradictions(self.log, watched)
        if setting.discount == 1:
            assumptions += (f"totals run to at most {replayed.limit:,} steps of an episode.",)
            if replayed.unfinished > 1e-3:
                warnings += (
                    f"{100 * replayed.unfinished:.2g} % of the replayed episodes had not ended after "
                    f"{replayed.limit:,} steps. For totals that run further, raise episode_limit.",
                )
        for crossed in np.flatnonzero(replayed.intervals[0] > replayed.intervals[1])[:1]:
            self._objection = (
                f"The bounds on {quoted(self.objectives[crossed])} have crossed: earlier and later rows of "
                "the log disagree. Use only the rows since the system last changed, or if the log was sorted "
                "by its outcomes, restore its order."
            )
        if self._objection:
            warnings += (self._objection,)
        self._checked = choices
        return Evaluation(
            policy=policy_for(self.log, choices),
            totals=estimated,
            intervals=replayed.intervals,
            objection=self._objection,
            assumptions=assumptions,
            warnings=warnings,
            behaviour=self._behaviour,
        )

    @cached_property
    def _behaviour(self) -> Floats:
        return totals(self.everything.model, self.everything.logged())

    def upper_bound(self, goal: LinearGoal, weights: Proof, risk: float) -> Proof | None:
        if self.log.offered is None or self._objection:
            return None
        limit = self._limit or self._replay.limit(self.everything, self.everything.logged())
        key = np.append(goal.direction, weights.multipliers @ goal.rows).tobytes(), limit
        if key not in self._proofs:
            self._proofs[key] = optimistic_proof(self.setting, goal, weights.multipliers, limit, risk)
        return self._proofs[key]

    def explain(
        self, goal: Goal, lead: Candidate[Strategy], evaluation: Evaluation, gap: float | None
    ) -> str:
        doubtful = [goal.targets[each] for each in np.flatnonzero(evaluation.shown(self.linear(goal)) < 0)]
        values = values_of(self, evaluation, goal.per_step)
        return advice.reason(self.setting, doubtful, values, self.everything, self._checked)

    def details(self, goal: Goal, chosen: Candidate[Strategy], evaluation: Evaluation) -> Details:
        if goal.objective is None:
            return {}
        fair, size = self._split[1], len(self.log.states)
        strategy, unit = fair.strategy(self._completed(chosen.policy)), self.criterion.unit(goal.per_step)
        by_state, by_action = fair.tables(
            fair.model, strategy, self.linear(goal).direction, unit, np.arange(size), np.zeros(size, np.bool_)
        )
        return {"state_values": by_state, "q_values": by_action}

    def trace(self, request: Request) -> Frontier | None:
        self._all_ends = True
        return model_frontier(self.everything.model.changed(objectives=self.objectives), request, EFFORT)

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
