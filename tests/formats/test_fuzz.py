"""Seeded damage to sound files: whatever comes of it is a result or an `InputError`.

The readers run in a child process with caps on memory and processor time, so a crash or a runaway fails.
"""

import gzip
import io
import json
import random
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import saddlepoint as sd

TOKENS = [
    b"",
    b"0",
    b"-1",
    b"1e999",
    b"nan",
    b"99999999999999999999",
    b"2000000000",
    b"1/0",
    b"0,5",
    b"start",
    b"end",
]
TOKENS += [bytes([mark]) for mark in b"\"',;\t\r\n[]{}:%$*\0\xff"] + [
    b"(terminal)",
    b"state",
    b"^a$",
    b"\xc2\xb2",
]
VALUES = [
    None,
    True,
    -1,
    0,
    2,
    10**30,
    1e308,
    0.5,
    "",
    "inf",
    [],
    [[]],
    {},
    {"$tuple": []},
    {"$labels": 1},
    {"$float": "nan"},
]


def damaged(data, rng):
    pieces = re.findall(rb"[\w.]+|.", data, re.S)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, other = rng.randrange(len(pieces)), rng.randrange(len(pieces))
        span = pieces[at : at + rng.randrange(12)]
        pieces[at : at + 1] = rng.choice([[rng.choice(TOKENS)], [pieces[other]], [pieces[at], *span], [b""]])
    return b"".join(pieces[: rng.choice([at, *[None] * 9])])


def overwritten(data, rng):
    """For binary formats, which do not survive a change of length."""
    data, used = bytearray(data), [at for at, byte in enumerate(data) if byte]
    for at in rng.sample(used, rng.choice([1, 2])):
        data[min(at + rng.randrange(8), len(data) - 1)] = rng.choice(b"\0\1\2\x7f\xff0129")
    return bytes(data)


def damaged_json(data, rng):
    root = node = json.loads(data)
    while True:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key]) or rng.random() < 0.2:
            break
        node = node[key]
    node[key] = rng.choice(VALUES)
    if rng.random() < 0.15:
        del node[key]
    return json.dumps(root).encode()


def damaged_workbook(data, rng):
    part = rng.choice(["xl/worksheets/sheet1.xml"] * 3 + ["xl/sharedStrings.xml", "xl/workbook.xml"])
    with zipfile.ZipFile(io.BytesIO(data)) as sound, zipfile.ZipFile(packed := io.BytesIO(), "w") as book:
        for name in sound.namelist():
            book.writestr(name, damaged(sound.read(name), rng) if name == part else sound.read(name))
    return packed.getvalue()


def fuzz(folder, rounds, seed=0):
    model = sd.example("coin-flip", start={"start": 1})
    result = sd.solve(model, maximize="first", at_least={"second": 0.4})
    spread = sd.MDP([[[0.5, 0.5]], [[0, 1]]], [[1], [0]], discount=0.9, start=[0.5, 0.5], terminal=1)

    def read(path):
        repr(sd.read(path, discount=0.9))

    def use(path):
        repr(loaded := sd.load(path))
        sd.verify(model, loaded) if isinstance(loaded, sd.Result) else None
        sd.evaluate(model, loaded)

    cases = [
        (sd.write, spread, "model.csv", damaged, read),
        (sd.write, sd.example("nosde"), "game.csv", damaged, read),
        (sd.write, model, "model.xlsx", damaged_workbook, read),
        (sd.write, model, "model.parquet", overwritten, read),
        (sd.write, spread, "model.drn", damaged, read),
        (sd.write, spread, "model.umb", lambda data, rng: overwritten(gzip.decompress(data), rng), read),
        (sd.save, result.policy, "policy.csv", damaged, use),
        (sd.save, result, "text.json", damaged, use),
        (sd.save, result, "fields.json", damaged_json, use),
    ]
    for write, thing, name, damage, reader in cases:
        write(thing, path := folder / name)
        sound, refused = path.read_bytes(), 0
        for number in range(seed, seed + rounds):
            path.write_bytes(damage(sound, random.Random(number)))
            try:
                reader(path)
            except sd.InputError:
                refused += 1
            except BaseException as error:
                error.add_note(f"{name}, seed {number}")
                raise
        assert 0 < refused < rounds, f"{name}: the damage is too slight or too great to test anything"


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_every_damaged_file_gives_a_result_or_an_input_error(tmp_path):
    child = subprocess.run([sys.executable, __file__, tmp_path, "150"], capture_output=True, text=True)
    assert child.returncode == 0, child.stderr[-3000:]


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
    fuzz(Path(sys.argv[1]), *map(int, sys.argv[2:]))
