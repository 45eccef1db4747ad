"""The `learn-equilibrium` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from saddlepoint.cli.equilibrium import equilibrium_fields
from saddlepoint.cli.option_groups import flattened
from saddlepoint.cli.options import (
    Seed,
    option,
)
from saddlepoint.cli.output import OutputOptions
from saddlepoint.cli.sources import SourceOptions, open_problem
from saddlepoint.cli.temporal_options import TemporalOptions
from saddlepoint.problems.errors import InputError


@flattened(without=("discount", "horizon", "average", "final_reward", "policy", "report"))
def run_learn_equilibrium(
    source: Annotated[
        str, Argument(metavar="SOURCE", help="A Markov game's file, example:NAME or pettingzoo:ID.")
    ],
    *,
    steps: Annotated[float, option("NUMBER", "How many steps to play, such as 1e6.")] = 1_000_000,
    method: Annotated[str, option("NAME", "auto (model-based), minimax-q, nash-q or q-learning.")] = "auto",
    discount: Annotated[
        float | None, option("NUMBER", "Below 1. For an environment, 0.95 by default.")
    ] = None,
    terms: SourceOptions,
    temporal: TemporalOptions,
    seed: Seed = None,
    resume: Annotated[Path | None, option("FILE", "Go on from what --out saved.")] = None,
    output: OutputOptions,
) -> None:
    """Learn an equilibrium of a Markov game by playing it."""
    import saddlepoint as sd

    with sd.show_progress():
        game = _open_game(source, replace(terms, discount=discount))
        with output.keeping_experience(output.out):
            found = sd.learn_equilibrium(
                game,
                steps=steps,  # type: ignore[arg-type]
                seed=seed,
                method=method,
                discount=discount,
                resume=None if resume is None else sd.load(resume),
                **temporal.keywords(),
            )
    own = {name: getattr(found, name) for name in ("steps", "stage_games", "assumptions", "warnings")}
    output.deliver(found, lambda _: equilibrium_fields(found) | own)


def _open_game(source: str, terms: SourceOptions) -> Any:
    import saddlepoint as sd

    if source.startswith("pettingzoo:"):
        from saddlepoint.environments.parallel import make_parallel

        if terms.start is not None or terms.terminal:
            raise InputError(
                "An environment decides where play starts and ends: leave out --start and --terminal."
            )
        return lambda: make_parallel(source.removeprefix("pettingzoo:"))
    game = open_problem(source, terms)
    if not isinstance(game, sd.MarkovGame):
        command = "equilibrium" if isinstance(game, sd.MatrixGame) else "learn"
        raise InputError(f"{source} is not a Markov game. Use: saddlepoint {command} {source}")
    return game
