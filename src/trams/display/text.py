"""Numbers and tables as plain text."""

import math
from collections.abc import Sequence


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


def table(lines: Sequence[Sequence[str]]) -> str:
    """The first column flush left, the others flush right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip()
        for line in lines
    )
