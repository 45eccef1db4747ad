"""Makes an environment from its ID."""

import contextlib
import importlib
import io
import warnings
from typing import Any

from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.runtime.extras import install_hint


def make(name: str) -> Any:
    """A Gymnasium, MO-Gymnasium or ICU-Sepsis environment. Their packages register them on import."""
    import gymnasium

    advice = ""
    if name not in gymnasium.registry:
        title, extra = ("ICU-Sepsis", "icu-sepsis") if "Sepsis/" in name else ("MO-Gymnasium", "mo-gymnasium")
        try:
            # The old gym, which ICU-Sepsis imports, prints a notice.
            with contextlib.redirect_stderr(io.StringIO()):
                importlib.import_module(extra.replace("-", "_"))
        except ModuleNotFoundError:
            advice = f" It may need {title}, which is not installed. {install_hint(extra)}"
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*precision lowered")  # about MO-Gymnasium's own spaces
            return gymnasium.make(name, disable_env_checker=True)  # That checker refuses vector rewards.
    except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
        raise InputError(f"Gymnasium cannot make {quoted(name)}: {error}{advice}") from error
