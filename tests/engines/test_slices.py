"""Slices of slices that start out of range, which some versions of XLA merge wrongly at one run and one stepsize."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxq
from tests.support import ENGINES

STARTS = np.array([(1, 7), (9, 1), (9, 7), (3, -20), (2, 1)])
ROW = np.arange(10.0)
MDP = jaxq.MDP.from_arrays(np.ones((10, 1, 1)), np.zeros((1, 10)), 0.9, action_axis=0)


def read(x, i, j):
    return lax.dynamic_slice(lax.dynamic_slice(x, (i,), (4,)), (j,), (2,)).sum()


def write(x, i, j):
    window = lax.dynamic_update_slice(lax.dynamic_slice(x, (i,), (4,)), -x[1:3], (j,))
    return lax.dynamic_update_slice(x, window, (i,)) @ ROW**2


def gather(x, i, j):
    return jax.vmap(read, (None, 0, 0))(x, i[None], j[None])[0]


WAYS = {
    "read": read,
    "write": write,
    "gather": gather,
    "rolled": lambda x, i, j: jnp.roll(x, i)[2 * j],
    "in a loop": lambda x, i, j: lax.fori_loop(0, 2, lambda k, last: read(x, i + k - 1, j), 0.0),
    "in a branch": lambda x, i, j: lax.cond(i > 0, read, lambda x, i, j: x[0], x, i, j),
    "with a derivative of its own": lambda x, i, j: own_derivative(x, i, j),
    "checkpointed": jax.checkpoint(read),
}
own_derivative = jax.custom_jvp(read)
own_derivative.defjvps(lambda change, value, x, i, j: read(change, i, j), None, None)


def update(state, t, alpha):
    """The estimate gathers each way's values, as the digits of one number."""
    q, x, starts = state
    values = jnp.stack([way(x, *starts[0]) for way in WAYS.values()])
    return q.at[0, : len(WAYS)].set(1024 * q[0, : len(WAYS)] + values), x, jnp.roll(starts, -1, 0)


RULE = jaxq.Rule(lambda q0: (q0, jnp.asarray(ROW), jnp.asarray(STARTS)), update)


def expected():
    q = np.zeros((1, 10))
    for i, j in STARTS:
        outer, inner = np.clip(i, 0, 6), np.clip(j, 0, 2)
        written, found = ROW.copy(), dict.fromkeys(WAYS, ROW[outer + inner :][:2].sum())
        written[outer + inner :][:2] = -ROW[1:3]
        found |= {"write": written @ ROW**2, "rolled": np.roll(ROW, i)[np.clip(2 * j, 0, 9)]}
        q[0, : len(WAYS)] = 1024 * q[0, : len(WAYS)] + list(found.values())
    return q


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_both_engines_keep_a_slice_of_a_slice_inside_the_first(engine):
    result = jaxq.simulate(MDP, 0.1, len(STARTS), 1, rule=RULE, record="last", engine=engine)
    np.testing.assert_array_equal(result.last.values.reshape(1, 10), expected())


@pytest.mark.slow
def test_so_does_the_pure_layer_under_jit():
    with jax.enable_x64(True):
        source = jaxq.sampler(MDP)
        start = jaxq.init(source, rule=RULE)
        end, _ = lax.scan(lambda state, _: jaxq.step(source, state, 0.1, RULE), start, length=len(STARTS))
    np.testing.assert_array_equal(end.q, expected())
