"""ICU-Sepsis, read from the data files of the icu-sepsis package (MIT licence).

The package is never imported, because that would import the retired `gym`.
"""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from saddlepoint.environments.dynamics import admissible_outcomes
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.result import Result
from saddlepoint.runtime.extras import install_hint

LEVELS = 5
DEATH, SURVIVAL, AFTERWARDS = 713, 714, 715


def icu_sepsis(all_actions: bool = False) -> MDP:
    """Sepsis in intensive care: the best chance of survival with no more treatment than clinicians gave.

    ICU-Sepsis (Choudhary, Gupta and Thomas, 2024) was estimated from the MIMIC-III records. It is a
    benchmark, not medical advice. Action a gives fluids at level a // 5 and vasopressors at level a % 5,
    and each dose is the sum of those levels over a stay. A state offers the actions that were recorded
    there often enough, or with all_actions, all 25.
    """
    with np.load(_assets() / "dynamics.npz", allow_pickle=False) as data:
        transitions, start = data["tx_mat"], data["d_0"]
    # The first line counts each state's actions, and the others list them.
    lines = (_assets() / "admissible_actions.txt").read_text("ascii").splitlines()[1:]
    offered = [range(LEVELS**2) if all_actions else list(map(int, line.split())) for line in lines]
    state, action, successor, probability = admissible_outcomes(transitions, offered)
    rewards = {"survival": successor == SURVIVAL, "fluids": action // LEVELS, "vasopressors": action % LEVELS}
    return MDP.from_outcomes(
        state,
        action,
        successor,
        probability,
        rewards,
        discount=1,
        start=start,
        terminal=[DEATH, SURVIVAL, AFTERWARDS],
        action_names=range(LEVELS**2),
    )


def clinicians_policy() -> Floats:
    """(S, A) what the clinicians did. It uses every action, so evaluate it with `all_actions=True`."""
    with np.load(_assets() / "dynamics.npz", allow_pickle=False) as data:
        return data["expert_policy"]


def doses_given(result: Result) -> str:
    """In how many states the policy gives each pair of doses."""
    usual = result.closest.probabilities[..., :DEATH, :].argmax(axis=-1).reshape(-1, DEATH)[0]
    counts = np.bincount(usual, minlength=LEVELS**2).reshape(LEVELS, LEVELS)
    lines = [
        f"The policy: in how many of the {DEATH} patient states each pair of dose levels is given",
        "  vasopressors" + "".join(f"{level:>6}" for level in range(LEVELS)),
        *(
            f"  fluids {level:<5}" + "".join(f"{count or '.':>6}" for count in row)
            for level, row in enumerate(counts)
        ),
        "",
        "ICU-Sepsis (Choudhary, Gupta and Thomas, 2024) is a benchmark, not medical advice.",
    ]
    return "\n".join(lines)


def _assets() -> Path:
    package = find_spec("icu_sepsis")
    if package is None or package.origin is None:
        raise InputError(f"This example needs the icu-sepsis package's data. {install_hint('icu-sepsis')}")
    return Path(package.origin).parent / "envs" / "assets"
