"""The subspace of the clusterer or classifier, and the candidates that it was chosen from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from skposs._data.labels import check_labels, is_unlabeled
from skposs._pipeline import transformed, unwrap
from skposs._typing import Array, Table
from skposs.plot._style import LISTED, axes, finish, padded, styles, value_title

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The columns of `selection_results_` that can be drawn, in order of preference.
CRITERIA: dict[str, tuple[str, Any]] = {
    "posterior_error": ("posterior error (lower is better)", np.min),
    "bic": ("BIC (lower is better)", np.min),
    "score": ("held-out log-likelihood (higher is better)", np.max),
}
SIZES = {"n_clusters": "clusters", "n_components": "components", "n_directions": "directions"}


def subspace(model: Any, X: Table, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw rows along the two most separating directions, with the outliers marked.

    If the subspace has one direction, the vertical axis is each row's position in `X`. Outliers
    beyond the frame are drawn on its edge.

    Parameters
    ----------
    model : estimator
        A fitted projected estimator, or a pipeline or search that ends in one.
    X : array-like of shape (n_samples, n_features)
        Rows to draw.
    y : array-like of shape (n_samples,), default=None
        Labels to colour by; by default the model's predictions. A row whose label is empty, or is
        the classifier's `unlabeled`, is grey.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.
    """
    estimator, steps = unwrap(model, "predict_noise_proba")
    X = transformed(steps, X)
    points = np.asarray(estimator.transform(X))[:, :2]
    outlier = np.asarray(estimator.predict_noise_proba(X)) > 0.5
    labels = check_labels(estimator.predict(X) if y is None else y, len(points))
    marker = getattr(estimator, "unlabeled", None)
    unlabelled = (is_unlabeled(labels, np.nan) | is_unlabeled(labels, marker)) & ~outlier
    labelled = ~outlier & ~unlabelled
    prefix = "cluster " if y is None and not hasattr(estimator, "classes_") else ""
    flat = points.shape[1] == 1
    if flat:
        points = np.column_stack([points, np.arange(len(points))])

    ax = axes(ax)
    groups = np.unique(labels[labelled])
    for group, (color, marker) in zip(groups, styles(len(groups)), strict=True):
        name = prefix + value_title(group)
        _scatter(ax, points[labelled & (labels == group)], name, color=color, marker=marker)
    _scatter(ax, points[unlabelled], "unlabelled", color="0.7", marker=".", zorder=0.5)
    framed = points if outlier.all() else points[~outlier]
    frame = np.transpose([padded(column, 0.25) for column in framed.T])
    _scatter(ax, points[outlier].clip(*frame), "outlier", color="k", marker="x")
    # Inside the frame, the legend's markers would pass for rows.
    return finish(ax, "direction 1", "row" if flat else "direction 2", beside=True)


def _scatter(ax: Axes, points: Array, label: str, **style: Any) -> None:
    if len(points):
        ax.scatter(points[:, 0], points[:, 1], s=18, label=label, gid=LISTED, **style)


def selection(model: Any, *, by: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the criterion of the best candidates in ``selection_results_``, against their size.

    Parameters
    ----------
    model : estimator
        A fitted projected estimator, or a pipeline or search that ends in one.
    by : {"n_clusters", "n_components", "n_directions"}, default=None
        The size on the horizontal axis; by default the first in which the candidates differ.
        The legend gives the chosen candidate's other sizes.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.
    """
    estimator = unwrap(model, "selection_results_")[0]
    table = estimator.selection_results_
    criterion = next(name for name in CRITERIA if name in table)
    (title, best), values, kinds = CRITERIA[criterion], table[criterion], table["covariance_type"]
    # A candidate with no projection has None for its directions, and uses them all.
    sizes = {
        name: np.array([size or estimator.n_features_in_ for size in table[name]])
        for name in SIZES
        if name in table
    }
    by = by or next((name for name in sizes if np.ptp(sizes[name])), "n_directions")
    if by not in sizes:
        raise ValueError(f"by must be one of {list(sizes)} for this model, got {by!r}.")
    places, ax = sizes[by], axes(ax)
    for kind, (color, marker) in zip(np.unique(kinds), styles(len(set(kinds))), strict=True):
        x = np.unique(places[kinds == kind])
        heights = [best(values[(kinds == kind) & (places == place)]) for place in x]
        ax.plot(x, heights, color=color, marker=marker, label=f"{kind} covariances", gid=LISTED)
    chosen = values.round(6).argmin() if criterion == "posterior_error" else 0
    words, counts = SIZES, []
    if "n_clusters" in sizes and sizes["n_clusters"][chosen] != estimator.n_clusters_:
        # The table counts components, which were then joined into fewer clusters.
        words, counts = SIZES | {"n_clusters": "components"}, [(estimator.n_clusters_, "clusters")]
    counts += [(sizes[size][chosen], words[size]) for size in sizes]
    name = "chosen: " + ", ".join(_counted(*count) for count in counts)
    ax.scatter(places[chosen], values[chosen], s=200, fc="none", ec="k", label=name, gid=LISTED)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return finish(ax, words[by], title)


def _counted(count: int, plural: str) -> str:
    return f"{count} {plural.removesuffix('s') if count == 1 else plural}"
