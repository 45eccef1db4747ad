"""A log's counts as a posterior over models."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, pair_keys, sums_by
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.input.layouts import as_mask
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.uncertain import building
from saddlepoint.problems.uncertain.models import CountModel
from saddlepoint.sources.counts import ENDED, UNRECORDED, Counts

_END = "(end)"
_ASSUMED = ("that the logged states are complete", "that rewards are their logged means")


def posterior_of(
    counts: Counts,
    labels: tuple[Labels, Labels, tuple[str, ...]],
    terminal: Mask,
    start: Floats,
    prior: Any,
    possible: Any,
    options: dict[str, Any],
) -> CountModel:
    """A state offers the actions that were logged there. An outcome never seen pays its row's mean."""
    (states, actions, objectives), size = labels, len(labels[0])
    keys, row = np.unique(pair_keys(counts.state, counts.action), return_inverse=True)
    within_limit("transitions", len(keys) * (size + 1), "With a prior on every outcome of the log")
    state, action, ends = keys >> 32, keys & 0xFFFFFFFF, bool((counts.successor == ENDED).any())
    for idle in np.setdiff1d(np.flatnonzero(~terminal), state)[:1]:
        raise InputError(
            f"The log reaches state {quoted(states[idle])}, but has no row from it. Log it, or merge it."
        )
    known = counts.successor != UNRECORDED
    cell = row[known], counts.successor[known] % (size + 1)  # An end is the last column.
    seen, allowed = np.zeros((len(keys), size + 1)), np.tile(np.append(~terminal, ends), (len(keys), 1))
    seen[cell] = counts.count[known]
    if isinstance(possible, str) and possible == "seen":
        allowed = seen > 0
    elif possible is not None:
        if (mask := as_mask(possible)).shape != (size, len(actions), size):
            raise InputError(f'possible must be "seen", or a mask of shape {(size, len(actions), size)}.')
        allowed[:, :size] = mask[state, action]
    listed = allowed | (seen > 0)
    listed[:, 0] |= ~listed.any(axis=1)
    (own, successor), rewards = np.nonzero(listed), {}
    for name, means in zip(objectives, counts.means, strict=True):
        paid = np.repeat(
            (sums_by(row, counts.count * means) / sums_by(row, counts.count))[:, None], size + 1, 1
        )
        paid[cell] = means[known]
        rewards[name] = paid[listed]
    fixed = {
        "state_names": [*states, _END] if ends else states,
        "action_names": actions,
        "terminal": np.append(terminal, True) if ends else terminal,
        "start": np.append(start, 0) if ends else start,
    }
    for name in options.keys() & fixed.keys():
        raise InputError(f"A log says that itself: leave out {name}.")
    given = building.listed(
        state[own], action[own], successor, [seen[listed], allowed[listed]], rewards, None
    )
    return replace(building.counted(given, prior, options | fixed), assumed=_ASSUMED)
