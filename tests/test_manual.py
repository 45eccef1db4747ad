"""Every example in the README and the manual runs."""

import re
import shlex
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.S | re.M)


def name_of(page):
    return str(page.relative_to(ROOT))


def run_command(line, monkeypatch):
    """A command ends with status 0, unless its comment says otherwise, as in `# exits with 3`."""
    from saddlepoint.cli.app import main

    monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
    try:
        status = main()
    except SystemExit as stop:
        status = stop.code
    expected = re.search(r"#.*exits with (\d)", line)
    assert (status or 0) == (int(expected[1]) if expected else 0), line


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=name_of
)
def test_the_examples_on_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "manual"}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, name_of(page), "exec"), namespace)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            line = line.removeprefix("python3 run.py ")
            if line.startswith("saddlepoint "):
                run_command(line, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_on_a_page_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.S)
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
