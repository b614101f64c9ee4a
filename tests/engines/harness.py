"""Runs an update on one engine and returns its whole state, which a result would mask where a run diverges."""

from dataclasses import replace
from functools import cache

import jax
import numpy as np

import jaxq
from jaxq.core.rule import PlainUpdate
from jaxq.engines.choice import choose_engine
from jaxq.engines.plugs import plugs_for
from jaxq.engines.scan import ScanEngine
from jaxq.engines.self_check import after_a_few_steps
from jaxq.simulation.result import study_of
from tests.support import awkward_mdp

MDP = awkward_mdp(0, n_states=6, n_actions=4)
RUNS = 5  # four that are interleaved, and one left over


@cache
def q_learning_task(columns, mdp):
    result = jaxq.simulate(mdp, np.linspace(0.1, 0.5, columns).tolist(), 100, burn_in=0, engine="scan")
    return study_of(result, "").task


def in_columns(state, columns=3):
    return jax.tree.map(lambda leaf: np.stack([leaf] * columns), state)


def task_for(update, state, steps=1, averaged=False, mdp=MDP):
    """Each leaf of `state` has a first axis of columns."""
    task = q_learning_task(len(jax.tree.leaves(state)[0]), mdp)
    first, rule = jax.tree.map(lambda leaf: leaf[0], state), jaxq.Rule(lambda q0: q0, update)
    recorders = task.step.recorders if averaged else {}
    step = replace(task.step, update=PlainUpdate.of(rule), recorders=recorders, recording=tuple(recorders))
    return starting_from(
        replace(task, step=step, first=step.init(first), steps=steps, is_q_learning=False), learner=state
    )


def starting_from(task, **by_column):
    """A study's columns all start alike, and these do not."""
    changed = replace(task)
    vars(changed)["start"] = task.start._replace(**by_column)
    return changed


def plug_of(task):
    (plug,) = plugs_for(task).values()
    return plug


def final_state(task, engine="fused"):
    """Along (run, column, …)."""
    with jax.enable_x64(True):
        chosen = ScanEngine(task, jax.devices("cpu")[:1]) if engine == "scan" else choose_engine(task, engine)
        size = max(RUNS, chosen.runs_together * len(chosen.devices))
        return jax.tree.map(lambda leaf: leaf[:RUNS], after_a_few_steps(chosen, [0], size).learner)


def assert_same_state(found, expected, tolerance=1e-11):
    """NaN must meet NaN, and most of the numbers must be finite."""
    pairs = zip(jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True)
    for (path, ours), right in pairs:
        name = jax.tree_util.keystr(path)
        if right.dtype.kind == "f":
            allowed = tolerance if right.dtype == np.float64 else 2e-5
            np.testing.assert_allclose(ours, right, allowed, allowed, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(ours, right, err_msg=name, strict=True)
    assert np.mean([np.isfinite(leaf).mean() for leaf in jax.tree.leaves(expected)]) > 0.5


def assert_engines_agree(update, state, steps, averaged=False, tolerance=1e-11):
    """The reference never averages, so it applies the update exactly as written."""
    found = final_state(task_for(update, state, steps, averaged))
    assert_same_state(found, final_state(task_for(update, state, steps), "scan"), tolerance)
