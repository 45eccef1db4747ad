"""Doubly robust scores: one for each episode, with a known floor, and a mean of at most the policy's value.

docs/methods/propensities.md has the proof.
"""

import math
from dataclasses import dataclass

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import kernel
from saddlepoint.sources.log.betting import Bet
from saddlepoint.sources.log.episodes import Episodes
from saddlepoint.sources.weighted.outcomes import Outcomes

# What is known of the chances of the actions that were not taken.
_GUESSED, _COMPLEMENT, _AT_LEAST, _UNNEEDED = range(4)
# A control variate may take a score below the worst total by a credit that suffices for these shares of
# the episodes. In the others it is cut down.
_SUFFICING = (0.5, 0.9, 0.99, 1.0)
_PAST_ROWS = 30_000


@dataclass(frozen=True, eq=False)
class Acting:
    """A policy as it bears on a log's rows."""

    chances: Floats  # (K, A)
    kind: np.ndarray  # (n,) which of those each row has


@dataclass(frozen=True, eq=False)
class Plan:
    """How to bet on the episodes to come."""

    bet: Bet
    credit: float
    width: float  # how far below the value the bound is expected to lie
    noise: float  # the standard error of the mean score


class Scorer:
    """For `own @ totals` of a policy plus `logged @ totals` of the logged behaviour."""

    def __init__(self, episodes: Episodes, own: Floats, logged: Floats) -> None:
        self._episodes, self._own, self._least = episodes, own, episodes.setting.least_propensity
        self.worst = episodes.worst(own) + episodes.worst(logged)
        self._knowing = _COMPLEMENT if len(episodes.setting.log.actions) == 2 else _GUESSED
        self._knowing = _AT_LEAST if self._least and self._knowing == _GUESSED else self._knowing
        if math.isfinite(self.worst):
            clearance = episodes.clearance(own)
            before = episodes.before(clearance)
            self._gains, self._logged = (
                (clearance - before).clip(0),
                episodes.clearance(logged)[episodes.lasts],
            )
            self._margins = episodes.before(episodes.earned @ own) - episodes.worst(own) - before
            self._unseen = episodes.unrecorded * (abs(own) + abs(logged)).any()
            self._typical = clearance[episodes.lasts] + self._logged

    def scores(self, acting: Acting, model: Outcomes, credit: float, part: slice) -> Floats:
        """(3, episodes) scores from `worst`, what they forgo for unknown chances, and the credit they use."""
        terms = self._gains, self._margins, model.by_step @ self._own, model.values @ self._own
        found = _run(self._episodes, acting, model, terms, (self._knowing, self._least, credit), part)
        found[0] += self._logged[part]
        return found

    def plan(self, acting: Acting, model: Outcomes, past: slice, count: float, log_risk: float) -> Plan:
        """The best for `count` episodes like those `past`."""
        edges, plans = self._episodes.edges, []
        past = slice(
            max(past.start, np.searchsorted(edges, edges[past.stop] - _PAST_ROWS, "right") - 1), past.stop
        )
        typical = float(self._typical[past].mean())
        # What an episode had still to earn when it was cut off counts as the worst.
        seen = self._episodes.weight[edges[past.start] : edges[past.stop]].sum()
        unseen = typical * float(self._unseen[past].sum() / seen)
        needed = self.scores(acting, model, 1e250, past)[2]
        # Rounded propensities can overrate the gains by this much where no control variate errs alike.
        rows = slice(edges[past.start], edges[past.stop])
        taken, chance = acting.chances[acting.kind[rows], self._episodes.action[rows]], model.chance[rows]
        doubt = model.rounding * float(np.sum(taken / chance * self._gains[rows] / chance)) / len(needed)
        for credit in np.unique([0, *1.02 * np.quantile(needed, _SUFFICING, method="higher")]):
            scores, forgone, _ = self.scores(acting, model, credit, past)
            bet = Bet.suited_to(scores, -credit, count, log_risk)
            width = bet.shortfall + forgone.mean() + unseen
            plans.append(Plan(bet, credit, width, float(scores.std()) / math.sqrt(count)))
        # Only a plan that is wide enough to absorb that may cut its control variate down.
        plans = [plan for plan in plans[:-1] if plan.width >= 3 * doubt] + plans[-1:]
        return min(plans, key=lambda plan: (not plan.bet.stake, plan.width))

    def bound(self, acting: Acting, stages: list[tuple[Outcomes, slice]], log_risk: float) -> float:
        """From the episodes of each stage, with a model and a bet that come from earlier ones alone."""
        if not math.isfinite(self.worst):
            return -math.inf
        winnings, count = np.zeros(2), sum(part.stop - part.start for _, part in stages)
        for model, part in stages:
            plan = self.plan(acting, model, slice(0, part.start), count, log_risk)
            winnings += plan.bet.winnings(self.scores(acting, model, plan.credit, part)[0])
        return self.worst + (max(0.0, (winnings[0] + log_risk) / winnings[1]) if winnings[1] else 0.0)


def estimates(episodes: Episodes, acting: Acting, model: Outcomes, part: slice) -> Floats:
    """(episodes, J) plain doubly robust estimates of the totals, which have no floor."""
    columns = []
    for at, rate in enumerate(episodes.rewards.sum(axis=0) / episodes.weight.sum()):
        gains = episodes.rewards[:, at].copy()
        gains[episodes.lasts] += rate * episodes.unrecorded
        terms = gains, np.zeros(len(gains)), model.by_step[:, at].copy(), model.values[..., at].copy()
        columns.append(_run(episodes, acting, model, terms, (_UNNEEDED, 0.0, 0.0), part)[0])
    return np.column_stack(columns)


def _run(
    episodes: Episodes,
    acting: Acting,
    model: Outcomes,
    terms: tuple[Floats, Floats, Floats, Floats],
    rule: tuple[int, float, float],
    part: slice,
) -> Floats:
    edges = episodes.edges[part.start : part.stop + 1].astype(np.int64)
    (reference, line), found = model.reference, np.zeros((3, len(edges) - 1))
    kind, cell, line = (np.require(each, np.int32, ["C", "W"]) for each in (acting.kind, model.cell, line))
    rows, tables = (
        (episodes.action, kind, cell, line),
        (np.require(acting.chances, np.float64, ["C", "W"]), reference),
    )
    _score(edges, rows, (model.chance, episodes.weight), tables, terms, rule, found)
    return found


@kernel
def _score(
    edges: np.ndarray,
    rows: tuple[Indices, Indices, Indices, Indices],
    numbers: tuple[Floats, Floats],
    tables: tuple[Floats, Floats],
    terms: tuple[Floats, Floats, Floats, Floats],
    rule: tuple[int, float, float],
    found: Floats,
) -> None:
    """Adds W (sum_a h_a + w g - h_A / max(p, m_A) - k max(0, 1 - m_A / p)) over each episode's rows.

    W is the product of the earlier rows' w = policy / p, and g the row's gain. h_a is the policy's chance of
    a times the gain that the model expects from there on, m_a the chance that a is taken to have had, and k
    the largest h_a / m_a, which is kept so small that the sum cannot fall below minus the credit.
    """
    action, kind, cell, line = rows
    chance, discounted = numbers
    policy, reference = tables
    gains, margins, by_step, values = terms
    knowing, least, credit = rule
    controlled = policy.shape[1] * (credit > 0 or knowing == _UNNEEDED)
    for episode in range(len(edges) - 1):
        weight = 1.0
        for row in range(edges[episode], edges[episode + 1]):
            taken, p = action[row], chance[row]
            room, expected, most, charged = max(0.0, found[0, episode] + credit) / weight, 0.0, 0.0, 0.0
            for other in range(controlled):
                share = policy[kind[row], other]
                if share > 0:
                    ahead = by_step[row - edges[episode]] + values[cell[row], other]
                    hoped, assumed = share * (margins[row] + discounted[row] * ahead), 0.0
                    if knowing != _UNNEEDED:
                        assumed = reference[line[row], other] if knowing == _GUESSED else least
                        if knowing == _COMPLEMENT:
                            assumed = p if other == taken else 1 - p
                        hoped = min(max(hoped, 0.0), room * assumed)
                        most = max(most, hoped / assumed) if assumed > 0 else most
                    expected += hoped
                    charged = hoped / max(p, assumed) if other == taken else charged
            forgone = most * max(0.0, 1 - reference[line[row], taken] / p) if knowing == _GUESSED else 0.0
            found[2, episode] = max(found[2, episode], weight * most - found[0, episode])
            ratio = policy[kind[row], taken] / p
            found[0, episode] += weight * (expected + min(ratio, 1e12) * gains[row] - charged - forgone)
            found[1, episode] += weight * forgone
            weight = min(weight * ratio, 1e12)
            if weight < 1e-200:
                break
