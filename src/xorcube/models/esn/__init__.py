"""Echo state networks: what they share, a target for each step, and a label for each sequence."""
