"""The built-in update rules. `jaxq.Rule` makes one of your own."""

from .features import linear
from .tabular import double_q, q_learning, synchronous, td0

__all__ = ["double_q", "linear", "q_learning", "synchronous", "td0"]
