"""The model of a Gymnasium environment that publishes its dynamics."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from saddlepoint.problems.errors import InputError
from saddlepoint.problems.input.starts_and_ends import start_distribution, terminal_mask
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP, ModelOptions

Outcomes = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # states, actions, successors, probabilities


def from_gymnasium(env: Any, **options: Unpack[ModelOptions]) -> MDP:
    """The model of a toy-text environment or of ICU-Sepsis, given as an environment or its ID.

    States and actions keep the environment's numbers, and the objective is "reward". A time limit is no
    part of the dynamics: for that, pass `horizon`.
    """
    if isinstance(env, str):
        from saddlepoint.environments.registry import make

        with make(env) as made:
            return from_gymnasium(made, **options)
    inner = getattr(env, "unwrapped", env)
    if not publishes_dynamics(inner):
        raise InputError(
            f"{type(inner).__name__} does not publish its dynamics. Use learn, which samples it."
        )
    _require_unchanged(env, has_start=options.get("start") is not None)
    return _from_toy_text(inner, options) if hasattr(inner, "P") else _from_matrices(inner.dynamics, options)


def _require_unchanged(env: Any, has_start: bool) -> None:
    """Refuse a wrapper or subclass that may act otherwise than the published dynamics say."""
    from saddlepoint.environments.wrappers import inherits, layers, only_watches

    *wrappers, inner = layers(env)
    for wrapper in wrappers:
        # ICU-Sepsis publishes its dynamics by the action numbers of its own wrapper.
        if not (only_watches(wrapper) or type(wrapper).__module__.startswith("icu_sepsis.")):
            raise InputError(
                f"The published dynamics leave out the wrapper {type(wrapper).__name__}. "
                "Pass env.unwrapped for the model without it, or use learn."
            )
    for publisher in type(inner).__mro__:
        if publisher.__module__.startswith(("gymnasium.envs.", "icu_sepsis.")):
            for method, way_out in ("step", "Use"), ("reset", "Give a start, or use"):
                if not (inherits(inner, method, publisher) or (method == "reset" and has_start)):
                    raise InputError(
                        f"{type(inner).__name__} has a {method} of its own, which the dynamics that "
                        f"{publisher.__name__} publishes leave out. {way_out} learn."
                    )
            return


def publishes_dynamics(env: Any) -> bool:
    inner = getattr(env, "unwrapped", env)
    if isinstance(matrices := getattr(inner, "dynamics", None), Mapping):
        return "tx_mat" in matrices
    # Taxi's `P` does not know of a passenger who changes their mind.
    return isinstance(getattr(inner, "P", None), Mapping | list) and not getattr(
        inner, "fickle_passenger", False
    )


def _from_toy_text(env: Any, options: ModelOptions) -> MDP:
    """`P[state][action]` lists `(probability, next_state, reward, terminated)`."""
    try:
        choices = {state: dict(_items(own)) for state, own in _items(env.P)}
        states = Labels.checked(sorted(choices), len(choices), "state")
        named = sorted({action for own in choices.values() for action in own})
        actions = Labels.checked(named, len(named), "action")
        listed = [
            (states.index(state), actions.index(action), states.index(successor), chance, reward, terminated)
            for state, own in choices.items()
            for action, outcomes in own.items()
            for chance, successor, reward, terminated in outcomes
            if chance != 0
        ]
        table = np.array(listed, dtype=np.float64).reshape(-1, 6)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"P[state][action] must list (probability, next_state, reward, terminated): {error}"
        ) from None
    state, action, successor = table[:, :3].T.astype(np.int32)
    ends, start = table[:, 5] != 0, options.get("start")
    published = getattr(env, "initial_state_distrib", None)
    # A state is terminal if episodes end whenever they come to it. Otherwise one more state takes the ends.
    ended = np.zeros(len(states), dtype=np.bool_)
    ended[successor[ends & (successor != state)]] = True
    ended[successor[~ends & (successor != state)]] = False
    starts = start_distribution(published if start is None else start, states)
    if starts is not None:
        ended &= starts == 0
    terminal = ended | terminal_mask(options.get("terminal"), states)
    if (elsewhere := ends & ~terminal[successor]).any():
        successor[elsewhere] = len(states)
        states = Labels([*states, states[-1] + 1 if isinstance(states[-1], int) else "end"], "state")
        terminal, starts = np.append(terminal, True), None if starts is None else np.append(starts, 0)
    own: ModelOptions = {
        "start": starts,
        "terminal": terminal,
        "state_names": states,
        "action_names": actions,
    }
    table[ended[state], 4] = 0  # The environment never plays these rows.
    return MDP.from_outcomes(state, action, successor, table[:, 3], table[:, 4], **options | own)


def _items(collection: Any) -> Any:
    return collection.items() if isinstance(collection, Mapping) else enumerate(collection)


def _from_matrices(dynamics: Mapping[str, Any], options: ModelOptions) -> MDP:
    """ICU-Sepsis: `tx_mat` and `r_mat` (S, A, S), the start `d_0`, and each state's admissible actions."""
    transitions = np.asarray(dynamics["tx_mat"])
    state, action, successor, probability = admissible_outcomes(transitions, dynamics["admissible_actions"])
    rewards = np.asarray(dynamics["r_mat"])[state, action, successor]
    # Nothing says which states end an episode: they are an unpaid sink, and those that only feed it.
    ended = np.zeros(len(transitions), dtype=np.bool_)
    for _ in range(2):
        goes_on = (rewards != 0) | ((successor != state) & ~ended[successor])
        ended = ~np.isin(np.arange(len(ended)), state[goes_on])
    states = Labels(range(len(transitions)), "state")
    own: ModelOptions = {
        "start": dynamics["d_0"] if options.get("start") is None else options["start"],
        "terminal": ended | terminal_mask(options.get("terminal"), states),
        "state_names": states,
        "action_names": Labels(range(transitions.shape[1]), "action"),
    }
    return MDP.from_outcomes(state, action, successor, probability, rewards, **options | own)


def admissible_outcomes(transitions: np.ndarray, admissible: Any) -> Outcomes:
    """The possible outcomes in transitions (S, A, S), of the actions listed for each state."""
    state = np.repeat(np.arange(len(admissible)), [len(own) for own in admissible])
    action = np.array([each for own in admissible for each in sorted(own)], dtype=np.int64)
    rows = transitions[state, action]
    pair, successor = np.nonzero(rows)
    return state[pair], action[pair], successor, rows[pair, successor]
