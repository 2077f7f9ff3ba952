"""Numbers and tables as plain text."""

import math
import re
import textwrap
from collections.abc import Sequence

_WIDTH = 100


def number(value: float, near: float = 0) -> str:
    """Four significant digits; for a ratio, enough to show two of its distance from `near`."""
    if not math.isfinite(value) or value == 0:
        return f"{value:g}"
    size = math.floor(math.log10(abs(value)))
    if not -5 < size < 7:
        return f"{value:.3e}"
    decimals = max(3 - size, 0)
    if near and 1e-9 < abs(value - near) < 0.01:
        decimals = 1 - math.floor(math.log10(abs(value - near)))
    return f"{value:.{decimals}f}"


def p_value(p: float) -> str:
    return "<0.0001" if p < 1e-4 else f"{p:.4f}"


def p_equals(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.4f}"


def printable(text: str) -> str:
    """With control characters spelt out, so that a level's name cannot steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def table(lines: Sequence[Sequence[str]]) -> str:
    """The first column flush left and indented under its heading, the others flush right."""
    lines = [[printable(cell) for cell in line] for line in lines]
    lines = [lines[0], *([f"  {name}", *cells] for name, *cells in lines[1:])]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip()
        for line in lines
    )


def wrapped(text: str, label: str = "") -> str:
    return textwrap.fill(
        printable(" ".join(text.split())),
        _WIDTH,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_on_hyphens=False,
        break_long_words=False,
    )
