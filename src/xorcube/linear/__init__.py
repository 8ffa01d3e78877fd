"""Closed-form readouts: ridge regression and the radial basis function network."""
