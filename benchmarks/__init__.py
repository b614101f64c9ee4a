"""Speed and memory, each figure beside its rivals in one run. Run `make bench`."""
