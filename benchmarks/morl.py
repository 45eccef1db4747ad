"""Runs scripts under MORL-Baselines, which needs PyTorch and so lives in an environment of its own.

Make one with `pip install torch morl-baselines`, and name its interpreter in `MORL_PYTHON`.
"""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

SKIPPED = "skipped: MORL_PYTHON is not set"


def run_in_morl(script: str, *arguments: Any) -> Any:
    """The JSON on the last line that `script`, a file of this folder, prints. None if it is not set up."""
    if not (python := os.environ.get("MORL_PYTHON")):
        return None
    offline = os.environ | {"WANDB_MODE": "disabled", "WANDB_ERROR_REPORTING": "false"}
    command = [python, Path(__file__).with_name(script), *map(str, arguments)]
    printed = subprocess.run(command, env=offline, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(printed.splitlines()[-1])
