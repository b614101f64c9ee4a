"""What theory says of a study, to draw beside what was simulated. Where it says nothing, a warning tells why."""

import warnings
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import xarray as xr

from .. import theory
from ..simulation.applicability import theory_arguments
from ..simulation.study import Study


def limit_sd(study: Study, variant: Mapping[str, float], entry: int) -> float:
    """The standard deviation of one entry in the normal limit of √K times an average's error, or NaN."""
    try:
        variance = theory.limit_covariance(**theory_arguments(study, variant)).values[entry, entry]
    except ValueError as reason:
        warnings.warn(f"No limit law is known for {study.rule.name} here. {reason}", theory.TheoryWarning, stacklevel=2)
        return np.nan
    return float(np.sqrt(variance.clip(0)))  # rounding can take a variance of 0 below it


def predicted_biases(
    study: Study, variants: Iterable[Mapping[str, float]], alphas: Sequence[float]
) -> list[dict[str, xr.DataArray]]:
    """For each variant, αB as "linear" and `theory.predict_bias` as "predicted", as far as the rule has them."""
    limit, found, reasons = study.rule.traits.limit, [], []
    for variant in variants:
        biases = {}
        try:
            given = theory_arguments(study, variant)
            with warnings.catch_warnings(action="ignore", category=theory.TheoryWarning):  # the plot shows its faults
                biases["linear"] = xr.DataArray(alphas, dims="alpha") * theory.bias_coefficient(**given)
                if limit and limit.predicted_bias:
                    predicted = [limit.predicted_bias(given["mdp"], study.behaviour, alpha) for alpha in alphas]
                    biases["predicted"] = xr.concat(predicted, "alpha")
        except ValueError as reason:
            reasons.append(str(reason))
        found.append(biases)
    for cause in dict.fromkeys(reasons):
        warnings.warn(f"No bias is predicted for {study.rule.name} here. {cause}", theory.TheoryWarning, stacklevel=2)
    return found
