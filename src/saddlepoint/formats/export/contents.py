"""What an export has to hold: a tree, and the situations that are listed one by one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlepoint.policies.continuous import TreePolicy
from saddlepoint.policies.formed import DecisionTreePolicy
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.policies.tree import DecisionTree
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import within_limit


@dataclass(frozen=True, eq=False)
class Contents:
    actions: Labels
    tree: DecisionTree | None
    table: TablePolicy | None

    @classmethod
    def of(cls, policy: Any) -> "Contents":
        if isinstance(policy, MixturePolicy) and len(policy.members) == 1:
            policy = policy.members[0]
        if isinstance(policy, TreePolicy):
            return cls(policy.signature.actions, policy.tree, None)
        if isinstance(policy, DecisionTreePolicy):
            return cls(policy.actions, policy.tree, policy)
        if not isinstance(policy, TablePolicy):
            raise InputError(
                f"A table, a rule or a tree can be exported as code, but not a {type(policy).__name__}. "
                "Give result.policy, or one of a mixture's members; anything else saves as .json."
            )
        within_limit("rows in an exported policy", len(policy.action))
        return cls(policy.actions, None, policy)

    def lottery(self, row: int) -> list[tuple[int, float]]:
        """The row's actions, each with the draw from 0 to 1 below which it is taken, if no earlier one is."""
        assert self.table is not None
        entries = slice(*self.table.first_entry[row : row + 2])
        edges = np.cumsum(self.table.probability[entries])
        return list(zip(self.table.action[entries].tolist(), edges.tolist(), strict=True))
