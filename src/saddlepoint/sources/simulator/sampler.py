"""Spends a budget of steps in a simulator, on any number of workers, with the same episodes for a seed."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from saddlepoint.planning.evaluation import strategy_of
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, confidence_level, unknown, whole_number
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.mdp import MDP
from saddlepoint.runtime.progress import report
from saddlepoint.sources.ranges import Ranges
from saddlepoint.sources.simulator.evidence import Evidence
from saddlepoint.sources.simulator.experience import Experience
from saddlepoint.sources.simulator.final_steps import paid_by_steps
from saddlepoint.sources.simulator.memory import Memory
from saddlepoint.sources.simulator.rollouts.batches import Batch, Rollout
from saddlepoint.sources.simulator.rollouts.environment_runs import EnvironmentRuns
from saddlepoint.sources.simulator.rollouts.scheduler import Scheduler
from saddlepoint.sources.simulator.rollouts.workers import Workers
from saddlepoint.targets.risk import RiskAccount

if TYPE_CHECKING:
    from saddlepoint.environments.simulator import Simulator

STEPS = 500_000
EPISODE_LIMIT = 1_000  # at discount 1, where neither the user nor the environment has one

_FOR_UPPER_BOUNDS = 0.25  # of the risk; the rest is for checks of single policies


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
    source: Any, goal: Goal, terms: Terms, earlier: Experience | None = None, counting: bool = True
) -> Iterator["Sampler"]:
    """A sampler with its workers. An error or Ctrl-C leaves with the `.experience` so far."""
    if stray := terms.keys() - Terms.__annotations__.keys():
        raise unknown("keyword", stray.pop(), Terms.__annotations__)
    with Workers(terms.get("n_jobs", 1), terms.get("scheduler")) as workers:
        sampler = Sampler(open_simulator(source, goal, terms), terms, workers, earlier, counting)
        try:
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
        if terms.get("objectives") is not None or terms.get("actions") is not None:
            raise InputError("A model names its own objectives and actions: leave those keywords out.")
        if source.average:
            raise InputError(
                "Episodes cannot bound a long-run average. Use a discount near 1 and per_step=True."
            )
        return paid_by_steps(source.including(goal.names), terms.get("discount"))
    from saddlepoint.environments.simulator import Simulator

    return (
        source
        if isinstance(source, Simulator)
        else Simulator(source, terms.get("objectives"), terms.get("actions"), goal.names)
    )


class Sampler(Scheduler):
    def __init__(
        self,
        source: "MDP | Simulator",
        terms: Terms,
        workers: Workers,
        earlier: Experience | None,
        counting: bool,
    ) -> None:
        self.source, self.objectives = source, source.objectives
        self.model = model = source if isinstance(source, MDP) else None
        discount, steps, seed = terms.get("discount"), terms.get("steps"), terms.get("seed")
        self.discount = Criterion.checked(model.discount if model and discount is None else discount).discount
        self.criterion = (
            replace(model.criterion, discount=self.discount) if model else Criterion(self.discount)
        )
        confidence, checks = confidence_level(terms.get("confidence", 0.95)), earlier.checks if earlier else 0
        self.memory = memory = Memory(
            source, earlier, RiskAccount(confidence, _FOR_UPPER_BOUNDS, None, checks)
        )
        # What a run that fails leaves behind.
        self.keepsake: Callable[[], object] = lambda: memory.experience if counting and memory.steps else None
        # A run that is continued with the same seed must not see the same episodes again.
        rng = np.random.default_rng(None if seed is None else [whole_number(seed, "seed", 0), memory.steps])
        budget = STEPS if steps is None else whole_number(steps, "steps", least=0)
        super().__init__(workers, budget, rng, 2000 if model else 25)
        self.used = 0 if model else min(1, self.budget)  # an environment has shown one step already
        declared = source.pairs.reward_ranges if isinstance(source, MDP) else source.declared
        self._ranges = Ranges.given(self.objectives, terms.get("ranges"), None, declared, True)
        given = terms.get("episode_limit")
        if given is not None:
            within_limit("steps in a horizon", given := whole_number(given, "episode_limit"))
        own = source.horizon if isinstance(source, MDP) else source.limit
        limit = min(filter(None, (given, own)), default=None)
        # Totals run to `limit` steps, if there is one. An episode is followed for at most `length`.
        self.limit = (
            (limit or EPISODE_LIMIT) if self.discount == 1 or self.criterion.horizon or given else None
        )
        self.rejoining = not (self.limit or isinstance(source, MDP) or source.continuous)
        self.length = self.limit or min(self._steps_that_count(), 10**9 if self.rejoining else limit or 10**9)
        # A limit of our own choosing stands in for the end of the episode only until one runs into it.
        self.limit_is_ours, self.overran = bool(self.limit and not limit), False
        self._cut_offs: Counter[int] = Counter()  # by length, those before the limit
        self._longest = 0
        self.typical = min(self.length, self.typical)
        self._runs: Callable[[Batch], Rollout]
        if isinstance(source, MDP):
            from saddlepoint.sources.simulator.rollouts.model_runs import ModelRuns

            self._runs = ModelRuns(source, self.discount)
        else:
            self._runs = EnvironmentRuns(source, self.discount, counting, self.rejoining)

    def _steps_that_count(self) -> int:
        """Longer episodes leave less of the total unknown, but there are fewer of them."""
        steps = self.criterion.steps_until(min(0.1, 30 / (1 - self.discount) / max(self.budget, 1)))
        return int(min(steps, max(self.budget // 10, 1000)))  # A check sets aside the steps of an episode.

    def resume(self, rewards: Floats, steps: int, checks: int) -> None:
        """Go on from a learner that keeps no counts, but has been paid `rewards` (n, J)."""
        self.memory.widen(rewards)
        self.memory.risk = replace(self.memory.risk, checks=checks)
        # With the same seed, the run must not see the same episodes again.
        self.rng = np.random.default_rng([int(self.rng.integers(2**63)), steps, checks])

    @property
    def ranges(self) -> Ranges:
        return self._ranges.widened(self.memory.extremes)

    @property
    def lifetime(self) -> tuple[int | None, bool]:
        """The steps that totals run to, on average, and whether that is the same in every episode.

        An environment may cut its episodes off before the limit, without having declared that it does.
        """
        cuts = self._cut_offs
        if not cuts:
            return self.limit, True
        return round(sum(steps * cuts[steps] for steps in cuts) / cuts.total()), min(cuts) >= self._longest

    def reach(self, steps: Any) -> Any:
        """How many times its range an objective can still pay after `steps` of an episode, discounted."""
        return Criterion(self.discount, self.limit).remaining(steps)

    @property
    def limit_as_discount(self) -> Criterion:
        """How a stationary policy sees a limit that ends episodes: as a discount of the same mean length."""
        return Criterion(1 - 1 / (self.reach(0) - self.reach(self.lifetime[0])))

    def explore(self, policies: Sequence[Policy], steps: int, length: int) -> None:
        """Take `steps` steps, in episodes of at most `length`, sharing them among the policies."""
        for _ in self._run(policies, steps, min(length, self.length), exploring=True):
            pass

    def check(self, policy: Policy, steps: int, evidence: Evidence | None = None) -> Evidence:
        """About `steps` steps of whole, fresh episodes. They are added to `evidence` on the same policy."""
        evidence = evidence or Evidence.none(len(self.objectives))
        for rollout in self._run([policy], steps, self.length, exploring=False):
            # Under an episode limit, the environment's own cut-off is where totals end.
            whole = rollout.ended | (self.limit is not None and self.model is None)
            tails = np.where(whole, 0, self.reach(rollout.lengths))
            evidence = evidence.adding(rollout.totals, tails, rollout.steps, self._overruns(rollout))
        return evidence

    def _overruns(self, rollout: Rollout) -> int:
        return int(np.sum(~rollout.ended & (rollout.lengths == self.limit))) if self.limit_is_ours else 0

    def _run(self, policies: Sequence[Policy], steps: int, length: int, exploring: bool) -> Iterator[Rollout]:
        runnable = [strategy_of(self.model, each) for each in policies] if self.model else policies
        for rollout in self.run(self._runs, runnable, steps, length, exploring):
            self.memory.add(rollout)
            self.overran |= self._overruns(rollout) > 0
            if self.limit:
                self._cut_offs.update(each for each in rollout.cut_offs if each < self.limit)
                self._longest = int(rollout.lengths.max(initial=self._longest))
            report("exploring" if exploring else "checking", self.used, self.budget)
            yield rollout

    def lower(self, rows: Floats, evidence: Evidence, goal: LinearGoal, risk: float) -> Floats:
        """Bounds on `rows @ totals`. Both ends of each interval, and each ratio, share the risk."""
        bounds = 2 * len(self.objectives) + np.count_nonzero(np.count_nonzero(goal.rows, axis=1) > 1)
        return evidence.lower(rows, self.ranges, self.reach(0), risk / bounds)

    def holds(self, evidence: Evidence, goal: LinearGoal, risk: float) -> bool:
        """Whether the episodes show every target to hold."""
        sound = not self.objection(evidence, goal)
        return sound and bool(np.all(self.lower(goal.rows, evidence, goal, risk) >= goal.levels))

    def objection(self, evidence: Evidence, goal: LinearGoal) -> str | None:
        """Why no verdict may rest on these episodes, if that is so."""
        if not evidence.episodes:
            return (
                f"No steps were left to check a policy. An episode can take {self.length:,}: "
                f"allow about {100 * self.length:,} more steps."
            )
        if evidence.unfinished and len(goal.levels):
            return (
                f"Some episodes had not ended after {self.limit:,} steps. Give an episode_limit, "
                "to say how far totals run, or a discount below 1."
            )
        return None

    def describe_cut_offs(self, evidence: Evidence) -> str:
        if self.limit:
            cut = f", which cut off {evidence.unfinished:,} episodes" if evidence.unfinished else ""
            own = "" if self.lifetime[0] == self.limit else ", or until the environment cuts them off"
            return f"totals run to at most {self.limit:,} steps{cut}{own}."
        rejoined = (
            "a time limit is no end: such an episode goes on from a later visit to the same observation, and "
        )
        return f"{rejoined * self.rejoining}what is paid after at most {self.length:,} steps is in range."
