import tracemalloc

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import jaxq
from jaxq import MDP
from tests.support import ENGINES, awkward_mdp

P = np.array([[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]])
R = np.array([[5.0, 10], [-1, 2]])
V = [392.299107, 386.160714]
SAS = P.transpose(1, 0, 2)
FORMS = {
    "lists": lambda: MDP.from_arrays(P.tolist(), R.tolist(), 0.99, action_axis=0),
    "state first": lambda: MDP.from_arrays(SAS, R, 0.99, action_axis=1),
    "sparse": lambda: MDP.from_arrays([sparse.csr_matrix(matrix) for matrix in P], R, 0.99),
    "rewards like P": lambda: MDP.from_arrays(P, np.repeat(R.T[..., None], 2, 2), 0.99, action_axis=0),
    "pairs": lambda: MDP.from_arrays(
        sparse.csr_array(SAS.reshape(4, 2)), R.ravel(), 0.99, s_indices=[0, 0, 1, 1], a_indices=[0, 1, 0, 1]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_mdp(form):
    mdp = FORMS[form]()
    np.testing.assert_allclose(jaxq.solve(mdp).v, V, atol=1e-6)
    assert jaxq.simulate(mdp, 0.1, 200).last.equals(jaxq.simulate(FORMS["lists"](), 0.1, 200).last)


def test_jax_arrays_and_rewards_by_state():
    np.testing.assert_allclose(jaxq.solve(MDP.from_arrays(jnp.array(P), jnp.array(R), 0.99, 0)).v, V, rtol=1e-6)
    by_state, by_pair = (MDP.from_arrays(P, rewards, 0.9, 0) for rewards in ([1, 2], [[1, 1], [2, 2]]))
    assert by_state.reward.tolist() == by_pair.reward.tolist()


def test_the_axis_is_needed_only_when_the_shape_leaves_it_open():
    with pytest.raises(ValueError, match="action_axis"):
        MDP.from_arrays(P, R, 0.99)
    assert jaxq.solve(MDP.from_arrays(P, R, 0.99, action_axis=1)).v[0] == pytest.approx(484.039, abs=1e-3)
    assert MDP.from_arrays(np.full((3, 2, 2), 0.5), [1, 2], 0.9).shape == (2, 3)


def test_rounded_rows_load():
    for row in (np.full(10, 0.1), np.full(3, 1 / 3, np.float32)):
        mdp = MDP.from_arrays(np.tile(row, (len(row), 1, 1)), np.ones(len(row)), 0.5, action_axis=1)
        np.testing.assert_allclose(jaxq.solve(mdp).v, 2, rtol=1e-12)


@pytest.mark.parametrize(
    ("row", "shown"), [([0.5, 0.575], "1.075"), ([1.25, -0.25], "-0.25"), ([np.nan, 1], "nan"), ([0, 0], "available=")]
)
def test_a_bad_row_is_named(row, shown):
    wrong = SAS.copy()
    wrong[1, 0] = row
    with pytest.raises(ValueError, match=f"state low, action wait.*{shown}"):
        MDP.from_arrays(wrong, R, 0.9, 1, states=["high", "low"], actions=["wait", "act"])


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_an_unavailable_action_is_never_taken_or_maximised_over(engine):
    mask = np.array([[True, False], [True, True]])
    for mdp in (
        MDP.from_arrays(SAS, np.where(mask, R - 20, -np.inf), 0.5, 1),
        MDP.from_arrays(SAS, R - 20, 0.5, 1, available=mask),
    ):
        result = jaxq.simulate(mdp, [0.02, 0.04], 20_000, engine=engine)
        np.testing.assert_allclose(jaxq.extrapolate(result)[0, 0], jaxq.solve(mdp).q, atol=0.1)
        assert (result.last[0, 0].notnull() == mask).all()
        assert result.visits[0, 0, 1] == 0
    with pytest.raises(ValueError, match="No action is available in state 0"):
        MDP.from_arrays(SAS, R, 0.9, 1, available=[[False, False], [True, True]])


@given(st.integers(0, 10**6), st.integers(1, 10), st.integers(1, 4))
def test_solve_equals_value_iteration(seed, n_states, n_actions):
    mdp, value = awkward_mdp(seed, n_states, n_actions), np.zeros(n_states)
    for _ in range(300):
        targets = mdp.probability * (mdp.reward + 0.9 * ~mdp.terminated * value[mdp.successor])
        q = np.where(mdp.available, np.bincount(mdp.pair, targets, mdp.available.size).reshape(mdp.shape), np.nan)
        value = np.nanmax(q, 1)
    np.testing.assert_allclose(jaxq.solve(mdp).q, q, atol=1e-10)


def test_undiscounted_problems():
    walk = np.array([[[0.5, 0.5]], [[0, 1]]])
    assert jaxq.solve(MDP.from_arrays(walk, [-1, 0], 1, 1)).v.values.tolist() == [-2, 0]
    with pytest.raises(ValueError, match="for ever"):
        jaxq.solve(MDP.from_arrays(SAS, R, 1, 1))


def test_episodes_start_outside_terminal_states_by_default():
    moves = np.tile([0, 0, 1.0], (3, 1, 1))
    assert MDP.from_arrays(moves, [1, 2, 0], 0.9, 1).start.tolist() == [0.5, 0.5, 0]


@pytest.mark.slow
def test_a_long_sparse_chain_stays_sparse():
    n = 50_000
    moves = [
        sparse.csr_array((np.ones(n), (np.arange(n), np.clip(np.arange(n) + side, 0, n - 1))), (n, n))
        for side in (-1, 1)
    ]
    tracemalloc.start()
    mdp = MDP.from_arrays(moves, np.arange(n) == n - 1, 0.99)
    value, result = jaxq.solve(mdp).v, jaxq.simulate(mdp, 0.1, 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(value[-100:], 100 * 0.99 ** np.arange(99, -1, -1))
    assert result.last.shape == (1, 1, n, 2)
    assert peak < 2000 * n


def test_arrays_that_native_code_reads_cannot_be_changed_or_out_of_range():
    mdp = FORMS["lists"]()
    with pytest.raises(ValueError, match="read-only"):
        mdp.successor[0] = 99
    with pytest.raises(ValueError, match="successor holds 99"):
        MDP(
            mdp.pair,
            mdp.probability,
            mdp.successor + 98,
            mdp.reward,
            mdp.terminated,
            0.9,
            mdp.start,
            mdp.states,
            mdp.actions,
        )


@pytest.mark.parametrize(("n_actions", "action_axis"), [(3, 2), (2, 2), (2, None)])
def test_actions_may_be_the_last_axis(n_actions, action_axis):
    rng = np.random.default_rng(0)
    moves, pay = rng.dirichlet(np.ones(3), (3, n_actions)), rng.normal(size=(3, n_actions, 3))
    expected = MDP.from_arrays(moves, pay, 0.9, action_axis=1)
    for rewards in (pay.transpose(0, 2, 1), (moves * pay).sum(2)):
        found = MDP.from_arrays(moves.transpose(0, 2, 1), rewards, 0.9, action_axis=action_axis)
        np.testing.assert_allclose(jaxq.solve(found).q.values, jaxq.solve(expected).q.values, rtol=1e-12)
