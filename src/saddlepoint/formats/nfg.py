"""Gambit's strategic-form files, for two players.

After a header come the payoffs of every pair of actions, the first player's action changing fastest: either
the numbers themselves, or a list of outcomes and then each pair's place in that list, where 0 pays nothing.
"""

import json
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from saddlepoint.formats.atomic import write_text
from saddlepoint.formats.opening import COMMENT, DAMAGE, existing_file, reading
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.matrix_game import PLAYERS, MatrixGame

LARGEST_FILE = 200_000_000  # bytes
MOST_OUTCOMES = 25_000_000

_TEXT = r'"(?:[^"\\]++|\\.)*+"'
_NUMBER = (
    r"[+-]?+(?:\d{1,400}+/(?=0*+[1-9])\d{1,400}+|(?:\d{1,400}+(?:\.\d{0,400}+)?+|\.\d{1,400}+)"
    r'(?:[eE][+-]?\d{1,3}+)?+)(?![^\s,{}"])'
)
_WHOLE = r'\d{1,9}+(?![^\s,{}"])'
_GAP = r"[\s,]*+"
_OUTCOME = rf"\{{{_GAP}{_TEXT}{_GAP}({_NUMBER}){_GAP}({_NUMBER}){_GAP}\}}"
_SHORT = 14  # characters: `MatrixGame` takes a float this short as the decimal that was typed


def read_nfg(source: Any) -> MatrixGame:
    """The game in a .nfg file, with its payoffs exactly as written."""
    path = existing_file(source)
    with reading(path):
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is past the limit of {LARGEST_FILE:,} bytes for a .nfg file.")
        return parse_nfg(path.read_text(encoding="utf-8-sig"), str(path))


def parse_nfg(text: str, name: str) -> MatrixGame:
    """The game in the text of a .nfg file. `name` opens every error."""
    scanner = _Scanner(text, name)
    scanner.take(r"NFG\s++1(?=\s)", '"NFG 1", which opens a Gambit strategic-form file')
    doubles = scanner.take(r"[RD]\b", '"R" or "D"') == "D"
    title = _unquoted(scanner.take(_TEXT, "the title in quotes"))
    players = scanner.names("player")
    if len(players) != 2:
        raise InputError(f"{name}: the game has {len(players):,} players. Only games of two are supported.")
    scanner.take(r"\{", '"{" before the strategies')
    strategies = [scanner.strategies() for _ in players]
    scanner.take(r"\}", '"}" after the strategies of two players')
    m, n = map(len, strategies)
    if not 0 < m * n <= MOST_OUTCOMES:
        raise scanner.error(
            f"a game needs from 1 to {MOST_OUTCOMES:,} pairs of strategies, not {m:,} by {n:,}"
        )
    names: list[Any] = [[title], players, *map(_distinct, strategies)]
    if (comment := scanner.skip(_TEXT)) and comment[1][1:].startswith(COMMENT):
        with suppress(*DAMAGE):  # Names that were edited since stay as they are.
            own = json.loads(unquote(comment[1][1:-1].removeprefix(COMMENT)))
            names = own if _spelled(own) == names else names
    (title,), players, rows, columns = names

    if scanner.skip(r"\{"):
        outcomes = ["0", "0", *scanner.outcomes()]
        places = np.array(scanner.rest(_WHOLE, "outcome number", m * n), dtype=np.int64)
        if places.max() >= len(outcomes) // 2:
            raise InputError(
                f"{name}: outcome {places.max()} is used, but {len(outcomes) // 2 - 1} are listed."
            )
        payoffs = _numbers(outcomes, doubles).reshape(-1, 2)[places]
    else:
        payoffs = _numbers(scanner.rest(_NUMBER, "payoff", 2 * m * n), doubles)
    A, B = payoffs.reshape(n, m, 2).T
    try:
        return MatrixGame(
            A,
            B,
            action_names=(rows, columns),
            player_names=(players[0] or PLAYERS[0], players[1] or PLAYERS[1]),
            title=title,
        )
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def write_nfg(game: MatrixGame, path: Any, *, outcomes: bool = False) -> None:
    """Write `game` in the payoff form, or with `outcomes` in the form that lists each outcome once."""
    A, B = game.given
    first = payoff_texts(A.T)
    second = [_negated(text) for text in first] if B is None else payoff_texts(B.T)
    pairs = list(zip(first, second, strict=True))
    floats = all(each.dtype.kind == "f" for each in (A, B) if each is not None)
    doubles = floats and max(map(len, first + second)) > _SHORT
    own = [list(map(str, names)) for names in ([game.title], game.players, *game.actions)]
    (title,), players, rows, columns = spelled = _spelled(own)
    comment = "" if spelled == own else COMMENT + quote(json.dumps(own), safe=" ,[]")
    lines = [f"NFG 1 {'D' if doubles else 'R'} {_quoted(title)} {_braced(players)}"]
    lines += [f"{{ {_braced(rows)}", f"  {_braced(columns)} }}", _quoted(comment), ""]
    if outcomes:
        places = {pair: place for place, pair in enumerate(dict.fromkeys(pairs), 1)}
        lines += ["{", *(f'{{ "" {one}, {other} }}' for one, other in places), "}"]
    cells = [str(places[pair]) if outcomes else " ".join(pair) for pair in pairs]
    lines += [" ".join(cells[first : first + len(A)]) for first in range(0, len(cells), len(A))]
    write_text(path, "\n".join(lines) + "\n")


def payoff_texts(payoffs: np.ndarray) -> list[str]:
    """Row by row, each payoff in full, as a decimal or a fraction."""
    return [_written(payoff) for payoff in payoffs.flat]


class _Scanner:
    """Takes the parts of a file from its front."""

    def __init__(self, text: str, name: str) -> None:
        self.text, self.name, self.position = text, name, 0

    def skip(self, pattern: str) -> re.Match[str] | None:
        if found := re.compile(f"{_GAP}({pattern})", re.ASCII | re.DOTALL).match(self.text, self.position):
            self.position = found.end()
        return found

    def take(self, pattern: str, what: str) -> str:
        if found := self.skip(pattern):
            return found[1]
        stray = self.skip(r"\{[^{}\n]{0,60}\}|\S{1,30}")
        raise self.error(f"expected {what}, but {f'found {stray[1]!r}' if stray else 'the file ends'}")

    def error(self, cause: str) -> InputError:
        line = self.text.count("\n", 0, self.position) + 1
        return InputError(f"{self.name}, line {line}: {cause}.")

    def names(self, what: str) -> list[str]:
        self.take(r"\{", f'"{{" before the {what} names')
        names = []
        while found := self.skip(_TEXT):
            names.append(_unquoted(found[1]))
        self.take(r"\}", f'a {what} name in quotes, or "}}"')
        return names

    def strategies(self) -> list[str] | range:
        count = self.skip(_WHOLE)
        return range(1, int(count[1]) + 1) if count else self.names("strategy")

    def outcomes(self) -> list[str]:
        payoffs: list[str] = []
        while found := self.skip(_OUTCOME):
            payoffs += found.group(2, 3)
        self.take(r"\}", 'an outcome with two payoffs, such as { "name" 1, 2 }, or "}"')
        return payoffs

    def rest(self, pattern: str, what: str, count: int) -> list[str]:
        """The `count` items that end the file."""
        start = self.position
        self.skip(f"(?:{pattern}{_GAP})*+")
        items = self.text[start : self.position].replace(",", " ").split()
        self.take(r"\Z", f"only {what}s from here on")
        if len(items) != count:
            raise InputError(f"{self.name}: the strategies call for {count:,} {what}s, not {len(items):,}.")
        return items


def _numbers(texts: list[str], doubles: bool) -> np.ndarray:
    """Floats where they lose nothing, or where the header's "D" says that they are meant."""
    joined = "".join(texts).lower()
    if "/" not in joined and (doubles or (max(map(len, texts)) <= _SHORT and "e" not in joined)):
        return np.array(texts, dtype=np.float64)
    return np.array([Fraction(text) if "/" in text else Decimal(text) for text in texts], dtype=object)


def _distinct(names: list[str] | range) -> list[str] | range:
    """Gambit lets names be blank or repeat. Such a list gets each name's position added."""
    if isinstance(names, range) or (all(names) and len(set(names)) == len(names)):
        return names
    return [f"{name} {position}".lstrip() for position, name in enumerate(names, 1)]


def _spelled(names: list[list[str]]) -> list[Any]:
    """The title, the players and each one's actions as Gambit takes them: ASCII with single spaces."""

    def spell(name: str) -> str:
        letters = (each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
        text = re.sub(r"[^ -~]", lambda found: f"U+{ord(found[0]):04X}", " ".join("".join(letters).split()))
        return re.sub(r'\\(?=["\\]|$)', "/", text)  # Gambit has no escape for a backslash there.

    title, *others = ([spell(name) for name in each] for each in names)
    return [title, *map(_distinct, others)]


def _written(payoff: Any) -> str:
    if isinstance(payoff, float | np.floating):
        return np.format_float_positional(payoff, trim="-")
    return f"{payoff:f}" if isinstance(payoff, Decimal) else str(payoff + 0)


def _negated(text: str) -> str:
    return text if text == "0" else text[1:] if text.startswith("-") else f"-{text}"


def _unquoted(text: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", text[1:-1])


def _quoted(label: str) -> str:
    return '"' + label.replace('"', '\\"') + '"'


def _braced(labels: Any) -> str:
    return f"{{ {' '.join(map(_quoted, labels))} }}"
