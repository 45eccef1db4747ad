"""Which rows of a model matter most to what a policy earns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.labels import Labels
from saddlepoint.results.displayed import Displayed

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Influence(Displayed):
    """What `influence` returns, for the R state-action rows that the policy uses. Effects are first-order."""

    kind: str  # "plain", or that of the uncertain model
    quantities: tuple[str, ...]
    states: Labels
    actions: Labels
    state: Indices  # (R,)
    action: Indices  # (R,)
    visits: Floats  # (R,) also the change in a total for each unit of the row's reward
    effects: Floats  # (Q, R) in each quantity's own units
    data_worth: Floats | None = None  # (Q, R) the share of the variance that one more observation removes

    def ranked(self, quantity: int, most: int | None = None) -> np.ndarray:
        """The rows by their effect on one quantity, the largest first."""
        return np.argsort(-self.effects[quantity], kind="stable")[:most]

    def label(self, row: int) -> str:
        return f"{self.states[self.state[row]]}, {self.actions[self.action[row]]}"

    def to_frame(self) -> "pl.DataFrame":
        """Columns `quantity`, `state`, `action`, `visits` and `effect`, and for counts `data_worth`."""
        import polars as pl

        rows = np.concatenate([self.ranked(each) for each in range(len(self.quantities))])
        quantity = np.repeat(np.arange(len(self.quantities)), len(self.state))
        columns = {
            "quantity": pl.Series(self.quantities).gather(quantity),
            "state": self.states.column().gather(self.state[rows]),
            "action": self.actions.column().gather(self.action[rows]),
            "visits": self.visits[rows],
            "effect": self.effects[quantity, rows],
        }
        worth = {} if self.data_worth is None else {"data_worth": self.data_worth[quantity, rows]}
        return pl.DataFrame(columns | worth)
