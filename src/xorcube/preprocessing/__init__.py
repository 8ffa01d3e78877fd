"""From validated input to fields on the hypercube, and from samples to validation splits."""
