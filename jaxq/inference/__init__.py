"""Statistics of results and logs: extrapolation, intervals, comparisons and decisions."""
