"""Splits a log in two, so that the rows that check a policy had no part in choosing it."""

import numpy as np

from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.sources.log.candidates import Proposer, most_candidates
from saddlepoint.sources.log.estimate import Choices, Estimate, first_entries, tally_of
from saddlepoint.sources.log.replay import Replay, Replayed
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.summary import LogSummary
from saddlepoint.sources.ranges import spanned

# The policy is chosen on this many rows a pair, within these shares of the log. The rest check it.
_CHOOSING_ROWS, _CHOOSING_SHARES = 1000, (0.15, 1 / 3)
# The share of the risk for all ends of intervals. Those that targets rest on get the rest.
_IDLE_RISK = 0.2


class Split:
    def __init__(self, setting: Setting) -> None:
        self._setting, log = setting, setting.log
        choosing = np.clip(_CHOOSING_ROWS * len(log.tally.heads) / log.rows, *_CHOOSING_SHARES)
        self.replay = Replay(setting, log.sample.last(int((1 - choosing) * log.rows)))
        self._held_out = tally_of(self.replay.sample, log.tally)

    def proposer(self, goal: LinearGoal, risk: float) -> Proposer:
        """It knows only the rows that are not held out. `risk` is that of one end of an interval."""
        log, sample, start = self._setting.log, self.replay.sample, self._setting.start
        if self._setting.replays_starts:
            held_out = log.tally.state[sample.outcome[sample.first]]
            start = log.starts - np.bincount(held_out, minlength=len(start))
        return Proposer(log.tally.plus(self._held_out, -1), start / start.sum(), goal, self.replay, risk)

    def choose(self, goal: LinearGoal, risk: float) -> tuple[Choices, Replayed]:
        """The first candidate whose bounds meet the targets, or else the safest. They share the risk."""
        needed = np.array([(goal.rows > 0).any(axis=0), (goal.rows < 0).any(axis=0)])
        shares = _IDLE_RISK / needed.size + (1 - _IDLE_RISK) * needed / max(1, needed.sum())
        risks = risk / most_candidates(goal) * shares / shares.sum()
        proposer = self.proposer(goal, risks.max())
        for strategy in proposer.candidates():
            choices = proposer.choices(strategy)
            replayed = self.replay.run(choices, proposer.estimate, risks)
            if np.all(spanned(goal.rows, replayed.intervals)[0] >= goal.levels):
                break
        # The bounds allowed for any outcome in the thin states, so there the whole log's behaviour may stand.
        return choices.otherwise(Choices.logged(self._setting.log.tally)), replayed

    def fair_estimate(self) -> Estimate:
        """The rows that chose a policy would flatter it, so here they count as one row for each pair."""
        setting, tally = self._setting, self._setting.log.tally
        rows = self._held_out.plus(tally, 1 / np.bincount(tally.pair, tally.count)[tally.pair])
        return Estimate(rows, setting.discount, setting.start)


def policy_for(log: LogSummary, choices: Choices) -> TablePolicy:
    """In a state of which the log has no rows, it takes the commonest action that is available."""
    popularity = np.bincount(log.tally.action, log.tally.count, len(log.actions))
    usual, bare = int(popularity.argmax()), np.flatnonzero(log.visits == 0)
    offers = ((log.offered and log.offered[state]) or (usual,) for state in bare)
    action = np.fromiter((max(offer, key=popularity.__getitem__) for offer in offers), np.int32, len(bare))
    choices = choices.otherwise(Choices(bare, action, np.ones(len(bare))))
    entries = first_entries(choices, len(log.states)), choices.action.astype(np.int32), choices.probability
    return TablePolicy(log.states, log.actions, *entries, log.terminal, unseen_action=usual)
