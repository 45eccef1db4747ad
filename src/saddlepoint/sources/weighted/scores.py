"""Doubly robust scores: one for each episode, with a known floor, and a mean of at most the policy's value.

docs/methods/propensities.md has the proof.
"""

import math
from dataclasses import dataclass

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import kernel
from saddlepoint.sources.log.episodes import Episodes
from saddlepoint.sources.weighted.bet import Bet, lower_bound
from saddlepoint.sources.weighted.outcomes import OutcomeModel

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
class BettingPlan:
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
            clearance, self._logged = episodes.clearance(own), episodes.clearance(logged, episodes.mingled)
            self._typical = clearance[episodes.lasts] + self._logged
            self._gains, row = clearance, np.array(own, np.float64)
            self._margins = _by_step(self._gains, episodes.earned, row, episodes.step, episodes.worst(own))
            self._unseen = episodes.unrecorded * (abs(own) + abs(logged)).any()

    def scores(self, acting: Acting, model: OutcomeModel, credit: float, part: slice) -> Floats:
        """(3, episodes) scores from `worst`, what they forgo for unsure chances, and the credit used."""
        terms = self._gains, self._margins, model.by_step @ self._own, model.values @ self._own
        found = _run(self._episodes, acting, model, terms, (self._knowing, self._least, credit), part)
        found[0] += self._logged[part]
        return found

    def plan(
        self, acting: Acting, model: OutcomeModel, past: slice, count: float, log_risk: float
    ) -> BettingPlan:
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
        for credit in np.unique([0, *1.02 * np.quantile(needed, _SUFFICING, method="higher")]):
            scores, forgone, _ = self.scores(acting, model, credit, past)
            bet = Bet.suited_to(scores, -credit, count, log_risk)
            width = bet.shortfall + forgone.mean() + unseen
            plans.append(BettingPlan(bet, credit, width, float(scores.std()) / math.sqrt(count)))
        return min(plans, key=lambda plan: (not plan.bet.boldness, plan.width))

    def bound(self, acting: Acting, stages: list[tuple[OutcomeModel, slice]], log_risk: float) -> float:
        """From the episodes of each stage, with a model and a bet that come from earlier ones alone."""
        if not math.isfinite(self.worst):
            return -math.inf
        batches, count = [], sum(part.stop - part.start for _, part in stages)
        for model, part in stages:
            plan = self.plan(acting, model, slice(0, part.start), count, log_risk)
            batches.append((plan.bet, self.scores(acting, model, plan.credit, part)[0]))
        return self.worst + lower_bound(batches, log_risk)


def estimates(episodes: Episodes, acting: Acting, model: OutcomeModel, part: slice) -> Floats:
    """(episodes, J) plain doubly robust estimates of the totals, which have no floor."""
    columns = []
    for at, rate in enumerate(episodes.rates(len(episodes))):
        gains = episodes.rewards[: episodes.edges[part.stop], at].copy()
        gains[episodes.lasts[part]] += rate * episodes.unrecorded[part]
        terms = gains, np.zeros(len(gains)), model.by_step[:, at].copy(), model.values[..., at].copy()
        columns.append(_run(episodes, acting, model, terms, (_UNNEEDED, 0.0, 0.0), part)[0])
    return np.column_stack(columns)


def _run(
    episodes: Episodes,
    acting: Acting,
    model: OutcomeModel,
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
    blur = episodes.most_rounding * (rule[0] != _UNNEEDED)
    _score(
        edges, rows, (model.chance, episodes.rounding, episodes.weight), tables, terms, (*rule, blur), found
    )
    return found


@kernel
def _by_step(clearance: Floats, earned: Floats, own: Floats, step: np.ndarray, worst: float) -> Floats:
    """Turns `clearance` into each row's gain in it. Returns the earnings before each row that it omits."""
    margins = np.empty(len(step))
    for row in range(len(step) - 1, -1, -1):
        cleared, had = 0.0, 0.0
        if step[row]:
            cleared = clearance[row - 1]
            for column in range(len(own)):
                had += own[column] * earned[row - 1, column]
        clearance[row], margins[row] = max(0.0, clearance[row] - cleared), had - worst - cleared
    return margins


@kernel
def _score(
    edges: np.ndarray,
    rows: tuple[Indices, Indices, Indices, Indices],
    numbers: tuple[Floats, Floats, Floats],
    tables: tuple[Floats, Floats],
    terms: tuple[Floats, Floats, Floats, Floats],
    rule: tuple[int, float, float, float],
    found: Floats,
) -> None:
    """Works S = sum_a h_a + w (g + S') - h_A / max(p, l_A) - k max(0, 1 - u_A / p) back along each episode.

    w = policy / p, g is the row's gain, and p the worst propensity that rounds to the row's. h_a is the
    policy's chance of a times the gain that the model expects from there on. The chance of a is taken to have
    been from l_a to u_a, and k, the largest h_a / l_a, is kept within the room that S has to fall.
    """
    action, kind, cell, line = rows
    chance, errors, discounted = numbers
    policy, reference = tables
    gains, margins, by_step, values = terms
    knowing, least, credit, blur = rule
    size = policy.shape[1]
    controlled = size * (credit > 0 or knowing == _UNNEEDED)
    steps = np.empty((len(by_step), 5))
    for episode in range(len(edges) - 1):
        # The score so far, with the credit and without, over the `weight`: the product of the earlier w.
        room, bare, weight, last = credit, 0.0, 1.0, edges[episode]
        for row in range(edges[episode], edges[episode + 1]):
            taken, p, last = action[row], chance[row], row
            expected, most, needed, own, low, high, excess = 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0
            if knowing == _GUESSED:
                high = reference[line[row], taken] + blur
                if blur and controlled:
                    excess = max(0.0, reference[line[row]].sum() + size * blur - 1)
            for other in range(controlled):
                share = policy[kind[row], other]
                if share > 0:
                    ahead = by_step[row - edges[episode]] + values[cell[row], other]
                    hoped = charged = share * (margins[row] + discounted[row] * ahead)
                    assumed = 0.0
                    if knowing != _UNNEEDED:
                        assumed = (
                            reference[line[row], other] + blur - excess if knowing == _GUESSED else least
                        )
                        if knowing == _COMPLEMENT:
                            assumed = (p if other == taken else 1 - p) - blur
                        hoped = charged = max(0.0, min(hoped, room * assumed))
                        most = max(most, hoped / assumed) if assumed > 0 else most
                        if knowing == _COMPLEMENT:  # The other's might have been rounded the other way.
                            hoped = max(0.0, min(hoped, room * (assumed - 2 * blur)))
                            needed = max(needed, hoped / (assumed - 2 * blur)) if hoped else needed
                    expected += hoped
                    if other == taken:
                        own, low = charged, assumed
            for place, term in enumerate((expected, own, low, high, most)):
                steps[row - edges[episode], place] = term
            found[2, episode] = max(found[2, episode], weight * (max(most, needed) - bare))
            share = policy[kind[row], taken]
            if row + 1 == edges[episode + 1] or share == 0:
                break
            lowest = p - min(errors[row], blur)
            change = expected - own / max(lowest, low) - most * max(0.0, 1 - high / lowest)
            ratio = min(max(share / lowest, 1e-30), 1e30)
            room = min(max(0.0, room + change) * lowest / share + gains[row], 1e250)
            bare, weight = (bare + change) / ratio + gains[row], weight * ratio
            if weight < 1e-100 or weight > 1e12:
                break
        score = plain = 0.0
        for row in range(last, edges[episode] - 1, -1):
            step = row - edges[episode]
            expected, own, low = steps[step, 0], steps[step, 1], steps[step, 2]
            high, most = steps[step, 3], steps[step, 4]
            p, error, share = chance[row], min(errors[row], blur), policy[kind[row], action[row]]
            gained, score = share * (gains[row] + score), np.inf
            # As a function of 1 / p this is concave on either side of l.
            for near in (0.0, low, 2.0):
                true = min(max(near, p - error), p + error)
                forgone = most * max(0.0, 1 - high / true)
                score = min(score, expected + gained / true - own / max(true, low) - forgone)
                if error == 0:
                    break
            plain = expected + share * (gains[row] + plain) / p - own / max(p, low)
        found[0, episode], found[1, episode] = score, plain - score
