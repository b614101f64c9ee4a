"""What is kept of the runs as they go, in memory that does not grow with the steps."""
