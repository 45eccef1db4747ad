"""Policies as data for the page's table, which draws only the rows in view."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.coordinates import part_columns
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.wording import number, printable
from saddlepoint.report.text.equilibrium import strategies_table
from saddlepoint.results.equilibrium import Equilibrium

MOST_ROWS = 500_000
MOST_CHOICES = 30_000_000  # rows times steps, in all the policies of a page


class Listings:
    """Tables that share their columns of text, since the policies of a frontier have the same states."""

    def __init__(self) -> None:
        self.columns: list[list[str]] = []
        self.tables: list[dict[str, Any]] = []
        self._state_columns: dict[tuple[int, bytes], int] = {}
        self._room = MOST_CHOICES

    def add_policy(
        self, title: str, policy: Policy, frequencies: np.ndarray | None = None, **numbers: np.ndarray
    ) -> int | None:
        """Its position among the tables, or None if it has none. `numbers` are further columns (S,).

        With the states' `frequencies` (S,), the commonest come first.
        """
        if self._room <= 0:
            return None
        if isinstance(policy, TablePolicy):
            return self._add_table(title, policy, frequencies, numbers)
        try:
            frame = policy.to_frame()
        except InputError:  # It is a user's own function.
            return None
        self._room -= 10 * frame.height * frame.width  # Text takes far more room than packed choices.
        cells = {each.name: list(map(_cell, each.head(MOST_ROWS))) for each in frame}
        return self._add(title, cells, frame.height)

    def add_equilibrium(self, found: Equilibrium) -> None:
        header, *rows = strategies_table(found, MOST_ROWS)
        columns = [self._column(cells) for cells in zip(*rows, strict=True)]
        self.tables.append(
            {"title": "", "header": header, "columns": columns, "rows": len(found.states or ())}
        )

    def _add_table(
        self, title: str, policy: TablePolicy, frequencies: np.ndarray | None, numbers: dict[str, np.ndarray]
    ) -> int | None:
        live = np.flatnonzero(~policy.terminal)
        if frequencies is not None:
            live = live[np.argsort(-frequencies[live], kind="stable")]
        listed = live[:MOST_ROWS]
        if not len(listed):
            return None
        steps = min(policy.horizon or 1, MOST_CHOICES // len(listed))
        self._room -= steps * len(listed)
        key = id(policy.states), listed.tobytes()
        if key not in self._state_columns:
            self._state_columns[key] = self._column(
                [printable(policy.states[each]) for each in listed.tolist()]
            )
        parts = part_columns(policy.states, numbers)
        cells = {name: list(map(printable, each[listed].tolist())) for name, each in parts.items()}
        cells |= {name: list(map(number, values[listed].tolist())) for name, values in numbers.items()}
        if frequencies is not None:
            cells["how often"] = [
                f"{100 * each:.3g} %" if each else "never" for each in frequencies[listed].tolist()
            ]
        position = self._add(title, cells, len(live))
        table = self.tables[position]
        choices, codes = _choices(policy, (np.arange(steps)[:, None] * len(policy.states) + listed).ravel())
        table["header"][:0], table["columns"][:0] = ["state", "action"], [self._state_columns[key], None]
        table |= {"choices": choices, "codes": _packed(codes), "bytes": codes.itemsize}
        table |= {"steps": steps, "horizon": policy.horizon}
        return position

    def _add(self, title: str, cells: dict[str, list[str]], rows: int) -> int:
        columns = list(map(self._column, cells.values()))
        self.tables.append(
            {"title": title, "header": list(map(printable, cells)), "columns": columns, "rows": rows}
        )
        return len(self.tables) - 1

    def _column(self, cells: Sequence[str]) -> int:
        self.columns.append(list(cells))
        return len(self.columns) - 1


def _choices(policy: TablePolicy, rows: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The distinct things done in `rows`, in words, and the position of each row's among them."""
    first, last = policy.first_entry[rows], policy.first_entry[rows + 1]
    used = np.bincount(policy.action) > 0
    choices = [printable(policy.actions[action]) for action in np.flatnonzero(used)]
    codes = (np.cumsum(used) - 1)[policy.action[first]]
    lots: dict[str, int] = {}
    for row in np.flatnonzero(last - first > 1):
        entries = slice(first[row], last[row])
        draws = zip(policy.action[entries].tolist(), policy.probability[entries].tolist(), strict=True)
        lot = " or ".join(
            f"{printable(policy.actions[action])} ({100 * share:.3g} %)" for action, share in draws
        )
        codes[row] = lots.setdefault(lot, len(choices) + len(lots))
    choices += lots
    return choices, codes.astype("u1" if len(choices) <= 256 else "<u4")


def _packed(codes: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(codes.tobytes(), 3)).decode()


def _cell(value: Any) -> str:
    return "" if value is None else number(value) if isinstance(value, float) else printable(value)
