"""A regressor's limits over one column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_consistent_length

from skposs._data.frames import as_numbers, column_names, column_position, unwrapped
from skposs._pipeline import predict_interval, unwrap
from skposs._typing import Array, Table
from skposs.plot._style import (
    COLORS,
    GREY,
    LISTED,
    SERIES,
    axes,
    column_title,
    finish,
    next_style,
    padded,
    value_title,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def band(
    model: Any,
    X: Table,
    y: Any = None,
    *,
    feature: Any = None,
    alpha: float | None = None,
    side: str = "both",
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a regressor's centre and limits over one column.

    Every limit drawn is that of a row of `X`. If the other columns take up to six combinations
    of values, as sex does beside age, each combination gets a band. If they take more, the limits
    are no curve over this column, and each row gets a bar.

    Parameters
    ----------
    model : estimator
        A fitted ``PossibilisticRegressor``, or a pipeline or search that ends in one.
    X : array-like of shape (n_samples, n_features)
        Rows, as `model` takes them. Those with an empty cell in `feature` are left out.
    y : array-like of shape (n_samples,), default=None
        Values to draw. Those outside their limits are marked.
    feature : int or str, default=None
        The name or position in `X` of a numeric column; by default the first.
    alpha : float in (0, 1), default=None
        The share of new y that may fall outside; by default the regressor's.
    side : {"both", "upper", "lower"}, default="both"
        Which limits to draw. A band has no edge at an open end.
    label : str, default=None
        The band's name in the legend; by default its level.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.
    """
    limits, center = predict_interval(model, X, alpha, side), model.predict(X)
    alpha = unwrap(model)[0].alpha if alpha is None else alpha
    if label is None:
        label = f"{100 * (1 - alpha):g}% " + ("limits" if side == "both" else f"{side} limit")
    cells = _cells(X)
    names = column_names(X) or range(cells.shape[1])
    position = 0 if feature is None else column_position(names, feature)
    x = _numbers(cells[:, position], column_title(names, position))
    title = str(getattr(y, "name", None) or "y")
    y = np.full(len(x), np.nan) if y is None else _numbers(y, "y")
    check_consistent_length(x, y)
    shown = np.flatnonzero(~np.isnan(x))
    shown = shown[np.argsort(x[shown])]

    ax = axes(ax)
    frame = padded(np.r_[limits[shown].ravel(), center[shown], y[shown]], 0.1)
    low, high = limits.clip(*frame).T
    kinds = _kinds(cells, names, position)
    distinct = np.unique(kinds[shown])
    if len(distinct) <= len(COLORS) and all(np.ptp(x[shown][kinds[shown] == k]) for k in distinct):
        for kind in distinct:
            own, color = shown[kinds[shown] == kind], next_style(ax)[0]
            name = f"{label}, {kind}" if kind else label
            ax.fill_between(
                x[own], low[own], high[own], fc=color, alpha=0.2, label=name, gid=SERIES
            )
            ax.plot(x[own], center[own], color=color)
            ax.plot(x[own], np.where(np.isinf(limits), np.nan, limits)[own], color=color, lw=0.7)
    else:
        color = next_style(ax)[0]
        ax.vlines(
            x[shown], low[shown], high[shown], color, alpha=0.3, zorder=0.5, label=label, gid=SERIES
        )
        ax.plot(x[shown], center[shown], "_", color=color)
    inside, outside = (low <= y) & (y <= high), (y < low) | (y > high)
    for own, name, color, marker in ((inside, "rows", GREY, "."), (outside, "outside", "k", "x")):
        if own[shown].any():
            own = shown[own[shown]]
            ax.scatter(x[own], y[own], s=18, color=color, marker=marker, label=name, gid=LISTED)
    ax.set_ymargin(0 if np.isinf(limits).any() else 0.05)  # an open end runs off the frame
    return finish(ax, column_title(names, position), title)


def _cells(X: Table) -> Array:
    try:
        return as_numbers(X)
    except ValueError:  # the model's own steps may take text
        return np.asarray(unwrapped(X), dtype=object)


def _numbers(values: Any, title: str) -> Array:
    try:
        return as_numbers(np.asanyarray(values).reshape(-1, 1))[:, 0].astype(float)
    except (TypeError, ValueError):
        raise ValueError(f"band needs numbers in {title}.") from None


def _kinds(cells: Array, names: Sequence[Any], position: int) -> Array:
    """Describe each row by the other columns in which the rows differ, as in "sex = F"."""
    texts = np.frompyfunc(value_title, 1, 1)(cells)
    others = [j for j in range(len(names)) if j != position and len(set(texts[:, j])) > 1]
    return np.array(
        [", ".join(f"{column_title(names, j)} = {row[j]}" for j in others) for row in texts]
    )
