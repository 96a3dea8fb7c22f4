"""The alarms of format 1, which kept their parts as separate attributes."""

from typing import Any

import numpy as np


def upgrade(state: dict[str, Any]) -> None:
    """Rewrite a fitted state in place."""
    del state["offset_"]
    state["dependent_"] = False
    state["_alarm"] = {
        "__record__": "alarm",
        "parts": [state.pop("_calibrated")],
        "rarity": plain_rarity(state, state.pop("_log_breach")),
        "estimate": state.pop("_estimate"),
        "misfit": state["misfit_"],
        "marginals": state.pop("_marginals"),
    }


def plain_rarity(state: dict[str, Any], log_breach: float = -np.inf) -> dict[str, Any]:
    """Return the rule of format 1: every relation is a law, or all break with one chance."""
    laws = np.full(len(state["_columns"]["tolerance"]), log_breach == -np.inf)
    return {
        "__record__": "rarity",
        "laws": laws,
        "flags": np.empty(0, int),
        "values": np.empty((2, 0)),
        "counts": np.empty((2, 0)),
        "surprises": np.empty(0),
        "shares": np.zeros(1),
        "log_bounds": np.array([0.0 if laws.all() else log_breach - np.log(2)]),
        "scarcity": np.zeros(len(laws)),
    }
