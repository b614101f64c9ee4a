"""What a process has asked of the stand-in driver."""

import json
import os
from pathlib import Path


class Log:
    """From the time that it is made."""

    def __init__(self, process):
        self.path = Path(os.environ["STAND_IN_LOGS"], str(process))
        self.path.touch()
        self.start = self.path.stat().st_size

    def calls(self, name, **fields):
        """`name` is "load", "launch", "copy", "wait" or "refusal"."""
        calls = map(json.loads, self.path.read_bytes()[self.start :].splitlines())
        return [call for call in calls if call.items() >= {"call": name, **fields}.items()]

    def launches(self):
        """Of jaxq's kernel."""
        return self.calls("launch", kernel="advance_runs")
