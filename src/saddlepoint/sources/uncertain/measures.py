"""A policy's worst objective and slacks, with the linear model of them that `Ascent` climbs."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from saddlepoint.problems.arrays import Floats, owners, sums_by
from saddlepoint.problems.mdp import MDP
from saddlepoint.sources.uncertain.adversaries import Adversary, Opponent, Scenarios, Worst
from saddlepoint.sources.uncertain.ascent import Linearised, Point
from saddlepoint.sources.uncertain.flow import Flow

_REMEMBERED = 4  # cases for each quantity


@dataclass(frozen=True, eq=False)
class Scores:
    """The objective and each target's slack, as shares of their sizes: `weights @ totals - levels`."""

    weights: Floats  # (1 + m, J)
    levels: Floats  # (1 + m,)
    sizes: Floats  # (1 + m,)


class WorstScores:
    """Each quantity has its own worst case. Recent ones stay in the linear model, as cuts at its kinks."""

    def __init__(self, adversary: Adversary, scores: Scores) -> None:
        self.adversary, self.scores = adversary, scores
        self._guesses: list[Floats | None] = [None] * len(scores.levels)
        self._cases: list[dict[bytes, MDP]] = [{} for _ in scores.levels]
        self.seen: list[tuple[Floats, Floats]] = []  # policies with their scores (K, 1 + m) by scenario

    def __call__(self, policy: Floats) -> Point | None:
        adversary, scores = self.adversary, self.scores
        if not adversary.ends(policy):
            return None
        if isinstance(adversary, Scenarios):
            model = self._linearised(policy, [(each, slice(None)) for each in adversary.models.scenarios])
            self.seen.append((policy, by_scenario := model.levels.reshape(-1, len(scores.levels))))
            return Point(policy, by_scenario.min(axis=0), lambda: model)
        worst = [adversary.worst(policy, *each) for each in zip(scores.weights, self._guesses, strict=True)]
        self._guesses = [each.values for each in worst]
        earned = np.array([each.total for each in worst]) - scores.levels
        if isinstance(adversary, Opponent):
            return Point(policy, earned, cache(lambda: _against(adversary, scores, policy, worst, earned)))
        own = [adversary.models.nominal.changed(pairs=adversary.models.case_pairs(e.case)) for e in worst]
        for known, each, case in zip(self._cases, worst, own, strict=True):
            key = each.case.tobytes()
            known[key] = known.pop(key, case)
            if len(known) > _REMEMBERED:
                del known[next(iter(known))]

        def linearised() -> Linearised:
            cuts = [
                (case, slice(row, row + 1))
                for row, known in enumerate(self._cases)
                for case in {**known, worst[row].case.tobytes(): own[row]}.values()
            ]
            return self._linearised(policy, cuts)

        return Point(policy, earned, linearised)

    def _linearised(self, policy: Floats, cuts: list[tuple[MDP, slice]]) -> Linearised:
        scores, numbers = self.scores, np.arange(len(self.scores.levels))
        totals, slopes = zip(
            *(
                Flow(case.pairs, policy, case.discount).gradients(case.needed_start, scores.weights[rows])
                for case, rows in cuts
            ),
            strict=True,
        )
        quantity = np.concatenate([numbers[rows] for _, rows in cuts])
        return Linearised(quantity, np.concatenate(totals) - scores.levels[quantity], np.vstack(slopes))


def _against(
    opponent: Opponent, scores: Scores, policy: Floats, worst: list[Worst], earned: Floats
) -> Linearised:
    """An opponent is indifferent in many states at once, so each reply limits the change in each value."""
    game, joint = opponent.models, opponent.models.joint.pairs
    state, shape = owners(game.first_reply), (len(game.reply_action), len(policy))
    playing = sparse.csr_array((policy[game.own], (game.other, np.arange(len(game.own)))))
    here = sparse.csr_array((np.ones(len(state)), (np.arange(len(state)), state)))
    by_policy, limits = [], []
    for weights, each in zip(scores.weights, worst, strict=True):
        advantages = opponent.payoffs(weights, each.values) - each.values[joint.state]
        by_policy.append(sparse.csr_array((-advantages, (game.other, game.own)), shape))
        limits.append(np.maximum(sums_by(game.other, policy[game.own] * advantages), 0))
    count = len(worst)
    by_values = sparse.block_diag([here - opponent.discount * (playing @ joint.transitions)] * count)
    starts = sparse.block_diag([opponent.start[None]] * count)
    slopes = sparse.hstack([sparse.csr_array((count, len(policy))), starts], "csr")
    links = sparse.hstack([sparse.vstack(by_policy), by_values], "csr")
    return Linearised(np.arange(count), earned, slopes, links, np.concatenate(limits))
