"""Fonts and labels, as a journal wants them."""

import io
import pickle

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser

from experiments import figure2
from jaxq import plots
from jaxq.stepsizes import by_visits, polynomial, rescaled_linear

TABLE = pd.DataFrame({"curve": "TA, k^-1", "alpha": 0.1, "step": [1, 2], "mean": 2, "low": 1, "high": 3})


def as_pdf(save):
    save(written := io.BytesIO(), format="pdf")
    return written.getvalue()


@pytest.mark.slow
def test_a_users_own_save_has_no_type_3_fonts_and_their_settings_are_untouched():
    figure = Figure()
    ax = figure.subfigures(1, 2)[0].subplots()
    assert b"/Type3" in as_pdf(figure.savefig)
    plots.error_curves(TABLE, ax)
    plots.error_curves(TABLE)
    for saved in (as_pdf(figure.savefig), as_pdf(plt.savefig)):
        assert b"/Type3" not in saved and b"/FontFile2" in saved
    plt.close()
    assert mpl.rcParams["pdf.fonttype"] == 3
    assert pickle.dumps(figure)


def test_pages_that_share_their_fonts_keep_the_users_setting_and_name_the_remedy():
    figure = plots.error_curves(TABLE, Figure().subplots()).figure
    with PdfPages(io.BytesIO()) as pages, pytest.warns(UserWarning, match="pdf.fonttype"):
        pages.savefig(figure)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        (polynomial(0.75), "$(k+1)^{-0.75}$"),
        (polynomial(2 / 3, 20, 1e6), r"$20(k+1\times 10^{6})^{-0.6667}$"),
        (by_visits(0.8, 0.5), "$0.5n^{-0.8}$"),
        (rescaled_linear(0.9), "$1/(1+0.1k)$"),
        ("TA, 1/(1+(1−γ)k)", r"TA, $1/(1+(1-\gamma)k)$"),
        ("RR, α = 2.5e-05 and 0.1", r"RR, $\alpha = 2.5\times 10^{-5}$ and $0.1$"),
    ],
    ids=str,
)
def test_jaxqs_stepsizes_are_mathematics(label, expected):
    assert plots.typeset(label) == expected
    assert MathTextParser("path").parse(expected).glyphs


@pytest.mark.parametrize("text", [r"$\nosuch$", "a^-1 b_c", "$", "\\", r"\$x\$", "my k^-1", "α = $1$"])
def test_a_users_text_stays_text_beside_mathematics(text):
    glyphs = MathTextParser("path").parse(plots.typeset(f"{text}, k^-1")).glyphs
    assert "".join(chr(glyph[2]) for glyph in glyphs).startswith(f"{text}, k")


def test_a_users_text_is_escaped_where_latex_draws_the_labels():
    with mpl.rc_context({"text.usetex": True}):
        assert plots.typeset("5% a_b, k^-1") == r"5\% a\_b, $k^{-1}$"


def test_figure_2_gives_each_stepsize_half_of_its_panel_under_true_ticks():
    spread = pd.Series(range(-50, 51)) / 10
    rows = [{"curve": f"α = {a}", "alpha": a, "value": mean + spread} for a, mean in ((0.2, 1000), (0.4, 9000))]
    figure2.draw_apart(pd.concat(map(pd.DataFrame, rows)), ax := Figure().subplots())
    ticks = [float(label.get_text()) for label in ax.get_xticklabels()]
    for line, mean in zip(ax.lines, (1000, 9000), strict=True):
        drawn = line.get_xdata()
        assert np.interp(drawn.mean(), ax.get_xticks(), ticks) == pytest.approx(mean)
        assert 0.4 < (drawn[-1] - drawn[0]) / ax.viewLim.width < 0.5
