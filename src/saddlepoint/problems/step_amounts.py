"""What a step itself pays, where a model has folded final rewards into it.

A terminal state's final reward is added to the step into it, times the discount, though that step takes all
of it. With a clock, the states at the horizon are terminal too, though their rewards belong to no step.
"""

from dataclasses import replace

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, frozen
from saddlepoint.problems.clock import TimedStates
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.step_targets import IN_STEPS
from saddlepoint.problems.units import Units


def at_the_horizon(units: Units, terminal: Mask) -> Mask:
    """(S,) the states that are terminal only because their clock has run out."""
    late = np.zeros(len(terminal), np.bool_)
    for number, layout in enumerate(units.layouts):
        if layout.clocked and (timed := TimedStates.of(layout.states)) is not None:
            for first in units.first_state[:-1][units.layout == number].tolist():
                ended = terminal[own := slice(first, first + len(layout.states))]
                late[own] = ended & np.isin(timed.state, timed.state[~ended])
    return late


def with_step_amounts(model: MDP, text: str, row: Floats, folded: Floats, late: Mask) -> MDP:
    """With an objective for what steps pay of `row`, if that differs. `folded` (S,) are its final rewards."""
    assert model.final is not None
    pairs, change = model.pairs, folded * model.terminal * (~late - model.discount)
    opens = model.horizon is None and (row @ model.final)[model.terminal & (model.needed_start > 0)].any()
    if not change.any() and not opens:
        return model
    change = change[pairs.successor]
    by_outcome = pairs.outcome_pay()
    paid, changed = row @ by_outcome + change, change != 0
    # Taking a final reward away leaves its rounding behind, which must not turn 0 into more.
    scale = 10.0 ** np.floor(14.5 - np.log10(np.maximum(np.abs(change), np.abs(paid))[changed])).clip(
        -300, 300
    )
    paid[changed] = np.round(paid[changed] * scale) / scale
    expected = pairs.mean_of(paid)
    return model.changed(
        objectives=(*model.objectives, text + IN_STEPS),
        pairs=replace(
            pairs, rewards=np.vstack([pairs.rewards, expected]), outcome_rewards=np.vstack([by_outcome, paid])
        ),
        final=frozen(np.pad(model.final, ((0, 1), (0, 0)))),
    )
