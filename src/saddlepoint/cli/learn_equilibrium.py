"""The `learn-equilibrium` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from saddlepoint.cli import options
from saddlepoint.cli.equilibrium import equilibrium_fields
from saddlepoint.cli.output import show, show_json
from saddlepoint.cli.sources import open_problem
from saddlepoint.cli.temporal_options import Exploration, StepSize, step_size_from
from saddlepoint.problems.errors import InputError

Source = Annotated[
    str, Argument(metavar="SOURCE", help="A Markov game's file, example:NAME or pettingzoo:ID.")
]
Steps = Annotated[float, Option(metavar="NUMBER", help="How many steps to play, such as 1e6.")]
Method = Annotated[str, Option(metavar="NAME", help="auto (model-based), minimax-q, nash-q or q-learning.")]
Discount = Annotated[
    float | None, Option(metavar="NUMBER", help="Below 1. For an environment, 0.95 by default.")
]
Resume = Annotated[Path | None, Option(metavar="FILE", help="Go on from what --out saved.")]


def learn_equilibrium(
    source: Source,
    steps: Steps = 1_000_000,
    method: Method = "auto",
    discount: Discount = None,
    start: options.Start = None,
    terminal: options.Terminal = None,
    step_size: StepSize = None,
    exploration: Exploration = None,
    seed: options.Seed = None,
    resume: Resume = None,
    as_json: options.Json = False,
    out: options.Out = None,
) -> None:
    """Learn an equilibrium of a Markov game by playing it."""
    import saddlepoint as sd

    with sd.show_progress():
        game = _open_game(source, discount, start, terminal)
        try:
            found = sd.learn_equilibrium(
                game,
                steps=steps,  # type: ignore[arg-type]
                seed=seed,
                method=method,
                discount=discount,
                resume=None if resume is None else sd.load(resume),
                step_size=step_size_from(step_size),
                exploration=exploration,
            )
        except BaseException as error:
            experience = getattr(error, "experience", None)
            if out is not None and experience is not None and experience.steps:
                sd.save(experience, out)
                show(f"The experience so far is in {out}. Go on with --resume {out}.", error=True)
            raise
    if out is not None:
        sd.save(found, out)
    if as_json:
        own = {name: getattr(found, name) for name in ("steps", "stage_games", "assumptions", "warnings")}
        show_json(equilibrium_fields(found, False) | own)
    else:
        show(found)


def _open_game(source: str, discount: float | None, start: str | None, terminal: list[str] | None) -> Any:
    from saddlepoint.problems.markov_game import MarkovGame
    from saddlepoint.problems.matrix_game import MatrixGame

    if source.startswith("pettingzoo:"):
        from saddlepoint.environments.parallel import make_parallel

        if start is not None or terminal:
            raise InputError(
                "An environment decides where play starts and ends: leave out --start and --terminal."
            )
        return lambda: make_parallel(source.removeprefix("pettingzoo:"))
    game = open_problem(source, discount, start, terminal)
    if not isinstance(game, MarkovGame):
        command = "equilibrium" if isinstance(game, MatrixGame) else "learn"
        raise InputError(f"{source} is not a Markov game. Use: saddlepoint {command} {source}")
    return game
