"""The values of a given policy, and values of −inf with γ = 1."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxq
from jaxq import MDP
from jaxq.problems.behaviour import behaviour_table
from jaxq.problems.mdp import assemble
from jaxq.problems.outcomes import from_rows
from tests.theory.literal import build

RNG = np.random.default_rng(0)
P, R = RNG.dirichlet(np.ones(4), (4, 3)), RNG.normal(size=(4, 3))
LABELLED = MDP.from_arrays(P, R, 0.9, states=list("wxyz"), actions=["up", "down", "stay"])
# State 0 can end, or risk the loop at state 1. State 2 can only risk it.
TRAP = [(0, 0, 1, 0, -5, True), (0, 1, 0.9, 0, 9, True), (0, 1, 0.1, 1, 0, False), (1, 0, 1, 1, -1, False)]
TRAP += [(2, 0, 0.5, 0, 0, False), (2, 0, 0.5, 1, 0, False)]


def test_a_policy_has_the_values_of_its_linear_equations():
    policy = RNG.dirichlet(np.ones(3), 4)
    v = np.linalg.solve(np.eye(4) - 0.9 * np.einsum("sa,sat->st", policy, P), (policy * R).sum(1))
    found = jaxq.solve(LABELLED, policy=policy)
    assert_allclose(found.v.values, v, rtol=1e-12)
    assert_allclose(found.q.values, R + 0.9 * P @ v, rtol=1e-12)


def test_every_way_to_write_a_policy_gives_the_same_values():
    best = jaxq.solve(LABELLED)
    table = (best.q == best.v).astype(float)
    ways = [best.policy, best.policy[::-1], best.policy.values.tolist(), best.policy.to_series().to_dict()]
    for policy in [*ways, table, table.T[::-1], table.to_pandas().iloc[::-1], table.values]:
        assert_allclose(jaxq.solve(LABELLED, policy).q.values, best.q.values, rtol=1e-12)
    always_down = jaxq.solve(LABELLED, ["down"] * 4).v.values
    assert_allclose(jaxq.solve(LABELLED, [0, 1, 0]).v.values, always_down, rtol=1e-12)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"w": "up"}, "no action for state x, y, z"),
        (["up", "up", "up", "left"], "'left', which is not an action"),
        (np.full((4, 3), 0.5), "policy sums to 1.5 at state w"),
    ],
)
def test_a_faulty_policy_is_named(policy, message):
    with pytest.raises(ValueError, match=message):
        jaxq.solve(LABELLED, policy)


@pytest.mark.parametrize("blank", [0, np.nan])
def test_a_policy_needs_no_row_where_the_episode_is_over(blank):
    """State 1 only leads to the terminal state 2, as death does in ICU-Sepsis."""
    rows = [(0, 0, 1, 1, 1, False), (0, 1, 1, 2, 3, False), *[(s, a, 1, 2, 0, False) for s in (1, 2) for a in (0, 1)]]
    mdp, policy = assemble(from_rows(rows, 3, 2), 1), np.array([[0.5, 0.5], [blank] * 2, [blank] * 2])
    assert jaxq.solve(mdp, policy).v.values.tolist() == [2, 0, 0]
    assert (behaviour_table(mdp, policy) == 0.5).all()
    with pytest.raises(ValueError, match="at state 0"):
        behaviour_table(mdp, policy[::-1])


def test_a_costly_loop_is_worth_minus_infinity_and_is_avoided():
    found = jaxq.solve(build(TRAP, 1))
    assert found.v.values.tolist() == [-5, -np.inf, -np.inf]
    assert (found.q.values[0].tolist(), found.policy.values[0]) == ([-5, -np.inf], 0)
    assert jaxq.solve(build(TRAP, 1), [1, 0, 0]).v.values.tolist() == [-np.inf] * 3


def test_a_stray_loop_in_a_log_spoils_no_other_state():
    rows = pd.DataFrame({"s": [0, 1, 7], "a": 0, "r": -1, "sp": [1, 2, 7], "done": [0, 1, 0]})
    assert jaxq.solve(jaxq.read_log(rows).to_mdp(1)).v.values.tolist() == [-2, -1, 0, -np.inf]


@pytest.mark.parametrize(("back", "message"), [(2, "collect reward for ever"), (1, "never ends")])
def test_a_trap_that_does_not_cost_is_refused(back, message):
    with pytest.raises(ValueError, match=message):
        jaxq.solve(build([(0, 0, 1, 0, 1, True), (1, 0, 1, 2, -1, False), (2, 0, 1, 1, back, False)], 1))


def test_traps_are_where_value_iteration_falls_without_end():
    kinds = set()
    for seed in range(30):
        rng = np.random.default_rng(seed)
        rows = [(0, 0, 1, 0, -1, True)] + [
            (s, a, 0.5, rng.integers(s // 4 * 3, 8), -rng.integers(1, 3), s < 4 and rng.random() < 0.3)
            for s in range(1, 8)
            for a in (0, 0, 1, 1)
        ]
        mdp, v = build(rows, 1), np.zeros(8)
        for _ in range(1000):
            targets = mdp.probability * (mdp.reward + np.where(mdp.terminated, 0, v[mdp.successor]))
            before, v = v, np.where(mdp.available, np.bincount(mdp.pair, targets, 16).reshape(8, 2), -np.inf).max(1)
        falling = before - v > 1e-3
        assert_allclose(jaxq.solve(mdp).v.values, np.where(falling, -np.inf, v), rtol=1e-3)
        kinds.add(falling.sum())
    assert len(kinds) > 2
