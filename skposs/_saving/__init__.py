"""The saved form of an estimator: plain values, tagged records and a format version."""

from importlib import import_module
from typing import Any


def blank(name: str) -> Any:
    """Return an estimator with no state. Pickles name this function, so it must never move."""
    kind = getattr(import_module("skposs"), name)
    return kind.__new__(kind)
