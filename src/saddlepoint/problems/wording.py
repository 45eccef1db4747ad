"""Numbers and users' labels as they appear in sentences and tables."""

import math
from typing import Any


def number(value: float, digits: int = 6) -> str:
    if 1e4 <= abs(value) < 1e15:
        return f"{value:,.{max(0, digits - 1 - int(math.log10(abs(value))))}f}"
    return f"{value + 0.0:.{digits}g}"


def printable(label: Any) -> str:
    """A user's label with its control characters spelt out, so that it cannot steer a terminal."""
    text = str(label)
    return (
        text
        if text.isprintable()
        else "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
    )
