"""Q-learning as JAX users first write it: `vmap` around `scan`, a key split each step, and a running sum."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .cases import Case


def outcome_tables(case: Case) -> list[np.ndarray]:
    """Probability, successor and reward, each as (state, action, outcome)."""
    mdp = case.mdp
    place = np.arange(len(mdp.pair)) - np.searchsorted(mdp.pair, mdp.pair)
    tables = []
    for column in (mdp.probability, mdp.successor, mdp.reward):
        table = np.zeros((mdp.available.size, place.max() + 1), column.dtype)
        table[mdp.pair, place] = column
        tables.append(table.reshape(*mdp.shape, -1))
    return tables


def textbook_error(values: Any, action: Any, reward: Any, gamma: float, next_values: Any) -> Any:
    return reward + gamma * next_values.max() - values[action]


def build(case: Case, runs: int, steps: int, td_error: Callable[..., Any] = textbook_error) -> Callable[[], Any]:
    mdp, phi, log = case.mdp, case.features, case.log(steps)
    rows = None if log is None else (log.state, log.action, log.reward, log.next_state)

    def run(key: Any, alpha: Any, tables: Any, rows: Any) -> Any:
        def step(carried: Any, given: Any) -> Any:
            (q, total, s, key), (k, row) = carried, given
            if row is None:
                key, for_action, for_outcome = jax.random.split(key, 3)
                a = jax.random.randint(for_action, (), 0, mdp.n_actions)
                outcome = jax.random.categorical(for_outcome, jnp.log(tables[0][s, a]))
                row = s, a, tables[2][s, a, outcome], tables[1][s, a, outcome]
            s, a, r, t = row
            total += jnp.where(k >= steps // 2, q, 0)
            if phi is None:
                q = q.at[s, a].add(alpha * td_error(q[s], a, r, mdp.gamma, q[t]))
            else:
                f = jnp.asarray(phi)
                q += alpha * td_error(f[s] @ q, a, r, mdp.gamma, f[t] @ q) * f[s, a]
            return (q, total, t, key), None

        key, for_start = jax.random.split(key)
        zeros = jnp.zeros(mdp.shape if phi is None else phi.shape[2])
        start = zeros, zeros, jax.random.randint(for_start, (), 0, mdp.n_states), key
        return jax.lax.scan(step, start, (jnp.arange(steps), rows))[0][1] / (steps - steps // 2)

    program = jax.jit(jax.vmap(jax.vmap(run, (None, 0, None, None)), (0, None, None, None)))
    arguments = jax.device_put((jax.random.split(jax.random.key(0), runs), case.alphas, outcome_tables(case), rows))
    return lambda: np.asarray(program(*arguments))


def build_with_rlax(case: Case, runs: int, steps: int) -> Callable[[], Any]:
    import rlax

    return build(case, runs, steps, lambda q, a, r, gamma, q_next: rlax.q_learning(q, a, r, jnp.float64(gamma), q_next))
