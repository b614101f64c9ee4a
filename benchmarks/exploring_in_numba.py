"""ε-greedy Q-learning and SARSA, tuned by hand in Numba. Each gives tail averages on a problem that has no endings."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

import jaxq
from jaxq.sources.sweep import Sweep

from .in_numba import split_mix
from .rules_in_numba import draw


def kernel(is_sarsa: bool, width: int, n_actions: int) -> Any:
    """The stepsizes of a run take turns, which hides the wait for each one's next state, and share their bits."""

    @numba.njit(inline="always")
    def choose(q: Any, first: Any, bits: Any, threshold: Any) -> Any:
        if bits < threshold:
            return np.uint32(bits % n_actions)
        best, action, ties = q[first], 0, 1
        for a in range(1, n_actions):
            value = q[first + a]
            action, ties = a if value > best else action, 1 if value > best else ties + (value == best)
            best = max(best, value)
        if ties > 1:  # rare, once learning has begun
            skip = bits % ties
            while skip:
                action += 1
                skip -= q[first + action] == best
        return np.uint32(action)

    @numba.njit(parallel=True, fastmath=True)
    def learn(tables: Any, alphas: Any, gamma: float, epsilon: float, steps: int, out: Any) -> None:
        slots, cursors, row, reward = tables
        threshold, size = np.uint32(epsilon * 2**32), len(cursors)
        for run in numba.prange(len(out)):
            q, total, pairs = np.zeros(width * size), out[run], np.zeros(width, np.uint32)
            state, bits = split_mix(np.uint64(run) << np.uint64(40))
            pairs[:] = bits % size
            for k in range(steps):
                state, outcome_bits = split_mix(state)
                state, action_bits = split_mix(state)
                weight = min(1.0, (steps - 1 - k) / (steps - steps // 2))
                for w in range(width):
                    own, pair = np.uint32(w * size), pairs[w]
                    slot = draw(slots, cursors[pair], outcome_bits)[0]
                    first = own + row[slot]
                    if is_sarsa:
                        action = choose(q, first, action_bits, threshold)
                        value = q[first + action]
                    else:
                        value = q[first]
                        for a in range(1, n_actions):
                            value = max(value, q[first + a])
                    change = alphas[w] * (reward[slot] + gamma * value - q[own + pair])
                    q[own + pair] += change
                    total[own + pair] += weight * change
                    if not is_sarsa:
                        action = choose(q, first, action_bits, threshold)
                    pairs[w] = row[slot] + action

    return learn


def build(rule: str, mdp: jaxq.MDP, alphas: np.ndarray, epsilon: float) -> Callable[[int, int], Any]:
    source, learn = (
        Sweep(mdp, ("state", "action"), None).sampler,
        kernel(rule == "SARSA", len(alphas), mdp.n_actions),
    )
    row = (source.outcomes.next_state * mdp.n_actions).astype(np.uint32)

    def call(runs: int, steps: int) -> Any:
        out = np.zeros((runs, len(alphas) * mdp.available.size))
        learn((source.slots, source.cursors, row, source.outcomes.reward), alphas, mdp.gamma, epsilon, steps, out)
        return out

    return call
