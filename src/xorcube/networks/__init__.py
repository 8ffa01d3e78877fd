"""The CNN and LCN estimators, and their training loop."""
