"""The two estimators that work in the discriminant subspace."""

from skposs._projected.classifier import RobustProjectedGMMClassifier
from skposs._projected.cluster import RobustProjectedGMM

__all__ = ["RobustProjectedGMM", "RobustProjectedGMMClassifier"]
