"""A fitted model as a list of inference operations, which other frameworks lower."""
