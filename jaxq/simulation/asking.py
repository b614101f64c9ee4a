"""`limit`."""

import xarray as xr

from .limit import limit_of
from .restoring import restored
from .result import Result, study_of


def limit(result: Result, **functions: object) -> xr.DataArray:
    """What the result's rule converges to as its stepsize falls, in this study. Errors and plots measure from it.

    It allows for the study's behaviour, time limit, sampling, stepsizes by visits and q0. It lies along the swept
    parameters and the estimate's dimensions, after "run" and "stepsize" if it depends on those. Where it is not known,
    a ValueError gives the reason. Once found, it stays with the result, and `save` stores it.

    Args:
        result: From `simulate`.
        functions: Your own code again, as for `extend`, for a result that was saved before its limit was found.

    >>> import jaxq
    >>> mdp = jaxq.MDP.from_arrays([[[1], [1]]], [[1, 3]], gamma=0.9)
    >>> jaxq.limit(jaxq.simulate(mdp, 0.1, 10)).values.round(6)
    array([[28., 30.]])
    """
    study = study_of(result, "limit")
    if "limit" not in study.found:
        study.found["limit"] = limit_of(restored(study, functions) if functions else study)
    return study.found["limit"].copy()
