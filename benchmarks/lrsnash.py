"""Runs lrsnash, from Avis's lrslib, which lists extreme equilibria in exact arithmetic."""

import subprocess
from fractions import Fraction
from pathlib import Path

Profile = tuple[tuple[Fraction, ...], tuple[Fraction, ...]]


def write_game(A, B, path: Path) -> None:
    """Each payoff exactly, a float as its binary fraction. lrsnash misreads parts of over 63 bits."""
    rows = [" ".join(str(Fraction(payoff)) for payoff in row) for each in (A, B) for row in each.tolist()]
    path.write_text("\n".join([f"{A.shape[0]} {A.shape[1]}", *rows, ""]))


def run_lrsnash(path: Path) -> str:
    return subprocess.run(["lrsnash", path], capture_output=True, text=True, check=True).stdout


def profiles_in(output: str) -> set[Profile]:
    """Each strategy of player 1 comes after the strategies of player 2 that go with it."""
    profiles, partners = set(), []
    for line in output.splitlines():
        if line.startswith(("1 ", "2 ")):
            strategy = tuple(map(Fraction, line.split()[1:-1]))
            if line.startswith("2"):
                partners.append(strategy)
            else:
                profiles |= {(strategy, partner) for partner in partners}
                partners = []
    return profiles


def profiles_of(equilibria) -> list[Profile]:
    """Our exact equilibria in the same form."""
    return [(tuple(each.strategies[0]), tuple(each.strategies[1])) for each in equilibria]
