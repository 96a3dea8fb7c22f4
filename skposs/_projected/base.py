"""What the clusterer and the classifier share: the fitted mixture, its subspace and its noise."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from skposs._base import COUNT_OR_AUTO, MixtureEstimator, StrOptions
from skposs._data.block import Block
from skposs._data.columns import Columns
from skposs._mixture.em import Fit
from skposs._mixture.model import Mixture
from skposs._mixture.projection import separating_directions
from skposs._search.family import COVARIANCE_TYPES, Family, subspace_size
from skposs._typing import Array, Table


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
            Equal to ``(X - center_) @ components_.T``.
        """
        rows = self._rows(X)
        return rows.map(partial(_coordinates, self._projection))

    def predict_noise_proba(self, X: Table) -> Table:
        """Return the probability that each row is an outlier.

        It is 1 for a row that breaks an exact relation of the training rows, such as a constant
        or a summed column, and always 0 with ``noise=False``.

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
        return rows.map(partial(_noise_proba, self._mixture, self._columns))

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
        mixture = fit.mixture.select(np.r_[order, q : q + n_noise], n_noise)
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


def noise_share(responsibilities: Array, mixture: Mixture, columns: Columns, block: Block) -> Array:
    """Return each row's probability of being noise, given its responsibilities (k, m)."""
    share = responsibilities[mixture.n_clusters :].sum(axis=0).clip(0, 1)
    if mixture.n_noise and len(columns.redundant):
        share[columns.breaches(block.X).any(axis=0)] = 1
    return share


def _noise_proba(mixture: Mixture, columns: Columns, block: Block) -> Array:
    return noise_share(mixture.posterior(block)[0], mixture, columns, block)


def _coordinates(projection: Array, block: Block) -> Array:
    return (projection @ block.affine).T
