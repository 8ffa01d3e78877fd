"""The sensitivity study: accuracy under test noise and corrupted training data."""
