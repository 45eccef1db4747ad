"""The Unified Markov Binary format, UMB: a tar archive of an index and little-endian arrays."""

import io
import lzma
import os
import tarfile
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from isal import igzip, isal_zlib

from saddlepoint.formats.atomic import replacing
from saddlepoint.formats.exchange.explicit import INITIAL, Explicit, explicit_from, model_from, refuse_type
from saddlepoint.formats.exchange.umb_index import Index, SizedType
from saddlepoint.formats.opening import DAMAGE, check_unpacked_size, reading
from saddlepoint.problems.arrays import Floats, offsets
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.mdp import MDP

Archive = dict[str, bytes]

_MEMBERS = 20_000
_ACTIONS, _PROBABILITIES = "actions/choices", "branch-to-probability.bin"
_DOUBLE, _BOOL = {"type": "double", "size": 64}, {"type": "bool", "size": 1}
_TERMS = {"double": 1, "int": 1, "uint": 1, "rational": 2}  # in a number, each of 64 bits by default


def read_umb(path: Path, **options: Any) -> Any:
    """Each reward is an objective: the sum of what it pays on the state, the choice and the branch."""
    damage: Any = (*DAMAGE, msgspec.DecodeError, tarfile.TarError, EOFError, isal_zlib.error, lzma.LZMAError)
    with reading(path, *damage, kind="UMB"):
        explicit = _explicit(path, _unpacked(path))
    return model_from(explicit, str(path), lambda branches: f"{path}, branch {branches[0]}", **options)


def _unpacked(path: Path) -> Archive:
    archive, size = {}, 0
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        zipped = file.peek().startswith(b"\x1f\x8b")
        # Python's own gzip takes as long as Storm needs for the whole file.
        stream: Any = stack.enter_context(igzip.open(file)) if zipped else file
        packed = stack.enter_context(tarfile.open(fileobj=stream, mode="r:" if zipped else "r"))
        for count, member in enumerate(packed):
            check_unpacked_size(path, size := size + member.size)
            if count > _MEMBERS:
                raise InputError(f"{path} holds more files than the limit of {_MEMBERS:,}.")
            if member.isfile() and (content := packed.extractfile(member)):
                archive[member.name.removeprefix("./")] = content.read()
        packed.fileobj.read(2 * tarfile.RECORDSIZE)  # The checksum is behind the archive's padding.
    return archive


def _explicit(path: Path, archive: Archive) -> Explicit:
    if "index.json" not in archive:
        raise ValueError("index.json is missing")
    index = msgspec.json.decode(archive["index.json"], type=Index)
    system = index.transition_system
    if system.model_type not in ("MDP", "interval MDP") or system.branch_probability_type is None:
        raise refuse_type(path, system.model_type)
    within_limit("states", system.states, str(path))
    within_limit("transitions", max(system.choices, system.branches), str(path))
    # Read first, because its length vouches for the declared sizes before anything that large is made.
    if _PROBABILITIES not in archive:
        raise ValueError(f"{_PROBABILITIES} is missing")
    probability, *bound = _numbers(archive, _PROBABILITIES, system.branch_probability_type, system.branches)
    target = _array(archive, "branch-to-target.bin", "<i8", system.branches)
    if not system.states <= system.choices <= system.branches:
        raise ValueError("every state needs a choice, and every choice a branch")
    first_choice = _edges(archive, "state-to-choices.bin", system.states, system.choices)
    first_branch = _edges(archive, "choice-to-branches.bin", system.choices, system.branches)
    within_limit("objectives", len(index.annotations.rewards), str(path))
    rewards: dict[str, Floats] = {}
    for key, reward in index.annotations.rewards.items():
        if reward.probability_type is not None or (reward.alias or key) in rewards:
            raise ValueError(f"the reward {key!r} is random, or named twice")
        paid: Any = None
        for part, edges in (("states", first_choice), ("choices", first_choice), ("branches", first_branch)):
            if paid is not None and (part == "choices" or part in reward.applies_to):
                paid = paid.repeat(np.diff(edges))
            if part in reward.applies_to:
                name = f"annotations/rewards/{key}/{part}/values.bin"
                low, *high = _numbers(archive, name, reward.type, getattr(system, part))
                if high and not np.array_equal(low, high[0]):
                    raise ValueError("only probabilities may be intervals, and a reward is one")
                paid = low if paid is None else paid + low
        rewards[reward.alias or key] = paid
    labels = {
        label.alias or key: _members(archive, f"annotations/aps/{key}/states/values.bin", system.states)
        for key, label in index.annotations.aps.items()
        if "states" in label.applies_to
    }
    if system.initial_states:
        labels[INITIAL] = _members(archive, "state-is-initial.bin", system.states)
    actions, comment = _actions(archive, system.choices), index.model_data.comment or ""
    return Explicit(
        first_choice, first_branch, target, probability, *actions, rewards, labels, comment, *bound
    )


def _array(archive: Archive, name: str, kind: str, count: int) -> np.ndarray:
    """A file that is left out holds only zeros."""
    array = np.frombuffer(archive[name], kind) if name in archive else np.zeros(count, kind)
    if len(array) != count:
        raise ValueError(f"{name} has {len(array):,} entries, but the index says {count:,}")
    return array


def _edges(archive: Archive, name: str, runs: int, items: int) -> np.ndarray:
    """Where each run begins. Without the file, each has one item."""
    edges = _array(archive, name, "<i8", runs + 1) if name in archive else np.arange(runs + 1)
    if edges[0] != 0 or edges[-1] != items or np.any(edges[1:] < edges[:-1]):
        raise ValueError(f"{name} must rise from 0 to {items:,}")
    return edges


def _numbers(archive: Archive, name: str, kind: SizedType, count: int) -> Floats:
    """(1, count) numbers, or (2, count) the ends of intervals."""
    base = kind.type.removesuffix("-interval")
    ends = 1 + (base != kind.type)
    terms = ends * _TERMS.get(base, 1)
    width, spare = divmod(kind.size or 64 * terms, 8 * terms)
    if base not in _TERMS or spare or (base == "double" and width != 8):
        raise ValueError(f"{name} is not of a known type of number")
    if base == "double" or name not in archive:
        return _array(archive, name, "<f8", ends * count).reshape(count, ends).T
    cells = _array(archive, name, f"V{width}", terms * count).tolist()
    numbers: list[Any] = [
        int.from_bytes(each, "little", signed=base != "uint") for each in cells[:: _TERMS[base]]
    ]
    if base == "rational":
        numbers = [
            above / int.from_bytes(below, "little") for above, below in zip(numbers, cells[1::2], strict=True)
        ]
    return np.array(numbers, np.float64).reshape(count, ends).T


def _members(archive: Archive, name: str, n_states: int) -> np.ndarray:
    if name not in archive:
        return np.empty(0, dtype=np.intp)
    bits = np.frombuffer(archive[name], np.uint8)
    if 8 * len(bits) < n_states:
        raise ValueError(f"{name} is too short")
    return np.flatnonzero(np.unpackbits(bits, count=n_states, bitorder="little").view(np.bool_))


def _actions(archive: Archive, n_choices: int) -> tuple[np.ndarray, list[str]]:
    action = _array(archive, f"{_ACTIONS}/values.bin", "<u4", n_choices)
    if (text := archive.get(f"{_ACTIONS}/strings.bin")) is None:
        if action.min() == action.max():
            return np.zeros_like(action), [""]
        numbers, action = np.unique(action, return_inverse=True)
        return action, list(map(str, numbers))
    if (mapping := f"{_ACTIONS}/string-mapping.bin") not in archive:
        raise ValueError(f"{mapping} is missing")
    edges = np.frombuffer(archive[mapping], "<u8")
    if edges.max() > len(text):
        raise ValueError(f"{mapping} points past the end of the names")
    names = [text[begin:end].decode() for begin, end in pairwise(edges.tolist())] or [""]
    if action.max() >= len(names):
        raise ValueError(f"action {action.max()} has no name")
    return action, names


def write_umb(model: MDP, path: str | os.PathLike[str]) -> None:
    explicit = explicit_from(model)
    n_states = len(explicit.first_choice) - 1
    labels = {name: members for name, members in explicit.labels.items() if name != INITIAL}

    def bits(members: np.ndarray) -> np.ndarray:
        marked = np.bincount(members, minlength=-(-n_states // 64) * 64)
        return np.packbits(marked, bitorder="little")

    def described(names: Any, part: str, kind: dict[str, Any]) -> dict[str, Any]:
        return {
            f"a{at}": {"alias": name, "applies-to": [part], "type": kind} for at, name in enumerate(names)
        }

    annotations = {
        "rewards": described(explicit.rewards, "choices", _DOUBLE),
        "aps": described(labels, "states", _BOOL),
    }
    system = {
        "time": "discrete",
        "#players": 1,
        "#states": n_states,
        "#initial-states": len(explicit.labels[INITIAL]),
        "#choices": len(explicit.action),
        "#choice-actions": len(explicit.action_names),
        "#branches": len(explicit.target),
        "#branch-actions": 0,
        "#observations": 0,
        "branch-probability-type": _DOUBLE,
    }
    index = {
        "format-version": 1,
        "format-revision": 0,
        "file-data": {"tool": "saddlepoint"},
        "model-data": {"comment": explicit.comment},
        "transition-system": system,
        "annotations": {group: members for group, members in annotations.items() if members},
    }
    arrays = {
        "state-is-initial.bin": bits(explicit.labels[INITIAL]),
        "state-to-choices.bin": explicit.first_choice.astype("<u8"),
        "choice-to-branches.bin": explicit.first_branch.astype("<u8"),
        "branch-to-target.bin": explicit.target.astype("<u8"),
        _PROBABILITIES: explicit.probability.astype("<f8"),
        f"{_ACTIONS}/values.bin": explicit.action.astype("<u4"),
    }
    for at, paid in enumerate(explicit.rewards.values()):
        arrays[f"annotations/rewards/a{at}/choices/values.bin"] = paid.astype("<f8")
    for at, members in enumerate(labels.values()):
        arrays[f"annotations/aps/a{at}/states/values.bin"] = bits(members)
    names = [name.encode() for name in explicit.action_names]
    arrays[f"{_ACTIONS}/string-mapping.bin"] = offsets(list(map(len, names))).astype("<u8")
    archive = {"index.json": msgspec.json.encode(index), f"{_ACTIONS}/strings.bin": b"".join(names)}
    archive |= {name: array.tobytes() for name, array in arrays.items()}
    with replacing(path) as scratch, tarfile.open(scratch, "w:gz", compresslevel=1) as packed:
        for name, content in archive.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            packed.addfile(member, io.BytesIO(content))
