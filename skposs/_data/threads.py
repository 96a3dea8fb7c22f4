"""Threads over blocks. BLAS's own threads only slow products of this size, so they are off."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from threading import Lock
from typing import Any, TypeVar

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

T = TypeVar("T")


class _BlasLimit:
    """One limit for all threads: set by the first to enter and lifted by the last to leave.

    The limit is the whole process's. If each thread put back what it found, the last would put
    back another's limit.
    """

    def __init__(self) -> None:
        self._lock, self._holders, self._limit = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit.enter_context(_controller().limit(limits=1, user_api="blas"))
            self._holders += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.close()


_controller = cache(ThreadpoolController)
_blas_limit = _BlasLimit()


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Hold BLAS to one thread."""
    return _blas_limit


def count_threads(n_jobs: int | None) -> int:
    """Return the threads to use: one inside a parallel search, whose workers fill the cores."""
    return 1 if get_active_backend()[0].nesting_level else effective_n_jobs(n_jobs)


def map_in_order(task: Callable[[Any], T], items: Sequence[Any], n_jobs: int | None) -> Iterator[T]:
    """Yield `task(item)` for each item, in order."""
    threads = min(count_threads(n_jobs), len(items)) if len(items) > 1 else 1
    if threads == 1:
        yield from map(task, items)
    else:
        with ThreadPoolExecutor(threads) as pool:
            yield from pool.map(task, items)
