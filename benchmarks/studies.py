"""The problems and the rules that are timed, and jaxq's side of each comparison."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike
from scipy import sparse

import jaxq

from .measuring import Floats, Program

GRID, ALPHAS, RUNS = jaxq.envs.gridworld_4x4(), np.array([0.1, 0.2, 0.4]), 256
EPSILON, LAMBDA, TEMPERATURE = 0.1, 0.9, 1.0
ATOMS = np.linspace(-10, 40, 51)  # the returns that categorical TD tells apart
SUCCESSORS = 3


def tail_averages(
    problem: jaxq.MDP | jaxq.Process = GRID, stepsizes: ArrayLike = ALPHAS, engine: str = "fused", **options: object
) -> Program:
    def program(runs: int, steps: int) -> Floats:
        result = jaxq.simulate(problem, stepsizes, steps, runs, engine=engine, progress=False, **options)  # type: ignore[arg-type]
        return result.tail_average.values

    return program


@cache
def grid_log(rows: int) -> jaxq.Log:
    return jaxq.trajectory(jaxq.simulate(GRID, 0.1, rows, progress=False))


def replayed(runs: int, steps: int) -> Floats:
    return jaxq.replay(grid_log(steps), ALPHAS, GRID.gamma, engine="fused", progress=False).tail_average.values


def sparse_problem(n_states: int, n_actions: int = 4) -> jaxq.MDP:
    rng, rows = np.random.default_rng(0), np.repeat(np.arange(n_states), SUCCESSORS)
    moves = [
        sparse.csr_array(
            (rng.dirichlet(np.ones(SUCCESSORS), n_states).ravel(), (rows, rng.integers(n_states, size=len(rows)))),
            (n_states, n_states),
        )
        for _ in range(n_actions)
    ]
    return jaxq.MDP.from_arrays(moves, rng.random((n_states, n_actions)), 0.9)


def expected_sarsa(q: Array, t: jaxq.Transition, alpha: Array) -> Array:
    target = t.reward + t.discount * q[t.next_state].mean(where=t.next_available)
    return q.at[t.state, t.action].add(alpha * (target - q[t.state, t.action]))


def soft_q(q: Array, t: jaxq.Transition, alpha: Array, tau: Array) -> Array:
    target = t.reward + t.discount * tau * jax.nn.logsumexp(q[t.next_state] / tau)
    return q.at[t.state, t.action].add(alpha * (target - q[t.state, t.action]))


def categorical_td(masses: Array, t: jaxq.Transition, alpha: Array) -> Array:
    """Each atom of the next state moves to r + γ·z, and shares its mass between the two atoms beside that."""
    place = ((t.reward + t.discount * ATOMS - ATOMS[0]) / (ATOMS[1] - ATOMS[0])).clip(0, len(ATOMS) - 1)
    below = jnp.minimum(place.astype(int), len(ATOMS) - 2)
    upper = masses[t.next_state] * (place - below)
    target = jnp.zeros(len(ATOMS)).at[below].add(masses[t.next_state] - upper).at[below + 1].add(upper)
    return masses.at[t.state].add(alpha * (target - masses[t.state]))


EXPECTED_SARSA = jaxq.Rule(lambda q0: q0, expected_sarsa)
SOFT_Q = jaxq.Rule(lambda q0: q0, soft_q, params={"tau": TEMPERATURE})
CATEGORICAL_TD = jaxq.Rule(lambda q0: q0, categorical_td, dims=("state", "atom"), sizes={"atom": len(ATOMS)})
EXPLORER = jaxq.behaviours.epsilon_greedy(EPSILON)
