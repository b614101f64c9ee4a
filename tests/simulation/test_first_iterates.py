"""A q0 for each run."""

import numpy as np
import pytest
import xarray as xr

import jaxq
from tests.simulation.sweeps import LINE, RULE
from tests.support import ENGINES, EVERYTHING, assert_same_bits, awkward_mdp, plain_loop

STARTS = np.random.default_rng(0).normal(0, 20, (3, 3, 2))


def run(runs=3, steps=60, **options):
    return jaxq.simulate(LINE, [0.1, 0.2], steps, runs, **{"q0": STARTS, "burn_in": 0, "at": [0, 7]} | options)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_each_run_starts_from_its_own_table(engine):
    result = run([5, 2, 9], record=EVERYTHING, engine=engine)
    for number, q0 in zip([5, 2, 9], STARTS, strict=True):
        q = plain_loop(jaxq.trajectory(result, number), 0.9, lambda *_: 0.2, q0)
        found = result.data.sel(run=number, stepsize=0.2)
        for name, values in {"last_at": q[[0, 7]], "tail_average": q[:-1].mean(0), "last": q[-1]}.items():
            np.testing.assert_allclose(found[name], values, equal_nan=False)


@pytest.mark.parametrize(
    "options", [{"rule": RULE, "params": {"bonus": [0, 1]}}, {"rule": jaxq.rules.double_q()}], ids=["swept", "double"]
)
def test_a_run_equals_that_run_alone(options):
    together, alone = run(**options), run([2], q0=STARTS[2], **options)
    assert_same_bits(jaxq.rerun(together, runs=[2]), alone)
    np.testing.assert_allclose(together.last[2], alone.last[0], equal_nan=False)


def test_reduced_runs_start_apart_too():
    np.testing.assert_allclose(run(reduce=True).last[0], run().last.mean("run"), equal_nan=False)


def test_an_earlier_result_gives_each_run_its_start_by_number():
    mdp = awkward_mdp(0)
    earlier = jaxq.simulate(mdp, 0.1, 50, 3)
    assert earlier.last.isnull().any()
    later = jaxq.simulate(mdp, [0.1, 0.2], 50, [2, 0], q0=earlier.last, at=[0])
    np.testing.assert_array_equal(later.last_at[:, 1, 0], earlier.last[[2, 0], 0])


def test_the_starts_are_stored_and_checked(tmp_path):
    run(checkpoint=(path := tmp_path / "c.npz")).save(tmp_path / "r.nc")
    loaded = jaxq.load(tmp_path / "r.nc")
    assert_same_bits(jaxq.extend(loaded, 100), run(steps=100))
    assert_same_bits(jaxq.rerun(loaded, seed=1), run(seed=1))
    assert_same_bits(run(checkpoint=path), loaded)
    with pytest.raises(ValueError, match="other arguments: q0 of each run"):
        run(checkpoint=path, q0=STARTS[[0, 2, 1]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: run(2), "3 tables, for 2 runs"),
        (lambda: jaxq.extend(run(), runs=4), "none for run 3"),
        (lambda: jaxq.rerun(jaxq.rerun(run(), runs=[2]), runs=3), "none for run 0"),
        (lambda: run(q0=run().last), r"2 values of stepsize\. Choose one.*isel\(stepsize=0\)"),
        (lambda: run(q0=xr.DataArray([1, 2, 3], {"run": [0, 1, 1]})), "names a run twice"),
        (lambda: run([4, 6, 8], q0=STARTS * [[[1]], [[np.nan]], [[1]]]), "nan at run 6, state 0, action 0"),
        (lambda: jaxq.rerun(run(), rule=jaxq.rules.td0()), "q0 has 2 values of action"),
    ],
)
def test_starts_that_do_not_fit_get_a_cause_and_a_remedy(call, message):
    with pytest.raises(ValueError, match=message):
        call()
