"""State-space statistics of a trajectory: visit counts, relaxation and principal components."""
