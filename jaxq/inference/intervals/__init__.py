"""Confidence intervals for the optimal values: `confidence_interval` and `estimate`."""
