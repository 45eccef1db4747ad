"""Runs benchmark suites and prints their figures as Markdown."""

import argparse
import importlib
import pkgutil
import re
from pathlib import Path

from benchmarks import suites

PAGE = Path(__file__).parent.parent / "docs" / "figures.md"


def run(name: str) -> str:
    """A suite's section of the page: its docstring gives the title and method, and `run()` the figures."""
    suite = importlib.import_module(f"benchmarks.suites.{name}")
    title, _, method = suite.__doc__.strip().partition("\n")
    lines = [f"## {title.rstrip('.')}", "", f"Suite `{name}`. {method.strip()}", ""]
    lines += ["| job | saddlepoint | beside | measured |", "|---|---|---|---|"]
    print("\n".join(lines), flush=True)
    for figure in suite.run():
        lines.append(f"| {' | '.join((figure.job, figure.ours, figure.peer, figure.measured))} |")
        # Goals are for whoever runs the suite. The page is for users, and has the figures alone.
        verdict = {None: "", True: "reached", False: "MISSED"}[figure.reached]
        print(lines[-1], f"goal {figure.goal}: {verdict}" if figure.goal else verdict, flush=True)
    print()
    return "\n".join(lines)


def write(name: str, section: str) -> None:
    marked = f"<!-- {name} -->\n{section}\n\n<!-- end -->"
    page, found = re.subn(
        f"<!-- {name} -->.*?<!-- end -->", lambda _: marked, PAGE.read_text("utf-8"), flags=re.S
    )
    PAGE.write_text(page if found else f"{page}\n{marked}\n", "utf-8")


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(names)}; all by default")
    parser.add_argument("--write", action="store_true", help="also put the figures in docs/figures.md")
    arguments = parser.parse_args()
    if strays := set(arguments.suites) - set(names):
        parser.error(f"there is no suite {strays.pop()}")
    for name in arguments.suites or names:
        section = run(name)
        if arguments.write:
            write(name, section)


if __name__ == "__main__":
    main()
