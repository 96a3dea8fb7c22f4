"""Measures for alarms, sets, intervals and clusters, and scorers that work on pipelines."""

from skposs.metrics._measures import (
    bayes_disagreement,
    coverage,
    false_alarm_rate,
    interval_coverage,
    interval_score,
    posterior_error,
    set_coverage,
    set_size,
)
from skposs.metrics._scorers import (
    Scorer,
    coverage_scorer,
    false_alarm_scorer,
    interval_coverage_scorer,
    interval_score_scorer,
    set_size_scorer,
)

# A search that release 0.1.0 saved looks for these here.
from skposs.metrics._scorers import _score_coverage, _score_false_alarms, _score_set_size  # noqa: F401  # isort: skip

__all__ = [
    "Scorer",
    "bayes_disagreement",
    "coverage",
    "coverage_scorer",
    "false_alarm_rate",
    "false_alarm_scorer",
    "interval_coverage",
    "interval_coverage_scorer",
    "interval_score",
    "interval_score_scorer",
    "posterior_error",
    "set_coverage",
    "set_size",
    "set_size_scorer",
]
