"""Sentences and tables as HTML, for notebooks and pages. Whatever users wrote stays text."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from saddlepoint.problems.wording import printable


def text(label: Any) -> str:
    return escape(printable(label))


def paragraphs(sentences: Iterable[str]) -> str:
    return "".join(f"<p>{text(sentence)}</p>" for sentence in sentences)


def table(rows: Sequence[Sequence[str]]) -> str:
    """From a header and the rows below it. Nothing, if there are none."""

    def row(cells: Sequence[str], tag: str) -> str:
        # Notebooks align cells to the right, unless each says otherwise.
        return (
            "<tr>"
            + "".join(f'<{tag} style="text-align:left">{text(cell)}</{tag}>' for cell in cells)
            + "</tr>"
        )

    if not rows:
        return ""
    body = "".join(row(cells, "td") for cells in rows[1:])
    return f"<table><thead>{row(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


def for_notebook(headline: str, tables: Iterable[Sequence[Sequence[str]]], sentences: Iterable[str]) -> str:
    # The classes keep MathJax from reading a name with two dollar signs as a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{text(headline)}</strong></p>'
        f"{''.join(map(table, tables))}{paragraphs(sentences)}</div>"
    )
