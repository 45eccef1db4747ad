"""Spends a budget of steps in a simulator, on any number of workers, with the same episodes for a seed."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypedDict

import numpy as np

from saddlepoint.planning.evaluation import strategy_of
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, confidence_level, unknown, whole_number
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.mdp import MDP
from saddlepoint.runtime.progress import report
from saddlepoint.sources.ranges import Ranges
from saddlepoint.sources.simulator.evidence import Evidence
from saddlepoint.sources.simulator.experience import Experience
from saddlepoint.sources.simulator.memory import Memory
from saddlepoint.sources.simulator.rollouts.batches import Batch, Summary
from saddlepoint.sources.simulator.rollouts.environment_runs import EnvironmentRuns
from saddlepoint.sources.simulator.rollouts.workers import Workers

STEPS = 500_000
EPISODE_LIMIT = 1_000  # at discount 1, where neither the user nor the environment has one

_MOST_BATCHES, _LONGEST_BATCH = 16, 100_000


class Terms(TypedDict, total=False):
    """The keywords of every verb that samples a simulator."""

    discount: float | None
    steps: int | None
    seed: int | None
    confidence: float
    objectives: Sequence[str] | None
    actions: Any
    ranges: Any
    episode_limit: int | None
    n_jobs: int
    scheduler: Any


@contextmanager
def sampling(
    source: Any, goal: Goal, terms: Terms, earlier: Experience | None = None, counting: bool = True
) -> Iterator["Sampler"]:
    """A sampler with its workers. If `counting`, an error or Ctrl-C leaves with the `.experience` so far."""
    if stray := terms.keys() - Terms.__annotations__.keys():
        raise unknown("keyword", stray.pop(), Terms.__annotations__)
    with Workers(terms.get("n_jobs", 1), terms.get("scheduler")) as workers:
        sampler = Sampler(open_simulator(source, goal, terms), goal, terms, workers, earlier, counting)
        try:
            yield sampler
        except (Exception, KeyboardInterrupt) as error:
            if counting and sampler.memory.steps and not hasattr(error, "experience"):
                error.experience = sampler.memory.experience  # type: ignore[union-attr]
                error.add_note(
                    "The experience so far is in this error's .experience: save it, or pass it as resume."
                )
            raise


def open_simulator(source: Any, goal: Goal, terms: Terms) -> Any:
    """An `MDP` with the objectives that the goal names, or a `Simulator`."""
    if isinstance(source, MDP):
        if terms.get("objectives") is not None or terms.get("actions") is not None:
            raise InputError("A model names its own objectives and actions: leave those keywords out.")
        if source.average:
            raise InputError(
                "Episodes cannot bound a long-run average. Use a discount near 1 and per_step=True."
            )
        return source.including(goal.names)
    from saddlepoint.environments.simulator import Simulator

    return (
        source
        if isinstance(source, Simulator)
        else Simulator(source, terms.get("objectives"), terms.get("actions"), goal.names)
    )


class Sampler:
    def __init__(
        self,
        source: Any,
        goal: Goal,
        terms: Terms,
        workers: Workers,
        earlier: Experience | None,
        counting: bool,
    ) -> None:
        self.source, self.workers, self.objectives = source, workers, source.objectives
        self.model = model = source if isinstance(source, MDP) else None
        discount, steps, seed = terms.get("discount"), terms.get("steps"), terms.get("seed")
        self.discount = Criterion.checked(model.discount if model and discount is None else discount).discount
        self.horizon = model.criterion.stages if model else None
        self.own_horizon = model.horizon if model else None
        self.unit = Criterion(self.discount, self.own_horizon).unit(goal.per_step)
        self.confidence = confidence_level(terms.get("confidence", 0.95))
        self.budget = STEPS if steps is None else whole_number(steps, "steps", least=0)
        self.memory = Memory(source, earlier)
        # A run that is continued with the same seed must not see the same episodes again.
        self.rng = np.random.default_rng(
            None if seed is None else [whole_number(seed, "seed", 0), self.memory.steps]
        )
        self.used = 0 if model else min(1, self.budget)  # an environment has shown one step already
        self._ranges = Ranges.given(
            terms.get("ranges"), self.objectives, model.pairs.reward_ranges if model else source.declared
        )
        given = terms.get("episode_limit")
        if given is not None:
            within_limit("steps in a horizon", given := whole_number(given, "episode_limit"))
        own = self.own_horizon if model else source.limit
        limit = min(filter(None, (given, own)), default=None)
        # Totals run to `limit` steps, if there is one. An episode is followed for at most `length`.
        self.limit = (limit or EPISODE_LIMIT) if self.discount == 1 or self.horizon or given else None
        self.rejoining = not (self.limit or model or source.continuous)
        self.length = self.limit or min(self._steps_that_count(), 10**9 if self.rejoining else limit or 10**9)
        # A limit of our own choosing stands in for the end of the episode only until one runs into it.
        self.limit_is_ours, self.overran = bool(self.limit and not limit), False
        self._cut_offs: Counter[int] = Counter()  # by length, those before the limit
        self._longest = 0
        self.typical = float(min(self.length, 20))  # the mean length of the latest episodes
        if model:
            from saddlepoint.sources.simulator.rollouts.model_runs import ModelRuns
        self._runs = (
            ModelRuns(model, self.discount)
            if model
            else EnvironmentRuns(source, self.discount, counting, self.rejoining)
        )

    def _steps_that_count(self) -> int:
        """Longer episodes leave less of the total unknown, but there are fewer of them."""
        unknown_share = min(0.1, 30 / (1 - self.discount) / max(self.budget, 1))
        steps = math.ceil(math.log(unknown_share, self.discount)) if self.discount else 1
        return min(steps, max(self.budget // 10, 1000))  # A check sets aside the steps of a whole episode.

    @property
    def left(self) -> int:
        return self.budget - self.used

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
        if self.limit is None:
            return self.discount**steps / (1 - self.discount)
        return (
            self.limit - steps
            if self.discount == 1
            else (self.discount**steps - self.discount**self.limit) / (1 - self.discount)
        )

    def explore(self, policies: Sequence[Any], steps: int, length: int) -> None:
        """Take `steps` steps, in episodes of at most `length`, sharing them among the policies."""
        for _ in self._run(policies, steps, min(length, self.length), exploring=True):
            pass

    def check(self, policy: Any, steps: int, evidence: Evidence | None = None) -> Evidence:
        """About `steps` steps of whole, fresh episodes. They are added to `evidence` on the same policy."""
        evidence = evidence or Evidence.none(len(self.objectives))
        for summary in self.episodes(policy, steps):
            # Under an episode limit, the environment's own cut-off is where totals end.
            whole = summary.ended | (self.limit is not None and self.model is None)
            tails = np.where(whole, 0, self.reach(summary.lengths))
            evidence = evidence.adding(summary.totals, tails, summary.steps, self._overruns(summary))
        return evidence

    def _overruns(self, summary: Summary) -> int:
        return int(np.sum(~summary.ended & (summary.lengths == self.limit))) if self.limit_is_ours else 0

    def episodes(self, policy: Any, steps: int) -> Iterator[Summary]:
        """Batches of whole episodes, of about `steps` steps in all."""
        return self._run([policy], steps, self.length, exploring=False)

    def _run(self, policies: Sequence[Any], steps: int, length: int, exploring: bool) -> Iterator[Summary]:
        runnable = [strategy_of(self.model, each) for each in policies] if self.model else policies
        goal, spare = self.used + min(steps, self.left), 0 if exploring else length - 1
        while self.used < goal and self.left > spare:
            wanted = min(goal - self.used, _MOST_BATCHES * _LONGEST_BATCH)
            # The batches do not depend on the workers. A power of 2 divides evenly among most.
            fitting = min(
                wanted / max(self.typical, 2000 if self.model else 25),
                self.left / (2 * spare + 1),
                _MOST_BATCHES,
            )
            count = 2 ** int(math.log2(max(fitting, 1)))
            each = max(1, min(wanted // count, self.left // count - spare))
            seeds, turn = self.rng.integers(2**63, size=count).tolist(), int(self.rng.integers(len(runnable)))
            batches = [
                Batch(runnable[(turn + k) % len(runnable)], seed, each, each + spare, length, exploring)
                for k, seed in enumerate(seeds)
            ]
            before, episodes = self.used, 0
            for summary in self.workers.map(_run_batch, self._runs, batches):
                self.memory.add(summary)
                # An episode that has ended before it begins still uses up a step.
                self.used += max(summary.steps, len(summary.lengths))
                self.overran |= self._overruns(summary) > 0
                if self.limit:
                    self._cut_offs.update(each for each in summary.cut_offs if each < self.limit)
                    self._longest = int(summary.lengths.max(initial=self._longest))
                episodes += len(summary.lengths)
                if summary.error:
                    raise summary.error
                report("exploring" if exploring else "checking", self.used, self.budget)
                yield summary
            self.typical = (self.used - before) / episodes
            if goal - self.used < min(self.typical, 0.02 * steps):
                break


def _run_batch(runs: Any, batch: Batch) -> Summary:
    return runs(batch)
