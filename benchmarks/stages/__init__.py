"""Each module here lists STUDIES: a measurement, and the stages to switch off under it."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Study:
    """`measure(seed)` returns figures by name.

    `stages` maps each stage to the replacements that switch it off, from the dotted name of a
    function or constant, in the module that uses it, to what stands in for it.
    """

    title: str
    measure: Callable[[int], dict[str, float]]
    stages: dict[str, dict[str, object]]
