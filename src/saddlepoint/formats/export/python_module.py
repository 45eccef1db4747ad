"""A policy as a Python module that needs only the standard library."""

import enum
import inspect
import math
import numbers
import re
from collections.abc import Iterator
from keyword import iskeyword
from typing import Any

import numpy as np

from saddlepoint.formats.export.contents import Contents
from saddlepoint.policies import standalone
from saddlepoint.policies.formed import DecisionTreePolicy, situations_of
from saddlepoint.policies.situations import Situations
from saddlepoint.policies.tree import DecisionTree, Equals, Formula, Leaf, Node, linear_text, walk

_OPENING = '''"""A policy exported by saddlepoint. Call `action(state)`, and give any `step` from 0."""

import bisect
import random
import re
from collections.abc import Mapping
from typing import Any
'''

_ACTION = '''
def action(state, step=None, rng=random):
    """The action for a state, which may also be a dict of its parts. Any lottery draws from `rng.random`."""
    if TIMED and step is None:
        raise ValueError("This policy depends on time: pass the step, counted from 0.")
    by_part = isinstance(state, Mapping) and PARTS and all(part in state for part in PARTS)
    own = tuple(_parts(state, PARTS)) if by_part else _plain(state)
    bare = own[0] if by_part and len(own) == 1 else own
    for key in (own, bare, NAMES.get(bare, own), _plain(state), str(state), str(bare)):
        key = (step, key) if TIMED else key
        if key in TABLE:
            return TABLE[key]
        if key in LOTTERIES:
            draw = rng.random()
            return next((each for each, edge in LOTTERIES[key] if draw < edge), LOTTERIES[key][-1][0])
'''
_TAKEN = {"step", "str", "bisect"}


def python_module(contents: Contents) -> str:
    tree, table, blocks = contents.tree, contents.table, [_OPENING]
    own = None if table is None else situations_of(table)
    parts = tree.parts if tree else own.parts if own and not own.by_name else ()
    timed = own is not None and own.step is not None
    blocks.append(f"PARTS = {_literal(parts)}\nTIMED = {timed}\n")
    if tree is not None:
        blocks.append("\n" + _tree_function(tree) + "\n")
        blocks.append("# Where the tree's action is not available, or a state is not read by its parts.")
    sure, lotteries, names = [], [], {}
    live = set() if own is None or own.by_name else set(own.rows.tolist())
    for value, label in own.labels.spelled() if own else ():
        names[_literal(value)] = f"    {_literal(value)}: {_literal(label)},\n"
    for label, step, row in _listed(contents):
        key = f"({step}, {_literal(label)})" if timed and step is not None else _literal(label)
        if row in live and (numbered := _numbers_in(label, parts)):
            names[numbered] = f"    {numbered}: {_literal(label)},\n"
        lottery = [(_literal(contents.actions[action]), edge) for action, edge in contents.lottery(row)]
        if len(lottery) == 1:
            sure.append(f"    {key}: {lottery[0][0]},\n")
        else:
            lotteries.append(f"    {key}: [{', '.join(f'({each}, {edge!r})' for each, edge in lottery)}],\n")
    for name, lines in (("TABLE", sure), ("LOTTERIES", lotteries), ("NAMES", [*names.values()])):
        blocks.append(f"{name} = {{" + "\n" * bool(lines) + "".join(lines) + "}")
    if tree is not None:
        given = "str(NAMES.get(bare, bare))" if tree.by_name else "*_parts(NAMES.get(bare, state), PARTS)"
        last = f"return _tree({given}{', step' * tree.timed})"
    elif table is not None and table.unseen_action is not None:
        last = f"return {_literal(table.actions[table.unseen_action])}"
    else:
        last = 'raise ValueError(f"The policy has no action for the state {state!r}.")'
    blocks.append(f"\n{_ACTION}    {last}\n")
    return "\n".join([*blocks, *("\n" + inspect.getsource(each) for each in standalone.HELD)])


def _numbers_in(label: Any, parts: tuple[str, ...]) -> str | None:
    """Python for the parts of a state that is listed by its name, so that they find its row too."""
    if not isinstance(label, str) and _constant(label):
        return None
    try:
        found = standalone.read_parts(str(label), parts)
    except ValueError:
        return None
    return _literal(found[0] if len(found) == 1 else tuple(found))


def _listed(contents: Contents) -> Iterator[tuple[Any, int | None, int]]:
    """The state, step and row of each situation that the tree does not cover, and of the terminal states."""
    if (table := contents.table) is None:
        return
    wanted = np.ones(len(table.first_entry) - 1, np.bool_)
    if isinstance(table, DecisionTreePolicy):
        own = situations_of(table)
        wanted[own.rows] = _misread(own, table.tree)
        wanted[own.rows[table.exceptions]] = True
    every = Situations.of(table.states, 0 * table.terminal > 0, table.horizon, table.clocked)
    for row in np.flatnonzero(wanted).tolist():
        yield every.labels[every.label[row]], None if every.step is None else int(every.step[row]), row


def _misread(own: Situations, tree: DecisionTree) -> np.ndarray:
    """(n,) where the module would not find the parts that the tree was fitted to."""
    wrong = np.zeros(len(own.labels), np.bool_)
    for label, at in enumerate(() if tree.by_name else np.unique(own.label, return_index=True)[1]):
        try:
            parts = zip(standalone.read_parts(own.labels[label], tree.parts), own.columns, strict=False)
            wrong[label] = any(
                column[at] != (str(part) if column.dtype == object else part) for part, column in parts
            )
        except ValueError:
            wrong[label] = True
    return wrong[own.label]


def _tree_function(tree: DecisionTree) -> str:
    names = [
        name
        if re.fullmatch(r"[a-z]\w*", name, re.ASCII) and not iskeyword(name) and name not in _TAKEN
        else f"X{at}"
        for at, name in enumerate(tree.parts)
    ] + ["step"] * tree.timed

    def lines(node: Node) -> list[str]:
        if isinstance(node, Leaf):
            return [f"return {_literal(tree.actions[node.action])}"]
        if isinstance(node, Formula):
            return [f"return _nearest({linear_text(node.coefficients, names, node.constant)})"]
        if isinstance(test := node.test, Equals):
            asked = f"str({names[test.part]}) == {_literal(test.text)}"
        else:
            asked = test.text(names)
        return [f"if {asked}:", *("    " + line for line in lines(node.yes)), *lines(node.no)]

    text = "\n    ".join([f"def _tree({', '.join(names)}):", *lines(tree.root)]) + "\n"
    if not any(isinstance(each, Formula) for each in walk(tree.root)):
        return text
    order, edges = tree.scale
    return (
        f"{text}\n\ndef _nearest(value):\n    edges = {edges.tolist()}\n"
        "    return "
        f"{_literal(tuple(tree.actions[each] for each in order))}[bisect.bisect_right(edges, value)]\n"
    )


def _literal(label: Any) -> str:
    """Python for the label, or for its text if it is of a class that the module would not have."""
    return _constant(label) or ascii(str(label))


def _constant(label: Any) -> str | None:
    if isinstance(label, enum.Enum) and isinstance(label, int | str):
        label = label.value
    if label is None or type(label) in (bool, str, bytes):
        return ascii(label)
    if isinstance(label, numbers.Integral):
        return repr(int(label))
    if isinstance(label, float):
        return repr(float(label)) if math.isfinite(label) else f'float("{float(label)}")'
    if isinstance(label, tuple | frozenset) and all(parts := [*map(_constant, label)]):
        listed = f"({', '.join(map(str, parts))}{',' * (len(parts) == 1)})"
        return listed if isinstance(label, tuple) else f"frozenset({listed})"
    return None
