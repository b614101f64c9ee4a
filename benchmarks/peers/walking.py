"""Learners in Numba that follow a uniform behaviour, or a log, on a problem that has no endings."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numba import njit, prange, uint32

import jaxq

from ..measuring import Floats, Program
from ..studies import ALPHAS, ATOMS, GRID, TEMPERATURE, grid_log
from .drawing import Tables, draw, seeded, share_to_come, split_mix, tables_of

Kernel = Callable[[Tables, Floats, float, int, Floats], None]


def table_kernel(rule: str, width: int, n_actions: int, *, replays: bool = False, keeps_last: bool = False) -> Kernel:
    """With `keeps_last`, a run's part of `out` has room for its last iterate after its tail average."""
    is_double, is_soft, is_expected = rule == "double Q", rule == "soft Q", rule == "expected SARSA"

    @njit(parallel=True, fastmath=True)
    def learn(tables: Tables, alphas: Floats, gamma: float, steps: int, out: Floats) -> None:
        slots, cursors, pair, row, reward = tables
        for run in prange(len(out)):
            size = out.shape[1] // (1 + keeps_last)
            q, total = np.zeros(((1 + is_double) * size, width)), out[run]
            state, bits = split_mix(seeded(run))
            cursor = cursors[bits % len(cursors)]
            for k in range(steps):
                slot = uint32(k)
                if not replays:
                    state, bits = split_mix(state)
                    slot, cursor = draw(slots, cursor, bits)
                i, first, r, weight = pair[slot], row[slot], reward[slot], share_to_come(k, steps)
                own = size * (bits & 1) if is_double else 0
                for w in range(width):
                    if is_double:
                        best, value = q[own + first, w], q[size - own + first, w]
                        for a in range(1, n_actions):
                            mine, other = q[own + first + a, w], q[size - own + first + a, w]
                            value, best = other if mine > best else value, max(mine, best)
                    elif is_expected:
                        value = 0.0
                        for a in range(n_actions):
                            value += q[first + a, w] / n_actions
                    else:
                        value = q[first, w]
                        for a in range(1, n_actions):
                            value = max(value, q[first + a, w])
                    if is_soft:
                        mass = 0.0
                        for a in range(n_actions):
                            mass += math.exp((q[first + a, w] - value) / TEMPERATURE)
                        value += TEMPERATURE * math.log(mass)
                    change = alphas[w] * (r + gamma * value - q[own + i, w])
                    q[own + i, w] += change
                    total[i, w] += weight * change * (0.5 if is_double else 1.0)
            if keeps_last:
                for i in range(size):
                    for w in range(width):
                        total[size + i, w] = q[i, w]

    return learn


def linear_kernel(phi: Floats, width: int, n_actions: int) -> Kernel:
    n_features = phi.shape[1]

    @njit(parallel=True, fastmath=True)
    def learn(tables: Tables, alphas: Floats, gamma: float, steps: int, out: Floats) -> None:
        slots, cursors, pair, row, reward = tables
        for run in prange(len(out)):
            theta, total = np.zeros((n_features, width)), out[run]
            state, bits = split_mix(seeded(run))
            cursor = cursors[bits % len(cursors)]
            for k in range(steps):
                state, bits = split_mix(state)
                slot, cursor = draw(slots, cursor, bits)
                i, first, r, weight = pair[slot], row[slot], reward[slot], share_to_come(k, steps)
                for w in range(width):
                    best, own = -1e300, 0.0
                    for a in range(n_actions):
                        value = 0.0
                        for f in range(n_features):
                            value += phi[first + a, f] * theta[f, w]
                        best = max(best, value)
                    for f in range(n_features):
                        own += phi[i, f] * theta[f, w]
                    for f in range(n_features):
                        change = alphas[w] * (r + gamma * best - own) * phi[i, f]
                        theta[f, w] += change
                        total[f, w] += weight * change

    return learn


def sweep_kernel(width: int, n_actions: int) -> Kernel:
    @njit(parallel=True, fastmath=True)
    def learn(tables: Tables, alphas: Floats, gamma: float, steps: int, out: Floats) -> None:
        slots, cursors, _, row, reward = tables
        for run in prange(len(out)):
            q, total, best = np.zeros(out.shape[1:]), out[run], np.zeros(out.shape[1:])
            state = seeded(run)
            for k in range(steps):
                weight = share_to_come(k, steps)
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


def categorical_kernel(width: int, n_actions: int) -> Kernel:
    """Where the atoms move is found once for all stepsizes."""
    atoms, lowest, gap = len(ATOMS), ATOMS[0], ATOMS[1] - ATOMS[0]

    @njit(parallel=True, fastmath=True)
    def learn(tables: Tables, alphas: Floats, gamma: float, steps: int, out: Floats) -> None:
        slots, cursors, pair, row, reward = tables
        for run in prange(len(out)):
            total, size = out[run].reshape(-1), atoms * width
            total[:] = 1 / atoms
            masses, target, rates = total.copy(), np.zeros(size), np.zeros(size)
            below, share = np.zeros(atoms, np.uint32), np.zeros(atoms)
            for j in range(size):
                rates[j] = alphas[j % width]
            state, bits = split_mix(seeded(run))
            cursor = cursors[bits % len(cursors)]
            for k in range(steps):
                state, bits = split_mix(state)
                slot, cursor = draw(slots, cursor, bits)
                own, following = uint32(pair[slot] // n_actions * size), uint32(row[slot] // n_actions * size)
                shift, weight = (reward[slot] + (gamma - 1) * lowest) / gap, share_to_come(k, steps)
                for j in range(atoms):
                    place = min(max(shift + gamma * j, 0.0), atoms - 1.0)
                    whole = min(np.floor(place), atoms - 2.0)
                    below[j], share[j] = uint32(whole * width), place - whole
                for j in range(atoms):
                    lower, part = below[j], share[j]
                    for w in range(width):
                        mass = masses[uint32(following + j * width + w)]
                        target[uint32(lower + w)] += mass - mass * part
                        target[uint32(lower + width + w)] += mass * part
                for j in range(size):
                    change = rates[j] * (target[j] - masses[own + j])
                    masses[own + j] += change
                    total[own + j] += weight * change
                    target[j] = 0

    return learn


def as_program(learn: Kernel, tables: Callable[[int], Tables], alphas: Floats, gamma: float, size: int) -> Program:
    def program(runs: int, steps: int) -> Floats:
        out = np.zeros((runs, size, len(alphas)))
        learn(tables(steps), alphas, gamma, steps, out)
        return out.swapaxes(1, 2)

    return program


def on_model(learn: Kernel, mdp: jaxq.MDP, alphas: Floats, size: int, *, by_pair: bool = False) -> Program:
    tables = tables_of(mdp, by_pair=by_pair)
    return as_program(learn, lambda steps: tables, alphas, mdp.gamma, size)


def tabular(rule: str = "Q-learning", mdp: jaxq.MDP = GRID, alphas: Floats = ALPHAS) -> Program:
    return on_model(table_kernel(rule, len(alphas), mdp.n_actions), mdp, alphas, mdp.available.size)


def with_last_iterates() -> Program:
    """Q-learning that keeps both of jaxq's default records, which matters only with very many runs."""
    size, learn = GRID.available.size, table_kernel("Q-learning", len(ALPHAS), GRID.n_actions, keeps_last=True)
    both = on_model(learn, GRID, ALPHAS, 2 * size)
    return lambda runs, steps: both(runs, steps)[..., :size]


def linear(mdp: jaxq.MDP, features: Floats) -> Program:
    phi = features.reshape(mdp.available.size, -1)
    return on_model(linear_kernel(phi, len(ALPHAS), mdp.n_actions), mdp, ALPHAS, phi.shape[1])


def synchronous() -> Program:
    return on_model(sweep_kernel(len(ALPHAS), GRID.n_actions), GRID, ALPHAS, GRID.available.size, by_pair=True)


def categorical() -> Program:
    return on_model(categorical_kernel(len(ALPHAS), GRID.n_actions), GRID, ALPHAS, GRID.n_states * len(ATOMS))


def replayed() -> Program:
    n_actions, (slots, cursors, *_) = GRID.n_actions, tables_of(GRID, by_pair=False)

    @cache
    def rows(steps: int) -> Tables:
        log = grid_log(steps)
        pair, row = log.state * n_actions + log.action, log.next_state * n_actions
        return slots, cursors, pair.astype(np.uint32), row.astype(np.uint32), log.reward

    learn = table_kernel("Q-learning", len(ALPHAS), n_actions, replays=True)
    return as_program(learn, rows, ALPHAS, GRID.gamma, GRID.available.size)
