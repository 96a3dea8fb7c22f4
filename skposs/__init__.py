"""Possibilistic and robust Gaussian mixtures for scikit-learn."""

from skposs import datasets, distributions, metrics, plot
from skposs._pipeline import predict_possibility, predict_set
from skposs._possibilistic import PossibilisticGaussian, PossibilisticGMM
from skposs._projected import RobustProjectedGMM, RobustProjectedGMMClassifier

__all__ = [
    "PossibilisticGMM",
    "PossibilisticGaussian",
    "RobustProjectedGMM",
    "RobustProjectedGMMClassifier",
    "datasets",
    "distributions",
    "metrics",
    "plot",
    "predict_possibility",
    "predict_set",
]
__version__ = "0.1.0"

# A pickle names a class by its module, and only the public path is sure to last.
for _estimator in (
    PossibilisticGaussian,
    PossibilisticGMM,
    RobustProjectedGMM,
    RobustProjectedGMMClassifier,
):
    _estimator.__module__ = __name__
