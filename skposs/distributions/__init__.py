"""Possibility distributions of one variable.

A possibility distribution gives each value a degree in [0, 1]. It *encodes* a probability
distribution if ``necessity <= probability <= possibility`` for every event.

The functions here work from known parameters and follow Ghasemi Hamed, Serrurier and Durand,
"Building possibility distribution based on confidence intervals of parameters of Gaussian
mixtures" (SUM 2011). A fitted estimator's ``marginal`` returns the same kind of object.
"""

from skposs.distributions._base import Distribution
from skposs.distributions._level_sets import CalibratedMixture, MixtureTransform
from skposs.distributions._paper import (
    GaussianBox,
    Trapezoid,
    gaussian_box,
    mixture_transform,
    mixture_trapezoid,
)
from skposs.distributions._tabulated import Tabulated

__all__ = [
    "CalibratedMixture",
    "Distribution",
    "GaussianBox",
    "MixtureTransform",
    "Tabulated",
    "Trapezoid",
    "gaussian_box",
    "mixture_transform",
    "mixture_trapezoid",
]
