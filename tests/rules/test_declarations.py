"""Whatever a built-in rule declares about itself, a user's rule can declare, to the same effect."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxq
from jaxq import rules
from tests.support import assert_close, assert_same_bits, awkward_mdp, one_state

LINE, LEANING = jaxq.envs.gridworld_1x3(), np.tile([0.25, 0.75], (3, 1))


def idle(**declared):
    return jaxq.Rule(lambda q0: q0, lambda q, t, alpha, *params: q, **declared)


def refusal(rule, call):
    with pytest.raises(ValueError) as caught:
        call(rule)
    return str(caught.value)


TRACES, OFF_POLICY = rules.td_lambda(), rules.linear_td(np.eye(3), target=[0.5, 0.5], behaviour=LEANING)
REFUSALS = {
    "ranges": (TRACES, {"ranges": {"lam": jaxq.Range(0, 1, closed=True)}}, {"params": {"lam": [1, 1.5]}}),
    "sequential": (TRACES, {"sequential": True}, {"sampling": "synchronous"}),
    "behaviour": (OFF_POLICY, {"behaviour": LEANING}, {"behaviour": [0.5, 0.5]}),
}


@pytest.mark.parametrize("declaration", REFUSALS)
def test_a_declaration_refuses_what_the_built_in_one_does(declaration):
    built_in, declared, wrong = REFUSALS[declaration]
    alike = {"name": built_in.name, "params": {"lam": 0.9}}

    def simulate(rule, options=wrong):
        return jaxq.simulate(LINE, 0.1, 1, rule=rule, record="last", **options)

    assert refusal(idle(**alike, **declared), simulate) == refusal(built_in, simulate)
    assert simulate(idle(**alike, **declared), {"behaviour": LEANING}).steps == 1


@pytest.mark.parametrize(("has_trace", "order"), [(None, 1324), (True, 1324), (False, 1234)])
def test_a_trace_has_a_log_replayed_one_unit_after_another(has_trace, order, tmp_path):
    """The estimate gathers the rewards as the digits of one number."""
    rows = pd.DataFrame({"s": 0, "a": 0, "r": [1, 2, 3, 4], "sp": 0, "unit": ["x", "y", "x", "y"]})
    rule = jaxq.Rule(
        lambda q0: (q0,) if has_trace else (q0, q0),
        lambda state, t, alpha: (10 * state[0] + t.reward, *state[1:]),
        has_trace=has_trace,
    )
    jaxq.replay(jaxq.read_log(rows), 0.1, 0.9, steps=2, rule=rule, record="last").save(tmp_path / "r.nc")
    assert jaxq.extend(jaxq.load(tmp_path / "r.nc"), 4, rule=rule).last.item() == order


def coin(t):
    return (jax.random.bits(t.key, dtype=jnp.uint32) % 2).astype(jnp.int32)


def double_update(state, t, alpha):
    (mean, tables), own = state, coin(t)
    following = tables[1 - own, t.next_state, tables[own, t.next_state].argmax()]
    change = alpha * (t.reward + t.discount * following - tables[own, t.state, t.action])
    return mean.at[t.state, t.action].add(change / 2), tables.at[own, t.state, t.action].add(change)


def test_own_double_q_learning_counts_visits_for_each_table_and_extends_after_loading(tmp_path):
    def simulate(rule, steps):
        stepsize = jaxq.stepsizes.by_visits(0.7)
        return jaxq.simulate(awkward_mdp(0), stepsize, steps, 3, rule=rule, burn_in=0)

    own = jaxq.Rule(lambda q0: (q0, jnp.stack([q0, q0])), double_update, tables=2, table_of=coin)
    simulate(own, 100).save(tmp_path / "r.nc")
    longer = jaxq.extend(jaxq.load(tmp_path / "r.nc"), 300, rule=own)
    assert_same_bits(longer, simulate(own, 300))
    assert_close(longer, simulate(rules.double_q(), 300))


def test_the_choice_of_a_table_may_read_the_step_and_not_the_visits():
    def alternating(table_of):
        rule = jaxq.Rule(lambda q0: q0, lambda q, t, alpha: q + alpha, tables=2, table_of=table_of)
        return jaxq.simulate(one_state(), jaxq.stepsizes.by_visits(), 4, rule=rule, record="last").last.item()

    assert alternating(lambda t: t.step.astype(int) % 2) == 1 + 1 + 1 / 2 + 1 / 2
    with pytest.raises(ValueError, match="depend on its answer"):
        alternating(lambda t: t.visits.astype(int) % 2)
