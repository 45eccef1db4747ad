"""What pyproject.toml declares is what the package uses."""

import ast
import re
import sys
import tomllib
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import saddlepoint as sd
from saddlepoint.environments.registry import make

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def test_the_declared_packages_are_those_that_are_imported():
    imported = set()
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = (
                    [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
                )
                imported |= {name.partition(".")[0] for name in names}
    requirements = sum(PROJECT["optional-dependencies"].values(), PROJECT["dependencies"])
    declared = {re.match(r"[\w-]+", each)[0].replace("-", "_") for each in requirements}
    declared = {"sklearn" if name == "scikit_learn" else name for name in declared}
    # Two are imported by name when an environment's ID asks for them, and Polars imports the third.
    assert imported - sys.stdlib_module_names == declared - {"icu_sepsis", "mo_gymnasium", "pyarrow"}


def test_no_hint_installs_the_project_by_a_name_that_could_be_a_strangers():
    files = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md"), *(ROOT / "src").rglob("*.py")]
    assert [path for path in files if re.search(r"install \W?saddlepoint", path.read_text("utf-8"))] == []


def test_icu_sepsis_names_its_extra_when_it_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "icu_sepsis", None)
    for needing in (lambda: sd.example("icu-sepsis"), lambda: make("Sepsis/Other-v0")):
        with pytest.raises(sd.InputError, match=re.escape('pip install ".[icu-sepsis]"')):
            needing()


def test_a_pandas_frame_names_its_extra_when_pyarrow_is_missing(monkeypatch):
    def from_pandas(_):
        raise ImportError("pyarrow is required")

    monkeypatch.setattr(pl, "from_pandas", from_pandas)
    with pytest.raises(sd.InputError, match=re.escape('pip install ".[pandas]"')):
        sd.read(pd.DataFrame({"state": ["a"]}), discount=0.5)
