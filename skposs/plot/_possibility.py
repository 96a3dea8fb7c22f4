"""One column's possibility distribution, and the check of an alarm's promise."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.stats import binom

from skposs._data.dask_rows import gathered
from skposs._data.frames import as_numbers, column_position
from skposs._data.validation import check_table, feature_names
from skposs._extras import import_extra
from skposs._pipeline import names_reaching, transformed, unwrap
from skposs._typing import Array, Table
from skposs.distributions import Distribution
from skposs.metrics import false_alarm_rate
from skposs.plot._style import GREY, LISTED, SERIES, axes, column_title, finish, next_style, padded

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The picture spans the cuts at these levels.
SHOWN_LEVELS = (0.02, 0.1, 0.5, 1)


def possibility(
    model: Any,
    X: Table = None,
    *,
    feature: Any = None,
    alpha: float | None = None,
    side: str = "both",
    label: str = "possibility",
    ax: Axes | None = None,
) -> Axes:
    """Draw one feature's possibility distribution, with the data beneath it.

    Parameters
    ----------
    model : estimator or Distribution
        A fitted alarm, a pipeline or search that ends in one, or an object from
        :mod:`skposs.distributions`. With a pipeline, the feature is one that it outputs.
    X : array-like, default=None
        Rows to mark on the axis; for a distribution, values. Empty cells are left out.
    feature : int or str, default=None
        The column's name or position; by default the first.
    alpha : float, default=None
        A level whose cut is drawn as a bar. An infinite end is an arrowhead.
    side : {"both", "upper", "lower"}, default="both"
        Which limits an estimator's distribution has.
    label : str, default="possibility"
        The curve's name in the legend.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.
    """
    if isinstance(model, Distribution):
        distribution, title = model, "value"
        values = np.empty(0) if X is None else _one_column(X)
    else:
        distribution, title, values = _marginal(model, X, feature, side)
    values = values[~np.isnan(values)]
    grid = _grid(distribution, values, alpha)

    ax = axes(ax)
    color = next_style(ax)[0]
    ax.plot(grid, distribution(grid), color=color, label=label, gid=SERIES)
    if alpha is not None:
        cut = np.reshape(distribution.cut(alpha), (-1, 2))
        lows, highs = cut.clip(grid[0], grid[-1]).T
        name = f"{alpha:g}-cut" + " (unbounded)" * bool(np.isinf(cut).any())
        ax.hlines([alpha] * len(cut), lows, highs, color, lw=4, alpha=0.5, label=name, gid=LISTED)
        points = lows[lows == highs]  # single values, which a bar would not show
        if len(points):
            ax.plot(points, [alpha] * len(points), "s", color=color, alpha=0.5)
        for end, place, arrowhead in ((-np.inf, grid[0], "<"), (np.inf, grid[-1], ">")):
            if end in cut:
                ax.plot(place, alpha, arrowhead, color=color, markersize=10)
    if len(values):
        beneath = np.full(len(values), -0.03)
        ax.plot(values, beneath, "|", color=GREY, alpha=0.6, label="rows", gid=LISTED)
    ax.set_ylim(-0.07, 1.05)
    return finish(ax, title, "possibility")


def _one_column(values: Table) -> Array:
    column = as_numbers(values if np.ndim(values) == 2 else np.asanyarray(values).reshape(-1, 1))
    if column.shape[1] != 1:
        raise ValueError(f"A distribution has one variable, but X has {column.shape[1]} columns.")
    return column[:, 0]


def _marginal(model: Any, X: Table, feature: Any, side: str) -> tuple[Distribution, str, Array]:
    """Return a column's distribution, its title and its values in X."""
    estimator, steps = unwrap(model, "marginal")
    names = names_reaching(estimator, steps, X)
    position = 0 if feature is None else column_position(names, feature)
    values = np.empty(0)
    if X is not None:
        rows = check_table(estimator, transformed(steps, X), reset=False)
        values = np.asarray(gathered(rows[:, position]), dtype=float)
    distribution = estimator.marginal(feature_names(estimator)[position], side=side)
    return distribution, column_title(names, position), values


def _grid(distribution: Distribution, values: Array, alpha: float | None) -> Array:
    """Return where to draw the curve. Both sides of each cut's end show narrow peaks and steps."""
    levels = SHOWN_LEVELS if alpha is None else (*SHOWN_LEVELS, alpha)
    ends = np.concatenate([np.ravel(distribution.cut(level)) for level in levels])
    ends = ends[np.isfinite(ends)]
    even = np.linspace(*padded(np.r_[values, ends], 0.15), 600)
    near = 1e-3 * (even[1] - even[0])
    return np.unique(np.r_[even, ends, ends - near, ends + near])


def alarm_rates(possibility: Table, *, label: str = "observed", ax: Axes | None = None) -> Axes:
    """Draw the observed against the promised false-alarm rate.

    At each level, the band holds 95% of the rates that this many independent rows would show if
    the true rate were exactly the promised one. A curve above the band breaks the promise.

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
    possibility = np.asarray(possibility)
    false_alarm_rate(possibility)  # refuses the wrong array before anything is drawn
    n = len(possibility)
    alphas = np.geomspace(np.clip(2 / n, 1e-4, 0.05), 0.5, 41)
    rates = [false_alarm_rate(possibility, alpha) for alpha in alphas]

    ax = axes(ax)
    band_name = f"95% of samples of {n:,} rows"
    if band_name not in ax.get_legend_handles_labels()[1]:
        ax.plot(alphas, alphas, "--", color=GREY, label="promised", gid=LISTED)
        low, high = np.divide(binom.interval(0.95, n, alphas), n)
        ax.fill_between(
            alphas, low, high, color=GREY, alpha=0.15, lw=0, label=band_name, gid=LISTED
        )
    color, marker = next_style(ax)
    ax.plot(alphas, rates, color=color, marker=marker, markevery=4, label=label, gid=SERIES)
    _rate_scales(ax)
    return finish(ax, "alpha", "false-alarm rate")


def _rate_scales(ax: Axes) -> None:
    """Make both scales logarithmic, with a place for a rate of 0 and ticks that do not collide."""
    least = ax.dataLim.xmin / 2
    steps = (1, 2, 5) if least > 1e-3 else (1,)
    ticks = [step * 10.0**power for power in range(-4, 1) for step in steps]
    ticks = [tick for tick in ticks if least <= tick <= 1]
    ax.set_xscale("log")
    ax.set_yscale("symlog", linthresh=least, linscale=0.2)
    plain = import_extra("matplotlib.ticker", "plot").FormatStrFormatter("%g")
    for axis, own in ((ax.xaxis, ticks), (ax.yaxis, [0, *ticks])):
        axis.set_ticks(own)
        axis.set_major_formatter(plain)
    ax.minorticks_off()
    ax.set(xlim=(1.8 * least, 0.55), ylim=(-least / 4, 1.1))
