"""Pictures of fitted models. Each function takes `ax` and returns it. Needs the ``plot`` extra.

Names and labels are shown as they are written, never as mathtext.
"""

from skposs.plot._band import band
from skposs.plot._contours import contours
from skposs.plot._possibility import alarm_rates, possibility
from skposs.plot._projected import selection, subspace

__all__ = ["alarm_rates", "band", "contours", "possibility", "selection", "subspace"]
