import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jaxq
from jaxq import plots
from tests.plots.drawing import OF_ONE, draw
from tests.support import EVERYTHING

LINE = jaxq.envs.gridworld_1x3()


@pytest.fixture(scope="module")
def result():
    stepsizes = [0.1, 0.2, jaxq.stepsizes.polynomial(0.7)]
    return jaxq.simulate(
        LINE, stepsizes, 20_000, 40, at=[10, 1000, 20_000], record=EVERYTHING, test_function="sup_error"
    )


@pytest.mark.parametrize("name", OF_ONE)
def test_each_plot_draws_on_the_axes_given(name, result):
    ax = Figure().subplots()
    assert draw(name, result, ax) is ax
    assert ax.has_data()
    ax.figure.draw_without_rendering()


@pytest.mark.parametrize("name", ["error_curves", "bias_curve", "average_histogram", "partial_sum_paths"])
def test_a_table_is_not_measured_from_another_target(name):
    with pytest.raises(ValueError, match=rf"Pass target= to plots\.numbers\.{name}"):
        getattr(plots, name)(pd.DataFrame(), target=0)


def test_error_curves_show_the_errors_in_one_colour_a_stepsize(result):
    lines = {line.get_label(): line for line in plots.error_curves(result, Figure().subplots()).lines}
    errors = abs(jaxq.extrapolate(result, of="tail_average_at") - jaxq.solve(LINE).q).sum(["state", "action"])
    np.testing.assert_allclose(lines[r"RR, $\alpha = 0.1$ and $0.2$"].get_ydata(), errors.mean("run")[0])
    assert (
        lines[r"RR, $\alpha = 0.1$ and $0.2$"].get_color()
        == lines[r"TA, $\alpha = 0.1$"].get_color()
        != lines[r"TA, $\alpha = 0.2$"].get_color()
    )


def test_the_policy_map_shows_the_policy_and_its_ties():
    assert [text.get_text() for text in plots.policy_map(LINE, Figure().subplots()).texts] == ["→", "→", "←"]
    assert "←→" in [text.get_text() for text in plots.policy_map(jaxq.envs.frozen_lake(), Figure().subplots()).texts]


def test_a_result_in_place_of_intervals_is_refused():
    with pytest.raises(TypeError, match="confidence_interval"):
        plots.intervals(jaxq.simulate(LINE, 0.1, 100))


def test_labels_are_not_read_as_mathematics():
    mdp = jaxq.MDP.from_arrays(np.full((2, 1, 2), 0.5), [0, 1], 0.9, states=[r"$\nosuch$", "b"])
    result, figure = jaxq.simulate(mdp, {r"_$\nosuch$": 0.1}, 100, at=[100]), Figure()
    first, second, third = figure.subplots(3)
    (
        plots.values(result, first),
        plots.error_curves(result, second),
        plots.intervals(jaxq.confidence_interval(result), third),
    )
    figure.savefig(io.BytesIO())
    assert "nosuch" in first.get_legend().get_texts()[0].get_text()
