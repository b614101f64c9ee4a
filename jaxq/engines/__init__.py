"""The two engines, which advance a wave of runs by some steps."""
