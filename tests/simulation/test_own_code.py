"""A user's function is known by what it computes, whichever object it is."""

import copy
import pickle
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxq
from jaxq.simulation.study.fingerprints import Fingerprint
from jaxq.stepsizes import by_visits
from tests.support import all_but, assert_same_bits

LINE = jaxq.envs.gridworld_1x3()
FEATURES = jaxq.envs.random_features(LINE, 3)
BONUS = 0.0


def with_bonus(q, t, alpha):
    target = t.reward + BONUS + t.discount * jax.nn.relu(q[t.next_state]).max()
    return q.at[t.state, t.action].add(alpha * (target - q[t.state, t.action]))


def unchanged(q0):
    return q0


def capped(cap):
    return jaxq.Rule(unchanged, lambda q, t, alpha: jnp.minimum(with_bonus(q, t, alpha), cap))


def delayed(boundary):
    return jaxq.rules.linear(FEATURES, optax.sgd(optax.piecewise_constant_schedule(1.0, {boundary: 0.5})))


# None of these changes shows within the few hundred steps that a sample of values takes.
CHANGES = {
    "a constant in the rule": ("rule", lambda: capped(50.0), lambda: capped(51.0)),
    "a step in the optimiser": ("rule", lambda: delayed(1000), lambda: delayed(2000)),
    "a test function": (
        "test_function",
        lambda: lambda q: q.max().clip(max=50),
        lambda: lambda q: q.max().clip(max=51),
    ),
    "a record": ("record", lambda: {"top": lambda q: q.clip(max=50)}, lambda: {"top": lambda q: q.clip(max=51)}),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", all_but(CHANGES, "a constant in the rule"))
def test_a_changed_constant_is_refused_and_the_same_code_is_accepted(case, tmp_path):
    argument, same, changed = CHANGES[case]

    def run(code):
        return jaxq.simulate(LINE, 0.1, 3000, checkpoint=tmp_path / "c", **{argument: code()})

    result = run(same)
    assert_same_bits(run(same), result)
    with pytest.raises(ValueError, match=f"other arguments: {argument}"):
        run(changed)
    result.save(tmp_path / "r.nc")
    for start in (result, jaxq.load(tmp_path / "r.nc")):
        assert_same_bits(jaxq.extend(start, 3100, **{argument: same()}), jaxq.extend(result, 3100))
        with pytest.raises(ValueError, match=f"{argument} is not what this result was made with"):
            jaxq.extend(start, 3100, **{argument: changed()})


def test_across_versions_of_jax_a_constant_may_come_or_go_but_not_change():
    stored = Fingerprint(np.ones(3), "one jaxpr", "old libraries", ("a", "b"))
    later = replace(stored, key="another jaxpr", libraries="new libraries")
    assert later.matches(stored)
    assert replace(later, constants=("a", "b", "c")).matches(stored)
    assert not replace(later, constants=("a", "c")).matches(stored)
    assert not replace(later, samples=np.array([1, 1, 1.001])).matches(stored)


def test_extending_with_another_law_of_visits_is_refused():
    result = jaxq.simulate(LINE, by_visits(0.8), 100)
    assert_same_bits(jaxq.extend(result, 200, stepsizes=by_visits(0.8)), jaxq.extend(result, 200))
    for other in (by_visits(0.9), by_visits(0.8, offset=1), 1.0):
        with pytest.raises(ValueError, match="stepsizes is not what"):
            jaxq.extend(result, 200, stepsizes=other)


def test_a_new_call_reads_a_changed_global_and_an_old_result_keeps_its_own(monkeypatch):
    rule = jaxq.Rule(unchanged, with_bonus)
    plain, longer = (jaxq.simulate(LINE, 0.5, steps, rule=rule, burn_in=1000) for steps in (4000, 5000))
    pickled = pickle.dumps(plain)
    monkeypatch.setitem(globals(), "BONUS", 1.0)
    np.testing.assert_allclose(jaxq.simulate(LINE, 0.5, 4000, rule=rule).last - plain.last, 10, atol=0.01)
    assert_same_bits(jaxq.extend(plain, 5000), longer)
    assert_same_bits(jaxq.rerun(plain), plain)
    with pytest.raises(ValueError, match="has changed since"):
        jaxq.extend(pickle.loads(pickled), 5000)


def test_an_array_that_was_changed_in_place_is_read_again():
    weights = np.ones((3, 2))
    options = {"test_function": lambda q: (weights * q).sum(), "burn_in": 0}
    first, longer = (jaxq.simulate(LINE, 0.1, steps, **options) for steps in (100, 200))
    weights *= 2
    np.testing.assert_allclose(jaxq.simulate(LINE, 0.1, 100, **options).test_sum, 2 * first.test_sum)
    assert_same_bits(jaxq.extend(first, 200), longer)


def test_functions_that_differ_only_in_an_option_of_an_operation_are_told_apart():
    def place(side):
        return jaxq.simulate(LINE, 0.1, 1, test_function=lambda q: jnp.searchsorted(q[0], 0.0, side=side)).test_sum

    assert (place("left").item(), place("right").item()) == (0, 2)


def test_an_equal_rule_needs_no_new_compilation(caplog):
    jaxq.simulate(LINE, 0.1, 100, rule=capped(7.0))
    with jax.log_compiles():
        jaxq.simulate(LINE, 0.1, 100, rule=capped(7.0))
    assert "Compiling" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("copied", [copy.deepcopy, lambda result: pickle.loads(pickle.dumps(result))])
@pytest.mark.parametrize("rule", [None, jaxq.rules.double_q(), jaxq.rules.soft_q()], ids=str)
def test_a_copy_of_a_result_behaves_as_the_result_does(copied, rule, tmp_path):
    result = jaxq.simulate(LINE, 0.1, 2000, rule=rule)
    twin = copied(result)
    ours, theirs = jaxq.confidence_interval(result), jaxq.confidence_interval(twin)
    assert (theirs.method, theirs.upper.values.tolist()) == (ours.method, ours.upper.values.tolist())
    twin.save(tmp_path / "r.nc")
    assert_same_bits(jaxq.extend(jaxq.load(tmp_path / "r.nc"), 3000), jaxq.extend(result, 3000))
    assert jaxq.extend(twin, 3000).engine == result.engine


def test_a_built_in_rule_with_another_update_is_not_taken_for_it():
    rule = replace(jaxq.rules.q_learning(), update=lambda q, t, alpha: q + alpha)
    result = jaxq.simulate(LINE, 0.1, 100, rule=rule)
    np.testing.assert_allclose(result.last, 10)
    assert jaxq.confidence_interval(result).method == "batch_means"
