"""From a study to its result, through an engine. Start with `execute.py`."""
