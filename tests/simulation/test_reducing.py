"""A reduced result is NumPy's mean and standard deviation of the whole one."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxq
from tests.support import awkward_mdp

ROOTS = {"root": lambda q: jnp.sqrt(q[0, 0]), "logarithm": lambda q: jnp.log(jnp.maximum(q[0, 0], 0))}
CASES = {
    "unended episodes": (jaxq.envs.random_walk(), {"stepsizes": 0.1, "steps": 12, "episodes": 1}),
    "some runs diverge": (awkward_mdp(0), {"stepsizes": [0.01, 1], "steps": 50, "at": [1, 40], "diverged_above": 2.5}),
    "functions that are not finite": (awkward_mdp(0), {"stepsizes": 1, "steps": 50, "record": ROOTS}),
}


@pytest.mark.filterwarnings("ignore:Some runs diverged", "ignore:invalid value")
@pytest.mark.parametrize("case", CASES)
def test_no_run_is_left_out_of_a_mean(case):
    mdp, options = CASES[case]
    whole = jaxq.simulate(mdp, runs=40, **options)
    reduced = jaxq.simulate(mdp, runs=8, reduce=True, **options)
    for runs in range(16, 41, 8):  # each joins the totals as a wave does
        reduced = jaxq.extend(reduced, runs=runs)
    assert any((values.isnull().any("run") & values.notnull().any("run")).any() for values in whole.data.values())
    for name, values in whole.data.items():
        expected = [values.values.mean(0), values.values.std(0, ddof=1)]
        np.testing.assert_allclose(reduced.data[name], expected, 1e-10, 1e-12, err_msg=name)
