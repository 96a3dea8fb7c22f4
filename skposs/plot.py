"""Pictures of fitted models. Each function takes `ax` and returns it. Needs the ``plot`` extra."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skposs._data.validation import feature_names
from skposs._extras import import_extra
from skposs._pipeline import predict_possibility, unwrap
from skposs._typing import Table
from skposs.metrics import false_alarm_rate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["alarm_rates", "contours", "possibility", "selection", "subspace"]

# Okabe and Ito's colours, which colour-blind readers can tell apart; markers differ as well.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
MARKERS = "os^DvP*"
GREY = "0.35"


def possibility(
    model: Any,
    X: Table = None,
    *,
    feature: int | str = 0,
    alpha: float | None = None,
    label: str = "possibility",
    ax: Axes | None = None,
) -> Axes:
    """Draw one feature's possibility distribution, with the data beneath it.

    Parameters
    ----------
    model : estimator or Distribution
        A fitted possibilistic estimator, a pipeline or search that ends in one, or an object
        from :mod:`skposs.distributions`. With a pipeline, the feature is one that it outputs.
    X : array-like, default=None
        Rows to mark on the axis; for a distribution, values.
    feature : int or str, default=0
        The column's position or name.
    alpha : float, default=None
        A level whose cut is drawn as a bar.
    label : str, default="possibility"
        The curve's name in the legend.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.
    """
    distribution, values, name = model, X, "value"
    if not hasattr(model, "cut"):
        estimator, X = unwrap(model, X)
        distribution, names = estimator.marginal(feature), _names(estimator)
        position = names.index(feature) if isinstance(feature, str) else feature
        values, name = None if X is None else np.asarray(X)[:, position], names[position]
    values = np.ravel([] if values is None else values).astype(float)
    ends = np.r_[values, *(np.ravel(distribution.cut(level)) for level in (0.02, 0.1, 0.5, 1))]
    grid = _padded_grid(ends[np.isfinite(ends)], 600, 0.15)

    ax = _axes(ax)
    color = COLORS[sum(line.get_gid() == "curve" for line in ax.lines) % len(COLORS)]
    ax.plot(grid, distribution(grid), color=color, label=label, gid="curve")
    if alpha is not None:
        lows, highs = np.clip(distribution.cut(alpha), grid[0], grid[-1]).T
        ax.hlines([alpha] * len(lows), lows, highs, color, lw=4, alpha=0.5, label=f"{alpha:g}-cut")
    if len(values):
        ax.plot(values, np.full(len(values), -0.03), "|", color=GREY, alpha=0.6, label="rows")
    ax.set(xlabel=name, ylabel="possibility", ylim=(-0.07, 1.05))
    ax.legend()
    return ax


def contours(
    model: Any, X: Table, *, levels: Sequence[float] = (0.01, 0.05, 0.5), ax: Axes | None = None
) -> Axes:
    """Draw the cuts of a model of two features over its rows.

    Parameters
    ----------
    model : estimator
        A possibilistic estimator, or a pipeline or search that ends in one, fitted on two columns.
    X : array-like of shape (n_samples, 2)
        Rows to draw.
    levels : sequence of float, default=(0.01, 0.05, 0.5)
        The possibilities whose contours are drawn.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.
    """
    check_is_fitted(model)
    if model.n_features_in_ != 2:
        raise ValueError(
            f"contours needs a model of 2 features, and this one has {model.n_features_in_}. "
            "Fit one on the two columns that you want to see."
        )
    points, names = np.asarray(X, dtype=float), _names(model)
    x, y = np.meshgrid(*(_padded_grid(column, 200, 0.35) for column in points.T))
    grid: Table = np.column_stack([x.ravel(), y.ravel()])
    if hasattr(X, "columns"):
        grid = type(X)(dict(zip(X.columns, grid.T, strict=True)))
    heights = predict_possibility(model, grid).reshape(x.shape)

    ax = _axes(ax)
    ax.scatter(points[:, 0], points[:, 1], s=10, color=GREY, label="rows")
    for level, color, style in zip(sorted(levels), cycle(COLORS), cycle(("-", "--", ":"))):
        ax.contour(x, y, heights, [level], colors=color, linestyles=style)
        ax.plot([], [], color=color, linestyle=style, label=f"possibility {level:g}")
    ax.set(xlabel=names[0], ylabel=names[1])
    ax.legend()
    return ax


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
        Labels to colour by; by default the model's predictions.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.
    """
    estimator, X = unwrap(model, X)
    points = np.asarray(estimator.transform(X))[:, :2]
    outlier = np.asarray(estimator.predict_noise_proba(X)) > 0.5
    groups = np.asarray(estimator.predict(X) if y is None else y)
    prefix = "cluster " if y is None and not hasattr(estimator, "classes_") else ""
    flat = points.shape[1] == 1
    if flat:
        points = np.column_stack([points, np.arange(len(points))])

    ax = _axes(ax)
    for group, color, marker in zip(np.unique(groups[~outlier]), cycle(COLORS), cycle(MARKERS)):
        own = points[~outlier & (groups == group)]
        ax.scatter(own[:, 0], own[:, 1], s=16, color=color, marker=marker, label=f"{prefix}{group}")
    if outlier.any():
        framed = points if outlier.all() else points[~outlier]
        frame = np.transpose([_padded_grid(column, 2, 0.25) for column in framed.T])
        across, up = points[outlier].clip(*frame).T
        ax.scatter(across, up, s=24, color="k", marker="x", label="outlier")
    ax.set(xlabel="direction 1", ylabel="row" if flat else "direction 2")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))  # inside, its markers would pass for rows
    return ax


def alarm_rates(possibility: Table, *, label: str = "observed", ax: Axes | None = None) -> Axes:
    """Draw the observed against the promised false-alarm rate; the promise holds below the line.

    Parameters
    ----------
    possibility : array-like of shape (n_samples,)
        Possibilities, or any p-values, of healthy rows that the model was not fitted on.
    label : str, default="observed"
        The curve's name in the legend. Call again with the same `ax` to compare models.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.
    """
    alphas = np.geomspace(min(max(2 / len(possibility), 1e-4), 0.05), 0.5, 40)
    rates = np.array([false_alarm_rate(possibility, alpha) for alpha in alphas])
    ax = _axes(ax)
    drawn = sum(line.get_gid() == "curve" for line in ax.lines)
    if not drawn:
        ax.plot(alphas, alphas, "--", color=GREY, label="promised")
    color, marker = COLORS[drawn % len(COLORS)], MARKERS[drawn % len(MARKERS)]
    seen = np.where(rates > 0, rates, np.nan)  # no alarm at all has no place on a log scale
    ax.plot(alphas, seen, color=color, marker=marker, markevery=4, label=label, gid="curve")
    ax.set(xscale="log", yscale="log", xlabel="alpha", ylabel="false-alarm rate")
    ax.legend()
    return ax


def selection(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the criterion of the best candidates in ``selection_results_``.

    The horizontal axis is the number of clusters if that was chosen, and otherwise the size of
    the subspace.

    Parameters
    ----------
    model : estimator
        A fitted projected estimator, or a pipeline or search that ends in one.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.
    """
    table = unwrap(model, None)[0].selection_results_
    criterion = next(name for name in _CRITERIA if name in table)
    title, best = _CRITERIA[criterion]
    by_count = len(set(table.get("n_clusters", ()))) > 1
    keys = table["n_clusters" if by_count else "n_directions"]
    ticks = sorted(set(keys), key=lambda key: key or np.inf)
    places, values = np.array([ticks.index(key) for key in keys]), table[criterion]

    ax, kinds = _axes(ax), table["covariance_type"]
    for kind, color, marker in zip(np.unique(kinds), COLORS, MARKERS, strict=False):
        x = np.unique(places[kinds == kind])
        heights = [best(values[(kinds == kind) & (places == place)]) for place in x]
        ax.plot(x, heights, color=color, marker=marker, label=f"{kind} covariances")
    chosen = values.round(6).argmin() if criterion == "posterior_error" else 0
    ax.scatter(places[chosen], values[chosen], s=200, fc="none", ec="k", label="chosen")
    ax.set_xticks(range(len(ticks)), [str(tick or "no projection") for tick in ticks])
    ax.set(xlabel="clusters" if by_count else "directions", ylabel=title)
    ax.legend()
    return ax


_CRITERIA: dict[str, tuple[str, Any]] = {
    "posterior_error": ("posterior error (lower is better)", np.min),
    "bic": ("BIC (lower is better)", np.min),
    "score": ("held-out log-likelihood (higher is better)", np.max),
}


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        return import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    return ax


def _names(model: Any) -> list[str]:
    return [name if isinstance(name, str) else f"feature {name}" for name in feature_names(model)]


def _padded_grid(values: Table, size: int, margin: float) -> Table:
    pad = margin * (np.ptp(values) or 1.0)
    return np.linspace(values.min() - pad, values.max() + pad, size)
