"""Threads for sums over blocks. Results keep their order, so no sum depends on the threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, cpu_count, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from trams.core.errors import check_jobs

S = TypeVar("S")
T = TypeVar("T")

_MOST_THREADS = 4  # more only queue for the interpreter's lock
_MOST_IN_A_JOB = 8
_LONG_COLUMN = 300_000  # rows
_borrowing = threading.Lock()
_borrowed: dict[int, int] = {}  # how many threads, by the one that holds the lock


@cache
def _blas() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def threads_from_blas() -> Iterator[None]:
    """Take over BLAS's threads, so that the user's and joblib's limits hold for ours too.

    They only slow products as thin as a block's, and NumPy's and SciPy's get in each other's way.
    Of fits that run side by side in one process, one at a time gets them.
    """
    if not _borrowing.acquire(blocking=False):
        yield
        return
    allowed = [library.get_num_threads() for library in _blas()]
    try:
        for library in _blas():
            library.set_num_threads(1)
        _borrowed[threading.get_ident()] = min(allowed, default=1)
        yield
    finally:
        _borrowed.clear()
        for library, count in zip(_blas(), allowed, strict=True):
            library.set_num_threads(count)
        _borrowing.release()


def ordered_map(function: Callable[[int], T], n_items: int, threaded: bool) -> Iterator[T]:
    if threading.get_ident() in _borrowed and not threaded:
        return map(function, range(n_items))
    return _with_threads(function, n_items, threaded)


def _with_threads(function: Callable[[int], T], n_items: int, threaded: bool) -> Iterator[T]:
    with threads_from_blas():
        n_threads = min(_borrowed.get(threading.get_ident(), 1), n_items, _MOST_THREADS)
        if not threaded or n_threads < 2:
            yield from map(function, range(n_items))
            return
        # Handing over a result costs as much as a small block, so each job has several.
        size = max(1, min(n_items // (8 * n_threads), _MOST_IN_A_JOB))
        jobs = (range(i, min(i + size, n_items)) for i in range(0, n_items, size))
        with ThreadPoolExecutor(n_threads) as pool:
            for results in pool.map(partial(_each, function), jobs):
                yield from results


def for_columns(function: Callable[[S], T], columns: Sequence[S], n_rows: int) -> list[T]:
    """In threads if they are long: one core cannot take all that memory can deliver."""
    if n_rows < _LONG_COLUMN:
        return list(map(function, columns))
    return list(ordered_map(lambda i: function(columns[i]), len(columns), threaded=True))


def for_slices(function: Callable[[slice], None], n_rows: int, size: int) -> None:
    """Call it on each run of `size` rows, in threads. NumPy's warnings are off."""

    @np.errstate(all="ignore")
    def call(index: int) -> None:
        function(slice(index * size, (index + 1) * size))

    list(ordered_map(call, -(-n_rows // size), threaded=n_rows > size))


def thread_count(n_jobs: int | None) -> int:
    """Left out, as many as BLAS may use: all cores, unless the user or joblib set a limit."""
    if n_jobs is not None:
        return int(effective_n_jobs(n_jobs))
    return min((library.num_threads for library in _blas()), default=cpu_count())  # type: ignore[no-any-return]


def progress_bar(total: int | None, unit: str, progress: bool | None) -> Any:
    """Left out, `progress` shows it in a terminal or a notebook, after a second."""
    from tqdm.auto import tqdm

    hidden = None if progress is None else not progress
    return tqdm(total=total, unit=unit, disable=hidden, leave=False, delay=0 if progress else 1)


def in_threads(
    function: Callable[[int], T], items: range, n_jobs: int | None, progress: bool | None, unit: str
) -> list[T]:
    """Or on the workers, if joblib's backend is Dask."""
    if n_jobs != 1 and "Dask" in type(get_active_backend()[0]).__name__:
        # Each job carries the function's data, so there are few of them.
        size = -(-len(items) // (2 * effective_n_jobs(-1))) or 1
        jobs = [delayed(_each)(function, items[i : i + size]) for i in range(0, len(items), size)]
        return [result for part in in_processes(jobs, -1, unit) for result in part]
    results, n_threads = [], min(thread_count(n_jobs), len(items))
    with (
        ThreadPoolExecutor(max(n_threads, 1)) as pool,
        progress_bar(len(items), unit, progress) as bar,
    ):
        for result in (pool.map if n_threads > 1 else map)(function, items):
            results.append(result)
            bar.update()
    return results


def _each(function: Callable[[int], T], items: range) -> list[T]:
    return list(map(function, items))


def in_processes(jobs: list[Any], n_jobs: int | None, unit: str) -> list[Any]:
    """Run joblib's delayed calls, with a bar in a terminal or a notebook."""
    check_jobs(n_jobs)
    results = []
    with progress_bar(len(jobs), unit, None) as bar:
        for result in Parallel(n_jobs, return_as="generator")(jobs):
            results.append(result)
            bar.update()
    return results
