"""A report's figures: their style, and their form inside the page."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from trams.core.errors import InputError

_COLOURS = "#0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #56b4e9 #000000 #7f7f7f"  # for the colour-blind
_STYLE: Any = {
    "axes.prop_cycle": cycler(color=_COLOURS.split()),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.family": "sans-serif",
    "legend.fontsize": "small",
    "svg.fonttype": "none",
    "svg.hashsalt": "trams",
}


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    image: str

    @classmethod
    def of(cls, figure: Figure, title: str, caption: str) -> "Picture":
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
        return cls(title, caption, base64.b64encode(buffer.getvalue()).decode())


def panels(n_panels: int, height: float = 3.6) -> tuple[Figure, Any]:
    figure = Figure((9 if n_panels > 1 else 6.5, height), layout="constrained")
    return figure, figure.subplots(1, n_panels, squeeze=False)[0]


@contextmanager
def report_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        yield


@dataclass
class Omissions:
    """The parts that these data do not allow, each with its reason."""

    reasons: list[str] = field(default_factory=list)

    @contextmanager
    def if_possible(self, what: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.reasons.append(f"{what} is left out. {error}")
