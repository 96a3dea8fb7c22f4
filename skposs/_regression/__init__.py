"""The parts of the regressor: a centre, a local spread, and the distribution of y given a row."""
