"""A policy as one SQL expression over a column for each part of the state."""

import math
import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from saddlepoint.formats.export.contents import Contents
from saddlepoint.policies.formed import DecisionTreePolicy, situations_of
from saddlepoint.policies.standalone import plain
from saddlepoint.policies.tree import NUDGE, DecisionTree, Equals, Formula, Leaf, Node, linear_text
from saddlepoint.problems.errors import InputError, quoted

# Some databases read a backslash as an escape, and a NUL as the end of the statement.
_UNSAFE = re.compile(r"([\x00-\x1f\x7f\\\ud800-\udfff])")


def sql_expression(contents: Contents) -> str:
    """The columns are the parts, or else "state"; "step" if time matters; and "draw" for any lottery."""
    tree, table = contents.tree, contents.table
    otherwise = "NULL"
    if tree is not None:
        otherwise = _tree(tree, tree.root, _columns(tree.names), "")
    elif table is not None and table.unseen_action is not None:
        otherwise = _value(table.actions[table.unseen_action])
    if table is None:
        return otherwise + "\n"
    own = situations_of(table)
    listed = table.exceptions if isinstance(table, DecisionTreePolicy) else np.arange(len(own.rows))
    names, columns = own.parts + ("step",) * (own.step is not None), own.columns
    if tree is None and len(set(zip(*columns, strict=True))) < len(
        own.rows
    ):  # The parts do not tell all apart.
        texts = np.array([str(plain(each)) for each in own.labels], object)[own.label]
        names, columns = ("state", *names[len(own.parts) :]), [texts, *columns[len(own.parts) :]]
    keys = _columns(names + ("draw",) * bool(len(table.randomised)))
    rows = [
        (
            [_value(int(part) if isinstance(part, float) and part % 1 == 0 else part) for part in parts],
            _lottery(contents, row),
        )
        for *parts, row in zip(*(each[listed].tolist() for each in (*columns, own.rows)), strict=True)
    ]
    if not rows:
        return otherwise + "\n"
    lookup = _lookup(keys, rows, "")
    return (lookup if otherwise == "NULL" else f"COALESCE({lookup},\n{otherwise})") + "\n"


def _columns(names: Sequence[str]) -> list[str]:
    for at, name in enumerate(names):
        if _UNSAFE.search(name) or name.casefold() in map(str.casefold, names[:at]):
            raise InputError(f"The part {quoted(name)} cannot be the name of a SQL column here. Rename it.")
    return ['"' + name.replace('"', '""') + '"' for name in names]


def _lookup(keys: Sequence[str], rows: Sequence[tuple[list[str], str]], indent: str) -> str:
    if not rows[0][0]:
        return rows[0][1]
    groups: dict[str, list[tuple[list[str], str]]] = {}
    for (first, *rest), action in rows:
        groups.setdefault(first, []).append((rest, action))
    cases = (
        f"{indent}  WHEN {value} THEN {_lookup(keys[1:], group, indent + '  ')}"
        for value, group in groups.items()
    )
    return "\n".join([f"CASE {keys[0]}", *cases, f"{indent}END"])


def _lottery(contents: Contents, row: int) -> str:
    *others, last = ((_value(contents.actions[action]), edge) for action, edge in contents.lottery(row))
    cases = " ".join(f'WHEN "draw" < {edge!r} THEN {action}' for action, edge in others)
    return f"CASE {cases} ELSE {last[0]} END" if others else last[0]


def _tree(tree: DecisionTree, node: Node, names: Sequence[str], indent: str) -> str:
    if isinstance(node, Leaf):
        return _value(tree.actions[node.action])
    if isinstance(node, Formula):
        return _formula(tree, linear_text(node.coefficients, names, node.constant))
    lines = ["CASE"]
    while not isinstance(node, Leaf | Formula):
        if isinstance(test := node.test, Equals):
            asked = f"{names[test.part]} = {_text(test.text)}"
        else:
            asked = test.text(names)
        lines.append(f"{indent}  WHEN {asked} THEN {_tree(tree, node.yes, names, indent + '  ')}")
        node = node.no
    return "\n".join([*lines, f"{indent}  ELSE {_tree(tree, node, names, indent)}", f"{indent}END"])


def _formula(tree: DecisionTree, value: str) -> str:
    order, edges = tree.scale
    rising = [tree.actions[each] for each in order]
    if all(type(each) is int for each in rising) and rising[-1] - rising[0] == len(rising) - 1:
        low, high = rising[0], rising[-1]
        rounded = f"CAST(ROUND({value} + {NUDGE:.7f}) AS INTEGER)"
        return f"CASE WHEN {value} <= {low} THEN {low} WHEN {value} >= {high} THEN {high} ELSE {rounded} END"
    cases = (
        f"WHEN {value} < {edge!r} THEN {_value(each)}"
        for each, edge in zip(rising, edges.tolist(), strict=False)
    )
    return f"CASE {' '.join(cases)} ELSE {_value(rising[-1])} END"


def _value(label: Any) -> str:
    if isinstance(label, numbers.Integral) and abs(int(label)) < 2**63:
        return str(int(label))
    return repr(float(label)) if isinstance(label, float) and math.isfinite(label) else _text(str(label))


def _text(text: str) -> str:
    pieces = [
        f"CHAR({ord(piece)})" if at % 2 else "'" + piece.replace("'", "''") + "'"
        for at, piece in enumerate(_UNSAFE.split(text))
        if piece or not text
    ]
    while len(pieces) > 1:  # Joined in pairs, since databases limit how deep an expression is.
        pieces = [f"({' || '.join(pieces[at : at + 2])})" for at in range(0, len(pieces), 2)]
    return pieces[0]
