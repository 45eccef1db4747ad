"""Spends a budget of steps in a simulator, on any number of workers, with the same episodes for a seed."""

from bisect import bisect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from saddlepoint.planning.evaluation import strategy_of
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, confidence_level, unknown, whole_number
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.seeds import seeded
from saddlepoint.runtime.progress import report
from saddlepoint.sources.assumptions import MARKOV, OBSERVED_RANGES, assumed
from saddlepoint.sources.confidence import STAKES
from saddlepoint.sources.ranges import Ranges
from saddlepoint.sources.simulator.episode_rules import EpisodeRules
from saddlepoint.sources.simulator.evidence import Evidence
from saddlepoint.sources.simulator.experience import Experience
from saddlepoint.sources.simulator.final_steps import paid_by_steps
from saddlepoint.sources.simulator.memory import RunRecord
from saddlepoint.sources.simulator.rollouts.batches import Batch, Rollout
from saddlepoint.sources.simulator.rollouts.environment_runs import EnvironmentRuns
from saddlepoint.sources.simulator.rollouts.scheduler import Scheduler
from saddlepoint.sources.simulator.rollouts.workers import Workers
from saddlepoint.targets.risk import RiskAccount

if TYPE_CHECKING:
    from saddlepoint.environments.simulator import Simulator
    from saddlepoint.sources.simulator.rollouts.own_noise import OwnNoise

STEPS = 500_000
# Bounds that come in numbers lose little by a small share of the risk, and a target's one bound gains much.
_FOR_UPPER_BOUNDS = 0.1  # of the risk; the rest is for checks of single policies
_FOR_INTERVALS = 0.1  # of a check's risk; the rest is for its targets
_GROWTH = np.arange(1, 22) / 128  # a check grows by the least of these shares that promises to settle it
_FURTHER = 1.1 ** np.arange(-50, 210)  # times its steps, over which a check's need is sought


class Terms(TypedDict, total=False):
    """The keywords of every verb that samples a simulator."""

    discount: float | None
    steps: int | None
    seed: int | None
    confidence: float
    objectives: Sequence[str] | None
    actions: Any
    ranges: Any
    total_ranges: Any
    assume: Any
    episode_limit: int | None
    n_jobs: int
    scheduler: Any


@contextmanager
def sampling(
    source: Any,
    goal: Goal,
    terms: Terms,
    earlier: Experience | None = None,
    counting: bool = True,
    usable: Collection[str] = (OBSERVED_RANGES, MARKOV),
) -> Iterator["Sampler"]:
    """A sampler with its workers. An error or Ctrl-C leaves with the `.experience` so far."""
    if stray := terms.keys() - Terms.__annotations__.keys():
        raise unknown("keyword", stray.pop(), Terms.__annotations__)
    assumed(terms.get("assume"), usable, "this verb, only to frontier")
    with Workers(terms.get("n_jobs", 1), terms.get("scheduler")) as workers:
        sampler = Sampler(
            open_simulator(source, goal, terms), terms, workers, earlier, counting, bool(goal.targets)
        )
        try:
            with sampler.seeding():
                yield sampler
        except (Exception, KeyboardInterrupt) as error:
            if (experience := sampler.keepsake()) is not None:
                vars(error)["experience"] = experience
                error.add_note(
                    "The experience so far is in this error's .experience: save it, or pass it as resume."
                )
            raise


def open_simulator(source: Any, goal: Goal, terms: Terms) -> "MDP | Simulator":
    """An `MDP` with the objectives that the goal names, or a `Simulator`."""
    if isinstance(source, MDP):
        source.require_steps("Learning")
        if terms.get("objectives") is not None or terms.get("actions") is not None:
            raise InputError("A model names its own objectives and actions: leave those keywords out.")
        if source.average:
            raise InputError(
                "Episodes cannot bound a long-run average. Use a discount near 1 and per_step=True."
            )
        # Sums stay weights on the objectives, so that the experience serves other goals too.
        return paid_by_steps(source.including(goal.names, with_sums=False), terms.get("discount"))
    from saddlepoint.environments.simulator import Simulator

    return (
        source
        if isinstance(source, Simulator)
        else Simulator(source, terms.get("objectives"), terms.get("actions"), goal.names)
    )


class Sampler(Scheduler):
    _noise: "OwnNoise | None" = None

    def __init__(
        self,
        source: "MDP | Simulator",
        terms: Terms,
        workers: Workers,
        earlier: Experience | None,
        counting: bool,
        has_targets: bool,
    ) -> None:
        self.source, self.objectives, self._has_targets = source, source.objectives, has_targets
        self.model = model = source if isinstance(source, MDP) else None
        discount, steps, seed = terms.get("discount"), terms.get("steps"), terms.get("seed")
        self.discount = Criterion.checked(model.discount if model and discount is None else discount).discount
        self.assumed = assumed(terms.get("assume"))
        self.markov = bool(model) or MARKOV in self.assumed
        confidence, checks = confidence_level(terms.get("confidence", 0.95)), earlier.checks if earlier else 0
        self.memory = memory = RunRecord(
            source, earlier, RiskAccount(confidence, _FOR_UPPER_BOUNDS, None, checks)
        )
        # What a run that fails leaves behind.
        self.keepsake: Callable[[], object] = lambda: memory.experience if counting and memory.steps else None
        # A run that is continued with the same seed must not see the same episodes again.
        rng = seeded(seed, memory.steps)
        self._follows, self._learns = earlier is not None, True
        budget = STEPS if steps is None else whole_number(steps, "steps", least=0)
        super().__init__(workers, budget, rng, 2000 if model else 25)
        self.used = 0 if model else min(1, self.budget)  # an environment has shown one step already
        declared = source.pairs.reward_ranges if isinstance(source, MDP) else source.declared
        self._ranges = Ranges.given(
            self.objectives,
            terms.get("ranges"),
            terms.get("total_ranges"),
            declared,
            OBSERVED_RANGES in self.assumed,
        )
        self.rules = rules = EpisodeRules(
            source, self.discount, terms.get("episode_limit"), budget, self.markov
        )
        # A model tells what lies beyond a limit of our own.
        self._ranges = replace(self._ranges, endless=rules.limit_is_ours and not model)
        self.criterion, self.limit, self.length = rules.criterion, rules.limit, rules.length
        self.typical = min(self.length, self.typical)
        self._runs: Callable[[Batch], Rollout]
        if isinstance(source, MDP):
            from saddlepoint.sources.simulator.rollouts.model_runs import ModelRuns

            self._runs = ModelRuns(source, self.discount)
        else:
            self._runs = EnvironmentRuns(source, self.discount, counting, rules.rejoining)

    @contextmanager
    def seeding(self) -> Iterator[None]:
        """Meanwhile, an environment's own generators follow this run's seed."""
        if isinstance(self.source, MDP):
            yield
            return
        from saddlepoint.sources.simulator.rollouts.own_noise import own_noise

        with own_noise(self.source, self.rng) as self._noise:
            yield
            if self._learns and self.used > 1 and not self.replays:
                self._noise.note_learning()

    def branch(self, rng: np.random.Generator, follows: bool, learns: bool = False) -> None:
        """Draw from `rng`. If the run `follows` one that learned, it must not meet the same noise."""
        self.rng, self._follows, self._learns = rng, follows, learns
        if self._noise:
            self._noise.seed(rng)

    @property
    def replays(self) -> str | None:
        """Why this run's own episodes may repeat an earlier run's."""
        return self._noise.objection if self._noise and self._follows and self.used > 1 else None

    def resume(self, rewards: Floats, steps: int, checks: int) -> None:
        """Go on from a learner that keeps no counts, but has been paid `rewards` (n, J)."""
        self.memory.widen(rewards)
        self.memory.risk = replace(self.memory.risk, checks=checks)
        self.memory.count_checks()
        # With the same seed, the run must not see the same episodes again.
        self.branch(seeded(int(self.rng.integers(2**63)), steps, checks), follows=True, learns=True)

    @property
    def ranges(self) -> Ranges:
        if self._ranges.observed is not self.memory.extremes:
            self._ranges = self._ranges.widened(self.memory.extremes)
        return self._ranges

    def explore(self, policies: Sequence[Policy], steps: int, length: int) -> None:
        """Take `steps` steps, in episodes of at most `length`, sharing them among the policies."""
        for _ in self._run(policies, steps, min(length, self.length), exploring=True):
            pass

    def check(
        self, policy: Policy, steps: int, evidence: Evidence | None = None, length: int | None = None
    ) -> Evidence:
        """About `steps` steps of whole, fresh episodes. They are added to `evidence` on the same policy."""
        evidence = evidence or self.rules.no_evidence(len(self.objectives), self._may_thin)
        length = length or self.length
        if (
            evidence.survival < 1 and not self.limit
        ):  # Few episodes get so far, so following them costs little.
            length = int(max(length, min(self.criterion.steps_until(1e-4), self.left // 8)))
        for rollout in self._run([policy], steps, length, False, evidence.survival):
            evidence = self.rules.added(evidence, rollout)
        return evidence

    @property
    def _may_thin(self) -> bool:
        """Thinning settles targets sooner, but blurs values that are exact, and leaves no whole totals."""
        counts = self.memory.experience.counts
        noiseless = len(counts.count) == len(counts.heads) > 0 and not counts.scatter.any()
        return self._has_targets and not noiseless and bool(np.isinf(self.ranges.totals).all())

    def follow(self, policy: Policy, steps: int) -> bool:
        """Run one episode of at most so many steps, if there are enough left."""
        return bool(list(self._run([policy], 1, min(max(steps, 1), self.length), exploring=False)))

    def _run(
        self, policies: Sequence[Policy], steps: int, length: int, exploring: bool, survival: float = 1.0
    ) -> Iterator[Rollout]:
        runnable = [self._runnable(each) for each in policies]
        for rollout in self.run(self._runs, runnable, steps, length, exploring, survival):
            if not exploring:
                self.memory.count_checks()
            self.note(rollout, whole=survival == 1)
            report("exploring" if exploring else "checking", self.used, self.budget)
            yield rollout

    def _runnable(self, policy: Policy) -> object:
        if self.model is None:
            return policy
        timed = isinstance(policy, TablePolicy) and policy.horizon
        return strategy_of(self.model.changed(criterion=self.criterion) if timed else self.model, policy)

    def note(self, rollout: Rollout, whole: bool = False) -> None:
        """Take in what a batch saw. If `whole`, the totals of its episodes that ended are real ones."""
        self.memory.add(rollout)
        self.rules.note(rollout)
        if whole and not rollout.error:
            self.ranges.check_totals(
                rollout.totals[
                    rollout.ended | (rollout.lengths == self.limit) & (not self.rules.limit_is_ours)
                ]
            )

    def lower(self, evidence: Evidence, goal: LinearGoal, risk: float, guessing: bool = False) -> Floats:
        """(m,) a bound on each target's row. They hold one at a time, and `bounds` makes them hold together.

        With `guessing`, observed ranges stand in for missing ones: that may steer a run, and proves nothing.
        """
        ranges, risks = self.ranges.guessed if guessing else self.ranges, np.full(len(goal.rows), risk)
        return evidence.lower(
            goal.rows, ranges, float(self.rules.reach(0)), (1 - _FOR_INTERVALS) * risks, evidence.favoured
        )

    def bounds(self, evidence: Evidence, goal: LinearGoal, risk: float) -> tuple[Floats, Floats]:
        """Intervals (2, J) and bounds (m,) on the targets' rows, which all hold together but for `risk`.

        The least slack that `lower` shows is too large only if the truly weakest target's bound fails. So
        every target has that slack, and they need not share the risk (an intersection-union test).
        """
        if self.replays:
            return np.outer([-np.inf, np.inf], np.ones(len(self.objectives))), np.full(
                len(goal.rows), -np.inf
            )
        each, single = np.eye(len(self.objectives)), np.count_nonzero(goal.rows, axis=1) == 1
        rows = np.vstack([each, -each, goal.rows[~single]])
        risks = np.full(len(rows), risk * (_FOR_INTERVALS if len(goal.rows) else 1) / len(rows))
        loose = evidence.lower(rows, self.ranges, float(self.rules.reach(0)), risks)
        ends, combined = np.split(loose, [2 * len(each)])
        scales = np.where(goal.levels == 0, 1, np.abs(goal.levels))  # These must not depend on the episodes.
        slack = np.min((self.lower(evidence, goal, risk) - goal.levels) / scales, initial=np.inf)
        lower = goal.levels + slack * scales
        lower[~single] = np.maximum(lower[~single], combined)
        target, end = np.nonzero((signed := np.hstack([goal.rows, -goal.rows])) * single[:, None] > 0)
        np.maximum.at(ends, end, lower[target] / signed[target, end])
        lower[target] = np.maximum(lower[target], ends[end] * signed[target, end])
        return ends.reshape(2, -1) * [[1], [-1]], lower

    def promises(self, evidence: Evidence, goal: LinearGoal, risk: float) -> bool:
        """Whether the episodes show every target to hold, or would with the observed ranges stated."""
        sound = not self.objection(evidence, goal)
        return sound and bool(np.all(self.lower(evidence, goal, risk, self.patient(goal)) >= goal.levels))

    def _enough(self, steps: Floats, seen: Evidence, goal: LinearGoal, risk: float) -> float:
        """The first of the rising `steps` at which a check like `seen` would pass, or else the last."""
        return float(
            steps[bisect(steps[:-1], False, key=lambda each: self.promises(seen.over(each), goal, risk))]
        )

    def steps_to_settle(self, evidence: Evidence, goal: LinearGoal, risk: float) -> float:
        """How many more a check needs if its estimates are right: infinitely many if none would do."""
        if self.promises(evidence, goal, risk):
            return 0
        steps = evidence.steps * _FURTHER
        first = bisect(steps, False, key=lambda each: self.promises(evidence.continued(each), goal, risk))
        return float(np.append(steps, np.inf)[first])

    def staked(self, rehearsal: Evidence, goal: LinearGoal, risk: float) -> Evidence:
        """A check with no episode yet, which favours the stakes that would settle the rehearsal soonest."""
        steps = self._enough(self.left * 0.8 ** np.arange(32)[::-1], rehearsal, goal, risk)
        trials = (
            replace(rehearsal.over(steps), favoured=np.full(len(goal.rows), each)) for each in range(STAKES)
        )
        bounds = [self.lower(each, goal, risk, self.patient(goal)) for each in trials]
        favoured = np.argmax(bounds, axis=0).astype(np.int32)
        return replace(self.rules.no_evidence(len(self.objectives), self._may_thin), favoured=favoured)

    def pursue(
        self, policy: Policy, evidence: Evidence, goal: LinearGoal, risk: float, steps: float
    ) -> Evidence:
        """Go on with a check for as long as at most `steps` more promise to settle it."""
        last = evidence.steps + min(steps, self.left)
        while self.left >= self.length and evidence.steps < last and not self.promises(evidence, goal, risk):
            if not self.promises(evidence.over(last), goal, risk):
                break
            steps = self._enough((1 + _GROWTH) * evidence.steps, evidence, goal, risk) - evidence.steps
            evidence = self.check(policy, int(max(steps, self.typical, 1)), evidence)
        return evidence

    def patient(self, goal: LinearGoal) -> bool:
        """Whether a target rests on observed ranges, which only the whole budget may vouch for."""
        return bool(self.ranges.unvouched(goal.rows).any())

    def objection(self, evidence: Evidence, goal: LinearGoal) -> str | None:
        """Why no verdict may rest on these episodes, if that is so."""
        if not evidence.episodes:
            return (
                f"No steps were left to check a policy. An episode can take {self.length:,}: "
                f"allow about {100 * self.length:,} more steps."
            )
        if evidence.unfinished and len(goal.levels):
            return self.rules.overrun()
        return self.replays
