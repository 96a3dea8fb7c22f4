"""The clusterer of format 1, in which each component was a cluster and all background was noise."""

from typing import Any

import numpy as np

from skposs._saving.format1_alarms import plain_rarity


def upgrade(state: dict[str, Any]) -> None:
    """Rewrite a fitted state in place."""
    n_clusters = state["n_clusters_"]
    state["n_components_"] = np.ones(n_clusters, int)
    state["_partition"] = {
        "__record__": "partition",
        "owners": np.arange(n_clusters),
        "reach": 0.0,
        "rarity": plain_rarity(state),
    }
