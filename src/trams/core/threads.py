"""Threads for sums over blocks. Results keep their order, so no sum depends on the threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_THREADED_ROWS = 200_000
_MOST_THREADS = 4  # more only queue for the interpreter's lock


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def ordered_map(function: Callable[[int], T], n_items: int, n_rows: int) -> list[T]:
    """Borrow the threads that BLAS is allowed, so that the user's and joblib's limits hold."""
    if n_rows < _THREADED_ROWS:
        return [function(index) for index in range(n_items)]
    allowed = min((library["num_threads"] for library in _blas().info()), default=1)
    with _blas().limit(limits=1), ThreadPoolExecutor(min(allowed, _MOST_THREADS)) as pool:
        return list(pool.map(function, range(n_items)))
