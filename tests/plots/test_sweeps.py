"""Plots of sweeps, and of results that hold NaN where a number should be."""

import io

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxq
from jaxq import plots
from jaxq.plots import numbers
from tests.plots.drawing import OF_ONE, draw, drawn_numbers, words
from tests.simulation.sweeps import LINE, RULE, limit, update
from tests.support import EVERYTHING

RECORDS = {"at": [100, 400], "record": EVERYTHING, "test_function": "sup_error"}
BONUSES = [2.0, 1 / 3, -1.0]


@pytest.fixture(scope="module")
def swept():
    stepsizes = {"small": 0.1, 0.2: 0.2, "falling": jaxq.stepsizes.polynomial(0.7)}
    return jaxq.simulate(LINE, stepsizes, 400, 6, rule=RULE, params={"bonus": BONUSES, "gain": [1, 0.5]}, **RECORDS)


@pytest.fixture(scope="module")
def single(swept):
    return jaxq.rerun(swept, params={"bonus": 1 / 3, "gain": 0.5})


@pytest.mark.slow
@pytest.mark.parametrize("name", OF_ONE)
def test_a_chosen_value_is_drawn_as_if_it_ran_alone_and_is_named(name, swept, single):
    assert "bonus = 2, gain = 1" in words(draw(name, swept))
    chosen = draw(name, swept, bonus=0.333333, gain=0.5)
    alone = draw(name, single)
    assert "bonus = 0.333333, gain = 0.5" in words(chosen)
    assert "bonus = 2" not in words(chosen)
    np.testing.assert_allclose(drawn_numbers(chosen), drawn_numbers(alone), 1e-7, 1e-9, equal_nan=False)
    with pytest.raises(ValueError, match=r"no bonus of 7\. Choose from 2"):
        draw(name, swept, bonus=7)


@pytest.mark.parametrize(("name", "count"), [("error_curves", 24), ("bias_curve", 6), ("values", 18)])
def test_each_value_has_its_own_curve_label_and_look(name, count, swept):
    lines = [line for line in draw(name, swept).lines if "bonus" in line.get_label()]
    assert len({line.get_label() for line in lines}) == len(lines) == count
    assert len({(line.get_color(), line.get_marker(), line.get_linestyle()) for line in lines}) == count


def test_the_labels_of_a_sweep_are_rendered(swept):
    draw("error_curves", swept, gain=1, stepsize=["small", "falling"]).figure.savefig(written := io.BytesIO())
    assert written.getvalue().startswith(b"\x89PNG")


def test_the_bias_against_a_parameter_with_and_without_extrapolation(swept):
    frame = numbers.bias_curve(swept, against="bonus", gain=0.5)
    for ax in (draw("bias_curve", swept, against="bonus", gain=0.5), draw("bias_curve", frame)):
        lines = {line.get_label(): line for line in ax.lines}
        assert ax.get_xlabel() == "bonus"
        for label, values in {"TA, small": swept.tail_average, "RR, α = 0.1 and 0.2": jaxq.extrapolate(swept)}.items():
            means = values[:, 0].mean("run").sel(gain=0.5)
            bias = [[b, abs(means.sel(bonus=b) - limit(LINE, None, b)).values.sum()] for b in sorted(BONUSES)]
            np.testing.assert_allclose(lines[plots.typeset(f"{label}, gain = 0.5")].get_xydata(), bias, equal_nan=False)


@pytest.mark.slow
def test_a_loaded_sweep_gives_the_same_table(swept, tmp_path):
    swept.save(tmp_path / "r.nc")
    frame = numbers.error_curves(jaxq.load(tmp_path / "r.nc"))
    pd.testing.assert_frame_equal(frame, numbers.error_curves(swept))
    assert np.isfinite(frame["mean"]).all()


def test_close_values_and_awkward_names_stay_apart():
    rule = jaxq.Rule(lambda q0: q0, lambda q, t, a, low: update(q, t, a, low, 1), params={"low": 0}, converges_to="q*")
    frame = numbers.error_curves(jaxq.simulate(LINE, 0.1, 9, rule=rule, params={"low": [1, 1 + 1e-9]}, at=[9]))
    assert (frame.curve.nunique(), frame.low_parameter.tolist()) == (2, [1, 1 + 1e-9])


def test_a_choice_that_cannot_be_made_is_refused(swept):
    with pytest.raises(ValueError, match=r"did not sweep tau\. Choose by stepsize or bonus or gain"):
        draw("value_map", swept, tau=1)
    with pytest.raises(ValueError, match="has no tau"):
        draw("average_histogram", swept, tau=1)
    with pytest.raises(ValueError, match="has no tau"):
        draw("value_map", LINE, tau=1)
    with pytest.raises(ValueError, match="shows one gain"):
        draw("average_histogram", swept, gain=[1, 0.5])
    with pytest.raises(ValueError, match="Give stepsize or bonus or gain"):
        draw("bias_curve", swept, against="tau")
    with pytest.raises(ValueError, match=r"Pass gain= to plots\.numbers\.error_curves"):
        draw("error_curves", numbers.error_curves(swept), gain=1)


@pytest.fixture(scope="module")
def with_and_without_a_diverged_run():
    rule = jaxq.Rule(lambda q0: jnp.where(q0 > 0, jnp.nan, q0), jaxq.rules.q_learning().update, converges_to="q*")
    with pytest.warns(UserWarning, match="diverged"):
        result = jaxq.simulate(
            LINE, 0.1, 400, 4, rule=rule, q0=np.eye(4)[3][:, None, None] * np.ones((3, 2)), **RECORDS
        )
    return result, jaxq.rerun(result, runs=3)


@pytest.mark.filterwarnings("ignore::jaxq.theory.TheoryWarning")
@pytest.mark.parametrize("name", sorted(set(OF_ONE) - {"intervals"}))
def test_no_mean_or_distribution_is_drawn_of_the_runs_that_happened_to_survive(name, with_and_without_a_diverged_run):
    result, sound = with_and_without_a_diverged_run
    with pytest.warns(UserWarning, match="1 run diverged"):
        if name == "partial_sum_paths":  # each path is a run of its own
            others = drawn_numbers(draw(name, sound))
            np.testing.assert_allclose(drawn_numbers(draw(name, result))[: len(others)], others, equal_nan=False)
        elif name in ("error_curves", "bias_curve"):
            assert getattr(numbers, name)(result).filter(["mean", "low", "high", "simulated"]).isna().values.all()
        else:
            with pytest.raises(ValueError, match=r"diverged.*rerun\(result, runs=\)"):
                draw(name, result)


def test_nan_in_an_entry_that_is_visited_does_not_lower_an_error():
    result, target = jaxq.simulate(LINE, [0.1, 0.2], 400, at=[400]), jaxq.solve(LINE).q.copy(deep=True)
    target[1, 1] = np.nan
    with pytest.warns(UserWarning, match="target is NaN"):
        assert numbers.error_curves(result, target)["mean"].isna().tolist() == [True] * 3
    with pytest.warns(UserWarning, match="target is NaN"):
        assert numbers.bias_curve(result, target).simulated.isna().tolist() == [True] * 2
