import re
import shutil
import sys
import warnings
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import jax.numpy as jnp
import pandas as pd
import pytest

import jaxq
from experiments import error_curves, runner, sandwich
from experiments.claims import FAILS, HOLDS, judge
from experiments.registry import NAMES
from jaxq.cli import main
from tests.support import ROOT

LINE = jaxq.envs.gridworld_1x3()


def drifting(q, t, alpha):
    """Wrong: it adds 1 to every reward, so it is off by 10 at any stepsize."""
    target = t.reward + 1 + t.discount * jnp.max(q[t.next_state])
    return q.at[t.state, t.action].add(alpha * (target - q[t.state, t.action]))


WRONG = jaxq.Rule(lambda q0: q0, drifting)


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


TOY = """
import pandas as pd
from matplotlib.figure import Figure

from .claims import Claim, Measure

FULL, REPORT, CLAIMS = {"steps": 200}, {"steps": 100}, {"small": Claim("", "", "", high=99)}
interrupted = False


def compute(simulate, steps):
    checkpoint = simulate.folder / "1.npz"
    resumed = checkpoint.exists()
    simulate.folder.mkdir(parents=True, exist_ok=True)
    checkpoint.touch()
    if interrupted:
        raise KeyboardInterrupt
    return {"measures": pd.DataFrame([Measure("small", "", float(resumed), 0.1)])}


def draw(tables):
    return Figure(figsize=(1, 1))
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Loads a copy of the experiments afresh, as a new process would, and returns a toy among them and its run."""
    shutil.copytree(ROOT / "experiments", tmp_path / "copied", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "copied" / "toy.py").write_text(TOY)
    (tmp_path / "jaxq").mkdir()
    monkeypatch.setattr(jaxq, "__file__", str(tmp_path / "jaxq" / "__init__.py"))
    monkeypatch.syspath_prepend(tmp_path)

    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] == "copied"]:
            del sys.modules[name]

    def start():
        forget()
        return import_module("copied.toy"), partial(import_module("copied.runner").run, "toy", tmp_path)

    yield start
    forget()


def test_numbers_are_reused_only_if_nothing_has_changed(start, tmp_path):
    toy, run = start()
    assert [run(for_report=True).reused, run().reused, run().reused] == [False, False, True]
    assert run(for_report=True).reused  # the full numbers serve the report too
    toy.FULL["steps"] = 300
    assert not run().reused
    (tmp_path / "toy.measures.csv").write_text("cut short")
    assert not run().reused


@pytest.mark.parametrize(
    ("file", "reused"), [("jaxq/kernel.cc", False), ("copied/ward.py", False), ("copied/report.html", True)]
)
def test_numbers_are_stale_once_the_source_of_jaxq_or_of_an_experiment_changes(start, tmp_path, file, reused):
    start()[1]()
    (tmp_path / file).write_text("edited")
    assert start()[1]().reused == reused


@pytest.mark.parametrize("edited", [False, True])
def test_an_interrupted_experiment_carries_on_under_the_same_code(start, tmp_path, edited):
    toy, run = start()
    toy.interrupted = True
    with pytest.raises(KeyboardInterrupt):
        run()
    start()[1](for_report=True)
    if edited:
        (tmp_path / "jaxq" / "kernel.cc").write_text("edited")
    resumed = start()[1]().tables["measures"].value.item()
    assert resumed != edited
    assert not (tmp_path / "toy.checkpoints").exists()


def test_only_a_long_call_has_a_checkpoint(monkeypatch, tmp_path):
    monkeypatch.setattr(jaxq, "simulate", lambda *_, checkpoint=None, **__: SimpleNamespace(engine="", at=checkpoint))
    simulate = runner.Simulator(tmp_path)
    assert [simulate(LINE, 0.1, 10**6, runs=runs).at for runs in (1, 1000)] == [None, tmp_path / "2.npz"]


@pytest.mark.slow
def test_the_report_is_one_page_with_every_experiment(reproduce):
    page = (reproduce("report") / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'<h3 id="(\w+)"', page) == list(NAMES)
    assert page.count("data:image/png") == page.count("src=") == len(NAMES)


def test_every_experiment_has_a_make_target():
    listed = re.search(r"EXPERIMENTS = (.*?[^\\])\n", (ROOT / "Makefile").read_text(), re.DOTALL)[1]
    assert listed.replace("\\", "").split() == list(NAMES)
