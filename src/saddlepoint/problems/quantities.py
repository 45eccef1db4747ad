"""The quantities that a goal can name, parsed from the text that users write."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, cast

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.labels import matching

Comparison = Literal[">", ">=", "<", "<="]

_LONGEST = 2_000
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_FACTOR = re.compile(rf"\s*({_NUMBER})\s*\*")
_MINUS = re.compile(r"^-|-$|\s-|-\s|-.*[*+/]|[*+/(].*-")
_CALL = re.compile(r"\s*(P|CVaR)\s*\((.*)", re.I | re.S)
_REACH = re.compile(r"\s*reach\s+(.+?)(?:\s+before\s+(.+?))?\s*", re.I | re.S)
_TAIL = re.compile(rf"(.*?)(>=|<=|>|<)\s*([-+]?{_NUMBER})\s*", re.S)
_SHARE = re.compile(rf"(.*),\s*(high|low)(?:est)?\s*({_NUMBER})\s*%\s*", re.I | re.S)
_EACH_STEP = re.compile(r"(.*\S)\s+each\s+step\s*", re.I | re.S)
_TIME_IN = re.compile(r"\s*time\s+in\s+(.+?)\s*", re.I | re.S)


@dataclass(frozen=True)
class Total:
    """An expected total, or a linear combination of them: "gain - 2 * wear"."""

    terms: tuple[tuple[str, float], ...]  # objectives, as the source spells them, and their factors

    def row(self, objectives: Sequence[str]) -> Floats:
        """(J,) its weights on `objectives`."""
        row = np.zeros(len(objectives))
        for name, factor in self.terms:
            row[objectives.index(name)] += factor
        return row


@dataclass(frozen=True)
class Ratio:
    """Of two expectations: "filled / demand"."""

    above: Total
    below: Total


@dataclass(frozen=True)
class Reach:
    """The chance of ever being in a state, group or label: "P(reach unsafe)", "P(reach a before b)"."""

    place: str
    before: str | None = None


@dataclass(frozen=True)
class TimeIn:
    """The steps spent in a state, group or label: "time in unsafe"."""

    place: str


@dataclass(frozen=True)
class Tail:
    """The chance that an episode's total passes a number: "P(cost > 100)"."""

    total: Total
    comparison: Comparison
    threshold: float


@dataclass(frozen=True)
class CVaR:
    """The mean of the highest or lowest `share` of episodes' totals: "CVaR(cost, high 5%)"."""

    total: Total
    high: bool
    share: float


@dataclass(frozen=True)
class EachStep:
    """What is paid at every single step, in expectation: "spend each step"."""

    total: Total


Quantity = Total | Ratio | Reach | TimeIn | Tail | CVaR | EachStep


def parse(text: str, objectives: Sequence[str]) -> Quantity:
    """An objective's own name always means that objective, whatever signs it holds."""
    return _parse(text, tuple(objectives))


@lru_cache(maxsize=4096)
def _parse(text: str, objectives: tuple[str, ...]) -> Quantity:
    if (name := _named(text, objectives)) is not None:
        return Total(((name, 1.0),))
    if len(text) > _LONGEST:
        raise InputError(f"The quantity {quoted(text)} is past the limit of {_LONGEST:,} characters.")
    reader = _Reader(text, objectives)
    if call := _CALL.fullmatch(text):
        begin, end = call.start(2), len(text.rstrip()) - 1
        if text[end] != ")":
            raise reader.error(end + 1, "a closing bracket is missing", f"{text.rstrip()})")
        return reader.chance(begin, end) if call[1].upper() == "P" else reader.tail_mean(begin, end)
    if each := _EACH_STEP.fullmatch(text):
        return EachStep(reader.total(0, each.end(1)))
    if spent := _TIME_IN.fullmatch(text):
        return TimeIn(spent[1])
    return reader.total_or_ratio()


def _named(text: str, objectives: Sequence[str]) -> str | None:
    """A minus sign at the front or between spaces is arithmetic, unless a name has it just so."""
    name = text.strip()
    if text in objectives or name in objectives:
        return text if text in objectives else name
    if _MINUS.search(name):
        return None
    return matching(name, [each for each in objectives if not _MINUS.search(each)])


def _is_arithmetic(name: str, objectives: tuple[str, ...]) -> bool:
    """Whether an objective is named like a sum or ratio of the others, as one that stands for it is."""
    if not re.search("[-+*/]", name) or not (others := tuple(each for each in objectives if each != name)):
        return False
    try:
        return _named(name, others) is None and bool(_parse(name, others))
    except InputError:
        return False


@dataclass(frozen=True)
class _Reader:
    text: str
    objectives: tuple[str, ...]

    def error(self, at: int, cause: str, nearest: str) -> InputError:
        place = f"after {quoted(self.text[:at].strip())}" if self.text[:at].strip() else "at its start"
        return InputError(
            f"Cannot read {quoted(self.text)} {place}: {cause}. Write it like {quoted(nearest)}."
        )

    def _example(self, begin: int, end: int) -> str:
        """An objective that the text mentions there, or else the first."""
        part = self.text[begin:end].casefold()
        return next((name for name in self.objectives if name.casefold() in part), self.objectives[0])

    def chance(self, begin: int, end: int) -> Reach | Tail:
        if reach := _REACH.fullmatch(self.text, begin, end):
            return Reach(reach[1], reach[2])
        if tail := _TAIL.fullmatch(self.text, begin, end):
            return Tail(self.total(*tail.span(1)), cast(Comparison, tail[2]), self._number(tail, 3))
        inner = self.text[begin:end].strip()
        if re.search("[<>=]", inner) or _named(inner, self.objectives) or not inner:
            at = sign.end() if (sign := re.compile("[<>=]+").search(self.text, begin)) else end
            cause = "a total is compared with a number by >, >=, < or <="
            raise self.error(at, cause, f"P({self._example(begin, end)} > 100)")
        raise self.error(
            begin, "a chance is of reaching a place, or of a total", f"P(reach {inner.split()[-1]})"
        )

    def tail_mean(self, begin: int, end: int) -> CVaR:
        nearest = f"CVaR({self._example(begin, end)}, high 5%)"
        if not (found := _SHARE.fullmatch(self.text, begin, end)):
            comma = self.text.rfind(",", begin, end)
            raise self.error(
                end if comma < 0 else comma + 1, 'it needs "high" or "low", and a percentage', nearest
            )
        if not 0 < (percentage := float(found[3])) <= 100:
            raise self.error(found.start(3), "the share must be above 0 and at most 100 %", nearest)
        return CVaR(self.total(*found.span(1)), found[2].lower() == "high", percentage / 100)

    def total_or_ratio(self) -> Total | Ratio:
        text, first = self.text, self.objectives[0]
        above, at, bare = self._sum(0, len(text))
        if at == len(text):
            return above
        if text[at] != "/":
            raise self.error(at, "this bracket closes nothing", f"({first} + {first}) / {first}")
        if re.fullmatch(rf"\s*{_NUMBER}\s*", text[at + 1 :]):
            raise self.error(at, "a number is a factor, not a divisor", f"0.5 * {self._example(0, at)}")
        below, last, also_bare = self._sum(at + 1, len(text))
        if last < len(text) or bare or also_bare:
            parts = (f"({part.strip()})" for part in (text[:at], text[at + 1 : last]))
            raise self.error(at, "a ratio has one slash, and brackets around a sum", " / ".join(parts))
        return Ratio(above, below)

    def total(self, begin: int, end: int) -> Total:
        total, at, _ = self._sum(begin, end)
        if at < end:
            raise self.error(at, "only a sum of objectives can stand here", self._example(begin, end))
        return total

    def _sum(self, at: int, end: int, depth: int = 0) -> tuple[Total, int, bool]:
        """The sum that begins `at`, where it stops, and whether it has several terms and no brackets."""
        text, terms, count = self.text, [], 0
        while True:
            at, factor = self._skip(at, end), 1.0
            if text[at:end][:1] in ("+", "-") and (count or not self._name(at, end)):
                at, factor = self._skip(at + 1, end), -1.0 if text[at] == "-" else 1.0
            if (scaled := _FACTOR.match(text, at, end)) and not self._name(at, end):
                at, factor = self._skip(scaled.end(), end), factor * self._number(scaled, 1)
            if found := self._name(at, end):
                inner, at = Total(((found[0], 1.0),)), found[1]
            elif text[at:end][:1] == "(" and depth < 20:
                inner, at, _ = self._sum(at + 1, end, depth + 1)
                if text[at:end][:1] != ")":
                    raise self.error(at, "a closing bracket is missing", f"{text[:at].rstrip()}){text[at:]}")
                at = self._skip(at + 1, end)
            else:
                raise self._unknown(at, end)
            if scaled := re.compile(rf"\*\s*({_NUMBER})\s*").match(text, at, end):
                at, factor = scaled.end(), factor * self._number(scaled, 1)
            terms += [(name, factor * own) for name, own in inner.terms]
            count += 1
            if at == end or text[at] in "/)":
                return Total(tuple(terms)), at, count > 1
            if text[at] not in "+-":
                raise self.error(at, "objectives are added, or multiplied by numbers", f"2 * {terms[-1][0]}")

    def _skip(self, at: int, end: int) -> int:
        return end - len(self.text[at:end].lstrip())

    def _name(self, at: int, end: int) -> tuple[str, int] | None:
        """The longest objective that begins `at` and runs up to a sign or the end, and where it stops."""
        longest = 2 * max(map(len, self.objectives)) + 8
        stops = [stop for stop in range(at + 1, min(end, at + longest)) if self.text[stop] in "+-*/)"]
        for stop in reversed([*stops, end]):
            if (
                self.text[at:stop].strip()
                and (name := _named(self.text[at:stop], self.objectives)) is not None
            ):
                # In "2 * a + b", the factor is not that of an objective called "a + b".
                alone = self.text[:at].rstrip()[-1:] in "(/" and self.text[stop:end][:1] in "/)"
                if alone or not _is_arithmetic(name, self.objectives):
                    return name, stop
        return None

    def _unknown(self, at: int, end: int) -> InputError:
        word, first = re.split(r"[+*/)]|\s-", self.text[at:end])[0].strip(), self._example(at, end)
        if not word:
            return self.error(at, "an objective is missing", f"{self.text[:at]}{first}{self.text[at:]}")
        if lead := re.match(rf"({_NUMBER})\s*(.*)", word):
            if not lead[2]:
                return self.error(at, "a constant belongs in the target's number", first)
            if _named(lead[2], self.objectives):
                return self.error(at, "a factor needs a star", f"{lead[1]} * {lead[2]}")
        missing = unknown("objective", word, self.objectives)
        return missing if word == self.text.strip() else InputError(f"In {quoted(self.text)}: {missing}")

    def _number(self, found: re.Match[str], group: int) -> float:
        if not np.isfinite(number := float(found[group])):
            raise self.error(
                found.start(group), "that number is too large", self.text.replace(found[group], "100")
            )
        return number


def is_risk(text: str, objectives: Sequence[str] = ()) -> bool:
    """Whether `text` is written as a chance or a CVaR, which a policy needs memory for."""
    return bool(_CALL.fullmatch(text)) and _named(text, objectives) is None


def place_timed(text: str, objectives: Sequence[str]) -> str | None:
    """The place in "time in PLACE", unless that is an objective's name."""
    spent = _TIME_IN.fullmatch(text) if len(text) <= _LONGEST else None
    return spent[1] if spent and _named(text, objectives) is None else None
