"""The Unified Markov Binary format, UMB: a tar archive of an index and little-endian arrays.

umbi checks the index and codes strings and fractions. Long arrays go through NumPy, because umbi would
make a Python object of each entry.
"""

import io
import logging
import lzma
import os
import tarfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from marshmallow import ValidationError
from umbi.tar import TarCoder
from umbi.umb.index import UmbIndex

from saddlepoint.formats.atomic import replacing
from saddlepoint.formats.exchange.explicit import INITIAL, Explicit, explicit_from, model_from, refuse_type
from saddlepoint.formats.opening import DAMAGE, check_unpacked_size, reading
from saddlepoint.problems.arrays import Floats, owners
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.mdp import MDP

# umbi logs each error that it also raises, which would be printed if nothing listened.
logging.getLogger("umbi").addHandler(logging.NullHandler())

_MEMBERS = 20_000
_ACTIONS, _PROBABILITIES = "actions/choices", "branch-to-probability.bin"
_DOUBLE, _BOOL = {"type": "double", "size": 64}, {"type": "bool", "size": 1}
_SIZES = {"bool": 1, "rational-interval": 256} | dict.fromkeys(("int", "uint", "double", "string"), 64)
_SIZES |= dict.fromkeys(("rational", "int-interval", "uint-interval", "double-interval"), 128)


def read_umb(path: Path, **options: Any) -> Any:
    """Each reward is an objective: the sum of what it pays on the state, the choice and the branch."""
    damage = (
        *DAMAGE,
        AssertionError,
        ValidationError,
        tarfile.TarError,
        EOFError,
        zlib.error,
        lzma.LZMAError,
    )
    with reading(path, *damage, kind="UMB"):
        explicit = _explicit(path, _unpacked(path))
    return model_from(explicit, str(path), lambda branches: f"{path}, branch {branches[0]}", **options)


def _unpacked(path: Path) -> TarCoder:
    archive, size = TarCoder(), 0
    with tarfile.open(path) as packed:
        for count, member in enumerate(packed):
            check_unpacked_size(path, size := size + member.size)
            if count > _MEMBERS:
                raise InputError(f"{path} holds more files than the limit of {_MEMBERS:,}.")
            if member.isfile() and (content := packed.extractfile(member)):
                archive[member.name.removeprefix("./")] = content.read()
    return archive


def _explicit(path: Path, archive: TarCoder) -> Explicit:
    index = UmbIndex.from_json(_with_sizes(archive.read_json("index.json")))
    system = index.transition_system
    if (kind := _model_type(system)) not in ("MDP", "interval MDP"):
        raise refuse_type(path, kind)
    within_limit("states", system.num_states, str(path))
    within_limit("transitions", max(system.num_choices, system.num_branches), str(path))
    # Read first, because its length vouches for the declared sizes before anything that large is made.
    if _PROBABILITIES not in archive:
        raise ValueError(f"{_PROBABILITIES} is missing")
    probability, high = _bounds(archive, _PROBABILITIES, system.branch_probability_type, system.num_branches)
    target = _array(archive, "branch-to-target.bin", "<i8", system.num_branches)
    if not system.num_states <= system.num_choices <= system.num_branches:
        raise ValueError("every state needs a choice, and every choice a branch")
    first_choice = _edges(archive, "state-to-choices.bin", system.num_states, system.num_choices)
    first_branch = _edges(archive, "choice-to-branches.bin", system.num_choices, system.num_branches)
    choice = owners(first_branch)
    behind: dict[str, Any] = {
        "states": owners(first_choice)[choice],
        "choices": choice,
        "branches": slice(None),
    }
    sizes = {"states": system.num_states, "choices": system.num_choices, "branches": system.num_branches}
    annotations = index.annotations or {}
    within_limit("objectives", len(annotations.get("rewards", ())), str(path))
    rewards: dict[str, Floats] = {}
    for key, reward in annotations.get("rewards", {}).items():
        if reward.probability_type is not None or (reward.alias or key) in rewards:
            raise ValueError(f"the reward {key!r} is random, or named twice")
        rewards[reward.alias or key] = paid = np.zeros(len(target))
        for part in set(reward.applies_to):
            paid += _numbers(
                archive, f"annotations/rewards/{key}/{part}/values.bin", reward.type, sizes[part]
            )[behind[part]]
    labels = {
        label.alias or key: _members(archive, f"annotations/aps/{key}/states/values.bin", system.num_states)
        for key, label in annotations.get("aps", {}).items()
        if "states" in label.applies_to
    }
    if system.num_initial_states:
        labels[INITIAL] = _members(archive, "state-is-initial.bin", system.num_states)
    comment = (index.model_data and index.model_data.comment) or ""
    actions = _actions(archive, system.num_choices)
    return Explicit(first_choice, first_branch, target, probability, *actions, rewards, labels, comment, high)


def _with_sizes(index: Any) -> Any:
    """The format lets a type leave out its default size, which umbi insists on."""
    if isinstance(index, list):
        return list(map(_with_sizes, index))
    if not isinstance(index, dict):
        return index
    if isinstance(kind := index.get("type"), str) and kind in _SIZES:
        return {"size": _SIZES[kind]} | index
    return {key: _with_sizes(value) for key, value in index.items()}


def _model_type(system: Any) -> str:
    if system.num_players > 1:
        return "stochastic game (SMG)"
    if system.time != "discrete":
        timed = "CTMDP" if system.num_players else "CTMC"
        return timed if system.time == "stochastic" else "Markov automaton (MA)"
    if system.branch_probability_type is None:
        return "LTS"
    kind = "POMDP" if system.num_observations else "MDP" if system.num_players else "DTMC"
    return f"interval {kind}" if "interval" in str(system.branch_probability_type.type).lower() else kind


def _array(archive: TarCoder, name: str, kind: str, count: int) -> np.ndarray:
    """A file that is left out holds only zeros."""
    array = np.frombuffer(archive.read_file(name), kind) if name in archive else np.zeros(count, kind)
    if len(array) != count:
        raise ValueError(f"{name} has {len(array):,} entries, but the index says {count:,}")
    return array


def _edges(archive: TarCoder, name: str, runs: int, items: int) -> np.ndarray:
    """Where each run begins. Without the file, each has one item."""
    edges = _array(archive, name, "<i8", runs + 1) if name in archive else np.arange(runs + 1)
    if edges[0] != 0 or edges[-1] != items or np.any(edges[1:] < edges[:-1]):
        raise ValueError(f"{name} must rise from 0 to {items:,}")
    return edges


def _bounds(archive: TarCoder, name: str, kind: Any, count: int) -> tuple[Floats, Floats | None]:
    """Numbers, or the two ends of intervals."""
    if "interval" not in str(kind.type).lower():
        return _numbers(archive, name, kind, count), None
    if kind.type.base_type.value == "double" or name not in archive:
        ends = _array(archive, name, "<f8", 2 * count)
    else:
        ends = np.array(
            [(each.left, each.right) for each in archive.read_vector(name, kind)], dtype=np.float64
        )
    low, high = ends.reshape(count, 2).T
    return low, high


def _numbers(archive: TarCoder, name: str, kind: Any, count: int) -> Floats:
    if "interval" in str(kind.type).lower():
        low, high = _bounds(archive, name, kind, count)
        if not np.array_equal(low, high):  # type: ignore[arg-type]
            raise ValueError("only probabilities may be intervals, and a reward is one")
        return low
    if kind.type.value == "double" or name not in archive:
        return _array(archive, name, "<f8", count)
    if len(numbers := archive.read_vector(name, kind)) != count:
        raise ValueError(f"{name} has {len(numbers):,} entries, but the index says {count:,}")
    return np.array(numbers, dtype=np.float64)


def _members(archive: TarCoder, name: str, n_states: int) -> np.ndarray:
    if name not in archive:
        return np.empty(0, dtype=np.intp)
    bits = np.frombuffer(archive.read_file(name), np.uint8)
    if 8 * len(bits) < n_states:
        raise ValueError(f"{name} is too short")
    return np.flatnonzero(np.unpackbits(bits, count=n_states, bitorder="little"))


def _actions(archive: TarCoder, n_choices: int) -> tuple[np.ndarray, list[str]]:
    action = _array(archive, f"{_ACTIONS}/values.bin", "<u4", n_choices)
    if f"{_ACTIONS}/strings.bin" not in archive:
        numbers, action = np.unique(action, return_inverse=True)
        return action, list(map(str, numbers)) if len(numbers) > 1 else [""]
    names = archive.read_strings(
        f"{_ACTIONS}/strings.bin", filename_csr=f"{_ACTIONS}/string-mapping.bin"
    ) or [""]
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
    archive = TarCoder()
    archive.add_json("index.json", index)
    archive.update({name: array.tobytes() for name, array in arrays.items()})
    archive.add_strings(f"{_ACTIONS}/strings.bin", explicit.action_names, f"{_ACTIONS}/string-mapping.bin")
    # umbi packs at the highest level, which takes many times as long for a file hardly smaller.
    with replacing(path) as scratch, tarfile.open(scratch, "w:gz", compresslevel=1) as packed:
        for name, content in archive.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            packed.addfile(member, io.BytesIO(content))
