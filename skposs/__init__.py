"""Possibilistic and robust Gaussian mixtures for scikit-learn."""

from skposs import datasets, distributions, metrics, plot
from skposs._pipeline import explain, predict_interval, predict_possibility, predict_set
from skposs._possibilistic import PossibilisticGaussian, PossibilisticGMM, PossibilisticRegressor
from skposs._projected import RobustProjectedGMM, RobustProjectedGMMClassifier

__all__ = [
    "PossibilisticGMM",
    "PossibilisticGaussian",
    "PossibilisticRegressor",
    "RobustProjectedGMM",
    "RobustProjectedGMMClassifier",
    "datasets",
    "distributions",
    "explain",
    "metrics",
    "plot",
    "predict_interval",
    "predict_possibility",
    "predict_set",
]
__version__ = "0.1.0"
