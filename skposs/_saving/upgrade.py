"""Bring the plain state of an older format up to date, before any record is built from it."""

from inspect import signature
from typing import Any

from skposs._saving import format1_alarms, format1_classifier, format1_clusterer

FORMAT_VERSION = 2


def upgraded(kind: type, state: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the state of an estimator of this `kind`, saved in `version`, in today's format."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {kind.__name__} was saved in format {version} by a newer skposs; "
            f"this release reads formats up to {FORMAT_VERSION}. Upgrade skposs to load it."
        )
    if version == FORMAT_VERSION:
        return state
    state = {name: each.default for name, each in signature(kind).parameters.items()} | state
    if "_calibrated" in state:
        format1_alarms.upgrade(state)
    elif "_rule" in state:
        format1_classifier.upgrade(state)
    elif "labels_" in state:
        format1_clusterer.upgrade(state)
    return state
