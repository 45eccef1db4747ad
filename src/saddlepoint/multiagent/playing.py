"""Learns an equilibrium on a `MarkovGame` or a PettingZoo environment, by any method."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from saddlepoint.environments.parallel import Match
from saddlepoint.multiagent.conclusion import conclude_on_game, conclude_on_match
from saddlepoint.multiagent.exploring import Novelty, Recorder
from saddlepoint.multiagent.learned_equilibrium import GameExperience, LearnedEquilibrium
from saddlepoint.multiagent.sampling import nothing_seen, sample
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.problems.state_action_index import StateActionIndex
from saddlepoint.td.compiled import CompiledModel, train
from saddlepoint.td.interpreted import interact
from saddlepoint.td.learner import Learner


@dataclass(frozen=True)
class Run:
    """What one call is to do."""

    learner: Learner | None  # None for the model-based method
    earlier: GameExperience  # of no steps, unless the run is resumed
    steps: int
    rng: np.random.Generator


def learn_on_game(game: MarkovGame, run: Run) -> LearnedEquilibrium:
    """Play begins in every state, whatever the game's start, because an equilibrium must hold in all."""
    learner, earlier, index = run.learner, run.earlier, StateActionIndex.of(game)
    if learner is None:
        observed, before = nothing_seen(game), earlier.observed
        if before is not None:
            same = (
                np.array_equal(vars(before.counts)[name], vars(observed.counts)[name])
                for name in ("state", "action", "successor", "means")
            )
            if not (before.index.same_as(index) and all(same)):
                raise InputError(
                    "resume comes from another game than this one. Leave it out to start afresh."
                )
        observed = sample(game, before or observed, run.steps, run.rng)
        return conclude_on_game(
            game, replace(earlier, steps=int(observed.counts.count.sum()), observed=observed)
        )
    if learner.method == "minimax-q" and not game.zero_sum:
        raise InputError(
            'minimax-q needs a zero-sum game, and this is not one. Use method="nash-q", or the default.'
        )
    learner.begin(index, earlier.tables)
    train(learner, CompiledModel.of(game.pairs, np.eye(2), None), run.steps, run.rng)
    return conclude_on_game(game, replace(earlier, steps=learner.steps, tables=learner.saved(index)))


def learn_on_environment(env: Any, run: Run) -> LearnedEquilibrium:
    learner, earlier = run.learner, run.earlier
    match = Match(env, int(run.rng.integers(2**31)), earlier.observed.index if earlier.observed else None)
    recorder = Recorder(match, earlier.observed, zero_sum=earlier.method == "minimax-q")

    def experience() -> GameExperience:
        observed = recorder.observed()
        return replace(
            earlier,
            steps=int(observed.counts.count.sum()),
            observed=observed,
            tables=learner.saved(observed.index) if learner else None,
        )

    if learner is not None:
        learner.begin(match.index.so_far(), earlier.tables)
    try:
        if learner is None:
            interact(Novelty.learner(earlier.discount), Novelty(recorder), run.steps, run.rng)
        else:
            interact(learner, recorder, run.steps, run.rng)
        return conclude_on_match(match, experience(), run.rng)
    except BaseException as error:
        vars(error)["experience"] = experience()
        raise
