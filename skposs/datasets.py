"""The simulated data of the two papers."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.utils import check_random_state, check_scalar

from skposs._typing import Array

__all__ = ["make_contaminated_mixture", "make_two_gaussians"]


def make_two_gaussians(
    n_samples: int = 200, *, return_posterior: bool = False, random_state: Any = None
) -> tuple[Array, ...]:
    """Draw from 0.7 N(-2, 0.8²) + 0.3 N(4, 1.5²), the example of Ghasemi Hamed et al.

    Parameters
    ----------
    n_samples : int, default=200
        The number of rows.
    return_posterior : bool, default=False
        Whether to return the true posteriors too.
    random_state : int, RandomState or None, default=None
        The seed.

    Returns
    -------
    X : ndarray of shape (n_samples, 1)
        The rows.
    y : ndarray of shape (n_samples,)
        Each row's component.
    posterior : ndarray of shape (n_samples, 2)
        P(component | row), if asked for.

    Examples
    --------
    >>> from skposs.datasets import make_two_gaussians
    >>> X, y = make_two_gaussians(50, random_state=0)
    >>> X.shape
    (50, 1)
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    rng = check_random_state(random_state)
    weights, means, stds = np.array([[0.7, 0.3], [-2.0, 4.0], [0.8, 1.5]])
    y = rng.choice(2, n_samples, p=weights)
    X = rng.normal(means[y], stds[y])[:, None]
    if not return_posterior:
        return X, y
    return X, y, softmax(np.log(weights / stds) - np.square((X - means) / stds) / 2, axis=1)


def make_contaminated_mixture(
    n_samples: int = 300,
    n_features: int = 5,
    *,
    noise: str = "wide",
    noise_level: float = 0.1,
    bend: float = 0.0,
    hide: bool = False,
    return_posterior: bool = False,
    random_state: Any = None,
) -> tuple[Array, ...]:
    """Draw from Jakimauskas's three clusters, with either of his two kinds of outlier.

    The clusters have equal weights, unit covariances, and means (-5, -a), (0, 2a) and (5, a) in
    the first two columns. The mixture is standardised to zero mean and unit covariance before the
    outliers are added, so the first two columns span the discriminant subspace.

    Parameters
    ----------
    n_samples : int, default=300
        The number of rows, outliers included.
    n_features : int, default=5
        The number of columns, at least 2.
    noise : {"wide", "twin"}, default="wide"
        Example 1, a central Gaussian with 100 times the variance; or example 2, two unit
        Gaussians at -3 and 3 in the second column.
    noise_level : float in [0, 1], default=0.1
        The chance that a row is an outlier.
    bend : float, default=0.0
        The paper's a. At 0 the means lie on a line.
    hide : bool, default=False
        Whether to rotate the rows at random, so that no column shows the clusters by itself.
    return_posterior : bool, default=False
        Whether to return the true posteriors too.
    random_state : int, RandomState or None, default=None
        The seed.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The rows.
    y : ndarray of shape (n_samples,)
        Each row's cluster, or -1 for an outlier.
    posterior : ndarray of shape (n_samples, 3)
        P(cluster | row, and it is no outlier), if asked for.

    Examples
    --------
    >>> from skposs.datasets import make_contaminated_mixture
    >>> X, y, posterior = make_contaminated_mixture(return_posterior=True, random_state=0)
    >>> X.shape, posterior.shape
    ((300, 5), (300, 3))
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(n_features, "n_features", Integral, min_val=2)
    check_scalar(noise_level, "noise_level", Real, min_val=0, max_val=1)
    if noise not in ("wide", "twin"):
        raise ValueError(f"noise must be 'wide' or 'twin', got {noise!r}.")
    rng = check_random_state(random_state)
    means = np.pad([[-5.0, -bend], [0.0, 2 * bend], [5.0, bend]], [(0, 0), (0, n_features - 2)])
    means -= means.mean(axis=0)
    # The mixture's covariance is root @ root.T; a triangular root keeps later columns untouched.
    root = np.linalg.cholesky(np.eye(n_features) + np.cov(means.T, bias=True))

    y = rng.randint(3, size=n_samples)
    X = np.linalg.solve(root, (means[y] + rng.standard_normal((n_samples, n_features))).T).T
    y[rng.random_sample(n_samples) < noise_level] = -1
    outliers = rng.standard_normal((np.count_nonzero(y < 0), n_features))
    if noise == "wide":
        outliers *= 10
    else:
        outliers[:, 1] += rng.choice([-3, 3], len(outliers))
    X[y < 0] = outliers

    posterior = softmax(X @ root.T @ means.T - np.square(means).sum(axis=1) / 2, axis=1)
    if hide:
        X = X @ np.linalg.qr(rng.standard_normal((n_features, n_features)))[0]
    return (X, y, posterior) if return_posterior else (X, y)
