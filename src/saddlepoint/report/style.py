"""The colours and axes that all plots share."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from saddlepoint.problems.wording import number, printable

INK, GREY, PALE = "#1d2733", "#66717f", "#e3e7ec"
BLUE, GREEN, RED = "#2563a8", "#1b7f5a", "#c0392f"
# Told apart with the common kinds of colour blindness. The last stands for all further actions.
ACTION_COLOURS = (
    "#4477aa",
    "#66ccee",
    "#228833",
    "#ccbb44",
    "#ee6677",
    "#aa3377",
    "#332288",
    "#ee7733",
    "#bbbbbb",
)

_LONGEST_NAME = 40


def literal(label: Any, longest: int = _LONGEST_NAME) -> str:
    """A user's name, shortened, in the form that Matplotlib draws as it stands and not as a formula."""
    name = printable(label)
    return (name if len(name) <= longest else name[: longest - 1] + "…").replace("$", r"\$")


def tidy(axes: Axes, title: str = "", x: str = "", y: str = "", *, numbers: str = "xy") -> None:
    """Name the axes and lighten them. `numbers` says which of them are scales, not lists of names."""
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold", color=INK)
    axes.set_xlabel(x, fontsize=9, color=INK)
    axes.set_ylabel(y, fontsize=9, color=INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelcolor=INK, labelsize=8.5)
    for axis in (axes.xaxis,) * ("x" in numbers) + (axes.yaxis,) * ("y" in numbers):
        axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value)))


def _tick(value: float) -> str:
    if abs(value) < 1e4:
        return number(value, 8)
    return f"{value:,.10g}" if abs(value) < 1e9 else f"{value:.8g}"
