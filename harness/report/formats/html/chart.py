"""A chart as plotly.js takes it. A colour names a CSS variable, so it follows the theme."""

import html
from dataclasses import dataclass, field
from typing import Any

from harness.report.summary import printable
from harness.units import GiB, MiB

Json = dict[str, Any]

FAILED = {"symbol": "x", "size": 12, "color": "--bad"}


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    data: list[Json]
    layout: Json = field(default_factory=dict)
    #: Whether the reader may switch to a running total.
    summable: bool = False


def label(value: object) -> str:
    """plotly.js reads tags, entities and $math$ in every label."""
    return html.escape(printable(value), quote=False).replace("$", "&#36;")


def axis(title: str, **more: Any) -> Json:
    return {"title": {"text": label(title)}, **more}


def unit_for(size: int) -> tuple[int, str]:
    return (GiB, "GiB") if size >= 2 * GiB else (MiB, "MiB")


def scaled(size: int, unit: int) -> float:
    """Whole numbers lose their `.0`, which adds up over a thousand cases."""
    return size // unit if size % unit == 0 else round(size / unit, 3)


def rule(direction: str, at: float, text: str, colour: str = "--muted") -> Json:
    """A dashed line across the chart, at a value of the `x` or the `y` axis."""
    other = "y" if direction == "x" else "x"
    position, anchor = ("end", "center") if direction == "x" else ("start", "left")
    return {
        "type": "line",
        f"{direction}0": at,
        f"{direction}1": at,
        f"{other}ref": "paper",
        f"{other}0": 0,
        f"{other}1": 1,
        "line": {"color": colour, "width": 1, "dash": "dash"},
        "label": {
            "text": label(text),
            "textangle": 0,
            "font": {"color": colour},
            "textposition": position,
            "xanchor": anchor,
            "yanchor": "bottom",
        },
    }
