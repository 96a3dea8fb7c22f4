"""The clusterer of format 1."""

from typing import Any


def upgrade(state: dict[str, Any]) -> None:
    """Rewrite a fitted state in place."""
