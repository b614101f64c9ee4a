"""Several results in one plot."""

import dataclasses

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy import stats

import jaxq
from jaxq import plots
from jaxq.plots import numbers
from tests.plots.drawing import OF_SEVERAL, draw, words
from tests.simulation.sweeps import LINE, RULE

OPTIONS = {"at": [100, 400], "test_function": "sup_error"}
OPTIMAL = jaxq.solve(LINE).q


@pytest.fixture(scope="module")
def pair():
    mine = dataclasses.replace(RULE, name="mine")
    return [
        jaxq.simulate(LINE, [0.1, 0.2], 400, 6, rule=rule, q0=q0, **OPTIONS) for rule, q0 in ((None, 0), (mine, 45))
    ]


def colours(ax):
    """Those of the legend's entries for each name."""
    found = {}
    for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
        colour = handle.get_color() if hasattr(handle, "get_color") else handle.get_edgecolor()
        found.setdefault(label.partition(",")[0], set()).add(to_hex(colour))
    return found


@pytest.mark.slow
@pytest.mark.parametrize("name", OF_SEVERAL)
def test_each_result_is_named_and_has_one_colour_of_its_own(name, pair):
    found = colours(draw(name, pair))
    assert (len(found["Q-learning"]), len(found["mine"])) == (1, 1)
    assert found["Q-learning"] != found["mine"]


@pytest.mark.parametrize("name", OF_SEVERAL)
def test_a_second_result_on_the_same_axes_is_told_from_the_first(name, pair):
    found = colours(draw(name, pair[1], draw(name, pair[0])))
    assert not found["Q-learning"] & found["mine"]


def test_one_result_drawn_in_two_calls_keeps_its_look(pair):
    ax = draw("error_curves", pair[0], draw("error_curves", pair[0], stepsize=0.1), stepsize=0.2)
    assert [line.get_color() for line in ax.lines] == [plots.stepsize_style(alpha)["color"] for alpha in (0.1, 0.2)]


def test_any_number_of_names_get_colours_that_differ_and_hold_across_panels(pair):
    names = [*jaxq.rules.__all__, "mine", "yours"]
    table = numbers.error_curves(dict.fromkeys(names, pair[0]), stepsize=0.1)
    first, second = Figure().subplots(2)
    found = colours(draw("error_curves", table, first))
    assert len(set().union(*found.values())) == len(names)
    assert colours(draw("error_curves", table[::-1], second)) == found


def test_the_textbook_rules_keep_their_colours_from_figure_to_figure(pair):
    names = ["Q-learning", "SARSA", "expected SARSA", "double Q-learning"]
    table = numbers.error_curves(dict.fromkeys(names, pair[0]), stepsize=0.1)
    together = colours(draw("error_curves", table))
    assert colours(draw("error_curves", table[::-1])) == together
    assert colours(draw("error_curves", table[table.result == "SARSA"]))["SARSA"] == together["SARSA"]


def test_curves_of_one_colour_differ_in_their_marks(pair):
    lines = draw("error_curves", pair).lines
    assert len({(line.get_color(), line.get_marker(), line.get_linestyle()) for line in lines}) == len(lines) == 6


@pytest.mark.parametrize(("metric", "order", "power"), [("l1", 1, 1), ("linf", np.inf, 1), ("mse", 2, 2)])
def test_each_metric_of_the_last_iterate_of_its_bias_and_of_a_difference(pair, metric, order, power):
    def norm(errors):
        return np.linalg.norm(errors.values.reshape(*errors.shape[:-2], -1), order, axis=-1) ** power

    base, own = (norm(result.last_at[:, 1] - OPTIMAL) for result in pair)
    options = {"metric": metric, "of": "last", "stepsize": 0.2}
    ax = draw("error_curves", pair, **options)
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], [base.mean(0), own.mean(0)])
    assert {"l1": r"\ell_1", "linf": r"\ell_\infty", "mse": "squared"}[metric] in ax.get_ylabel()
    table = numbers.error_curves(pair, versus="Q-learning", **options)
    np.testing.assert_allclose([table.low, table.high], stats.ttest_rel(own, base).confidence_interval())
    assert draw("error_curves", table).get_ylabel().endswith("minus that of Q-learning")
    bias = norm(pair[0].tail_average.mean("run") - OPTIMAL)
    np.testing.assert_allclose(numbers.bias_curve(pair[0], metric=metric).simulated, bias)


def test_differences_are_drawn_with_their_intervals(pair):
    ax = draw("differences", jaxq.compare(pair, ["l1", "linf"], stepsize=0.2), metric="linf")
    base, own = (abs(result.tail_average[:, 1] - OPTIMAL).values.max((1, 2)) for result in pair)
    np.testing.assert_allclose(
        ax.collections[0].get_segments()[0][:, 0], stats.ttest_rel(own, base).confidence_interval()
    )
    assert ax.get_yticklabels()[0].get_text().startswith("mine")


def test_centred_densities_state_their_means(pair):
    ax = draw("sum_density", pair, centred=True, stepsize=0.1)
    assert [line.get_xdata().mean() for line in ax.lines] == pytest.approx([0, 0], abs=1e-9)
    assert f"mine, mean {pair[1].test_sum[:, 0].values.mean() / 20:.4g}" in words(ax)


def test_results_that_are_not_paired_or_do_not_fit_together_say_so(pair):
    with pytest.warns(UserWarning, match="not paired: their seeds differ"):
        draw("error_curves", [pair[0], jaxq.rerun(pair[0], seed=1)])
    with pytest.raises(ValueError, match="no step or episode in common"):
        draw("error_curves", {"a": pair[0], "b": jaxq.rerun(pair[0], at=[7])}, versus="a")
    with pytest.raises(ValueError, match="needs another result"):
        draw("error_curves", pair[0], versus="Q-learning")
    with pytest.raises(ValueError, match="different entries"):
        draw("values", [pair[0], jaxq.simulate(jaxq.envs.frozen_lake(), 0.1, 10)])
    with pytest.raises(ValueError, match=r"Pass metric= to plots\.numbers"):
        draw("error_curves", numbers.error_curves(pair), metric="mse")
    for name in ("value_map", "partial_sum_paths"):
        with pytest.raises(TypeError, match="list"):
            draw(name, pair)
