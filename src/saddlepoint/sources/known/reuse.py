"""Carries the policies found for one question over to the next."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.planning.oracle import Response
from saddlepoint.planning.planner import Planner
from saddlepoint.problems.arrays import Indices
from saddlepoint.problems.factored.pairs import FactoredPairs
from saddlepoint.problems.mdp import MDP


@dataclass(frozen=True, eq=False)
class Found:
    """Policies with their values on `model`. `members` made up the answer."""

    model: MDP
    responses: list[Response[Indices]]
    members: list[Response[Indices]]


def known_policies(planner: Planner, found: object) -> list[Response[Indices]]:
    """All that was found on the same model; on another with the same pairs, the answer's policies afresh."""
    if not isinstance(found, Found):
        return []
    old, new = found.model, planner.model
    if (old.criterion.kind, old.horizon) != (new.criterion.kind, new.horizon):
        return []
    if new.endless != old.endless or (new.endless and not _equal(old, new, "free")):  # They rest elsewhere.
        return []
    if not _equal(old.pairs, new.pairs, "first_pair", "action"):
        return []
    if isinstance(old.pairs, FactoredPairs) and isinstance(new.pairs, FactoredPairs):
        same_graph = same_chances = old.pairs.outcomes is new.pairs.outcomes
    else:
        same_graph = _equal(old.pairs, new.pairs, "first_outcome", "successor")
        same_chances = same_graph and _equal(old.pairs, new.pairs, "probability")
    if same_chances and _equal(old.pairs, new.pairs, "rewards") and _equal(old, new, "start", "discount"):
        planner.resume(next(member.policy for member in found.members if not member.ray))
        return found.responses
    if new.criterion.kind == "total" and not same_graph:  # Those policies may no longer end the episode.
        return []
    choices = [member.policy for member in found.members if not member.ray]
    planner.resume(choices[0])
    return [planner.respond(choice) for choice in choices]


def _equal(one: object, other: object, *fields: str) -> bool:
    pairs = [(getattr(one, name), getattr(other, name)) for name in fields]
    return all(first is second or np.array_equal(first, second) for first, second in pairs)
