"""Scores of results, and paired comparisons of them: `compare`."""
