"""Q-learning tuned by hand in Numba: all cores, alias tables, one draw for all stepsizes, and O(1) averaging."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from jaxq.sources.walk import Walk

from .cases import Case


@numba.njit(inline="always")
def split_mix(state: Any) -> Any:
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, np.uint32(bits >> np.uint64(32))


def kernel(width: int, n_actions: int, n_features: int, replay: bool) -> Any:
    """Sizes are compile-time constants, so that the loops over them unroll."""

    @numba.njit(parallel=True, fastmath=True)
    def learn(
        slots: Any,
        cursors: Any,
        pair: Any,
        row: Any,
        reward: Any,
        phi: Any,
        alphas: Any,
        gamma: float,
        steps: int,
        out: Any,
    ) -> None:
        for run in numba.prange(len(out)):
            q, total = np.zeros(out.shape[1:]), out[run]
            state, bits = split_mix(np.uint64(run) << np.uint64(40))
            cursor = cursors[bits % len(cursors)]
            for k in range(steps):
                slot = np.uint32(k)
                if not replay:
                    state, bits = split_mix(state)
                    slot = np.uint32((cursor >> 5) + (bits >> (cursor & 31)))
                    moved = np.uint32(bits >= slots[slot, 0])
                    cursor = slots[slot, 2 + moved]
                    slot = np.uint32(slot + moved * (slots[slot, 1] - slot))
                i, first, r = pair[slot], row[slot], reward[slot]
                weight = min(1.0, (steps - 1 - k) / (steps - steps // 2))
                for w in range(width):
                    if n_features:
                        best, own = -1e300, 0.0
                        for a in range(n_actions):
                            value = 0.0
                            for f in range(n_features):
                                value += phi[first + a, f] * q[f, w]
                            best = max(best, value)
                        for f in range(n_features):
                            own += phi[i, f] * q[f, w]
                        for f in range(n_features):
                            change = alphas[w] * (r + gamma * best - own) * phi[i, f]
                            q[f, w] += change
                            total[f, w] += weight * change
                    else:
                        best = q[first, w]
                        for a in range(1, n_actions):
                            best = max(best, q[first + a, w])
                        change = alphas[w] * (r + gamma * best - q[i, w])
                        q[i, w] += change
                        total[i, w] += weight * change

    return learn


def build(case: Case, runs: int, steps: int) -> Callable[[], Any]:
    mdp, source, log = case.mdp, Walk(case.mdp, ("state", "action"), None).sampler, case.log(steps)
    seen = source.outcomes if log is None else log
    phi = np.zeros((1, 0)) if case.features is None else case.features.reshape(mdp.available.size, -1)
    learn = kernel(case.width, mdp.n_actions, phi.shape[1], log is not None)
    pair, row = (
        x.astype(np.uint32) for x in (seen.state * mdp.n_actions + seen.action, seen.next_state * mdp.n_actions)
    )

    def call() -> Any:
        out = np.zeros((runs, phi.shape[1] or mdp.available.size, case.width))
        learn(source.rows.slots, source.rows.cursors, pair, row, seen.reward, phi, case.alphas, mdp.gamma, steps, out)
        return out.swapaxes(1, 2)

    return call
