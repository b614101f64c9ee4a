import re
from functools import partial

import jax.numpy as jnp
import pandas as pd
import pytest

import jaxq
from experiments import curves, main, running, sandwich
from experiments.claims import FAILS, HOLDS, UNRESOLVED, Claim, judge
from experiments.registry import NAMES
from tests.support import ROOT

LINE = jaxq.envs.gridworld_1x3()


def drifting(q, t, alpha):
    """Wrong: it adds 1 to every reward, so it is off by 10 at any stepsize."""
    target = t.reward + 1 + t.discount * jnp.max(q[t.next_state])
    return q.at[t.state, t.action].add(alpha * (target - q[t.state, t.action]))


WRONG = jaxq.Rule(lambda q0: q0, drifting, local=True)


@pytest.mark.parametrize(
    ("value", "verdict"), [(0.5, HOLDS), (0.9, UNRESOLVED), (1.2, UNRESOLVED), (1.5, FAILS), (float("nan"), UNRESOLVED)]
)
def test_a_verdict_needs_three_standard_errors(value, verdict):
    assert Claim("", "", "", high=1).verdict(value, 0.1) == verdict


@pytest.mark.parametrize(("rule", "verdict"), [(None, HOLDS), (WRONG, FAILS)])
def test_a_wrong_learner_fails_where_the_right_one_holds(rule, verdict):
    _, measures = curves.curves(partial(jaxq.simulate, rule=rule), LINE, jaxq.solve(LINE).q, 10**6, 32)
    verdicts = judge(curves.observations(""), pd.DataFrame(measures)).set_index("claim").verdict
    assert verdicts["The final TA error is about proportional to the stepsize."] == verdict
    assert (sandwich.bounded_runs(LINE, 1000, 2, rule)[..., 3:].max() <= 1e-9) == (verdict == HOLDS)


def test_figures_are_reused_until_their_numbers_are_touched(tmp_path):
    main(["figures", "--quick", "--output", str(tmp_path)])
    folder = tmp_path / "quick"
    assert (folder / "figure2.pdf").read_bytes().startswith(b"%PDF")
    assert pd.read_csv(folder / "figure1.curves.csv").groupby("problem").curve.nunique().tolist() == [7, 7, 7]
    assert running.run("figure1", folder, quick=True).reused
    (folder / "figure1.curves.csv").write_text("cut short")
    assert not running.run("figure1", folder, quick=True).reused


@pytest.mark.slow
def test_the_report_is_one_page_with_every_experiment(tmp_path):
    main(["report", "--quick", "--output", str(tmp_path)])
    page = (tmp_path / "quick/report.html").read_text(encoding="utf-8")
    assert re.findall(r'<h2 id="(\w+)"', page) == list(NAMES)
    assert page.count("data:image/png") == page.count("src=") == len(NAMES)


def test_every_experiment_has_a_make_target():
    listed = re.search(r"EXPERIMENTS = (.*?[^\\])\n", (ROOT / "Makefile").read_text(), re.DOTALL)[1]
    assert listed.replace("\\", "").split() == list(NAMES)
