"""Plain data in NumPy: addressing, architectures, weights, scalers and sequences."""
