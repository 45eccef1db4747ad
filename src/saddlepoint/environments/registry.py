"""Makes an environment from its ID."""

import contextlib
import importlib
import io
import warnings
from typing import Any

from saddlepoint.problems.errors import InputError, quoted


def make(name: str) -> Any:
    """A Gymnasium, MO-Gymnasium or ICU-Sepsis environment. Their packages register them on import."""
    import gymnasium

    if name not in gymnasium.registry:
        # The old gym, which ICU-Sepsis imports, prints a notice.
        with contextlib.suppress(ModuleNotFoundError), contextlib.redirect_stderr(io.StringIO()):
            importlib.import_module("icu_sepsis" if "Sepsis/" in name else "mo_gymnasium")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*precision lowered")  # about MO-Gymnasium's own spaces
            return gymnasium.make(name, disable_env_checker=True)  # That checker refuses vector rewards.
    except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
        raise InputError(
            f"Gymnasium cannot make {quoted(name)}: {error} For MO-Gymnasium's, install mo-gymnasium."
        ) from error
