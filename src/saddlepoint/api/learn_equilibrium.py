"""`learn_equilibrium`: an equilibrium of a game that can only be played."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import Any

from saddlepoint.environments.generators import borrowed
from saddlepoint.multiagent.learned_equilibrium import GameExperience, LearnedEquilibrium
from saddlepoint.multiagent.playing import Run, learn_on_environment, learn_on_game
from saddlepoint.problems.errors import InputError, number_between, unknown, whole_number
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.problems.seeds import seeded
from saddlepoint.td.learner import METHODS, Learner

_MODEL_BASED = "model-based"
_DEFAULT_DISCOUNT = 0.95


def learn_equilibrium(
    source: Any,
    *,
    steps: int,
    seed: int | None = None,
    method: str = "auto",
    discount: float | None = None,
    resume: LearnedEquilibrium | GameExperience | None = None,
    step_size: float | dict[str, float] | None = None,
    exploration: float | None = None,
) -> LearnedEquilibrium:
    """Stationary strategies for two players, from `steps` steps of play.

    `source` is a `MarkovGame`, used only as a simulator, or a PettingZoo parallel environment, or a function
    that makes one. The default method estimates the game and solves the estimate. The others, "minimax-q",
    "nash-q" and "q-learning", take `step_size` and `exploration`. An environment's `discount` is 0.95 unless
    it is given. `resume` takes an earlier answer, and adds `steps` to its experience.
    """
    with _opened(source) as game:
        earlier = _earlier(game, method, discount, resume)
        if earlier.method == _MODEL_BASED and not (step_size is None and exploration is None):
            raise InputError(
                f"step_size and exploration belong to {', '.join(METHODS)}. The default needs neither."
            )
        learner = (
            Learner(earlier.method, 2, earlier.discount, step_size, exploration)
            if earlier.method in METHODS
            else None
        )
        rng = seeded(seed, earlier.steps)
        run = Run(learner, earlier, whole_number(steps, "steps", 0 if earlier.steps else 1), rng)
        if isinstance(game, MarkovGame):
            return learn_on_game(game, run)
        with borrowed(game, rng):
            return learn_on_environment(game, run)


@contextmanager
def _opened(source: Any) -> Iterator[Any]:
    """The game or environment. One that is made here is also closed here."""
    made = callable(source) and (isinstance(source, type) or not hasattr(source, "possible_agents"))
    game = source() if made else source
    if not isinstance(game, MarkovGame) and not hasattr(game, "possible_agents"):
        raise InputError(
            "learn_equilibrium takes a MarkovGame or a PettingZoo parallel environment, "
            f"not {type(game).__name__}. For a matrix game use `equilibrium`, and for one agent `learn`."
        )
    if isinstance(game, MarkovGame):
        game.require_payoffs("learn_equilibrium")
        game.require_discount("learn_equilibrium")
    with closing(game) if made and hasattr(game, "close") else nullcontext():
        yield game


def _earlier(source: Any, method: str, discount: Any, resume: Any) -> GameExperience:
    """The experience to go on from, with the method and discount settled."""
    if method not in (known := ("auto", _MODEL_BASED, *METHODS)):
        raise unknown("method", method, known)
    from_environment = not isinstance(source, MarkovGame)
    own = getattr(getattr(source, "unwrapped", source), "discount", None)
    if discount is not None and number_between(discount, "discount", 0, 1) == 1:
        raise InputError(
            "A game needs a discount below 1, such as 0.95: without one it may have no equilibrium."
        )
    if not from_environment and discount not in (None, own):
        raise InputError(
            f"This game has the discount {own:g}, not {discount:g}. Set it where the game is made."
        )
    if resume is None:
        if discount is None:
            discount = own if isinstance(own, float) and 0 <= own < 1 else _DEFAULT_DISCOUNT
        return GameExperience(
            method=_MODEL_BASED if method == "auto" else method,
            discount=float(discount),
            steps=0,
            from_environment=from_environment,
            observed=None,
            tables=None,
        )
    earlier = getattr(resume, "experience", resume)
    if not isinstance(earlier, GameExperience):
        raise InputError(f"resume takes what learn_equilibrium returned, not {type(resume).__name__}.")
    if earlier.from_environment != from_environment:
        raise InputError(
            f"resume was learned on {'an environment' if earlier.from_environment else 'a MarkovGame'}."
        )
    if method not in ("auto", earlier.method):
        raise InputError(f"resume was learned by {earlier.method}, and cannot go on by {method}.")
    if (discount if from_environment else own) not in (None, earlier.discount):
        raise InputError(f"resume was learned at the discount {earlier.discount:g}, which cannot change.")
    return earlier
