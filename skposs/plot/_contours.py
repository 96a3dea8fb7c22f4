"""The cuts of a model of two columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, product
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_regressor

from skposs._data.dask_rows import gathered
from skposs._data.frames import as_numbers, column_names, framed_like
from skposs._data.validation import check_alpha, check_table
from skposs._pipeline import transformed, unwrap
from skposs._typing import Array, Table
from skposs.plot._style import GREY, LISTED, axes, column_title, finish, padded, styles, value_title

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Evenly spaced grid lines along each axis.
LINES = 150
# A side of the frame moves this often, by a step that starts at a tenth of the rows' range.
MOVES, GROWTH = 16, 1.3

# From x (m,) and y (m,) to possibilities (m, curves), which are NaN where a step is undefined.
Surface = Callable[[Array, Array], Array]


def contours(
    model: Any, X: Table, *, levels: Sequence[float] = (0.01, 0.05, 0.5), ax: Axes | None = None
) -> Axes:
    """Draw the cuts of a model of two features over its rows; for a classifier, each class's.

    The frame grows until it holds every bounded cut, and stops where a step of the pipeline, such
    as a logarithm, is undefined. A row with one empty cell is a tick on the other's axis.

    Parameters
    ----------
    model : estimator
        An alarm or classifier, or a pipeline or search that ends in one, fitted on two columns.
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
    estimator, steps = unwrap(model, "predict_possibility")
    if is_regressor(estimator):
        raise TypeError("contours does not draw a regressor. Use plot.band.")
    check_table(estimator, transformed(steps, X), reset=False)
    points, levels = as_numbers(X), sorted(levels)
    if points.shape[1] != 2:
        raise ValueError(
            f"contours needs a model of 2 features, and this one has {points.shape[1]}. "
            "Fit one on the two columns that you want to see."
        )
    if np.isnan(points).all(axis=0).any():
        raise ValueError("contours needs a value in each column of X, and one is all empty.")
    for level in levels:
        check_alpha(level)
    surface = partial(_surface, estimator, steps, X)
    (across, up), unbounded = _grid(surface, points, levels)
    x, y = np.meshgrid(across, up)
    heights = surface(x.ravel(), y.ravel()).T.reshape(-1, *x.shape)

    ax = axes(ax)
    _draw_rows(ax, points)
    classes = getattr(estimator, "classes_", ())
    colors = [color for color, _ in styles(len(classes) or len(levels))]
    for name, color in zip(classes, colors, strict=False):
        ax.plot([], [], color=color, label=value_title(name), gid=LISTED)
    # A classifier's colours tell its classes apart; an alarm's, its levels.
    for i, (level, style) in enumerate(zip(levels, cycle(("-", "--", ":", "-.")))):
        for j, height in enumerate(heights):
            if np.nanmin(height) < level <= np.nanmax(height):
                color = colors[j if len(classes) else i]
                ax.contour(x, y, height, [level], colors=[color], linestyles=style)
        name = f"possibility {level:g}" + " (unbounded)" * (level in unbounded)
        color = GREY if len(classes) else colors[i]
        ax.plot([], [], color=color, linestyle=style, label=name, gid=LISTED)
    ax.set(xlim=padded(across, 0.02), ylim=padded(up, 0.02))
    names = column_names(X) or range(2)
    return finish(ax, column_title(names, 0), column_title(names, 1), beside=True)


def _surface(estimator: Any, steps: list[Any], like: Table, x: Array, y: Array) -> Array:
    points = framed_like(like, np.column_stack([x, y]), index=False)
    with np.errstate(all="ignore"):
        rows = transformed(steps, points)
    heights = np.array(gathered(estimator.predict_possibility(rows)))
    heights = heights.reshape(len(heights), -1)
    heights[np.isnan(as_numbers(rows)).any(axis=1)] = np.nan  # or they would pass for empty cells
    return heights


def _grid(surface: Surface, points: Array, levels: list[float]) -> tuple[list[Array], list[float]]:
    """Return the grid lines of both axes, and the levels whose cuts no frame can hold."""
    unbounded = []
    for level in [*levels, np.inf]:
        places, closed = _frame(surface, points, level)
        if closed:
            break
        unbounded.append(level)
    return [_lines(*each) for each in zip(places, points.T, strict=True)], unbounded


def _lines(places: list[float], column: Array) -> Array:
    """Return even lines, and more where the rows lie and near the edge of the domain."""
    shares = np.linspace(0, 1, LINES // 2)
    at_rows = np.nanquantile(column, shares, method="nearest")
    even = np.linspace(min(places), max(places), LINES)
    return np.unique(np.r_[even, at_rows, np.quantile(places, shares)])


def _frame(surface: Surface, points: Array, level: float) -> tuple[list[list[float]], bool]:
    """Move each side out from the rows until the cut no longer crosses it.

    A side that lands where the model is undefined goes back and halves its step, so it closes in
    on the edge of the domain. Returns each axis's places, and whether no side is still running.
    """
    places = [[np.nanmin(column), np.nanmax(column)] for column in points.T]
    spans = [np.ptp(padded(column, 0.5)) / 2 for column in points.T]
    strides = {(axis, way): spans[axis] / 10 for axis, way in product((0, 1), (-1, 1))}
    blocked: set[tuple[int, int]] = set()

    def highest(axis: int, place: float) -> float:
        """Return the greatest possibility on a side, or NaN if it is undefined anywhere."""
        along = np.linspace(min(places[1 - axis]), max(places[1 - axis]), LINES)
        edge = np.full(LINES, place)
        try:
            return float(surface(*((along, edge) if axis else (edge, along))).max())
        except ValueError:  # a step refuses these values, or turns them into infinity
            return np.nan

    def outermost(axis: int, way: int) -> float:
        return max(places[axis]) if way > 0 else min(places[axis])

    crossed = set(strides)  # every side moves once, to leave a margin
    for _ in range(MOVES):
        for axis, way in sorted(crossed):
            place = outermost(axis, way) + way * strides[axis, way]
            if np.isnan(highest(axis, place)):
                blocked.add((axis, way))
            else:
                places[axis].append(place)
            strides[axis, way] *= 0.5 if (axis, way) in blocked else GROWTH
        crossed = {side for side in strides if highest(side[0], outermost(*side)) >= level}
        if not crossed:
            break
    return places, crossed <= blocked


def _draw_rows(ax: Axes, points: Array) -> None:
    x, y = points.T
    whole = ~np.isnan(points).any(axis=1)
    ax.scatter(x[whole], y[whole], s=10, color=GREY, label="rows", gid=LISTED)
    only_x, only_y = x[~whole & ~np.isnan(x)], y[~whole & ~np.isnan(y)]
    style: dict[str, Any] = {"color": GREY, "label": "rows with an empty cell", "gid": LISTED}
    if len(only_x):
        ax.plot(only_x, [0.015] * len(only_x), "|", transform=ax.get_xaxis_transform(), **style)
    if len(only_y):
        ax.plot([0.012] * len(only_y), only_y, "_", transform=ax.get_yaxis_transform(), **style)
