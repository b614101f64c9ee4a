import re
import sys
import warnings
from functools import partial
from types import SimpleNamespace

import jax.numpy as jnp
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jaxq
from jaxq.cli import main
from jaxq.experiments import error_curves, runner, sandwich, store
from jaxq.experiments.claims import FAILS, HOLDS, Claim, Measure, judge
from jaxq.experiments.registry import NAMES
from tests.support import ROOT

LINE = jaxq.envs.gridworld_1x3()


def drifting(q, t, alpha):
    """Wrong: it adds 1 to every reward, so it is off by 10 at any stepsize."""
    target = t.reward + 1 + t.discount * jnp.max(q[t.next_state])
    return q.at[t.state, t.action].add(alpha * (target - q[t.state, t.action]))


WRONG = jaxq.Rule(lambda q0: q0, drifting, local=True)


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "verdict"), [(None, HOLDS), (WRONG, FAILS)])
def test_a_wrong_learner_fails_where_the_right_one_holds(rule, verdict):
    _, measures = error_curves.measure_curves(
        partial(jaxq.simulate, rule=rule), LINE, jaxq.solve(LINE).q, steps=10**6, runs=32
    )
    verdicts = judge(error_curves.observations(""), pd.DataFrame(measures)).set_index("claim").verdict
    assert verdicts["The final TA error is about proportional to the stepsize."] == verdict
    assert (sandwich.bounded_runs(LINE, 1000, 2, rule=rule)[..., 3:].max() <= 1e-9) == (verdict == HOLDS)


@pytest.fixture
def reproduce(tmp_path, monkeypatch):
    def run(name):
        monkeypatch.setattr(sys, "argv", ["jaxq", "reproduce", name, "--quick", "--output", str(tmp_path)])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stop:
            main()
        assert not stop.value.code
        return tmp_path / "quick"

    return run


@pytest.mark.slow
def test_the_figures_are_drawn(reproduce):
    folder = reproduce("figures")
    assert (folder / "figure2.pdf").read_bytes().startswith(b"%PDF")
    assert pd.read_csv(folder / "figure1.curves.csv").groupby("problem").curve.nunique().tolist() == [7, 7, 7]


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """An experiment of one checkpointed call, in a package whose one source file `edit` changes."""

    def compute(simulate, steps):
        toy.found_checkpoint = (simulate.folder / "1.npz").exists()
        value = simulate(LINE, 0.1, steps).last.max().item()
        if toy.interrupted:
            raise KeyboardInterrupt
        return {"measures": pd.DataFrame([Measure("small", "", value, 0.1)])}

    def edit(text):
        (tmp_path / "kernel.cc").write_text(text)
        store.code_digest.cache_clear()

    toy = SimpleNamespace(FULL={"steps": 200}, REPORT={"steps": 100}, CLAIMS={"small": Claim("", "", "", high=99)})
    toy.compute, toy.draw, toy.edit, toy.interrupted = compute, lambda tables: Figure(figsize=(1, 1)), edit, False
    toy.run = partial(runner.run, "toy", tmp_path)
    monkeypatch.setattr(runner, "experiment", lambda name: toy)
    monkeypatch.setattr(runner, "LONG_RUN", 1)
    monkeypatch.setattr(store, "PACKAGE", tmp_path)
    edit("first")
    return toy


def test_numbers_are_reused_only_if_nothing_has_changed(toy, tmp_path):
    assert [toy.run(for_report=True).reused, toy.run().reused, toy.run().reused] == [False, False, True]
    assert toy.run(for_report=True).reused  # the full numbers serve the report too
    toy.edit("second")
    assert not toy.run().reused
    toy.FULL["steps"] = 300
    assert not toy.run().reused
    (tmp_path / "toy.measures.csv").write_text("cut short")
    assert not toy.run().reused


@pytest.mark.parametrize("edited", [False, True])
def test_an_interrupted_experiment_carries_on_under_the_same_code(toy, tmp_path, edited):
    toy.interrupted = True
    with pytest.raises(KeyboardInterrupt):
        toy.run()
    toy.interrupted = False
    toy.run(for_report=True)
    if edited:
        toy.edit("second")
    toy.run()
    assert toy.found_checkpoint != edited
    assert not (tmp_path / "toy.checkpoints").exists()


@pytest.mark.slow
def test_the_report_is_one_page_with_every_experiment(reproduce):
    page = (reproduce("report") / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'<h3 id="(\w+)"', page) == list(NAMES)
    assert page.count("data:image/png") == page.count("src=") == len(NAMES)


def test_every_experiment_has_a_make_target():
    listed = re.search(r"EXPERIMENTS = (.*?[^\\])\n", (ROOT / "Makefile").read_text(), re.DOTALL)[1]
    assert listed.replace("\\", "").split() == list(NAMES)
