"""ε-greedy learners in Numba. The stepsizes of a run share their random bits, and each takes its own path."""

import numpy as np
from numba import njit, prange, uint32

import jaxq

from ..measuring import Floats, Program
from ..studies import ALPHAS, EPSILON, GRID, LAMBDA
from .drawing import Tables, draw, seeded, share_to_come, split_mix, tables_of

WIDTH, ACTIONS, THRESHOLD = len(ALPHAS), 4, np.uint32(EPSILON * 2**32)


@njit(inline="always")
def choose(q: Floats, first: int, bits: int) -> int:
    if bits < THRESHOLD:
        return uint32(bits % ACTIONS)
    best, action, ties = q[first], 0, 1
    for a in range(1, ACTIONS):
        value = q[first + a]
        action, ties = a if value > best else action, 1 if value > best else ties + (value == best)
        best = max(best, value)
    if ties > 1:  # rare, once learning has begun
        skip = bits % ties
        while skip:
            action += 1
            skip -= q[first + action] == best
    return uint32(action)


@njit(inline="always")
def greatest(q: Floats, first: int) -> float:
    best = q[first]
    for a in range(1, ACTIONS):
        best = max(best, q[first + a])
    return best


def on_grid(*, is_sarsa: bool) -> Program:
    """Q-learning or SARSA. The stepsizes take turns, which hides the wait for each one's next state."""
    grid_tables = tables_of(GRID, by_pair=True)

    @njit(parallel=True, fastmath=True)
    def learn(tables: Tables, alphas: Floats, gamma: float, steps: int, out: Floats) -> None:
        slots, cursors, _, row, reward = tables
        size = len(cursors)
        for run in prange(len(out)):
            q, total, pairs = np.zeros(WIDTH * size), out[run], np.zeros(WIDTH, np.uint32)
            state, bits = split_mix(seeded(run))
            pairs[:] = bits % size
            for k in range(steps):
                state, outcome_bits = split_mix(state)
                state, action_bits = split_mix(state)
                weight = share_to_come(k, steps)
                for w in range(WIDTH):
                    own, pair = uint32(w * size), pairs[w]
                    slot = draw(slots, cursors[pair], outcome_bits)[0]
                    first = own + row[slot]
                    if is_sarsa:
                        action = choose(q, first, action_bits)
                        value = q[first + action]
                    else:
                        value = greatest(q, first)
                    change = alphas[w] * (reward[slot] + gamma * value - q[own + pair])
                    q[own + pair] += change
                    total[own + pair] += weight * change
                    if not is_sarsa:
                        action = choose(q, first, action_bits)
                    pairs[w] = row[slot] + action

    def program(runs: int, steps: int) -> Floats:
        out = np.zeros((runs, WIDTH * GRID.available.size))
        learn(grid_tables, ALPHAS, GRID.gamma, steps, out)
        return out

    return program


def q_lambda(mdp: jaxq.MDP) -> Program:
    """Watkins's Q(λ), where each move has one outcome. A step visits only the pairs whose trace is not zero."""
    size, gamma, start = mdp.available.size, mdp.gamma, int(mdp.start.argmax()) * ACTIONS
    row, reward, ends = np.zeros(size, np.uint32), np.zeros(size), np.zeros(size, bool)
    row[mdp.pair], reward[mdp.pair], ends[mdp.pair] = mdp.successor * ACTIONS, mdp.reward, mdp.terminated

    @njit(parallel=True, fastmath=True)
    def learn(alphas: Floats, steps: int, out: Floats) -> None:
        for learner in prange(len(out)):
            q, trace, total, alpha = np.zeros(size), np.zeros(size), out[learner], alphas[learner % WIDTH]
            traced, count = np.zeros(size, np.uint32), 0
            state, bits = split_mix(seeded(learner // WIDTH))
            pair = uint32(start + choose(q, start, bits))
            for k in range(steps):
                state, bits = split_mix(state)
                first, ended = row[pair], ends[pair]
                following, best = uint32(first + choose(q, first, bits)), greatest(q, first)
                change = alpha * (reward[pair] + (0 if ended else gamma * best) - q[pair])
                is_cut, weighted = ended or q[following] < best, share_to_come(k, steps) * change
                if trace[pair] == 0:
                    traced[count] = pair
                    count += 1
                trace[pair] += 1
                decay = 0 if is_cut else gamma * LAMBDA
                for place in range(count):
                    i = traced[place]
                    z = trace[i]
                    q[i] += change * z
                    total[i] += weighted * z
                    trace[i] = decay * z
                count = 0 if is_cut else count
                pair = uint32(start + choose(q, start, bits)) if ended else following

    def program(runs: int, steps: int) -> Floats:
        out = np.zeros((runs * WIDTH, size))
        learn(ALPHAS, steps, out)
        return out.reshape(runs, WIDTH, *mdp.shape)

    return program
