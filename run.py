"""Runs a command in the project's own environment, which it sets up first. Needs only Python and git.

python3 run.py saddlepoint solve example:icu-sepsis
python3 run.py pytest
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TOOLS = ROOT / ".tools"
PROGRAMS = TOOLS / ("Scripts" if os.name == "nt" else "bin")

# The dependency group that a program needs. The product itself needs none.
GROUPS = {"pytest": "test", "ruff": "lint", "mypy": "lint", "lint-imports": "lint", "benchmarks": "bench"}


def main(command):
    if not command:
        return __doc__
    if not any(PROGRAMS.glob("uv*")):
        print("Setting up ...", file=sys.stderr)
        venv.create(TOOLS, with_pip=True)
        subprocess.run(
            [PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "uv"],
            check=True,
        )
    group = ["--group", GROUPS[command[0]]] if command[0] in GROUPS else []
    # The README's example needs ICU-Sepsis. That brings pandas, whose frames a program may then pass.
    extras = ["--extra", "icu-sepsis", *["--extra", "pandas"] * (command[0] != "saddlepoint")]
    if command[0] == "benchmarks":
        command = ["python", "-m", *command]
    # Python caches the bytecode of what is used, which is much quicker than compiling every library first.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    uv = [PROGRAMS / "uv", "run", "--quiet", "--no-compile-bytecode", "--project", ROOT]
    try:
        return subprocess.run([*uv, *extras, *group, *command], env=environment, check=False).returncode
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
