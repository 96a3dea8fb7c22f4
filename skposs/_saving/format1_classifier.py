"""The classifier of format 1, whose link was a sharpness and one rate of wrong labels."""

from typing import Any

import numpy as np

from skposs._saving.format1_alarms import plain_rarity


def upgrade(state: dict[str, Any]) -> None:
    """Rewrite a fitted state in place."""
    rule = state["_rule"] = dict(state["_rule"])
    frequencies, sharpness = rule.pop("frequencies"), rule.pop("sharpness")
    owners, (_, d) = rule["owners"], rule["mixture"]["means"].shape
    n_classes, weights = len(frequencies), rule["mixture"]["weights"][: len(owners)]

    # Slips went to all classes alike, but less to one that was three times rarer than the true one.
    slips = np.minimum(3 * frequencies / frequencies[:, None], 1) * (1 - np.eye(n_classes))
    slips = np.maximum(slips * rule.pop("flip_rate") / (n_classes - 1), 1e-300)
    slips += np.diag(1 - slips.sum(axis=1))
    shares = np.bincount(owners, weights) / weights.sum()
    rule["link"] = {
        "__record__": "link",
        "sharpness": sharpness,
        "log_priors": sharpness * np.log(shares) + (1 - sharpness) * np.log(frequencies),
        "slips": slips,
        "wrong": np.ones_like(slips),
        "correction": 0.5,
    }
    rule["warp"] = None
    far, crossed = np.full((d, 1), np.inf), np.zeros((d, 1), bool)
    rule["fences"] = {"__record__": "fences", "low": -far, "high": far, "crossed": crossed}

    # A row that broke a relation ranked below all of the training rows.
    last = -np.log1p(len(state["outlier_proba_"]))
    unseen = np.zeros((n_classes, d), bool)
    state["_ranks"] = state["_ranks"] | {"rarity": plain_rarity(state, last), "unseen": unseen}
    state["_present"], state["_class_weights"] = np.ones(n_classes, bool), None
    state["label_confusion_"] = slips
