"""The working coordinates: columns centred and scaled, redundant ones left out.

Every model is fitted in these coordinates, which is why no answer depends on a column's units.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skposs._data.ties import Ties
from skposs._data.weighted import weighted_quantile
from skposs._saving.records import saved_as
from skposs._typing import Array

# Standardised values are clipped here, so that squares of sentinels such as 1e300 stay finite.
FARTHEST = 1e30
# A column that others predict less closely than this, in its own spreads, carries information.
LOOSEST_RELATION = 1e-4
# Values this close, for their size, are one value: 0.1 + 0.2 and 0.3.
ROUNDING = 8 * np.finfo(float).eps


@saved_as("columns")
@dataclass(frozen=True, eq=False)
class Columns:
    """The map from the user's p columns to d <= p standardised ones.

    A redundant column is constant or an exact linear function of the kept ones.
    """

    center: Array  # (p,)
    scale: Array  # (p,)
    kept: Array  # (d,) indices
    loadings: Array  # (p - d, 1 + d): each redundant standardised column from (1, Z)
    tolerance: Array  # (p - d,): the arithmetic error of that relation, standardised
    ties: Ties | None = None

    @classmethod
    def all_kept(cls, center: Array, scale: Array) -> "Columns":
        """Return coordinates that centre and scale every column and leave none out."""
        p = len(center)
        return cls(center, scale, np.arange(p), np.empty((0, 1 + p)), np.empty(0))

    @cached_property
    def redundant(self) -> Array:
        """Indices of the columns left out."""
        return np.setdiff1d(np.arange(len(self.center)), self.kept)

    @cached_property
    def log_jacobian(self) -> float:
        """What turns a log-density in working coordinates into one in the user's units."""
        return -float(np.log(self.scale[self.kept]).sum())

    @property
    def exact(self) -> "Columns":
        """These coordinates for new rows, which are scored at their own values, tied or not."""
        return replace(self, ties=None)

    def standardize(self, X: Array) -> Array:
        """Map rows (m, p) to (1 + d, m): a row of ones, then the working coordinates.

        An empty cell stays NaN, unless a relation determines it, as a total does one empty part.
        """
        out = np.empty((1 + len(self.kept), len(X)))
        out[0] = 1
        self._rescale(X, self.kept if len(self.redundant) else slice(None), out[1:])
        if len(self.redundant) and self._terms.any() and np.isnan(out).any():
            self._solve_relations(out, self._redundant_values(X))
        return out

    def breaches(self, X: Array) -> Array:
        """Return (p - d, m): how far each row breaks each relation, in spreads.

        It is 0 where the relation holds, and where empty cells leave it `unchecked`.
        """
        affine = self.standardize(X)
        holes = np.isnan(affine)
        affine[holes] = 0
        error = np.abs(self._redundant_values(X) - self.loadings @ affine)
        slack = self.tolerance[:, None] * (1 + np.abs(self.loadings) @ np.abs(affine))
        if holes.any():
            # A term too slight to solve for may still be a hundred spreads from 0.
            slack += np.where(self._terms @ holes, np.inf, 100 * np.abs(self.loadings) @ holes)
        broken = error > slack
        constant = ~self.loadings.any(axis=1)  # it has no spread to judge an error by
        where = self.redundant[constant]
        broken[constant] = differs(X[:, where].T, self.center[where, None])
        return np.where(broken, np.maximum(error, np.finfo(float).eps), 0.0)

    def unchecked(self, X: Array) -> Array:
        """Return (p - d, m): whether a row has an empty cell among the terms of a relation."""
        empty = np.isnan(X).T
        return empty[self.redundant] | self._terms[:, 1:] @ empty[self.kept]

    def filled(self, X: Array, Z: Array) -> Array:
        """Return the rows X (m, p) with their empty cells taken from the complete Z (d, m)."""
        replaced = np.isnan(X)
        if len(self.redundant):  # a total follows its parts
            replaced[:, self.redundant] |= (self._terms @ np.isnan(self.standardize(X))).T
        out, cells = np.array(X, float, order="C"), np.flatnonzero(replaced)
        out.put(cells, self.user_points(Z.T).take(cells))
        return out

    @cached_property
    def _terms(self) -> Array:
        """(p - d, 1 + d) bool: the working coordinates that each relation involves."""
        terms = np.abs(self.loadings) > LOOSEST_RELATION
        terms[:, 0] = False
        return terms

    def _solve_relations(self, affine: Array, redundant_values: Array) -> None:
        """Fill each hole of `affine` that is the only unknown of a relation."""
        for relation in np.flatnonzero(self._terms.any(axis=1)):
            loadings, terms = self.loadings[relation], np.flatnonzero(self._terms[relation])
            unknown = np.isnan(affine[terms])
            rows = np.flatnonzero(unknown.sum(axis=0) == 1)
            hole = terms[unknown[:, rows].argmax(axis=0)]
            rest = loadings @ np.nan_to_num(affine[:, rows])
            affine[hole, rows] = (redundant_values[relation, rows] - rest) / loadings[hole]

    def _redundant_values(self, X: Array) -> Array:
        return self._rescale(X, self.redundant, np.empty((len(self.redundant), len(X))))

    @cached_property
    def _to_user(self) -> Array:
        """(p, 1 + d): the user's columns from (1, Z)."""
        matrix = np.zeros((len(self.center), 1 + len(self.kept)))
        matrix[self.kept, 1 + np.arange(len(self.kept))] = 1
        matrix[self.redundant] = self.loadings
        matrix *= self.scale[:, None]
        matrix[:, 0] += self.center
        return matrix

    def user_points(self, points: Array) -> Array:
        """Map points (..., d) to the user's columns and units (..., p)."""
        return self._to_user[:, 0] + points @ self._to_user[:, 1:].T

    def user_covariances(self, covariances: Array) -> Array:
        """Map covariances (..., d, d) to the user's columns and units (..., p, p)."""
        if len(self.redundant):
            loadings = self._to_user[:, 1:] / self.scale[:, None]
            covariances = loadings @ covariances @ loadings.T
        with np.errstate(over="ignore"):  # the square of 1e160 is infinite; `user_stds` is not
            covariances = covariances * self.scale[:, None]
            covariances *= self.scale
        return covariances

    def user_stds(self, covariances: Array) -> Array:
        """Return the user's columns' standard deviations (..., p), which are right in any units."""
        variances = np.empty((*covariances.shape[:-2], len(self.center)))
        variances[..., self.kept] = np.einsum("...ii->...i", covariances)
        loadings = self.loadings[:, 1:]
        variances[..., self.redundant] = (loadings @ covariances * loadings).sum(axis=-1)
        return np.sqrt(np.maximum(variances, 0)) * self.scale

    def user_directions(self, directions: Array) -> Array:
        """Map linear forms (k, d) to ones (k, p) that act on the user's columns."""
        out = np.zeros((len(directions), len(self.center)))
        out[:, self.kept] = directions / self.scale[self.kept]
        return out

    def _rescale(self, X: Array, which: Array | slice, out: Array) -> Array:
        out[...] = X[:, which].T
        with np.errstate(over="ignore"):
            out -= self.center[which, None]
            out *= 1 / self.scale[which, None]
        return out.clip(-FARTHEST, FARTHEST, out=out)


def differs(cells: Array, value: Array | float) -> Array:
    """Mark the cells that hold neither `value`, in double or single precision, nor nothing."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
        apart = np.abs(cells - value) > ROUNDING * np.abs(value)
        # A whole number is what it says; any other may be the single form of the cell's value.
        rounded = (cells.astype(np.float32) == value) & (value != np.round(value))
    return apart & (cells != single) & ~rounded


def find_columns(X: Array, weights: Array, varying: Array) -> Columns:
    """Choose working coordinates for the rows X (n, p).

    Columns marked in `varying` are kept whatever these rows suggest.
    """
    values = np.array(X.T, dtype=float, order="C")
    empty = np.isnan(values)
    center = weighted_quantile(values, weights, 0.5)
    deviations = np.abs(values - center[:, None])
    # The 75% deviation ignores outliers yet survives a column that is half zeros.
    scale = weighted_quantile(deviations, weights, 0.75)
    noise = ROUNDING * np.abs(center)
    sparse = scale <= noise
    scale = np.where(sparse, np.fmax.reduce(deviations, axis=1), scale)
    constant = scale <= noise
    scale[constant] = np.where(center == 0, 1.0, np.abs(center))[constant]

    with np.errstate(over="ignore"):
        single = ((values.astype(np.float32) == values) | empty).all(axis=1)
    precision = np.where(single, np.finfo(np.float32).eps, np.finfo(float).eps)
    error = np.clip(2 * precision * (1 + np.abs(center) / scale), 1e-12, LOOSEST_RELATION)

    # Of related columns the last is left out. Rare flags come first, since alarms single them out.
    filled = np.where(sparse, (deviations > noise[:, None]) @ weights, np.inf)
    candidates = np.argsort(filled, kind="stable")
    candidates = candidates[~constant[candidates]]
    X = X[~empty[candidates].any(axis=0)] if empty.any() else X  # relations show in complete rows
    affine = Columns.all_kept(center, scale).standardize(X)
    affine[np.isnan(affine)] = 0  # in constant columns
    affine /= np.abs(affine).max(axis=0)  # so that one gross row cannot hide the others
    redundant = constant.copy()
    if len(X) > len(candidates) + 2:  # with fewer rows, relations hold by accident
        triangle = np.asarray(np.linalg.qr(affine[np.r_[0, 1 + candidates]].T, mode="r"))
        residuals = np.abs(np.diag(triangle)[1:])
        residuals /= np.maximum(np.linalg.norm(triangle[:, 1:], axis=0), np.finfo(float).tiny)
        redundant[candidates] = residuals < np.maximum.accumulate(error[candidates])
    redundant &= ~varying
    kept = np.flatnonzero(~redundant)

    loadings = np.zeros((len(center), 1 + len(kept)))
    derived = np.flatnonzero(redundant & ~constant)
    if len(derived):
        solution = np.linalg.lstsq(affine[np.r_[0, 1 + kept]].T, affine[1 + derived].T, rcond=None)
        loadings[derived] = solution[0].T
    # New rows may arrive as float32 even if these did not.
    single_error = 4 * np.finfo(np.float32).eps * (1 + np.abs(center) / scale)
    tolerance = single_error + np.abs(loadings[:, 1:]) @ single_error[kept]
    tolerance = np.minimum(tolerance, 10 * LOOSEST_RELATION)
    return Columns(center, scale, kept, loadings[redundant], tolerance[redundant])
