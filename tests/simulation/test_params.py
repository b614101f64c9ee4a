"""Sweeps of a rule's parameters."""

import itertools
import pickle
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxq
from tests.simulation.sweeps import LINE, RULE, limit, rule_with, update
from tests.support import ENGINES, EVERYTHING, assert_close, assert_has_numbers, assert_same_bits, plain_loop

SWEPT = {"bonus": [1.0, -2.0, 0.5], "gain": [1.0, 0.5]}
FULL = {"at": [0, 50, 300], "record": [*EVERYTHING, {"top": lambda q: q.max(1)}], "test_function": "sup_error"}


def run(stepsizes=(0.1, 0.2), steps=300, runs=2, **options):
    return jaxq.simulate(LINE, stepsizes, steps, runs, **{"rule": RULE, "params": SWEPT} | options)


def rule_named(name):
    return jaxq.Rule(lambda q0: q0, lambda q, t, alpha, _: q, params={name: 1})


def assert_slice(swept, alone, **values):
    assert_has_numbers(alone)
    xr.testing.assert_allclose(swept.data.sel(values, drop=True), alone.data, rtol=1e-11, atol=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_each_combination_equals_a_plain_loop_and_the_call_with_it_alone(engine):
    result = run(engine=engine, **FULL)
    assert (result.engine, result.last_at.dims[:5]) == (engine, ("run", "stepsize", "bonus", "gain", "step"))
    log = jaxq.trajectory(result, 1)
    for alpha, bonus, gain in itertools.product([0.1, 0.2], *SWEPT.values()):
        q = plain_loop(replace(log, reward=log.reward + bonus), 0.9, lambda *_, rate=alpha * gain: rate)
        found = result.data.sel(run=1, stepsize=alpha, bonus=bonus, gain=gain)
        errors = abs(q[:-1] - limit(LINE, None, bonus).values).max((1, 2))
        expected = {"last_at": q[[0, 50, 300]], "tail_average": q[150:300].mean(0), "top": q[-1].max(1)}
        for name, values in (expected | {"test_sum": errors.sum()}).items():
            np.testing.assert_allclose(found[name], values, 1e-10, 1e-10, equal_nan=False)
    one = {"bonus": -2.0, "gain": 0.5}
    assert_slice(result, run(engine=engine, params=one, **FULL), **one)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "options",
    [{"stepsizes": [0.3, jaxq.stepsizes.by_visits(0.7), jaxq.stepsizes.polynomial(0.6)]}, {"sampling": "synchronous"}],
    ids=["schedules", "synchronous"],
)
def test_a_sweep_agrees_with_built_in_q_learning_where_it_is_that(engine, options):
    result = run(engine=engine, params={"bonus": [3, 0]}, **options)
    assert_slice(result, run(rule=None, params=None, engine=engine, **options), bonus=0)
    assert (result.last.sel(bonus=3) > result.last.sel(bonus=0)).values.all()


def test_replay_reduce_and_extrapolation_keep_the_parameters_apart():
    result = run(runs=3)
    replayed = jaxq.replay(jaxq.trajectory(result), [0.1, 0.2], 0.9, rule=RULE, params=SWEPT)
    np.testing.assert_allclose(replayed.tail_average[0], result.tail_average[0], equal_nan=False)
    reduced = run(runs=3, reduce=True).last
    np.testing.assert_allclose(reduced, [result.last.mean("run"), result.last.std("run", ddof=1)], equal_nan=False)
    first, second = result.tail_average.transpose("stepsize", ...).values
    np.testing.assert_allclose(jaxq.extrapolate(result)[:, 0], 2 * first - second, equal_nan=False)


def test_a_number_adds_no_dimension_and_a_list_of_one_does():
    assert run(params={"bonus": 2}).last.dims == ("run", "stepsize", "state", "action")
    assert run(params={"gain": np.float32([0.1]), "bonus": 2}).last.gain.values.tolist() == [0.1]


def test_parameters_go_by_name_or_else_by_position():
    by_name = rule_with(lambda q, t, alpha, gain, *, bonus: update(q, t, alpha, bonus, gain))
    by_position = rule_with(lambda q, t, alpha, first, second: update(q, t, alpha, first, second))
    for rule in (by_name, by_position):
        assert_close(run(rule=rule), run())
    like_an_argument = jaxq.Rule(lambda q0: q0, lambda q, t, alpha, b: update(q, t, alpha, b, 1), params={"t": 2})
    assert_close(run(rule=like_an_argument, params=None), run(params={"bonus": 2}))


@pytest.mark.slow
def test_the_pure_step_takes_parameters_under_vmap():
    def last(bonus):
        def step(state, _):
            return jaxq.step(source, state, 0.1, RULE, params={"bonus": bonus, "gain": 0.5})

        return jax.lax.scan(step, jaxq.init(source, rule=RULE), length=300)[0].q

    with jax.enable_x64(True):
        source = jaxq.sampler(LINE)
        found = jax.vmap(last)(np.array(SWEPT["bonus"]))
    np.testing.assert_allclose(found, run().last[0, 0, :, 1], equal_nan=False)
    with pytest.raises(AssertionError, match="vmap over several"):
        last(SWEPT["bonus"])


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_new_values_need_no_compilation(engine, caplog, monkeypatch, tmp_path):
    run(engine=engine)
    monkeypatch.setenv("JAXQ_CACHE", str(tmp_path))
    with jax.log_compiles():
        run(engine=engine, params={"bonus": [7, 8, 9], "gain": [0.25, 0.75]})
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1)
        assert "Compiling" in caplog.text
    assert not list(tmp_path.iterdir())


def test_a_given_target_is_for_all_values_or_for_each():
    declared, same = run(**FULL), run(target=limit(LINE, None, 1.0), **FULL)
    assert_slice(same, jaxq.rerun(declared, params={"bonus": 1.0}), bonus=1.0)
    assert (same.test_sum.sel(bonus=-2.0) != declared.test_sum.sel(bonus=-2.0)).values.all()
    assert_slice(jaxq.rerun(same, params={"bonus": [4, 1]}), jaxq.rerun(same, params={"bonus": 1.0}), bonus=1.0)
    bonuses = xr.DataArray([0.5, 1.0, -2.0], {"bonus": [0.5, 1.0, -2.0]})
    each = run(target=limit(LINE, None, bonuses), **FULL)
    assert_close(each, declared)
    assert_slice(each, jaxq.rerun(each, params={"bonus": -2.0}), bonus=-2.0)
    with pytest.raises(ValueError, match="target"):
        run(params={"bonus": 3}, target=limit(LINE, None, bonuses[:1]), **FULL)


def test_one_value_diverges_alone_and_is_named():
    with pytest.warns(UserWarning, match=r"diverged at stepsize 0.1 \(gain = 1e\+30\), 0.2 \(gain = 1e\+30\)\. "):
        result = run(params={"gain": [1e30, 1]})
    assert result.diverged.values.tolist() == [[[True, False]] * 2] * 2
    assert "diverged at: 0.1 (gain = 1e+30)" in repr(result)
    assert_slice(result, run(params=None), gain=1)


def test_tables_have_a_column_for_each_parameter(tmp_path):
    result = run(**FULL)
    result.to_csv(tmp_path / "r.csv")
    rows = pd.read_csv(tmp_path / "r.csv").query("run == 1 and stepsize == 0.2 and bonus == -2 and gain == 0.5")
    np.testing.assert_allclose(rows["last"], np.repeat(result.last[1, 1, 1, 1].values, 3), equal_nan=False)
    assert list(result.to_dataframe(at=True))[:5] == ["run", "stepsize", "bonus", "gain", "step"]


@pytest.mark.slow
def test_a_stored_sweep_loads_extends_and_keeps_its_device(tmp_path):
    result = run(**FULL)
    result.save(tmp_path / "r.nc")
    loaded = jaxq.load(tmp_path / "r.nc")
    assert_same_bits(loaded, result)
    assert "last_at" not in xr.load_dataset(tmp_path / "r.nc", group="work")
    longer = jaxq.extend(loaded, 500, 3, rule=rule_with(bonus=9), record=FULL["record"])
    assert_same_bits(longer, run(steps=500, runs=3, **FULL))
    assert loaded.device == result.device == pickle.loads(pickle.dumps(loaded)).device != "unknown"
    assert jaxq.load(next((Path(__file__).parent.parent / "stored").rglob("q_learning.nc"))).device == "unknown"


def test_rerun_changes_only_what_was_changed():
    assert_same_bits(jaxq.rerun(run(), params={"gain": 0.25}), run(params=SWEPT | {"gain": 0.25}))
    assert_same_bits(jaxq.rerun(run(), rule=jaxq.rules.q_learning()), run(rule=None, params=None))
    given = jaxq.rerun(run(params={"bonus": 0.0}), seed=0)  # as it happens, the default
    assert_same_bits(jaxq.rerun(given, rule=rule_with(bonus=5, gain=0.5)), run(params={"gain": 0.5}))


def test_a_checkpoint_is_for_its_own_values(tmp_path):
    result = run(checkpoint=(path := tmp_path / "c.npz"))
    assert_same_bits(run(checkpoint=path), result)
    with pytest.raises(ValueError, match="other arguments: params"):
        run(checkpoint=path, params=SWEPT | {"gain": [1.0, 0.25]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": {"bonsu": 1}}, "no parameter bonsu. You can set bonus, gain"),
        ({"rule": None}, "no parameter bonus. Declare"),
        ({"params": [1, 2]}, "under their names"),
        *(({"params": {"gain": bad}}, "gain is .* Give a") for bad in ([], [[1]], [1, [2]], "1", None, [np.nan], 1j)),
        ({"params": {"gain": [1, 1.0]}}, "twice"),
        ({"params": {"gain": range(1001), "bonus": range(1001)}}, "Sweep fewer"),
        *(({"rule": rule_named(name), "params": {name: [1, 2]}}, "Rename it") for name in ("states", "work", "target")),
        ({"record": {"study": lambda q: q}}, "another name"),
        ({"record": {"gain": lambda q: q}}, "cannot be called gain"),
    ],
)
def test_bad_values_get_a_cause_and_a_remedy(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"update": lambda q, t, alpha: q}, r"Write it as update\(state, transition, alpha, bonus, gain\)"),
        ({"update": lambda q, t, alpha, gain, other: q}, "Write it as update"),  # by position, gain would get bonus
        ({"converges_to": lambda mdp, behaviour, extra: 0}, r"converges_to.*function\(mdp, behaviour, bonus"),
        ({"gain": [1, 2]}, "Give one number"),
    ],
)
def test_a_rule_whose_parameters_do_not_fit_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rule_with(**options)
