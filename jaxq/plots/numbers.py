"""The numbers behind the plots, as tidy tables."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from .. import theory
from ..extrapolation import extrapolate
from ..problems.behaviour import reachable_pairs
from ..problems.solve import solve
from ..results.result import Result
from ..rules.rule import TABLE
from ..running.again import study_of
from ..studies.arguments import as_estimate

__all__ = ["average_histogram", "bias_curve", "error_curves", "normal_distance", "partial_sum_paths", "sum_density"]

BAND = (0.1, 0.9)


def normal_distance(samples: ArrayLike, mean: float | None = None, sd: float | None = None) -> float:
    """The Wasserstein distance W₁ from a normal law, fitted by default, in units of its standard deviation.

    >>> round(normal_distance([0.0] * 1000, mean=0, sd=1), 2)
    0.8
    """
    values = np.sort(np.ravel(samples))
    standard = (values - (values.mean() if mean is None else mean)) / ((values.std() or np.nan) if sd is None else sd)
    return float(np.abs(standard - special.ndtri((np.arange(len(values)) + 0.5) / len(values))).mean())


def target_of(result: Result, target: Any = None) -> xr.DataArray:
    """What errors are measured from: q*, θ*, or what the user gave."""
    study = study_of(result, "A plot")
    if study.reduce:
        raise ValueError("This plot needs each run, and a reduced result keeps none. Run again with reduce=False.")
    if target is not None:
        return xr.DataArray(as_estimate(target, "target", study.source, study.rule), study.coords)
    if result.mdp is not None and study.rule.features is not None:
        return theory.linear_fixed_point(result.mdp, study.rule.features, study.behaviour)
    if result.mdp is None or study.rule.dims != TABLE:
        raise ValueError(
            "The truth is unknown for this result. Pass target=, such as jaxq.estimate(log, gamma).estimate."
        )
    return solve(result.mdp).q


def l1(errors: xr.DataArray) -> xr.DataArray:
    return abs(errors).sum([dim for dim in (*TABLE, "feature") if dim in errors.dims], min_count=1)


def estimators(result: Result, of: str) -> list[tuple[str, float, xr.DataArray]]:
    """(name, constant stepsize or NaN, values) for each tail average and each extrapolation."""
    stepsizes, averages = result._study.stepsizes, getattr(result, of)
    alphas = dict(zip(stepsizes.labels, stepsizes.constants, strict=True))
    names = {label: label if isinstance(label, str) else f"α = {label:g}" for label in alphas}
    found = [
        (f"TA, {names[label]}", alphas[label], averages.isel(stepsize=i, drop=True)) for i, label in enumerate(alphas)
    ]
    if np.isfinite(constants := np.unique(stepsizes.constants)).sum() > 1:
        combined = extrapolate(result, of=of)
        for i in range(combined.sizes["stepsize"]):
            name = f"RR, α = {constants[i]:g} and {constants[i + 1]:g}"
            found.append((name, constants[i], combined.isel(stepsize=i, drop=True)))
    return found


def error_curves(result: Result, target: Any = None) -> pd.DataFrame:
    """The ℓ1 error of each estimator at each chosen step: its mean over runs, and its 10% and 90% quantiles."""
    truth, frames = target_of(result, target), []
    for name, alpha, values in estimators(result, "tail_average_at"):
        errors = l1(values - truth).to_pandas()
        low, high = (errors.quantile(share) for share in BAND)
        columns = {"curve": name, "alpha": alpha, "mean": errors.mean(), "low": low, "high": high}
        frames.append(pd.DataFrame(columns).reset_index())
    return pd.concat(frames, ignore_index=True)


def bias_curve(result: Result, target: Any = None) -> pd.DataFrame:
    """At each constant stepsize, the ℓ1 norm of the mean tail average's error, of αB and of `theory.predict_bias`."""
    study, errors = result._study, result.tail_average - target_of(result, target)
    alphas = study.stepsizes.constants
    frame = pd.DataFrame({"alpha": alphas, "simulated": l1(errors.mean("run")).values}).dropna().sort_values("alpha")
    if frame.empty:
        raise ValueError("The bias is drawn against constant stepsizes. Run some, such as [0.05, 0.1, 0.2].")
    if result.mdp is not None and study.rule.name == "Q-learning":
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", theory.TheoryWarning)  # the plot is there to show where theory fails
            frame["linear"] = frame.alpha * l1(theory.bias_coefficient(result.mdp, study.behaviour)).item()
            frame["predicted"] = [l1(theory.predict_bias(result.mdp, a, study.behaviour)).item() for a in frame.alpha]
    return frame


def sum_density(result: Result) -> pd.DataFrame:
    """n^(−1/2)·Σφ(q_k) for each run and stepsize."""
    frame = (result.test_sum / np.sqrt(result.steps)).to_pandas().melt()
    labels = result._study.stepsizes
    return frame.assign(
        alpha=frame.stepsize.map(dict(zip(labels.labels, labels.constants, strict=True))),
        curve=[label if isinstance(label, str) else f"α = {label:g}" for label in frame.stepsize],
    ).drop(columns="stepsize")


def chosen_entry(result: Result, values: xr.DataArray, where: dict[str, Any]) -> tuple[xr.DataArray, float]:
    """One stepsize and pair, the first by default, and that pair's standard deviation in Liu's limit."""
    mdp, study = result.mdp, result._study
    if mdp is None or study.rule.dims != TABLE:
        raise ValueError("This plot compares a table with the exact limit, so it needs a simulation of an MDP.")
    state, action = np.argwhere(reachable_pairs(mdp, np.ones(len(mdp.pair), bool)))[0]
    where = {"stepsize": study.stepsizes.labels[0], "state": mdp.states[state], "action": mdp.actions[action]} | where
    pair = mdp.states.get_loc(where["state"]) * mdp.n_actions + mdp.actions.get_loc(where["action"])
    return values.sel(where), float(np.sqrt(theory.limit_covariance(mdp, study.behaviour).values[pair, pair]))


def average_histogram(result: Result, **where: Any) -> pd.DataFrame:
    """√K times each run's error in one entry, averaged over the K iterates after the burn-in, and its limit `sd`."""
    errors, sd = chosen_entry(result, result.tail_average - target_of(result), where)
    return pd.DataFrame({"value": errors.values * np.sqrt(result.steps - result.burn_in), "sd": sd})


def partial_sum_paths(result: Result, runs: int = 20, **where: Any) -> pd.DataFrame:
    """K^(−1/2)·Σ(q_k − q*) in one entry, against the share `time` of the K steps, and its limit `sd` at time 1."""
    sums = result.partial_sum_at[:runs]
    paths, sd = chosen_entry(result, (sums - sums.step * target_of(result)) / np.sqrt(result.steps), where)
    frame = paths.to_series().rename("value").reset_index()
    return frame.assign(time=frame.pop("step") / result.steps, sd=sd)
