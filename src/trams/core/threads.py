"""Threads for sums over blocks. Results keep their order, so no sum depends on the threads."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_MOST_THREADS = 4  # more only queue for the interpreter's lock
_borrowing = threading.Lock()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _threads_from_blas() -> Iterator[int]:
    """Take over BLAS's threads, which only slow products as thin as a block's.

    So the user's and joblib's limits hold for us too. Of fits that run side by side in one
    process, one at a time gets them.
    """
    if not _borrowing.acquire(blocking=False):
        yield 1
        return
    try:
        allowed = min((library.num_threads for library in _blas().lib_controllers), default=1)
        with _blas().limit(limits=1):
            yield min(allowed, _MOST_THREADS)
    finally:
        _borrowing.release()


def ordered_map(function: Callable[[int], T], n_items: int, threaded: bool) -> Iterator[T]:
    with _threads_from_blas() as n_threads:
        if not threaded or n_threads == 1:
            yield from map(function, range(n_items))
            return
        with ThreadPoolExecutor(n_threads) as pool:
            yield from pool.map(function, range(n_items))
