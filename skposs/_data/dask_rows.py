"""Dask arrays: each chunk is an ordinary `Rows` on its worker. Nothing else knows about Dask."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from skposs._data.block import Block
from skposs._data.rows import Rows, Sums, add_up
from skposs._data.threads import single_threaded_blas
from skposs._typing import Array, Table

# Chunks' sums are added in a tree of this width, so that no worker holds them all.
FAN_IN = 16


def is_dask(X: Table) -> bool:
    """Tell whether X is a Dask collection, without importing Dask."""
    return hasattr(X, "__dask_graph__")


def gathered(value: Any) -> Any:
    """Return `value`, computed if it is lazy."""
    return value.compute() if is_dask(value) else value


def as_row_chunks(X: Table, check: Callable[[Array], Array]) -> Table:
    """Return a Dask array of whole rows with known chunk sizes, each passed through `check`."""
    if hasattr(X, "to_dask_array"):
        X = X.to_dask_array(lengths=True)
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    return X.rechunk({1: -1}).map_blocks(check, dtype=X.dtype, meta=np.empty((0, 0), X.dtype))


class DaskRows(Rows):
    """`Rows` whose X stays on the workers; `map` returns a lazy array."""

    def sum(self, function: Callable[[Block], Sums]) -> Sums:
        from dask import delayed

        if self.on_pass is not None:
            self.on_pass()
        task = delayed(_Pass(Rows.sum, function))
        parts = [task(chunk) for chunk, _ in self._chunks]
        while len(parts) > 1:
            parts = [delayed(add_up)(parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
        return parts[0].compute()

    def map(self, function: Callable[[Block], Array]) -> Table:
        from dask import array, delayed

        probe = function(Block(self.columns.center[None], self.columns, *self._annotations(_ONE)))
        task = delayed(_Pass(Rows.map, function))
        return array.concatenate(
            [
                array.from_delayed(task(chunk), (size, *probe.shape[1:]), probe.dtype)
                for chunk, size in self._chunks
            ]
        )

    def sample(self, size: int, rng: np.random.Generator) -> Rows:
        if len(self) <= size:
            return self.take(np.arange(len(self)))
        return super().sample(size, rng)

    @cached_property
    def _chunks(self) -> list[tuple[Any, int]]:
        from dask import delayed

        template = delayed(Rows(None, self.columns, fill=self.fill), traverse=False)
        chunks, start = [], 0
        for X, size in zip(self.X.to_delayed()[:, 0], self.X.chunks[0], strict=True):
            weights, labels = self._annotations(slice(start, start + size))
            start += size
            if size:
                chunk = delayed(replace)(template, X=X, weights=weights, labels=labels)
                chunks.append((chunk, size))
        return chunks


_ONE = slice(0, 1)


class _Pass:
    """A pass over one chunk, wrapped so that Dask does not search its contents for tasks."""

    def __init__(self, method: Callable[..., Any], function: Callable[[Block], Any]):
        self.method, self.function = method, function

    def __call__(self, chunk: Rows) -> Any:
        with single_threaded_blas():
            return self.method(chunk, self.function)


def rows_of(X: Table) -> type[Rows]:
    """Return the kind of `Rows` that can hold X."""
    return DaskRows if is_dask(X) else Rows
