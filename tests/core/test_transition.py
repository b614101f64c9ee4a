import pickle

import jax
import jax.numpy as jnp
import pytest

from jaxq import Transition
from jaxq.core.transition import extras_read


def example(**extras):
    return Transition(0, 1, 2.0, 3, 0.9, jnp.ones(2, bool), jax.random.key(0), **extras)


def test_extras_survive_copies_and_jit_but_do_not_unpack():
    t = example(next_action=1, visits=4.0)
    assert len(t) == len(jax.tree.leaves(example())) == 7
    for copy in t._replace(reward=5.0), jax.jit(lambda t: t)(t), pickle.loads(pickle.dumps(t._replace(key=None))):
        assert (copy.next_action, copy.visits, copy.next_state) == (1, 4, 3)


def test_the_extras_that_a_function_reads_are_found():
    assert extras_read(lambda t: t.reward, example()) == ()
    assert extras_read(lambda t: jnp.where(t.ended, t.step, 0), example()) == ("step", "ended")
    with pytest.raises(AttributeError, match=r"has no done\. It has state, .*, ended"):
        extras_read(lambda t: t.done, example())
