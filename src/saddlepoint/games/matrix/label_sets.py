"""Sets of labels as rows of 64-bit words, and a hash table of them for kernels."""

from collections.abc import Iterable

import numpy as np

from saddlepoint.runtime.compiling import at, inner_kernel, lean_kernel


def as_bits(labels: Iterable[int]) -> int:
    """The set as one number, which is how Python code holds it."""
    return sum(1 << label for label in labels)


def packed(bits: int, words: int) -> np.ndarray:
    return np.frombuffer(bits.to_bytes(8 * words, "little"), dtype=np.uint64)


def unpacked(words: np.ndarray) -> int:
    return int.from_bytes(words.tobytes(), "little")


@inner_kernel
def holds(sets: np.ndarray, row: int, label: int) -> bool:
    return sets[at(row), at(label >> 6)] >> at(label & 63) & at(1) != 0


@inner_kernel
def flip(sets: np.ndarray, row: int, label: int) -> None:
    sets[at(row), at(label >> 6)] ^= at(1) << at(label & 63)


@inner_kernel
def copy_set(sources: np.ndarray, source: int, targets: np.ndarray, target: int) -> None:
    for word in range(sources.shape[1]):
        targets[at(target), at(word)] = sources[at(source), at(word)]


@inner_kernel
def slot_of(sets: np.ndarray, slots: np.ndarray, wanted: np.ndarray, row: int) -> np.uint64:
    """Where `wanted[row]` is, or belongs. A slot holds a row of `sets`, or 0 if it is free."""
    mixed, last = at(0), at(len(slots) - 1)
    for word in range(sets.shape[1]):
        mixed = (mixed ^ wanted[at(row), at(word)]) * at(0x9E3779B97F4A7C15)
        mixed ^= mixed >> at(32)
    slot = mixed & last
    while slots[slot]:
        difference = at(0)
        for word in range(sets.shape[1]):
            difference |= sets[at(slots[slot]), at(word)] ^ wanted[at(row), at(word)]
        if not difference:
            break
        slot = (slot + at(1)) & last
    return slot


@lean_kernel
def remember(sets: np.ndarray, slots: np.ndarray, stack: np.ndarray, counts: np.ndarray) -> None:
    """Add the set in row 0 to the table and the stack, if it is new. `counts`: sets, and sets stacked."""
    slot = slot_of(sets, slots, sets, 0)
    if not slots[slot]:
        counts[0] += 1
        copy_set(sets, 0, sets, counts[0])
        slots[slot] = stack[counts[1]] = counts[0]
        counts[1] += 1
