"""Whatever the problem and the estimate are, the engines agree, and all that is built on a result works."""

import contextlib
from types import SimpleNamespace

import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import jaxq
from tests.beyond_tables import STUDIES, code_of, simulate
from tests.interrupting import interrupted_at
from tests.support import all_but, assert_close, assert_same_bits

each_study = pytest.mark.parametrize("name", all_but(STUDIES, "process", "tiles"))
USUAL = {"burn_in": 0, "at": [0, 1, 2, 3, 60], "record": ["last", "tail_average", "partial_sum"], "engine": "fused"}


def tolerance(name):
    return 1e-4 if STUDIES[name].get("dtype") == "float32" else 1e-9


@pytest.mark.slow
@each_study
def test_both_engines_and_the_pure_layer_give_the_same_run(name):
    study, fused = STUDIES[name], simulate(name, **USUAL)
    assert_close(fused, simulate(name, **USUAL | {"engine": "scan"}), tolerance(name))

    params = {"gain": 1.0} if name == "process" else study.get("params")
    with jax.enable_x64(True):
        source = jaxq.sampler(study["mdp"], study.get("behaviour"), time_limit=study.get("time_limit"))
        options = {"record": ["last", "tail_average"], "params": params, "dtype": study.get("dtype", float)}
        start = jaxq.init(source, 0, 3, study.get("q0", 0), study["rule"], **options)

        def step(state, _):
            return jaxq.step(source, state, fused.data.stepsize.values[1], params=params)[0], state.read("last")

        end, iterates = jax.lax.scan(step, start, length=fused.steps)
        found = {"last": end.read("last"), "tail_average": end.read("tail_average")}
    run = fused.data.isel(run=3, stepsize=1, gain=0, missing_dims="ignore")
    learned = run.last.notnull().values
    for record, values in [*found.items(), ("tail_average", np.mean(np.asarray(iterates), 0))]:
        np.testing.assert_allclose(np.asarray(values)[learned], run[record].values[learned], 0, tolerance(name))


@pytest.mark.slow
@each_study
def test_a_study_is_stored_resumed_extended_reduced_and_analysed(name, tmp_path):
    whole = simulate(name, **USUAL)
    assert_same_bits(simulate(name, **USUAL, runs=[3]), SimpleNamespace(data=whole.data.sel(run=[3])))
    np.testing.assert_allclose(
        whole.partial_sum_at.sel(step=3), whole.last_at.sel(step=[0, 1, 2]).sum("step", skipna=False), 1e-12, 1e-12
    )

    simulate(name, **USUAL, steps=70, runs=4).save(tmp_path / "short.nc")
    loaded = jaxq.load(tmp_path / "short.nc")
    assert_same_bits(loaded, simulate(name, **USUAL, steps=70, runs=4))
    assert_same_bits(jaxq.extend(loaded, 203, 5, **code_of(name)), whole)
    assert_same_bits(jaxq.rerun(loaded, steps=203, runs=5, **code_of(name)), whole)
    for left_out in code_of(name):
        with pytest.raises(ValueError, match=f"pass the same {left_out}="):
            jaxq.extend(loaded, 203, **{key: code for key, code in code_of(name).items() if key != left_out})

    with interrupted_at(0.2), contextlib.suppress(jaxq.Interrupted):
        simulate(name, **USUAL, checkpoint=tmp_path / "c.npz", progress=True)
    assert 0 < np.load(tmp_path / "c.npz")["reached"].max() < 203
    assert_same_bits(simulate(name, **USUAL, checkpoint=tmp_path / "c.npz"), whole)

    reduced = simulate(name, **USUAL, reduce=True)
    xr.testing.assert_allclose(reduced.last.sel(statistic="mean", drop=True), whole.last.mean("run", skipna=False))
    averages = whole.tail_average
    np.testing.assert_allclose(jaxq.extrapolate(whole)[:, 0], 2 * averages[:, 0] - averages[:, 1], atol=1e-12)
    assert whole.to_dataframe()["last"].count() == whole.last.count()

    intervals = jaxq.confidence_interval(whole)
    np.testing.assert_allclose(intervals.estimate, averages, atol=1e-12)
    assert (intervals.lower < intervals.upper).any()
    for ax in (jaxq.plots.intervals(intervals), jaxq.plots.values(whole)):
        assert ax.lines
        plt.close(ax.figure)
    with contextlib.nullcontext() if name == "chain" else pytest.warns(UserWarning, match="No limit law"):
        errors = jaxq.plots.numbers.average_histogram(whole, target=0).value
    entry = np.flatnonzero(averages[0, 0].notnull())[0]
    np.testing.assert_allclose(errors, averages.values[:, 0].reshape(5, -1)[:, entry] * 203**0.5)
    if name != "chain":
        with pytest.raises(ValueError, match="Pass target="):
            jaxq.plots.numbers.error_curves(whole)
    assert jaxq.plots.numbers.error_curves(whole, target=0)["mean"].notna().any()
