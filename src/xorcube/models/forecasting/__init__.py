"""The forecaster: the form of a series, back-tests, the choice of settings, and intervals."""
