"""Confidence intervals from one trajectory or one log."""
