"""The empirical MDP of a log or a run, the noise in its values, and the rules for when an interval is reliable."""
