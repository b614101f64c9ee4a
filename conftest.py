"""Shared by the tests and the docstring examples."""

import os

os.environ["MPLBACKEND"] = "agg"
