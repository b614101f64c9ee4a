"""Files of version 2 that hold fingerprints, written with JAX 0.10.2. Other versions of JAX must take them too.

A change to jaxq that alters what these rules trace to fails here. Raise jaxq's version with it, so that files from
before are compared by their constants and samples.
"""

import shutil
from pathlib import Path

import jax.numpy as jnp
import optax
import pytest

import jaxq
from tests.stored import studies
from tests.support import assert_close, assert_same_bits

FOLDER = Path(__file__).with_name("version_2")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["optimiser", "own_state"])
def test_the_same_code_extends_and_resumes(name, tmp_path):
    fresh = studies.run(name)
    assert_close(studies.extended(name, jaxq.load(FOLDER / f"{name}.nc")), studies.extended(name, fresh))
    assert_close(studies.run(name, checkpoint=shutil.copy(FOLDER / f"{name}.npz", tmp_path)), fresh)


def test_a_constant_too_small_to_show_in_the_samples_is_refused():
    changed = jaxq.rules.linear(studies.FEATURES, optax.adam(1.0, eps=1.0001e-8))
    with pytest.raises(ValueError, match="rule is not what this result was made with"):
        jaxq.extend(jaxq.load(FOLDER / "optimiser.nc"), 400, rule=changed)


def decaying(q, t, alpha):
    error = t.reward + t.discount * q[t.next_state].max() - q[t.state, t.action]
    return 0.99 * q.at[t.state, t.action].add(alpha * error)


def q_update(q, t, alpha):
    return q.at[t.state, t.action].add(alpha * (t.reward + t.discount * q[t.next_state].max() - q[t.state, t.action]))


PLAIN = {"stepsizes": 0.1, "steps": 300, "burn_in": 10, "at": [100, 200]}
ONE_ACTION = jaxq.MDP.from_arrays([[[1], [1]]], [[-1, -float("inf")]], 0.9)
WRONG = {
    "summed_decay": PLAIN
    | {"mdp": jaxq.envs.gridworld_1x3(), "rule": jaxq.Rule(lambda q0: q0, decaying), "sampling": "synchronous"},
    "lost_mask": PLAIN | {"mdp": ONE_ACTION, "rule": jaxq.Rule(jnp.zeros_like, q_update)},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WRONG)
def test_work_that_was_wrong_opens_and_is_not_built_upon(name, tmp_path):
    arguments, loaded = WRONG[name], jaxq.load(FOLDER / f"{name}.nc")
    fresh = jaxq.simulate(**arguments)
    assert not abs(loaded.last - fresh.last).max() < 0.1
    assert_same_bits(jaxq.extend(loaded, steps=400, rule=arguments["rule"]), jaxq.extend(fresh, steps=400))
    assert_same_bits(jaxq.simulate(**arguments, checkpoint=shutil.copy(FOLDER / f"{name}.npz", tmp_path)), fresh)
