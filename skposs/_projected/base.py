"""What the clusterer and the classifier share: the fitted mixture, its subspace and its noise."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skposs._base import COUNT_OR_AUTO, MixtureEstimator, StrOptions
from skposs._calibration.rarity import Rarity
from skposs._data.block import Block
from skposs._data.columns import Columns
from skposs._mixture.em import Fit
from skposs._mixture.model import Mixture
from skposs._mixture.projection import column_shares, separating_directions
from skposs._search.family import COVARIANCE_TYPES, Family, subspace_size
from skposs._typing import Array, Table

# A row that breaks a relation is noise if rows that did something as rare are this rare.
RARE_BREACH = 0.05


class ProjectedMixture(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MixtureEstimator):
    """Base of the two projected estimators."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **MixtureEstimator._parameter_constraints,
        "n_directions": [*COUNT_OR_AUTO, None],
        "covariance_type": [StrOptions({"auto", *COVARIANCE_TYPES})],
        "noise": ["boolean"],
    }

    n_directions: Any
    covariance_type: str
    noise: bool

    def transform(self, X: Table) -> Table:
        """Return coordinates in the discriminant subspace, the most separating first.

        The clusters' overall mean is at 0, and a typical cluster has unit spread.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_directions)
            Equal to ``(X - center_) @ components_.T``, with each empty cell at its mean given the
            rest of the row. The classifier reads a code such as -999 as empty, in a column that
            had one in training.
        """
        rows = self._rows(X)
        return rows.map(self._coordinates())

    def predict_noise_proba(self, X: Table) -> Table:
        """Return the probability that each row is an outlier.

        It is 1 for a row that breaks an exact relation of the training rows, such as a constant
        or a summed column, unless they show that it may have held by luck. It is always 0 with
        ``noise=False``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Probabilities.
        """
        rows = self._rows(X)
        return rows.map(self._noise_test())

    @property
    def feature_importances_(self) -> Array:
        """Each column's share in the separation, whatever its units. The shares sum to 1.

        A column that is constant, or an exact function of earlier ones, has none. With one
        cluster, no column has any.
        """
        check_is_fitted(self)
        importances = np.zeros(self.n_features_in_)
        importances[self._columns.kept] = column_shares(self._mixture, self._owners())
        return importances

    def _coordinates(self) -> Callable[[Block], Array]:
        """Return what maps a block's rows into the subspace."""
        return partial(_coordinates, self._mixture, self._projection)

    def _owners(self) -> Array:
        """Return the cluster or the class of each component."""
        raise NotImplementedError

    def _noise_test(self) -> Callable[[Block], Array]:
        """Return what gives a block's rows their probabilities of being noise."""
        raise NotImplementedError

    def _family(self) -> Family:
        size = self.n_directions
        if size not in (None, "auto"):
            size = int(size)
            if size > self.n_features_in_:
                raise ValueError(
                    f"n_directions={size} is more than the {self.n_features_in_} feature(s) of X. "
                    "Lower it or set it to 'auto'."
                )
        return Family(size, self.covariance_type, bool(self.noise))

    def _store(self, fit: Fit, columns: Columns, order: Array) -> None:
        """Keep the fit, with its clusters in this order, and describe it in the user's units."""
        structure, q, d = fit.structure, fit.mixture.n_clusters, fit.mixture.n_features
        n_noise = fit.mixture.n_noise
        mixture = fit.mixture
        if (order != np.arange(q)).any():  # a copy is dear on a wide table
            mixture = mixture.select(np.r_[order, q : q + n_noise], n_noise)
        if self.n_directions == "auto":
            self.n_directions_ = subspace_size(structure, q, d)
        else:
            self.n_directions_ = min(int(self.n_directions or d), d)
        center, directions = separating_directions(mixture, self.n_directions_)
        if structure.relevant is not None:
            directions *= structure.relevant
        self._columns, self._mixture = columns.exact, mixture
        self._projection = np.column_stack([-directions @ center, directions])
        self.center_ = columns.user_points(center)
        self.components_ = columns.user_directions(directions)
        self.weights_ = mixture.weights[:q] / mixture.weights[:q].sum()
        self.means_ = columns.user_points(mixture.means[:q])
        self.covariances_ = columns.user_covariances(mixture.covariances[:q])
        self.covariance_type_ = structure.covariance_type
        self.dof_ = (
            np.inf if mixture.dof is None or not structure.student else float(mixture.dof[0])
        )
        self.noise_weight_ = float(mixture.weights[q:].sum())

    @property
    def _n_features_out(self) -> int:
        return self.n_directions_


def breaks_a_relation(rarity: Rarity, columns: Columns, block: Block) -> Array:
    """Mark the rows that are noise for breaking a constant or an exact relation."""
    if not len(columns.redundant):
        return np.zeros(len(block.X), bool)
    return rarity.log_breach(columns, block) < np.log(RARE_BREACH)


def _coordinates(mixture: Mixture, projection: Array, block: Block) -> Array:
    if block.holes is None:
        return (projection @ block.affine).T
    return projection[:, 0] + (projection[:, 1:] @ mixture.expected(block)).T
