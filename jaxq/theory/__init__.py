"""What the papers' theorems say about one problem and behaviour policy, computed without simulating."""

from .advice import Advice, advise_stepsize
from .conditions import Assumptions, action_gaps, assumptions, mixing_time, stationary_distribution
from .diagnostics import TheoryWarning
from .features import linear_fixed_point
from .limits import (
    bias_coefficient,
    drift_matrix,
    limit_covariance,
    noise_covariance,
    poisson_solution,
    stationary_covariance,
)
from .prediction import predict_bias

__all__ = [
    "Advice",
    "Assumptions",
    "TheoryWarning",
    "action_gaps",
    "advise_stepsize",
    "assumptions",
    "bias_coefficient",
    "drift_matrix",
    "limit_covariance",
    "linear_fixed_point",
    "mixing_time",
    "noise_covariance",
    "poisson_solution",
    "predict_bias",
    "stationary_covariance",
    "stationary_distribution",
]
