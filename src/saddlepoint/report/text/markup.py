"""Sentences and tables as lines for the terminal, and as HTML. Whatever users wrote stays text."""

import textwrap
from collections.abc import Iterable, Sequence
from html import escape
from itertools import groupby
from typing import Any

from saddlepoint.problems.wording import printable

Cells = Sequence[Sequence[str]]  # a header and the rows below it, or nothing


def text_table(rows: Cells) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def wrapped(sentences: Iterable[str]) -> list[str]:
    return [textwrap.fill(printable(sentence), 100, subsequent_indent="  ") for sentence in sentences]


def escaped(label: Any) -> str:
    return escape(printable(label))


def paragraphs(sentences: Iterable[str]) -> str:
    """Indented lines, such as those of a tree, keep their layout."""
    return "".join(
        "<pre>" + "\n".join(map(escaped, run)) + "</pre>"
        if laid_out
        else "".join(f"<p>{escaped(each)}</p>" for each in run)
        for laid_out, run in groupby(sentences, lambda sentence: sentence.startswith("  "))
    )


def html_table(*tables: Cells) -> str:
    def lines(rows: Cells, tag: str) -> str:
        # Notebooks align cells to the right, unless each says otherwise.
        cell = f'<{tag} style="text-align:left">{{}}</{tag}>'.format
        return "".join(f"<tr>{''.join(map(cell, map(escaped, row)))}</tr>" for row in rows)

    return "".join(
        f"<table><thead>{lines(rows[:1], 'th')}</thead><tbody>{lines(rows[1:], 'td')}</tbody></table>"
        for rows in tables
        if rows
    )
