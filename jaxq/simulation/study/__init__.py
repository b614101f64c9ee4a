"""What was asked for: the checked arguments of a call, as a tree of parts. Start with `study.py`."""
