"""What follows each action in each segment or state, by the first episodes of a log.

It chooses policies and serves as a control variate. No bound rests on its being right.
"""

import numpy as np

from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.policies.segments import SegmentPolicy
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.limits import within_limit
from saddlepoint.sources.log.episodes import Episodes
from saddlepoint.sources.weighted.reference import by_cell, closest
from saddlepoint.sources.weighted.segmenting import grow_segments, segment_of

# States of several columns are kept apart if they have this many rows for each action.
_AMPLE_ROWS = 30


class OutcomeModel:
    """From the first `count` episodes, over C cells. Segments are drawn to suit the `watched` objectives."""

    def __init__(self, episodes: Episodes, count: int, watched: Mask) -> None:
        self._log = log = episodes.setting.log
        self.count, end, size = count, episodes.edges[count], len(log.actions)
        action, step, returns = episodes.action[:end], episodes.step[:end], episodes.returns(count)
        # (T, J) what remains of a total differs by step, if episodes have a limit.
        self.by_step = means_by(step, returns, np.ones(end), episodes.step.max() + 1)
        self.by_step[step.max() + 1 :] = self.by_step[step.max()]
        paid, self.segments = returns - self.by_step[step], None
        usual_rows = np.median(np.bincount(episodes.state[:end])[episodes.state[:end]])
        self.ample = log.listed and usual_rows >= _AMPLE_ROWS * size  # each state can stand alone
        named = len(log.state_columns) == 1 and not (log.measured or log.features.has_decimals)
        if self.ample or (log.listed and named):
            self.cell, cells = episodes.state, len(log.states)
        else:
            state = episodes.described
            self.segments = grow_segments(log.features, state[:end], action, paid[:, watched])
            of_state = segment_of(self.segments, log.features)
            self.cell, cells = of_state[state], len(self.segments)
        within_limit("states times actions in a log with propensities", cells * size)
        cell, shape = self.cell[:end], (cells, size)
        pair = cell.astype(np.intp) * size + action
        self.tries = np.bincount(pair, minlength=cells * size).reshape(shape)
        self.usual = int(self.tries.sum(axis=0).argmax())
        self.chance = self._chances(episodes, shape)
        chance = self.chance[:end]
        # (C,) how often an episode is in each cell, discounted.
        self.visits: Floats = np.bincount(cell, episodes.weight[:end], cells) / count
        blur = episodes.most_rounding
        usual = by_cell(cell, action, chance, shape, blur)
        # The chances that every action is taken to have had: a table, and each row's line in it.
        self.reference = closest((usual, self.cell), log.features, episodes.described, action, chance, blur)
        self.habit = usual * _possible(pair, chance, self.tries)
        self.habit[~self.habit.any(axis=1), self.usual] = 1
        self.habit /= self.habit.sum(axis=1, keepdims=True)
        # (C, A, J) what follows an action under the logged behaviour, beyond `by_step`.
        self.values = np.stack([_shrunk(cell, action, each, chance, shape) for each in paid.T], axis=-1)
        self.behaviour = returns[step == 0].mean(axis=0)
        self._usual_gain = self.visits @ means_by(cell, paid, episodes.weight[:end], cells)

    def _chances(self, episodes: Episodes, shape: tuple[int, int]) -> Floats:
        """(n,) the propensities, or without any, the frequencies of actions in each cell."""
        if self._log.sample.propensity is not None:
            return episodes.propensity
        pair = self.cell.astype(np.intp) * shape[1] + episodes.action
        return np.bincount(pair)[pair] / np.bincount(self.cell)[self.cell]

    def totals(self, chances: Floats) -> Floats:
        """(J,) of a policy (C, A): exact for single steps, and else to first order in its change."""
        return self.behaviour - self._usual_gain + np.einsum("c,ca,caj->j", self.visits, chances, self.values)

    def policy(self, chances: Floats) -> Policy:
        log = self._log
        if self.segments is not None:
            segments, chances = self.segments.merged(chances)
            return SegmentPolicy(segments, log.actions, chances)
        table = TablePolicy.from_probabilities(chances, log.states, log.actions, log.terminal)
        entries = table.first_entry, table.action, table.probability
        return TablePolicy(log.states, log.actions, *entries, log.terminal, unseen_action=self.usual)


def means_by(group: np.ndarray, values: Floats, weight: Floats, size: int) -> Floats:
    sums = np.column_stack([np.bincount(group, weight * each, size) for each in values.T])
    return sums / np.bincount(group, weight, size).clip(1e-300)[:, None]


def _possible(pair: np.ndarray, chance: Floats, tries: np.ndarray) -> Mask:
    """(C, A) the actions that were tried, unless they plainly had no chance in a part of the cell."""
    rows = tries.sum(axis=1, keepdims=True)
    total, squares = (np.bincount(pair, chance**-power, tries.size).reshape(tries.shape) for power in (1, 2))
    # If it always had one, 1 / propensity in its rows would add up to the number of all rows.
    variance = rows * (squares / total.clip(1e-300) - 1).clip(0)
    whole = total + 3.5 * np.sqrt(variance) >= 0.9 * rows
    return (tries > 0) & (whole | ~(whole & (tries > 0)).any(axis=1, keepdims=True))


def _shrunk(
    cell: np.ndarray, action: np.ndarray, paid: Floats, chance: Floats, shape: tuple[int, int]
) -> Floats:
    """(C, A) weighted means, drawn towards the cell's mean plus the action's effect where they are noisy."""
    weight, pair = 1 / np.maximum(chance, 0.05 * np.median(chance)), cell.astype(np.intp) * shape[1] + action
    means = means_by(pair, paid[:, None], weight, shape[0] * shape[1])[:, 0]
    residuals, tries = (paid - means[pair]) ** 2, np.bincount(pair)[pair]
    freedom = np.bincount(action, 1 - 1 / tries, shape[1])
    overall = residuals.sum() / freedom.sum() if freedom.any() else paid.var()
    # An action with a rare reward may show no noise at all, so each borrows some from the others.
    noise = ((np.bincount(action, residuals, shape[1]) + 200 * overall) / (freedom + 200))[action]
    fitted, effects = np.zeros(len(paid)), []
    for group, size in ((cell, shape[0]), (action, shape[1]), (pair, len(means))):
        mean = means_by(group, (paid - fitted)[:, None], weight, size)[:, 0]
        error = (
            np.bincount(group, weight**2 * noise, size) / np.bincount(group, weight, size).clip(1e-100) ** 2
        )
        # Empirical Bayes: the variance of the true effects is what the means have beyond their errors.
        signal = max(0.0, float(np.mean((mean**2 - error)[group])))
        signal = max(signal, 0.02 * float(error[group].mean()))
        effects.append(mean * signal / np.maximum(signal + error, 1e-300))
        fitted += effects[-1][group]
    return effects[0][:, None] + effects[1] + effects[2].reshape(shape)
