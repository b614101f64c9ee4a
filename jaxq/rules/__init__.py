"""The built-in update rules. `jaxq.Rule` makes one of your own."""

from .double_estimator import double_q
from .linear_features import linear
from .linear_prediction import linear_td, tdc
from .matrix_gain import zap_q
from .momentum import speedy_q
from .on_policy import sarsa
from .recentring import variance_reduced_q
from .smooth_maxima import expected_sarsa, soft_q
from .sweeping import synchronous
from .temporal_difference import td0, td_lambda
from .watkins import q_learning

__all__ = [
    "double_q",
    "expected_sarsa",
    "linear",
    "linear_td",
    "q_learning",
    "sarsa",
    "soft_q",
    "speedy_q",
    "synchronous",
    "td0",
    "td_lambda",
    "tdc",
    "variance_reduced_q",
    "zap_q",
]
