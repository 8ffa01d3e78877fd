"""What the scikit-learn estimators share: input validation, fitted state and composition."""
