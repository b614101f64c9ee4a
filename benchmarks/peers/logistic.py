"""Logistic SGD on autoregressive data, in Numba."""

import math

import numpy as np
from numba import njit, prange

from experiments.logistic_sgd import CORRELATION, PENALTY

from ..measuring import Floats
from ..studies import ALPHAS
from .drawing import seeded, share_to_come, split_mix

WIDTH, BLOCK, NOISE = len(ALPHAS), 256, math.sqrt(1 - CORRELATION**2)


@njit(inline="always")
def fill_with_normals(state: int, normals: Floats) -> int:
    """Marsaglia's polar method, which takes one logarithm for two normals."""
    filled = 0
    while filled < len(normals):
        state, first = split_mix(state)
        state, second = split_mix(state)
        u, v = (first + 0.5) * 2.0**-31 - 1, (second + 0.5) * 2.0**-31 - 1
        normals[filled], normals[filled + 1] = u, v
        filled += 2 * (u * u + v * v < 1)
    for i in range(0, len(normals), 2):
        square = normals[i] ** 2 + normals[i + 1] ** 2
        scale = math.sqrt(-2 * math.log(square) / square)
        normals[i] *= scale
        normals[i + 1] *= scale
    return state


@njit(parallel=True, fastmath=True)
def learn(alphas: Floats, steps: int, out: Floats) -> None:
    for run in prange(len(out)):
        theta, total, normals = np.zeros(WIDTH), np.zeros(WIDTH), np.zeros(BLOCK)
        state = fill_with_normals(seeded(run), normals)
        x = normals[0]
        for k in range(steps):
            if k % BLOCK == 0:
                state = fill_with_normals(state, normals)
            x = CORRELATION * x + NOISE * normals[k % BLOCK]
            state, bits = split_mix(state)
            label, weight = bits * (1 + math.exp(-x)) < 2.0**32, share_to_come(k, steps)
            for w in range(WIDTH):
                change = -alphas[w] * (2 * (1 / (1 + math.exp(-theta[w] * x)) - label) * x + PENALTY * theta[w])
                theta[w] += change
                total[w] += weight * change
        out[run] = total


def tail_averages(runs: int, steps: int) -> Floats:
    out = np.zeros((runs, WIDTH))
    learn(ALPHAS, steps, out)
    return out
