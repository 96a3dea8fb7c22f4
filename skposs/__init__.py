"""Possibilistic and robust Gaussian mixtures for scikit-learn."""

from skposs import distributions
from skposs._possibilistic import PossibilisticGaussian, PossibilisticGMM

__all__ = ["PossibilisticGMM", "PossibilisticGaussian", "distributions"]
__version__ = "0.1.0"
