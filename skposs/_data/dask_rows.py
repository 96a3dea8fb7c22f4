"""Dask arrays: each chunk is an ordinary `Rows` on its worker. Nothing else knows about Dask."""

from __future__ import annotations

from collections.abc import Callable, Sequence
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
    return hasattr(type(X), "__dask_graph__") and X.__dask_graph__() is not None


def gathered(value: Any) -> Any:
    """Return `value`, computed if it is lazy."""
    return value.compute() if is_dask(value) else value


def header(X: Table) -> Table:
    """Return a table in memory with the columns of a Dask array or frame, and no rows."""
    if not hasattr(X, "columns"):
        return np.empty((0, X.shape[1]))
    from dask.dataframe.utils import make_meta

    return make_meta(X)


def as_row_chunks(X: Table, convert: Callable[[Table], Array]) -> Table:
    """Return a Dask array of whole rows with known chunk sizes, each made by `convert`."""
    from dask import array, delayed

    if hasattr(X, "columns"):
        sizes, parts = X.map_partitions(len).compute(), X.to_delayed()
        chunks = [
            array.from_delayed(delayed(convert)(part), (size, X.shape[1]), float)
            for part, size in zip(parts, sizes, strict=True)
        ]
        X = array.concatenate(chunks)
    else:
        if np.isnan(X.shape).any():
            X = X.copy().compute_chunk_sizes()
        dtype = X.dtype if X.dtype.kind == "f" else np.dtype(float)  # a masked integer is NaN
        X = X.rechunk({1: -1}).map_blocks(convert, dtype=dtype, meta=np.empty((0, 0), dtype))
    if not X.shape[0]:
        raise ValueError(f"Found a table with 0 samples (shape={X.shape}); at least 1 is required.")
    return X


def frame_of_chunks(values: Table, names: Sequence[Any], like: Table = None) -> Table:
    """Return a Dask array as a Dask frame, with the index of the Dask frame `like`."""
    from dask.dataframe import from_dask_array

    if like is None:
        return from_dask_array(values, list(names))
    if values.numblocks[0] != like.npartitions:  # the empty ones were skipped
        values = values.rechunk({0: tuple(like.map_partitions(len).compute())})
    return from_dask_array(values, list(names), like.index)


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
