"""The value of a given policy, and the choice of a better one: `evaluate` and `recommend`."""
