"""Running a study: waves of runs, chunks of time, progress, interruption and checkpoints."""
