"""The whole numbers inside state names such as "stock 5, wear 2" or (3, 4), which lay states on a grid."""

from collections.abc import Iterable
from typing import Any

import numpy as np

_NUMBER = r"-?[0-9]{1,9}"


def coordinates(states: Iterable[Any]) -> dict[str, np.ndarray]:
    """Each number in the names, by the word before it. Empty unless the names differ in numbers alone."""
    import polars as pl

    names = pl.Series([str(state) for state in states], dtype=pl.String)
    patterns = names.str.replace_all(_NUMBER, "\0")
    if patterns.n_unique() != 1 or names.str.contains("\0|[0-9][.e0-9][0-9]{8}|[0-9][.][0-9]").any():
        return {}
    words = [part.strip(" ,;:=()[]_").rpartition("(")[2] for part in patterns[0].split("\0")[:-1]]
    if not all(words) or len(set(words)) < len(words):
        words = ["state"] if len(words) == 1 else [f"state[{part}]" for part in range(len(words))]
    numbers = names.str.extract_all(_NUMBER).cast(pl.List(pl.Int64))
    return {word: numbers.list.get(part).to_numpy() for part, word in enumerate(words)}
