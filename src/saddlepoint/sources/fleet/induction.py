"""Backward induction for every unit in one pass, with weights that depend on the step."""

from typing import NamedTuple

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, frozen
from saddlepoint.runtime.compiling import at, kernel


class Blocks(NamedTuple):
    """A fleet's arrays. Its kinds are in groups, whose totals are kept apart."""

    first_kind: Indices  # (G + 1,)
    first_state: Indices  # (K + 1,)
    first_pair: Indices
    first_outcome: Indices
    successor: Indices
    probability: Floats
    rewards: Floats  # (J, L)
    closing: Floats  # (J, S) what a state pays at the horizon, discounted; or (J, 0)
    mass: Floats  # (S,) units at the start

    @classmethod
    def of(cls, *arrays: np.ndarray) -> "Blocks":
        return cls(*[frozen(each) for each in arrays])


class PassRecord(NamedTuple):
    """What a pass leaves for the n states of its group, where that is asked for."""

    choice: Indices  # (T, n) pairs
    flow: Floats  # (T, n) units
    values: Floats  # (T + 1, n) in the weights' own terms, so discounted to step 0

    @classmethod
    def empty(cls, steps: int, states: int) -> "PassRecord":
        return cls(
            np.empty((steps, states), np.int32), np.empty((steps, states)), np.empty((steps + 1, states))
        )


@kernel
def respond(
    blocks: Blocks, group: int, stride: int, weights: Floats, paid: Floats, trace: PassRecord
) -> float:
    """The most of `weights` (T + 1, J) that every `stride`-th kind of a group can earn.

    V_t(s) = max over pairs of weights[t] @ rewards + P V_{t+1}. The best policy's amounts, and those of
    absolute rewards, are added to `paid` (2, T + 1, J).
    """
    first_kind, first_state, first_pair, first_outcome, successor, probability, rewards, closing, mass = (
        blocks
    )
    steps, width, most, widest = len(weights) - 1, len(rewards), 0.0, 0
    for kind in range(first_kind[group], first_kind[group + 1], stride):
        widest = max(widest, first_state[kind + 1] - first_state[kind])
    choice, now, later = np.empty((steps, widest), np.int32), np.empty(widest), np.empty(widest)
    tracing, closes = trace.choice.shape[1] > 0, closing.shape[1] > 0
    for kind in range(first_kind[group], first_kind[group + 1], stride):
        low, size = first_state[kind], first_state[kind + 1] - first_state[kind]
        place = low - first_state[first_kind[group]]
        for state in range(size):
            later[state] = 0.0
            for column in range(width * closes):
                later[state] += weights[steps, column] * closing[column, low + state]
            if tracing:
                trace.values[steps, place + state] = later[state]
        for step in range(steps - 1, -1, -1):
            for state in range(size):
                best, chosen = -np.inf, at(first_pair[at(low + state)])
                for pair in range(at(first_pair[at(low + state)]), at(first_pair[at(low + state + 1)])):
                    score = 0.0
                    for column in range(width):
                        score += weights[step, column] * rewards[column, pair]
                    for outcome in range(at(first_outcome[pair]), at(first_outcome[pair + at(1)])):
                        score += probability[outcome] * later[at(successor[outcome] - low)]
                    chosen, best = pair if score > best else chosen, max(best, score)  # type: ignore[assignment]
                now[state], choice[step, state] = best, chosen
                if tracing:
                    trace.values[step, place + state], trace.choice[step, place + state] = best, chosen
            now, later = later, now
        for state in range(size):
            most += mass[low + state] * later[state]
            now[state] = mass[low + state]
        for step in range(steps):
            for state in range(size):
                later[state] = 0.0
            for state in range(size):
                flow, pair = now[state], at(choice[step, state])  # type: ignore[assignment]
                if tracing:
                    trace.flow[step, place + state] = flow
                if flow > 0:
                    for column in range(width):
                        paid[0, step, column] += flow * rewards[column, pair]
                        paid[1, step, column] += flow * abs(rewards[column, pair])
                    for outcome in range(at(first_outcome[pair]), at(first_outcome[pair + at(1)])):
                        later[at(successor[outcome] - low)] += flow * probability[outcome]
            now, later = later, now
        for column in range(width * closes):
            for state in range(size):
                paid[0, steps, column] += now[state] * closing[column, low + state]
                paid[1, steps, column] += now[state] * abs(closing[column, low + state])
    return most
