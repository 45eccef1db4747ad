"""The shape in which the terminal, notebooks and pages all take a result's words."""

from collections.abc import Sequence
from dataclasses import dataclass

from saddlepoint.report.text.markup import Cells, escaped, html_table, paragraphs, text_table, wrapped


@dataclass(frozen=True)
class Description:
    """A headline, tables, and three groups of sentences, in the order in which they are shown."""

    headline: str
    tables: Sequence[Cells] = ()
    trade_offs: Sequence[str] = ()
    policy: Sequence[str] = ()
    notes: Sequence[str] = ()  # what the numbers are, and what they rest on
    compact: Sequence[str] = ()  # lines that the terminal shows in place of the usual layout

    def summary(self) -> str:
        return " ".join([self.headline, *self.trade_offs])

    def text(self) -> str:
        sentences = map(wrapped, (self.trade_offs, self.policy, self.notes))
        usual = wrapped([self.headline]), *map(text_table, self.tables), *sentences
        return "\n".join(self.compact) or "\n\n".join("\n".join(lines) for lines in usual if lines)

    def html(self) -> str:
        # The classes keep MathJax from reading a name with two dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{escaped(self.headline)}</strong></p>'
            f"{html_table(*self.tables)}{paragraphs([*self.trade_offs, *self.policy, *self.notes])}</div>"
        )
