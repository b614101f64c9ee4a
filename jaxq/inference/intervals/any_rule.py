"""Intervals from the iterates of any rule, judged by the rule's theory."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from ...core.indexing import add_at
from ...core.rule import Rule, update_for
from ...core.transition import Transition, with_only
from ...core.writes import Write, update_with_writes
from ...problems import checks
from ...simulation.applicability import theory_arguments, variants
from ...simulation.continuing import rerun
from ...simulation.result import Result, study_of
from ...theory.any_rule import RuleLinearisation
from ...theory.choosing import chain_for
from ...theory.equilibrium import TRIAL_STEPSIZE
from ..empirical.mdp import ROUNDING, Floats
from ..empirical.reliability import Codes, Reason, first_reason
from .iterates import batch_means, centre_and_half_width, iterate_reasons, relaxations
from .plug_in import Margins


def rule_margins(result: Result, method: str, level: float) -> Margins:
    """The bounds come from the iterates alone. Only the judgement of them uses the MDP."""
    study = study_of(result, method)
    checks.squarable(study.problem.reward)
    centre, half = centre_and_half_width(*batch_means(result, method), method, level)
    by_variant = centre.reshape(*centre.shape[:2], len(study.variants), -1)
    doubts = [judged(result, variant, by_variant[:, :, i]) for i, variant in enumerate(variants(study))]
    shape = *centre.shape[:-1], *study.shape
    centre, half = centre.reshape(shape), half.reshape(shape)
    lost = Reason.NO_PARTNER if method == "batch_means_rr" else Reason.DIVERGED
    reasons: dict[Reason, Any] = {Reason.NEVER_SEEN: ~study.learned, lost: np.isnan(centre)}
    return Margins(centre, half, half, first_reason(reasons, np.stack(doubts, axis=2).reshape(shape)))


def judged(result: Result, variant: Mapping[str, float], centre: Floats) -> Codes:
    """Why each interval may miss the rule's fixed point. `centre` is (run, stepsize, entry)."""
    study = study_of(result, "confidence_interval")
    codes = np.full(centre.shape, Reason.UNCHECKED, np.int8)
    try:
        given = theory_arguments(study, variant)
        chain = chain_for(given["mdp"], study.behaviour, study.rule)
        linear = RuleLinearisation(chain, study.rule, given["params"], study.q0)
        variance = linear.limit_covariance().diagonal()
    except ValueError:  # jaxq.theory.limit_covariance tells the user why
        return codes
    used, fixed, window = linear.estimate.used, linear.fixed_point, study.steps - study.burn_in
    error = np.sqrt(np.maximum(variance, 0) / window)
    # To first order the average is the fixed point plus A⁻¹ times the mean noise. The rest is bias or transient.
    unbiased = fixed + linear.response(summed_noise(result, linear, given["params"]) / window)
    distance = np.abs(study.q0_of(study.runs).reshape(len(centre), -1)[:, used] - fixed).max(1)
    faded = relaxations(study, slowest=linear.eigenvalues.real.min(), busiest=chain.mu.max())
    reasons = iterate_reasons(centre[..., used] - unbiased[:, None], error, distance[:, None], faded)
    reasons[Reason.CONSTANT] = np.sqrt(np.abs(variance)) <= ROUNDING * np.abs(fixed).max()
    reasons[Reason.NEAR_TIE] = linear.why_kinked is not None
    codes[..., used] = first_reason(reasons)
    return codes


def summed_noise(result: Result, linear: RuleLinearisation, params: Mapping[str, float]) -> Floats:
    """The sum of F at the fixed point over each run's own transitions after the burn-in, as (run, entry of the state).

    The study is run again with a rule that learns nothing, and adds up what the real one would change.
    """
    study = study_of(result, "confidence_interval")
    rule, update, fixed = study.rule, update_for(study.rule, batch=False), linear.learner

    def init(q0: Array) -> tuple[Array, list[Array]]:
        return jnp.zeros_like(q0), [jnp.zeros(np.shape(leaf)) for leaf in jax.tree.leaves(fixed)]

    def add(total: Array, write: Write) -> Array:
        return add_at(total, write.place, write.change) if write.place else total + write.change

    def add_changes(state: tuple[Array, list[Array]], t: Transition, alpha: Array) -> tuple[Array, list[Array]]:
        values = map(np.float64, params.values())
        writes = update_with_writes(update, fixed, with_only(t, study.extras), alpha, *values)[1]
        return state[0], [reduce(add, own, total) for total, own in zip(state[1], writes, strict=True)]

    sums = rerun(
        result,
        rule=Rule(init, add_changes, dims=rule.dims, features=rule.features, name=f"the noise of {rule.name}"),
        stepsizes=TRIAL_STEPSIZE,
        record={"noise": (("entry",), lambda state: ravel_pytree(state[1])[0])},
        at=[study.burn_in, study.steps],
        test_function=None,
        dtype="float64",
        progress=False,
    ).data["noise_at"]
    return np.diff(sums.values[:, 0], axis=1)[:, 0] / TRIAL_STEPSIZE
