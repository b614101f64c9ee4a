"""What a rule is handed at each step."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax import lax

import jaxq
from tests.support import ENGINES, awkward_mdp

LINE, STEPS = jaxq.envs.gridworld_1x3(), 40
EXTRAS = "next_action", "step", "visits", "ended"


def first_transition(rule=None):
    source = jaxq.sampler(LINE)
    return jax.jit(jaxq.step)(source, jaxq.init(source, rule=rule), 0.1)[1]


def test_a_transition_is_read_by_name():
    t = first_transition()
    assert isinstance(t, jaxq.Transition)
    assert not isinstance(t, tuple)
    with pytest.raises(TypeError):
        t[0]
    changed = t._replace(reward=t.reward + 1)
    assert (changed.reward - t.reward, changed.state, changed.next_state) == (1, t.state, t.next_state)
    names = "state, action, reward, next_state, discount, next_available, key, next_action, step, visits, ended"
    with pytest.raises(AttributeError, match=f"has no gamma. It has {names}"):
        jaxq.simulate(LINE, 0.1, 1, rule=jaxq.Rule(lambda q0: q0, lambda q, t, alpha: q * t.gamma))


@pytest.mark.parametrize("read", [None, *EXTRAS])
def test_step_returns_only_the_extras_that_were_read(read):
    update = jax.jit(lambda q, t, alpha: q + getattr(t, read or "reward"))
    t = first_transition(jaxq.Rule(lambda q0: q0, update))
    assert {name for name in EXTRAS if getattr(t, name) is not None} == {read} - {None}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_transition_that_is_passed_on_whole_has_its_extras(engine):
    """Each is read in one place only, so none is worked out for another's sake."""

    def late_extras(t):
        return t.visits, t.ended

    def update(state, t, alpha):
        jitted = jax.jit(lambda t: (t.next_action, t.step))(t)
        branched = lax.cond(t.reward > 0, late_extras, late_extras, t)
        return state[0], jnp.concatenate([state[1][1:], jnp.stack([*jitted, *branched])[None]])

    rule = jaxq.Rule(lambda q0: (q0, jnp.zeros((STEPS, 4))), update)
    options = {"rule": rule, "record": {"notes": lambda state: state[1]}, "engine": engine}
    result = jaxq.simulate(awkward_mdp(0), 0.1, STEPS, **options)
    next_action, step, visits, ended = result.notes.values[0, 0].T
    log = jaxq.trajectory(result)
    goes_on = ~log.terminated
    assert 0 < goes_on.sum() < STEPS
    np.testing.assert_array_equal(step, np.arange(STEPS))
    np.testing.assert_array_equal(ended, ~goes_on)
    np.testing.assert_array_equal(next_action[:-1][goes_on[:-1]], log.action[1:][goes_on[:-1]])
    np.testing.assert_array_equal(visits, pd.Series(log.pair).groupby(log.pair).cumcount() + 1)
