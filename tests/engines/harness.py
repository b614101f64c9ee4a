"""Runs any update through `simulate`, and returns its whole state bit for bit, whatever its types."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxq
from tests.support import awkward_mdp

MDP = awkward_mdp(0, n_states=6, n_actions=4)
RUNS = 5  # four that are interleaved, and one left over


def stepsizes_of(columns):
    return np.arange(1, columns + 1) / 10


def apart_at_first(t, alpha, by_column, held):
    """What is held, but at step 0 this column's own array. A study's columns all start alike."""
    return jnp.where(t.step == 0, jnp.asarray(by_column)[jnp.rint(10 * alpha).astype(int) - 1], held)


def as_words(state):
    """A record is in float64, which holds any 32 bits."""
    leaves = (leaf.astype(jnp.uint32) if leaf.dtype == bool else leaf for leaf in jax.tree.leaves(state))
    return jnp.concatenate([lax.bitcast_convert_type(leaf, jnp.uint32).ravel() for leaf in leaves])


def from_words(words, like):
    """With the first axes of `words` before those of each leaf."""
    leaves, structure = jax.tree.flatten(jax.tree.map(np.asarray, like))
    *places, last = np.cumsum([leaf.size * max(leaf.itemsize // 4, 1) for leaf in leaves])
    assert np.isfinite(words).all() and words.shape[-1] == last

    def restored(part, leaf):
        part = np.ascontiguousarray(part, np.uint32)
        return (part != 0 if leaf.dtype == bool else part.view(leaf.dtype)).reshape(*words.shape[:-1], *leaf.shape)

    return jax.tree.unflatten(structure, map(restored, np.split(words, places, -1), leaves))


def simulation(update, state, columns=3, steps=1, averaged=False, mdp=MDP):
    """A call of `simulate`, as a function of the engine.

    If `averaged`, the state starts with the estimate. Otherwise it rides beside one that stays 0, and may be any tree.
    """
    if averaged:
        shape = np.shape(jax.tree.leaves(state)[0])
        kind = {"dims": "feature", "features": np.ones((*mdp.shape, *shape))} if len(shape) == 1 else {}
        rule = jaxq.Rule(lambda q0: jax.tree.map(jnp.asarray, state), update, **kind)
        record = ["tail_average", {"words": as_words}]
    else:
        rule = jaxq.Rule(
            lambda q0: (q0, jax.tree.map(jnp.asarray, state)),
            lambda held, t, alpha: (held[0], update(held[1], t, alpha)),
            dims="state",
        )
        record = {"words": lambda held: as_words(held[1])}
    options = {"rule": rule, "record": record, "burn_in": 0}
    return lambda engine: jaxq.simulate(mdp, stepsizes_of(columns), steps, RUNS, engine=engine, **options)


def final_state(update, state, columns=3, steps=1, averaged=False, engine="fused"):
    """Along (run, column, …)."""
    return from_words(simulation(update, state, columns, steps, averaged)(engine).words.values, state)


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


def assert_engines_agree(update, state, columns=3, *, steps, averaged=False, tolerance=1e-11):
    """The reference never averages, so it applies the update exactly as written."""
    found = final_state(update, state, columns, steps, averaged)
    assert_same_state(found, final_state(update, state, columns, steps, engine="scan"), tolerance)
