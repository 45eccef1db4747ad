"""The answers to one goal as one of its targets moves over a range."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import Kind, Target
from saddlepoint.problems.step_targets import at_step, each_step
from saddlepoint.results.displayed import Displayed
from saddlepoint.results.result import Result, Status

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Displayed, Sequence[Result]):
    """What `sweep` returns: a `Result` for each number of `target`, in the order given."""

    target: tuple[str, Kind | Literal["capacity"]]
    results: tuple[Result, ...]

    def __post_init__(self) -> None:
        if not self.results or len(self.numbers) != len(self.results):
            raise InputError("A sweep needs results, each with the swept target in its goal.")

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, index: Any) -> Any:
        return self.results[index]

    @property
    def numbers(self) -> list[float]:
        if self.target[1] == "capacity":
            return [limit for result in self if (limit := self._capacity(result)) is not None]
        return [max(each.number for each in own) for result in self if (own := self._swept(result))]

    def _swept(self, result: Result) -> list[Target]:
        """The target, or those of its steps."""
        (name, kind), targets = self.target, result.goal.targets
        steps = (each for each in targets if (found := at_step(each.name)) and found[0] == each_step(name))
        return [each for each in targets if each.key == self.target] or [
            each for each in steps if each.kind == kind
        ]

    def price(self, result: Result) -> float | None:
        """Of the swept target. That of a limit at each step is the sum of the steps' prices."""
        if self.target[1] == "capacity":
            return self._price_of_capacity(result)
        return sum(result.prices.get(each.key, 0) for each in self._swept(result)) if result.prices else None

    def _capacity(self, result: Result) -> float | None:
        own = getattr(result.closest, "capacity", None)
        return dict(zip(own.names, own.limits.tolist(), strict=True)).get(self.target[0]) if own else None

    def _price_of_capacity(self, result: Result) -> float | None:
        """That of the limits in expectation which it implies, unless a stricter target replaces them."""
        from saddlepoint.problems.capacity import implied

        steps = implied(self.target[0], result.criterion, list(result.values), result.goal.per_step)
        if not steps or not result.prices or (limit := self._capacity(result)) is None:
            return None
        own = (Target(name, "at_most", count * limit) for name, count in steps.items())
        return sum(
            (steps[each.name] * result.prices[each.key] for each in own if each in result.goal.targets), 0.0
        )

    def rows(self) -> list[dict[str, Any]]:
        """The target's number, the verdict, the target's price and the values, which are None unless met."""
        return [
            {
                "target": target,
                "status": result.status.value,
                "price": self.price(result),
                "values": dict(result.values) if result.status == Status.MET else None,
            }
            for target, result in zip(self.numbers, self.results, strict=True)
        ]

    def to_frame(self) -> "pl.DataFrame":
        """A row for each number, with a column for each objective."""
        import polars as pl

        header, *cells = self.cells()
        types = [pl.Float64, pl.String, *[pl.Float64] * (len(header) - 2)]
        return pl.DataFrame(cells, dict(zip(header, types, strict=True)), orient="row")

    def cells(self) -> list[list[Any]]:
        """A header, then a row for each number."""
        first = self.results[0]
        names = [name for name in first.values if not (first.horizon and at_step(name))]
        # Objectives keep their names, even one called "price".
        own = [f"{self.target[0]} {self.target[1].replace('_', ' ')}", "status", "price"]
        target, status, price = (f"{name} (sweep)" if name in names else name for name in own)
        cells = [
            [row["target"], row["status"], *map((row["values"] or {}).get, names), row["price"]]
            for row in self.rows()
        ]
        return [[target, status, *names, price], *cells]

    @property
    def status(self) -> Status:
        """A range may well run past what is possible, so only a sweep with nothing met is infeasible."""
        statuses = {result.status for result in self}
        return next(each for each in (Status.UNDECIDED, Status.MET, Status.INFEASIBLE) if each in statuses)
