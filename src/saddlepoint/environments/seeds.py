"""Seeds for an environment's resets."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from functools import cache
from itertools import chain, count
from types import CodeType
from typing import Any

import gymnasium
import numpy as np

from saddlepoint.environments.wrappers import layers, only_watches


def reset_seeds(rng: np.random.Generator) -> Iterator[int]:
    """Every reset has a seed of its own, since an environment may fall back on its last one."""
    return chain.from_iterable(rng.integers(2**31, size=64).tolist() for _ in count())


def seeds_only_np_random(env: Any) -> bool:
    """Whether a seed does nothing but restart `np_random`, whose stream may then as well run on.

    Restarting it takes as long as several steps of a small environment.
    """
    *wrappers, inner = layers(env)
    owners = (
        owner
        for layer in (*(each for each in wrappers if not only_watches(each)), inner)
        for owner in (layer, *type(layer).__mro__)
        if owner not in (gymnasium.Env, gymnasium.Wrapper)
    )
    resets = (vars(owner)["reset"] for owner in owners if "reset" in getattr(owner, "__dict__", ()))
    return isinstance(inner, gymnasium.Env) and all(
        inspect.isfunction(each) and _only_passes_seed_on(each.__code__) for each in resets
    )


@cache
def _only_passes_seed_on(reset: CodeType) -> bool:
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(reset)))))
    except (OSError, SyntaxError):
        return False
    passed = {
        keyword.value
        for node in nodes
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("super().reset", "self.env.reset")
        for keyword in node.keywords
        if keyword.arg in ("seed", None)
    }
    arguments = inspect.getargs(reset)
    name = "seed" if "seed" in arguments.args else arguments.varkw
    uses = {node for node in nodes if isinstance(node, ast.Name) and node.id in (name, "locals")}
    return bool(uses) and uses <= passed
