"""The papers' figures, and a test of each of their claims. Run `python -m experiments --help`."""

from .cli import main

__all__ = ["main"]
