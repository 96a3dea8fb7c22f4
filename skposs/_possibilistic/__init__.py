"""The estimators that say how possible a row is."""

from skposs._possibilistic.gaussian import PossibilisticGaussian
from skposs._possibilistic.mixture import PossibilisticGMM
from skposs._possibilistic.regressor import PossibilisticRegressor

__all__ = ["PossibilisticGMM", "PossibilisticGaussian", "PossibilisticRegressor"]
