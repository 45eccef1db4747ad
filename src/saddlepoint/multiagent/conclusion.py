"""From experience to strategies, their figures, and a plain account of what those rest on."""

import numpy as np

from saddlepoint.environments.parallel import Match
from saddlepoint.multiagent import estimate
from saddlepoint.multiagent.estimate import Strategies
from saddlepoint.multiagent.learned_equilibrium import GameExperience, LearnedEquilibrium, scattered
from saddlepoint.problems.arrays import frozen
from saddlepoint.problems.markov_game import MarkovGame


def conclude_on_game(game: MarkovGame, experience: GameExperience) -> LearnedEquilibrium:
    strategies = _strategies(experience)
    values, exploitability = estimate.judge(game, strategies)
    warnings = _convergence_warnings(experience)
    if (observed := experience.observed) is not None:
        warnings += _untried_warnings(int(np.sum(observed.tries[~game.terminal[game.pairs.state]] == 0)))
    return LearnedEquilibrium(
        strategies=(frozen(strategies[0]), frozen(strategies[1])),
        values=None if game.start is None else tuple((values @ game.start).tolist()),
        exploitability=exploitability,
        actions=game.actions,
        states=game.states,
        terminal=game.terminal,
        state_values=frozen(values),
        places=np.arange(len(game.states), dtype=np.int32),
        warnings=warnings,
        assumptions=(
            "The learner saw only samples. The values and exploitability of its strategies are exact: they "
            "were worked out afterwards on the game itself.",
        ),
        method=experience.method,
        steps=experience.steps,
        experience=experience,
    )


def conclude_on_match(
    match: Match, experience: GameExperience, rng: np.random.Generator
) -> LearnedEquilibrium:
    observed, discount, strategies = experience.observed, experience.discount, _strategies(experience)
    assert observed is not None
    values, _ = estimate.judge(estimate.estimated_game(observed, discount), strategies)
    assumptions = [
        f"The two observations together are taken as the state, and the discount is {discount:g}. Values are "
        f"those of the game estimated from play, over the {len(observed.index.states):,} states that "
        "it reached."
    ]
    if cut_off := np.count_nonzero(~estimate.acted_in(observed)):
        assumptions.append(
            f"Play is taken to end in the {cut_off:,} states that were seen only where it was cut off."
        )
    exploitability = None
    if rare := len(estimate.untried(observed, estimate.LEAST_TRIES)):
        assumptions.append(
            f"The exploitability cannot be estimated yet: {rare:,} of the joint actions had fewer than "
            f"{estimate.LEAST_TRIES} tries."
        )
    else:
        exploitability = estimate.likely_exploitability(observed, discount, strategies, rng)
        assumptions.append(
            f"The exploitability is an estimate, not a bound: the largest in {estimate.REDRAWS} games "
            "redrawn from the outcomes seen. It cannot allow for an outcome that never came up."
        )
    states, places = match.shown_states()
    first, second = (scattered(table, places, len(states), 1 / table.shape[1]) for table in strategies)
    return LearnedEquilibrium(
        strategies=(first, second),
        values=tuple((values @ observed.starts[:-1] / observed.starts.sum()).tolist()),
        exploitability=exploitability,
        actions=match.actions,
        players=(str(match.agents[0]), str(match.agents[1])),
        states=states,
        state_values=scattered(values.T, places, len(states), 0.0).T,
        places=places,
        warnings=_convergence_warnings(experience) + _untried_warnings(len(estimate.untried(observed))),
        assumptions=tuple(assumptions),
        method=experience.method,
        steps=experience.steps,
        experience=experience,
    )


def _strategies(experience: GameExperience) -> Strategies:
    if (tables := experience.tables) is not None:
        return tables.index.table(0, tables.strategies[0]), tables.index.table(1, tables.strategies[1])
    assert experience.observed is not None
    return estimate.solve_estimate(experience.observed, experience.discount)


def _untried_warnings(count: int) -> tuple[str, ...]:
    return (f"{count:,} of the joint actions went untried. More steps are needed.",) if count else ()


def _convergence_warnings(experience: GameExperience) -> tuple[str, ...]:
    if experience.method == "q-learning":
        return ("Each player learned as if alone, which need not lead to an equilibrium.",)
    kinds = experience.tables.stage_games if experience.tables else {}
    if kinds.get("neither"):
        return (
            f"{kinds['neither']:,} of {sum(kinds.values()):,} stage games broke Assumption 1: they had "
            "neither a global optimum nor a saddle, so Nash-Q need not converge.",
        )
    if kinds.get("global optimum") and kinds.get("saddle"):
        return (
            f"{kinds['global optimum']:,} stage games were solved by a global optimum and "
            f"{kinds['saddle']:,} by a saddle. Nash-Q is proven to converge only if all are of one kind.",
        )
    return ()
