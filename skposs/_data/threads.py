"""Threads over blocks. BLAS's own threads only slow products of this size, so they are off."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_controller = cache(ThreadpoolController)
_limiting = Lock()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread, unless another call already does.

    The limit is the whole process's. If overlapping calls each put back what they found, the last
    would put back the first one's limit for good.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting.release()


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
