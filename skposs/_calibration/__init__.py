"""From a score of strangeness to a possibility that keeps its promise."""
