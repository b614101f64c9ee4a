"""`confidence_interval`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..logs.log import Log
from ..results.result import Result, counts_by_run
from ..rules.tabular import Q_LEARNING
from ..running.again import study_of
from ..studies.memory import require_memory
from ..studies.study import Study
from . import bootstrap, plug_in
from .batches import BATCHES, Iterates, batch_means, centre_and_half_width
from .plug_in import Margins
from .quantities import DIMS
from .reasons import Reason, first_reason
from .sample import Sample
from .tables import Fit, Intervals, Method, checked_level, labelled

EMPIRICAL = "the solution of the empirical MDP"
ESTIMATORS = {
    "plug_in": EMPIRICAL,
    "bootstrap": EMPIRICAL,
    "batch_means": "the tail average",
    "batch_means_rr": "the extrapolated tail average",
    "random_scaling": "the tail average",
}
BYTES_PER_INTERVAL = 100


def confidence_interval(
    result: Result, level: float = 0.95, *, method: str | None = None, of: str = "q", simultaneous: bool = False
) -> Intervals:
    """Intervals for q* from each run alone, along (run, stepsize, state, action).

    Only the transitions that a run saw are used. They are walked again, so nothing needs recording beforehand.

    Args:
        result: From `simulate` or `replay`.
        level: The chance that an interval covers.
        method: "plug_in" (the default), "bootstrap", "batch_means", "batch_means_rr" or "random_scaling". The first
            two are centred on the solution of the run's empirical MDP, so they are the same at every stepsize. Rules
            other than tabular Q-learning have only the last three, which cover the rule's own long-run mean.
        of: "q", "v", or "difference" for q*(state, action) − q*(state, other_action).
        simultaneous: Whether all the intervals of one run and stepsize are to cover together.

    >>> import jaxq
    >>> result = jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=10**6)
    >>> jaxq.confidence_interval(result)
    95% intervals by plug_in, centred on the solution of the empirical MDP, along (run, stepsize, state, action)
      6 reliable
    >>> jaxq.confidence_interval(result, method="batch_means").reason.values.flat[0]
    'bias is large beside the width'
    """
    study, level = study_of(result, "confidence_interval"), checked_level(level)
    tabular = study.rule is Q_LEARNING
    method = method or ("plug_in" if tabular else "batch_means")
    if method not in ESTIMATORS:
        raise ValueError(f"method is {method!r}. Give one of {', '.join(ESTIMATORS)}.")
    if of not in DIMS:
        raise ValueError(f"of is {of!r}. Give one of {', '.join(DIMS)}.")
    if study.reduce:
        raise ValueError("Intervals are for each run, and a reduced result keeps none. Run again with reduce=False.")
    if not tabular and (method not in BATCHES or of != "q"):
        raise ValueError(f"For {study.rule.name}, use one of {', '.join(BATCHES)}, and leave of= out.")
    labels = {"state": study.source.states, "action": study.source.actions, "other_action": study.source.actions}
    coords: dict[str, Any] = {"run": result.data.run.values, "stepsize": study.stepsizes.labels}
    coords |= {dim: labels[dim] for dim in DIMS[of]} if tabular else study.coords
    count = np.prod([float(len(values)) for values in coords.values()])
    require_memory(BYTES_PER_INTERVAL * count, f"Making {count:,.0f} intervals", "Use jaxq.rerun with fewer runs.")
    if tabular:
        runs = [
            fit.margins(chosen, of, level, simultaneous, (len(study.stepsizes),))
            for fit, chosen in fits(result, method)
        ]
        margins = Margins(*map(np.stack, zip(*runs, strict=True)))
    else:
        margins = unchecked(result, method, 1 - (1 - level) / (study.learned.sum() if simultaneous else 1))
    return Intervals(**labelled(margins, coords), level=level, method=method, estimator=ESTIMATORS[method])


def samples(study: Study, first: int) -> Iterator[Sample]:
    """What each run saw from step `first` on."""
    source = study.source
    if isinstance(source, Log):
        yield Sample.of_log(source, study.gamma, slice(first, study.steps))
    else:
        for counts, before in zip(counts_by_run(study, study.steps), counts_by_run(study, first), strict=True):
            yield Sample.of_counts(source, counts - before)


def fits(result: Result, method: str) -> Iterator[tuple[Fit, Method]]:
    study = result._study
    if method == "plug_in":
        return ((Fit.of(sample), plug_in.plug_in) for sample in samples(study, 0))
    if method == "bootstrap":
        return ((Fit.of(sample.merged(), bootstrap.MAX_ENTRIES), bootstrap.bootstrap) for sample in samples(study, 0))
    means, lengths = batch_means(result, method)
    runs = zip(samples(study, study.burn_in), means, strict=True)
    return ((Fit.of(sample), Iterates(own, lengths, method, result).margins) for sample, own in runs)


def unchecked(result: Result, method: str, level: float) -> Margins:
    study = result._study
    centre, half = centre_and_half_width(*batch_means(result, method), method, level)
    centre, half = (values.reshape(*values.shape[:2], *study.shape) for values in (centre, half))
    lost = Reason.NO_PARTNER if method == "batch_means_rr" else Reason.DIVERGED
    reasons: dict[Reason, Any] = {Reason.NEVER_SEEN: ~study.learned, lost: np.isnan(centre), Reason.UNCHECKED: True}
    return Margins(centre, half, half, first_reason(reasons))
