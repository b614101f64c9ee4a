"""The built-in recorders. `NAMED` holds those that `record=` can ask for, in the order in which results show them."""

from ..core.recorder import Recorder
from .averages import PartialSum, TailAverage, TailSum
from .last import Last
from .visit_counts import VisitCounts

NAMED: dict[str, type[Recorder]] = {
    recorder.name: recorder for recorder in (Last, TailAverage, PartialSum, TailSum, VisitCounts)
}
