"""Each feature and interface, on small, large and awkward inputs, beside its fastest peer.

Usage: python benchmarks/sweep.py [PART ...]

The parts are the keys of PARTS and SCRIPTS. A ratio above 1 means that trams is faster. The worst
gaps are listed last. Needs the `bench`, `boost`, `deep` and `io` extras, and R with the packages
survival, ordinal, coin, multcomp and sandwich.
"""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from operator import itemgetter
from pathlib import Path

import pandas as pd
from sweep_case import Case
from sweep_families import families, methods
from sweep_fits import fits, floor, shapes, tables
from sweep_uses import commands, features, predictions, scaling

_USES = predictions, features, methods, families, commands, scaling
PARTS = {own.__name__: own for own in (fits, tables, floor, shapes, *_USES)}
SCRIPTS = {own: f"{own}_speed.py" for own in ("inference", "extension", "learner", "deep")}
_ENOUGH = 1.0  # seconds of repeats
_MOST_REPEATS = 30
_FEWEST_REPEATS, _LONGEST = 3, 5.0  # unless they take more than these seconds


def timed(job: Callable[[], object]) -> tuple[float, object]:
    """The best time, and the job's measure of quality. A peer in R gives its own time."""
    times: list[float] = []
    while len(times) < _MOST_REPEATS:
        if sum(times) > (_LONGEST if len(times) < _FEWEST_REPEATS else _ENOUGH):
            break
        start = time.perf_counter()
        quality = job()
        times.append(time.perf_counter() - start)
        if isinstance(quality, tuple):
            return quality
    return min(times), quality


def line_of(case: Case) -> dict[str, object]:
    tracemalloc.start()
    case.ours()  # it also loads any compiled code
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    turns = [[timed(job) for job in (case.ours, *case.peers.values())] for _ in range(case.turns)]
    (seconds, quality), *others = (min(own, key=itemgetter(0)) for own in zip(*turns, strict=True))
    line = {"case": case.name, "ms": 1e3 * seconds, "MB": peak / 1e6, "quality": _number(quality)}
    peers = dict(zip(case.peers, others, strict=True))
    if peers:
        name = min(peers, key=lambda name: peers[name][0])
        line |= {"peer": name, "ratio": peers[name][0] / seconds, "its": _number(peers[name][1])}
    return line


def _number(quality: object) -> float | None:
    return quality if isinstance(quality, float) else None


def show(lines: list[dict[str, object]]) -> None:
    table = pd.DataFrame(lines)
    formats = {
        "ms": "{:,.2f}",
        "MB": "{:,.1f}",
        "ratio": "{:.3f}",
        "quality": "{:.4f}",
        "its": "{:.4f}",
    }
    for name in formats.keys() & set(table):
        table[name] = table[name].map(formats[name].format, na_action="ignore")
    print(table.fillna("").to_string(index=False), end="\n\n", flush=True)


def main() -> None:
    every = []
    for part in sys.argv[1:] or [*PARTS, *SCRIPTS]:
        if part in SCRIPTS:
            print(part, flush=True)
            subprocess.run([sys.executable, Path(__file__).with_name(SCRIPTS[part])], check=True)
            continue
        lines = []
        for case in PARTS[part]():
            lines.append(line_of(case))
            print(*lines[-1].values(), file=sys.stderr)
        print(part)
        show(lines)
        if part != "floor":  # which is no peer
            every += lines
    if gaps := [line for line in every if line.get("ratio", 1) < 1]:
        print("Slower than a peer")
        show(sorted(gaps, key=lambda line: line["ratio"]))


if __name__ == "__main__":
    main()
