"""Continuous states, or a user's own learner: the target game on measured policies."""

from dataclasses import replace

import numpy as np

from saddlepoint.environments.simulator import Simulator
from saddlepoint.policies.continuous import Signature, measurements, numbered
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.labels import Labels, as_label
from saddlepoint.results.result import CurvePoint
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.fitted.episodes import GatheredEpisodes
from saddlepoint.sources.fitted.experience import FittedExperience
from saddlepoint.sources.fitted.measuring import MeasuredPolicy, MeasuringOracle
from saddlepoint.sources.fitted.mixtures import Members, MixtureChooser
from saddlepoint.sources.fitted.own_learner import OwnLearner, OwnOracle
from saddlepoint.sources.simulator.evidence import Evidence
from saddlepoint.sources.simulator.open_check import OpenCheck
from saddlepoint.sources.simulator.sampler import Sampler
from saddlepoint.sources.simulator.source import SimulatorSource, Trial
from saddlepoint.sources.transitions import Transitions
from saddlepoint.targets.choosers import Candidate, tightened
from saddlepoint.targets.source import Details, Evaluation, Forecast

Mixed = Members[MeasuredPolicy]

_LOOKS = 8  # at the check, which ends as soon as every target is shown to hold
_MEASURING, _MEASURING_ROUNDS = 0.15, 5  # a share of all steps
_HELD_OUT = 2  # of those rounds go to a rehearsal of the check
_FEWEST_CHECKED = 25  # episodes; a shorter check would settle nothing, so the search gets its steps
_LONG_SEARCH = 0.7
_COMFORTABLE = 2.0  # without an objective, the search ends at this many times the room that the check needs
_TOL = 1e-6


class FittedSimulator(SimulatorSource[Mixed], Budget):
    """As a budget, it lasts while steps remain for the search. Fresh episodes alone give the verdict."""

    method = "fitted"
    cautions = (2.0,)  # for luck in measuring and in the check

    def __init__(
        self, sampler: Sampler, earlier: object, regressor: object, learner: OwnLearner | None, listed: bool
    ) -> None:
        if not isinstance(sampler.source, Simulator):
            raise InputError("A model's states are labels, not measurements: leave the method out.")
        if learner is not None and (regressor is not None or earlier is not None):
            raise InputError("regressor and resume do not apply to a learner of your own.")
        self._oracle: MeasuringOracle
        if learner is not None:
            self._episodes = GatheredEpisodes(sampler, None, None)
            self._oracle = OwnOracle(self._episodes, learner, listed)
        else:
            from saddlepoint.sources.fitted.oracle import FittedOracle

            signature = _signature(sampler.source)
            self._episodes = GatheredEpisodes(sampler, signature, _resumed(earlier, sampler, signature))
            self._oracle = FittedOracle(self._episodes, signature, regressor)
        sampler.keepsake, self.continues = self._experience, learner is None
        self._curve: list[CurvePoint] = []
        self._rehearsed: Forecast | None = None  # by held-out episodes of the best mixture
        self._staked: Evidence | None = None  # the check before its first episode
        SimulatorSource.__init__(self, sampler)

    def _experience(self, check: OpenCheck | None = None) -> FittedExperience | None:
        if not self._episodes.kept:
            return None
        steps, extremes = self._episodes.experience().rows(slice(None)), self.sampler.memory.extremes
        return FittedExperience(
            **vars(steps), extremes=extremes, checks=self.sampler.memory.checks, open_check=check
        )

    def can_learn(self, steps: int) -> bool:
        return steps >= self._episodes.least_budget

    def remains(self) -> bool:
        return (
            self.sampler.used < self._search_share() * self.sampler.budget and self._episodes.affordable > 1
        )

    def _search_share(self) -> float:
        checked = (1 - self._oracle.share - _MEASURING) * self.sampler.budget / self._episodes.length
        return self._oracle.share if checked >= _FEWEST_CHECKED else _LONG_SEARCH

    def oracle(self, goal: Goal, searching: bool = False) -> MixtureChooser[MeasuredPolicy]:
        """Unless `searching`, it keeps to the policies that were measured, and takes no step."""
        known, linear = [each.response for each in self._oracle.measured], self.linear(goal)
        return MixtureChooser(self._oracle, lambda _: linear, self if searching else Budget(0), known, _TOL)

    def gather(self, goal: Goal, lead: Candidate[Mixed] | None) -> bool:
        if lead is not None:
            return False
        self._episodes.require_budget()
        room = None
        while True:
            stalled = self.oracle(goal, searching=True).choose(room)
            best, room = self._measure(goal, room, self._oracle.trial_steps)
            slack = best.earned[1:] - (linear := self.linear(goal)).levels
            if not linear.has_objective and np.all(slack >= _COMFORTABLE * room):
                return True
            if not self.remains():
                break
            # Play has stalled. An inexact oracle may still do better with new experience or nearby weights.
            if np.any(slack < 0) or len(self._curve) % 3 == 0:
                self._oracle.explore()
            if self.remains():
                self._oracle.best_response(self._nearby_weights(stalled, tightened(linear, room)), 0.0)
        steps = int(self.sampler.used * _MEASURING / self._search_share() / _MEASURING_ROUNDS)
        # Where the budget holds only a few episodes, finding the good members needs all rounds.
        rehearsing = bool(goal.targets) and _HELD_OUT * steps >= _FEWEST_CHECKED * self._episodes.length
        for _ in range(_MEASURING_ROUNDS - _HELD_OUT * rehearsing):
            tried, (best, room) = best, self._measure(goal, room, steps)
        if rehearsing:
            self._oracle.shortlist(tried.policy.members)
            best, _ = self._tighten(goal, self.oracle(goal).choose(room))
            self._rehearse(best.policy, linear, _HELD_OUT * steps)
        return True

    def _rehearse(self, policy: Mixed, goal: LinearGoal, steps: int) -> None:
        """Measuring again only hands the lead to the next lucky member, so these episodes are kept apart."""
        sampler, risk = self.sampler, self.risk.next_check
        seen = sampler.check(_mixture(policy), steps)
        if seen.episodes:
            self._staked = sampler.staked(seen, goal, risk)
            seen = replace(seen, favoured=self._staked.favoured)
            self._rehearsed = self.foreseen(policy.totals, seen, sampler.left, goal, risk)

    def _measure(self, goal: Goal, room: Floats | None, steps: int) -> tuple[Candidate[Mixed], Floats]:
        """Run the best mixture's members again, since they were picked partly for their luck."""
        best = self.oracle(goal).choose(room)
        counts = np.array([len(member.episodes) for member in best.policy.members])
        lacking = np.maximum(best.policy.shares * (counts.sum() + steps / self._episodes.length) - counts, 0)
        for member, share in zip(best.policy.members, lacking / (lacking.sum() or 1), strict=True):
            if share > 0.1 and self._episodes.affordable > 1:
                self._oracle.measure_again(member, int(share * steps))
        best, room = self._tighten(goal, best)
        values = self.criterion.unit(goal.per_step) * best.totals
        self._curve.append(
            CurvePoint(self.sampler.used, dict(zip(self.objectives, values.tolist(), strict=True)))
        )
        return best, room

    def _tighten(self, goal: Goal, best: Candidate[Mixed]) -> tuple[Candidate[Mixed], Floats]:
        """The best mixture that has the room which its check needs, and that room."""
        for _ in range(2):
            room = self.forecast(best, self.linear(goal), self.risk.next_check).room(self.cautions[0])
            best = self.oracle(goal).choose(room)
        return best, room

    def _nearby_weights(self, stalled: Candidate[Mixed], goal: LinearGoal) -> Floats:
        assert stalled.proof is not None
        rng = self.sampler.rng
        jittered = stalled.proof.multipliers * np.exp(rng.normal(0, 0.5, len(goal.levels)))
        if stalled.optimised:
            return goal.direction + jittered @ goal.rows
        # A little weight on every target breaks ties in favour of those that hold for now.
        return (jittered + 0.1 * rng.random() / goal.sizes) @ goal.rows

    def forecast(self, candidate: Candidate[Mixed], goal: LinearGoal, risk: float) -> Forecast:
        """By the episodes of its members, and by the rehearsal where that asks for more."""
        sampler, shares, rows = self.sampler, candidate.policy.shares, goal.rows
        steps = min(sampler.left, (1 - self._search_share() - _MEASURING) * sampler.budget)
        count = max(2.0, steps / min(self._episodes.length, sampler.length))
        seen = [_evidence(each.episodes) for each in candidate.policy.members]
        coming = Evidence(count * np.tensordot(shares, [each.products / each.episodes for each in seen], 1))
        width = np.nan_to_num(
            rows @ coming.means - sampler.lower(coming, goal, risk, sampler.patient(goal)),
            posinf=0.0,
        )
        noise = np.sqrt(shares**2 @ [each.errors(rows) ** 2 for each in seen])
        luck = coming.errors(rows)
        if self._rehearsed:
            width, luck = np.maximum(width, self._rehearsed.width), np.maximum(luck, self._rehearsed.noise)
        return Forecast(np.maximum(width, 1e-3 * goal.sizes), np.hypot(noise, luck))

    @property
    def can_evaluate(self) -> bool:
        return False

    def evaluate(self, policy: Mixed, goal: LinearGoal, risk: float) -> Trial:
        sampler, mixture = self.sampler, _mixture(policy)
        steps = sampler.left // _LOOKS + 1
        first = steps if goal.has_objective else min(steps, sampler.used // 4)
        evidence = sampler.check(mixture, first, self._staked)
        while sampler.left >= sampler.length and (
            sampler.patient(goal) or not sampler.promises(evidence, goal, risk)
        ):
            evidence = sampler.check(mixture, min(steps, int(evidence.steps) + 1), evidence)
        return self.trial(mixture, evidence, goal, risk, policy.totals)

    def explain(self, goal: Goal, lead: Candidate[Mixed], evaluation: Evaluation, gap: float | None) -> str:
        reason = super().explain(goal, lead, evaluation, gap)
        return f"{reason} This method cannot prove that targets are infeasible."

    def details(self, goal: Goal, chosen: Candidate[Mixed], evaluation: Evaluation) -> Details:
        return {
            "curve": tuple(self._curve),
            "experience": self._experience(self.open_check(goal, evaluation)),
        }


def _mixture(policy: Mixed) -> MixturePolicy:
    return MixturePolicy(tuple(each.policy for each in policy.members), policy.shares)


def _evidence(episodes: Floats) -> Evidence:
    return Evidence.none(episodes.shape[1] - 1).adding(episodes[:, :-1], episodes[:, -1], 0)


def _signature(simulator: Simulator) -> Signature:
    observation, space = simulator.reset(0), simulator.action_space
    if simulator.allowed() is not None:
        raise InputError(
            "The fitted method cannot follow action masks. Let the environment replace actions that it bars."
        )
    try:
        names = numbered(len(measurements(observation)))
    except (TypeError, ValueError):
        raise InputError(
            f"The fitted method needs observations that are numbers, not {quoted(observation)}."
        ) from None
    if not isinstance(simulator.raw_action(simulator.actions[0]), np.ndarray):
        return Signature(names, simulator.actions)
    shaped = Labels((as_label(np.reshape(label, space.shape)) for label in simulator.actions), "action")
    return Signature(names, shaped, space.dtype.name)


def _resumed(earlier: object, sampler: Sampler, signature: Signature) -> Transitions | None:
    if earlier is None:
        return None
    if not (
        isinstance(earlier, Transitions)
        and earlier.states.shape[1] == len(signature.names)
        and earlier.rewards.shape[1] == len(sampler.objectives)
        and earlier.action.max() < len(signature.actions)
    ):
        raise InputError(
            "resume must come from the fitted method, on the same measurements, actions and objectives."
        )
    if isinstance(earlier, FittedExperience):
        sampler.resume(earlier.extremes, len(earlier), earlier.checks)
    else:  # Version 1 of the saved format did not count checks, and a run makes one.
        sampler.resume(earlier.rewards, len(earlier), 1)
    return earlier
