"""The one way in which every kind of result is shown."""

from importlib import import_module
from typing import Any


def description_of(found: Any) -> Any:
    # The wording reads results, so results can reach it only by name, once they are shown.
    return import_module("saddlepoint.report.text.dispatch").describe(found)


class Displayed:
    """Prints in words, and as HTML in a notebook. Register each subclass in `report/text/dispatch.py`."""

    def _description(self) -> Any:
        return description_of(self)

    def summary(self) -> str:
        """The verdict, and what the targets cost or the nearest that hold."""
        return self._description().summary()

    def __repr__(self) -> str:
        return self._description().text()

    def _repr_html_(self) -> str:
        return self._description().html()
