"""What an agent in an environment sees: an observation, and the actions that it may take."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from saddlepoint.problems.labels import as_label

Allowed = tuple[int, ...] | None  # positions among an agent's actions; None where there is no mask


def masked_observation(observation: Any, info: Any) -> tuple[Hashable, Allowed]:
    """The observation as a label, and its action mask, which may stand in the observation or in the info."""
    mask = info.get("action_mask") if isinstance(info, dict) else None
    if isinstance(observation, Mapping) and "action_mask" in observation:
        mask = observation["action_mask"]
        rest = {key: each for key, each in observation.items() if key != "action_mask"}
        observation = rest["observation"] if rest.keys() == {"observation"} else rest
    return as_label(observation), None if mask is None else tuple(np.asarray(mask).nonzero()[0].tolist())


def quick_key(observation: Any, info: Any) -> Hashable:
    """Tells observations and their masks apart, in less time than a label takes to make."""
    key = observation.tobytes() if type(observation) is np.ndarray else as_label(observation)
    if info and (mask := info.get("action_mask", info.get("admissible_actions"))) is not None:
        return key, mask.tobytes() if type(mask) is np.ndarray else tuple(mask)
    return key
