"""Type aliases."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# What a user passes or gets back: an array, a list, a pandas or polars frame, a Dask array.
Table: TypeAlias = Any
