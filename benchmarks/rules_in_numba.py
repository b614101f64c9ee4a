"""Other rules, tuned by hand in Numba as `in_numba` is. Each gives tail averages on a problem that has no endings."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

import jaxq
from jaxq.sources.sweep import Sweep
from jaxq.sources.walk import Walk

from .in_numba import split_mix


@numba.njit(inline="always")
def draw(slots: Any, cursor: Any, bits: Any) -> Any:
    slot = np.uint32((cursor >> 5) + (bits >> (cursor & 31)))
    moved = np.uint32(bits >= slots[slot, 0])
    return np.uint32(slot + moved * (slots[slot, 1] - slot)), slots[slot, 2 + moved]


def along_a_walk(rule: str, width: int, n_actions: int) -> Any:
    """Sizes and the rule are compile-time constants, so that the loops unroll and the other rules' code goes."""
    is_double, is_soft = rule == "double Q", rule == "soft Q"

    @numba.njit(parallel=True, fastmath=True)
    def learn(tables: Any, alphas: Any, gamma: float, tau: float, steps: int, out: Any) -> None:
        slots, cursors, pair, row, reward = tables
        for run in numba.prange(len(out)):
            size = out.shape[1]
            q, total = np.zeros((2 * size, width)), out[run]
            state, bits = split_mix(np.uint64(run) << np.uint64(40))
            cursor = cursors[bits % len(cursors)]
            for k in range(steps):
                state, bits = split_mix(state)
                slot, cursor = draw(slots, cursor, bits)
                i, first, r = pair[slot], row[slot], reward[slot]
                weight = min(1.0, (steps - 1 - k) / (steps - steps // 2))
                own = size * (bits & 1) if is_double else 0
                for w in range(width):
                    if is_double:
                        best, value = q[own + first, w], q[size - own + first, w]
                        for a in range(1, n_actions):
                            mine, other = q[own + first + a, w], q[size - own + first + a, w]
                            value, best = other if mine > best else value, max(mine, best)
                    elif is_soft:
                        best, value = q[first, w], 0.0
                        for a in range(1, n_actions):
                            best = max(best, q[first + a, w])
                        for a in range(n_actions):
                            value += math.exp((q[first + a, w] - best) / tau)
                        value = best + tau * math.log(value)
                    else:
                        value = 0.0
                        for a in range(n_actions):
                            value += q[first + a, w] / n_actions
                    change = alphas[w] * (r + gamma * value - q[own + i, w])
                    q[own + i, w] += change
                    total[i, w] += weight * change * (0.5 if is_double else 1.0)

    return learn


def in_sweeps(width: int, n_actions: int) -> Any:
    @numba.njit(parallel=True, fastmath=True)
    def learn(tables: Any, alphas: Any, gamma: float, tau: float, steps: int, out: Any) -> None:
        slots, cursors, _, row, reward = tables
        for run in numba.prange(len(out)):
            q, total, best = np.zeros(out.shape[1:]), out[run], np.zeros(out.shape[1:])
            state = np.uint64(run) << np.uint64(40)
            for k in range(steps):
                weight = min(1.0, (steps - 1 - k) / (steps - steps // 2))
                for first in range(0, len(q), n_actions):
                    for w in range(width):
                        top = q[first, w]
                        for a in range(1, n_actions):
                            top = max(top, q[first + a, w])
                        best[first, w] = top
                for i in range(len(q)):
                    state, bits = split_mix(state)
                    slot = draw(slots, cursors[i], bits)[0]
                    successor, r = row[slot], reward[slot]
                    for w in range(width):
                        change = alphas[w] * (r + gamma * best[successor, w] - q[i, w])
                        q[i, w] += change
                        total[i, w] += weight * change

    return learn


def build(rule: str, mdp: jaxq.MDP, alphas: np.ndarray) -> Callable[[int, int], Any]:
    sweeps = rule == "synchronous Q"
    sweep, walk = Sweep(mdp, ("state", "action"), None).sampler, Walk(mdp, ("state", "action"), None).sampler
    seen, source = (sweep.outcomes, sweep) if sweeps else (walk.outcomes, walk.rows)
    n_actions = mdp.n_actions
    pair, row = (x.astype(np.uint32) for x in (seen.state * n_actions + seen.action, seen.next_state * n_actions))
    learn = in_sweeps(len(alphas), n_actions) if sweeps else along_a_walk(rule, len(alphas), n_actions)

    def call(runs: int, steps: int) -> Any:
        out = np.zeros((runs, mdp.available.size, len(alphas)))
        learn((source.slots, source.cursors, pair, row, seen.reward), alphas, mdp.gamma, 1.0, steps, out)
        return out.swapaxes(1, 2)

    return call
