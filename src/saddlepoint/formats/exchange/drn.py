"""Storm's explicit text format, DRN: a header, then each state with its actions and their successors."""

import gzip
import io
import os
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from saddlepoint.formats.atomic import replacing
from saddlepoint.formats.exchange.explicit import Explicit, explicit_from, model_from, refuse_type
from saddlepoint.formats.opening import COMMENT, check_unpacked_size, reading
from saddlepoint.formats.tables.cells import numbers_in
from saddlepoint.formats.tables.naming import encode
from saddlepoint.problems.arrays import Floats, owners
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.mdp import MDP

_NO_LABEL = "__NOLABEL__"
# A reward within a list of them, as Storm writes it in a model with intervals.
_INTERVAL = r"(?<before>\[|,\s*)\[\s*(?<low>[^\[\],\s]+)\s*,\s*(?<high>[^\[\],\s]+)\s*\]"
_STATE = r"^state\s+(?<number>[0-9]{1,18})(?:\s*\[(?<rewards>[^\]]*)\])?(?<labels>\s[^\[\]{}]*|\s[^\[{].*)?$"
_ACTION = r"^action\s+(?<name>[^\s\[]+)\s*(?:\[(?<rewards>[^\]]*)\])?$"


def read_drn(path: Path, **options: Any) -> Any:
    """Each reward model is an objective: the state's reward plus the action's."""
    with reading(path, EOFError, zlib.error):
        text = _unpacked(path) if path.suffix.lower() == ".gz" else path.read_text("utf-8-sig")
    if not (opening := re.search(r"^[ \t]*@model[ \t]*$", text, re.M)):
        raise InputError(f"{path} is not a DRN file: it has no line @model.")
    head = text[: opening.start()]
    header = _header(path, head)
    lines = pl.Series("text", [text[opening.start() :]]).str.split("\n").explode().str.strip_chars()
    body = lines.to_frame().with_row_index("line", head.count("\n") + 1)[1:]
    body = body.filter(pl.col("text") != "", ~pl.col("text").str.starts_with("//"))
    is_state, is_action = (body["text"].str.starts_with(word).to_numpy() for word in ("state", "action"))
    is_branch = ~(is_state | is_action)
    parser = _Parser(path, header)
    states, actions = (
        parser.parts(body.filter(is_state), _STATE),
        parser.parts(body.filter(is_action), _ACTION),
    )
    branches = body.filter(is_branch)
    branches = branches.with_columns(
        branches["text"].str.splitn(":", 2).struct.rename_fields(["to", "share"]).struct.unnest()
    )
    target = branches["to"].str.strip_chars().cast(pl.Int64, strict=False)
    parser.refuse(
        branches, target.is_null() | branches["share"].is_null(), "is not a state, action or successor"
    )
    misplaced = (is_branch & np.append(True, is_state[:-1])) | (~is_state & (np.arange(len(body)) == 0))
    parser.refuse(body, misplaced, "stands outside a state or action")
    parser.refuse(states, states["number"].cast(pl.Int64) != np.arange(len(states)), "is out of order")
    parser.name_objectives(pl.concat([states["rewards"], actions["rewards"]]).drop_nulls())
    parser.check_count("nr_states", len(states))
    parser.check_count("nr_choices", len(actions))
    first_choice = np.append(np.cumsum(is_action)[is_state], len(actions))
    paid = parser.rewards(states)[owners(first_choice)] + parser.rewards(actions)
    names, (action,) = encode(actions["name"].replace(_NO_LABEL, ""))
    comment = re.search(f"^// ({COMMENT}.*)", head, re.M)
    low, high = parser.bounds(branches)
    explicit = Explicit(
        first_choice,
        np.append(np.cumsum(is_branch)[is_action], len(branches)),
        target.to_numpy(),
        low,
        action,
        names,
        dict(zip(parser.objectives, paid.T, strict=True)),
        _labels(states["labels"]),
        comment[1] if comment else "",
        high,
    )

    def place(numbers: Any) -> str:
        first, last = branches["line"].to_numpy()[numbers][[0, -1]]
        return f"{path}, line {first}" if first == last else f"{path}, lines {first}-{last}"

    return model_from(explicit, str(path), place, **options)


def _unpacked(path: Path) -> str:
    content = io.BytesIO()
    with gzip.open(path) as packed:
        while block := packed.read(1 << 24):
            content.write(block)
            check_unpacked_size(path, content.tell())
    content.seek(0)
    return io.TextIOWrapper(content, "utf-8-sig").read()


def _header(path: Path, head: str) -> dict[str, str]:
    """The text that follows each "@name"."""
    pieces = re.split(r"^[ \t]*@(\w+):?[ \t]*\n?", re.sub(r"(?m)^[ \t]*//.*\n", "", head), flags=re.M)
    header = dict(zip(pieces[1::2], pieces[2::2], strict=True))
    kind, values = header.get("type", "").strip(), header.get("value_type", "double").strip()
    if not kind:
        raise InputError(f"{path} is not a DRN file: it has no line @type.")
    if header.get("parameters", "").strip():
        values = "parametric"
    numeric = re.fullmatch("(double|rational)(-interval)?|interval", values)
    if kind.upper() != "MDP" or not numeric:
        raise refuse_type(path, (kind if numeric else f"{values} {kind}")[:80])
    for name, what in (("nr_states", "states"), ("nr_choices", "transitions")):
        declared = header.get(name, "" if name == "nr_states" else "0").strip()
        if not re.fullmatch("[0-9]{1,100}", declared):
            raise InputError(f"{path}: @{name} must be followed by a whole number.")
        within_limit(what, int(declared), str(path))
    return header


class _Parser:
    """Reads whole columns of lines at once, and names the first line that is wrong."""

    def __init__(self, path: Path, header: dict[str, str]) -> None:
        self.path, self.header = path, header
        defined = (line.partition(":") for line in header.get("placeholders", "").splitlines())
        self.placeholders = {name.strip(): value.strip() for name, _, value in defined if value}
        self.objectives: list[str] = []

    def name_objectives(self, paid: pl.Series) -> None:
        """Storm ends each name with a space, so a spare space stands for a reward model without a name."""
        listed = self.header.get("reward_models", "").partition("\n")[0]
        self.objectives, gap = listed.split(), re.search("^ |  ", listed)
        one_more = len(paid) and paid[0].count(",") == len(self.objectives)
        if one_more and (gap or not listed):
            self.objectives.insert(len(listed[: gap.start()].split()) if gap else 0, "default")
        within_limit("objectives", len(self.objectives), str(self.path))
        if len(set(self.objectives)) < len(self.objectives):
            raise InputError(f"{self.path}: two reward models have the same name.")

    def refuse(self, lines: pl.DataFrame, wrong: Any, cause: str) -> None:
        if wrong.any():
            line, text = lines.select("line", "text").row(int(np.argmax(np.asarray(wrong))))
            raise InputError(f"{self.path}, line {line}: {quoted(text)} {cause}.")

    def check_count(self, name: str, found: int) -> None:
        if (declared := int(self.header.get(name, found))) != found or not found:
            raise InputError(
                f"{self.path}: @{name} is {declared:,}, but {found:,} are listed. Is it cut short?"
            )

    def parts(self, lines: pl.DataFrame, pattern: str) -> pl.DataFrame:
        text = lines["text"]
        if "interval" in self.header.get("value_type", "") or text.str.contains("[[", literal=True).any():
            ends = text.str.extract_all(_INTERVAL).explode().str.extract_groups(_INTERVAL).struct.unnest()
            if len(wide := ends.filter(pl.col("low") != pl.col("high"))):
                raise InputError(
                    f"{self.path}: a reward is from {wide['low'][0]} to {wide['high'][0]}, but only "
                    "probabilities may be intervals."
                )
            text = text.str.replace_all(_INTERVAL, "${before}${low}")
        groups = text.str.extract_groups(pattern).struct.unnest()
        self.refuse(lines, groups.to_series().is_null(), "cannot be read")
        return lines.with_columns(groups)

    def numbers(self, lines: pl.DataFrame, text: pl.Series) -> Floats:
        text = text.str.strip_chars()
        text = text.replace(self.placeholders) if self.placeholders else text
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.has_nulls():
            numbers = numbers_in(text)
        self.refuse(
            lines, ~numbers.is_finite().fill_null(False), "holds something other than a finite number"
        )
        return numbers.to_numpy()

    def bounds(self, branches: pl.DataFrame) -> tuple[Floats, Floats | None]:
        """Each branch's probability, or if any is written [low, high], both ends of each."""
        text = branches["share"].str.strip_chars()
        text = text.replace(self.placeholders) if self.placeholders else text
        if not text.str.starts_with("[").any():
            return self.numbers(branches, text), None
        ends = text.str.extract_groups(r"^\[(?<low>[^,]*),(?<high>[^,]*)\]$").struct.unnest()
        low, high = (self.numbers(branches, each.fill_null(text)) for each in ends)
        return low, high

    def rewards(self, lines: pl.DataFrame) -> Floats:
        """(lines, J). A line without brackets pays nothing."""
        given = lines["rewards"].is_not_null()
        paying, count = lines.filter(given), len(self.objectives)
        listed = paying["rewards"].str.split(",")
        self.refuse(paying, listed.list.len() != count, f"must have {count} rewards, as @reward_models says")
        paid = np.zeros((len(lines), count))
        for column in range(count):
            paid[given.to_numpy(), column] = self.numbers(paying, listed.list.get(column))
        return paid


def _labels(text: pl.Series) -> dict[str, np.ndarray]:
    found = text.str.extract_all(r'"[^"]+"|[^\s"]+').to_frame("label").with_row_index("state")
    each = found.explode("label").drop_nulls().with_columns(pl.col("label").str.strip_chars('"'))
    return {
        label: np.array(states) for label, states in each.group_by("label", maintain_order=True).all().rows()
    }


def write_drn(model: MDP, path: str | os.PathLike[str]) -> None:
    explicit = explicit_from(model)
    n_states, n_choices = len(explicit.first_choice) - 1, len(explicit.action)
    labels = [""] * n_states
    for label, members in explicit.labels.items():
        for state in members.tolist():
            labels[state] += f" {label}"
    names = pl.Series([name or _NO_LABEL for name in explicit.action_names]).gather(explicit.action)
    rewards = pl.concat_str([pl.Series(paid) for paid in explicit.rewards.values()], separator=", ")
    # Each line is keyed by the branch that follows it, and a stable sort puts state, action, branch.
    parts: tuple[tuple[Any, ...], ...] = (
        (explicit.first_branch[explicit.first_choice[:-1]], "state {}{}", np.arange(n_states), labels),
        (explicit.first_branch[:-1], "\taction {} [{}]", names, rewards),
        (np.arange(len(explicit.target)), "\t\t{} : {}", explicit.target, explicit.probability),
    )
    lines = pl.concat(
        pl.select(
            key=pl.Series(key, dtype=pl.Int64),
            text=pl.format(form, *(each if isinstance(each, pl.Expr) else pl.Series(each) for each in cells)),
        )
        for key, form, *cells in parts
    )
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(
            f"// {explicit.comment}\n@type: MDP\n@parameters\n\n"
            f"@reward_models\n{' '.join(explicit.rewards)}\n"
            f"@nr_states\n{n_states}\n@nr_choices\n{n_choices}\n@model\n".encode()
        )
        lines.sort("key", maintain_order=True).drop("key").write_csv(
            file, include_header=False, quote_style="never"
        )
