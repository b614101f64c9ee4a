"""The exact solution of an MDP, by policy iteration on sparse matrices."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy import sparse

from . import checks
from .evaluation import Evaluator
from .mdp import MDP
from .undiscounted import NO_ACTION, ending_actions, idle_actions, steps_to

# Both are relative to the largest value. The margin for a change of action starts at the first, and widens whenever
# rounding error passes for an improvement. A gain above the second is never rounding error.
FIRST_MARGIN, CLEAR_GAIN = 4e-15, 1e-9
TIE = 1e-13
MOST_SWEEPS = 128  # between two evaluations, counted in sweeps over all states


@dataclass(frozen=True, eq=False)
class Solution:
    """Optimal values `q` (state, action) and `v` (state), and the label of an optimal action, `policy` (state)."""

    q: xr.DataArray
    v: xr.DataArray
    policy: xr.DataArray

    def __repr__(self) -> str:
        return repr(self.to_dataframe())

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each state."""
        table = self.q.to_pandas().add_prefix("q(").add_suffix(")").rename_axis(columns=None)
        return table.assign(v=self.v.values, policy=self.policy.values)


def solve(mdp: MDP) -> Solution:
    """The optimal values and an optimal policy, exact but for rounding error.

    `q` is NaN for unavailable actions and 0 in terminal states. Of tied actions `policy` holds the first; with γ = 1,
    where a tied action can circle for ever, it holds one that collects the value. With γ = 1 a loop that pays or
    costs for ever is an error.

    >>> import jaxq
    >>> exact = jaxq.solve(jaxq.envs.gridworld_1x3())
    >>> exact.v.values.round(3), exact.policy.values
    (array([49.352, 55.124, 49.876]), array([1, 1, 0]))
    """
    if not isinstance(mdp, MDP):
        raise TypeError(f"solve takes an MDP, not {type(mdp).__name__}. Use MDP.from_arrays, read_mdp or jaxq.envs.")
    search = PolicyIteration(mdp)
    value, policy = search.run()
    q = search.reward + (search.kernel @ value).reshape(mdp.shape)
    if mdp.gamma < 1:
        best = q.max(1, keepdims=True)
        policy = (q >= best - TIE * np.abs(best)).argmax(1)
    table = mdp.table(np.where(mdp.available, q, np.nan), "q")
    v = xr.DataArray(q.max(1), {"state": table.state}, "state", "v")
    return Solution(table, v, v.copy(data=mdp.actions.to_numpy()[policy]).rename("policy"))


class PolicyIteration:
    """Howard's method, with sweeps of value iteration between evaluations.

    With γ = 1 every policy on the way is sure to end. A state that can idle for ever has one more choice, NO_ACTION,
    which ends at once with value 0.
    """

    def __init__(self, mdp: MDP) -> None:
        self.mdp = mdp
        n_pairs, moves = mdp.available.size, ~mdp.terminated
        pair, successor = mdp.pair[moves].astype(np.int32), mdp.successor[moves].astype(np.int32)
        self.kernel = sparse.csr_array((mdp.gamma * mdp.probability[moves], (pair, successor)), (n_pairs, mdp.n_states))
        self.predecessors = sparse.csr_array(
            (np.ones(len(pair)), (successor, pair // mdp.n_actions)), (mdp.n_states, mdp.n_states)
        )
        mean = np.bincount(mdp.pair, mdp.probability * mdp.reward, n_pairs).reshape(mdp.shape)
        self.reward = np.where(mdp.available, mean, -np.inf)
        self.ends = np.bincount(mdp.pair[mdp.terminated], minlength=n_pairs).reshape(mdp.shape) > 0
        self.evaluator = Evaluator()

    def run(self) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        undiscounted = self.mdp.gamma == 1
        idle = idle_actions(self.kernel, self.reward) if undiscounted else np.full(self.mdp.n_states, NO_ACTION)
        policy = self.ending_policy(idle != NO_ACTION) if undiscounted else self.reward.argmax(1)
        value = self.evaluate(policy, np.zeros(len(policy)))
        margin, sweeps = FIRST_MARGIN, 2
        while True:
            scale = max(np.abs(value).max(), np.abs(self.follow(policy)[1]).max())
            better, guess = self.improve(policy, value, margin * scale, sweeps)
            if (better == policy).all():
                return value, np.where(policy == NO_ACTION, idle, policy)
            if undiscounted and (endless := self.endless(better)).any():
                if margin > CLEAR_GAIN:
                    raise self.unbounded(endless & (better != policy), "can loop and collect reward for ever")
                margin *= 10
                continue
            policy, before, value = better, value, self.evaluate(better, guess)
            if (value - before).max() <= 2 * max(margin * scale, (before - value).max()):
                margin *= 2
            sweeps = min(2 * sweeps, MOST_SWEEPS)

    def follow(self, policy: NDArray[np.int64]) -> tuple[sparse.csr_array, NDArray[np.float64]]:
        """The discounted transition matrix and the rewards of a policy."""
        acts = policy != NO_ACTION
        pairs = np.arange(len(policy)) * self.mdp.n_actions + policy * acts
        kernel = self.kernel[pairs]
        if not acts.all():
            kernel = sparse.diags_array(acts.astype(float), format="csr") @ kernel
        return kernel, np.where(acts, self.reward.ravel()[pairs], 0)

    def evaluate(self, policy: NDArray[np.int64], guess: NDArray) -> NDArray[np.float64]:
        value = self.evaluator(*self.follow(policy), guess)
        if not np.isfinite(value).all():
            raise ValueError("The values of this problem overflow float64. Scale the rewards down, or lower gamma.")
        return value

    def improve(self, policy: NDArray, value: NDArray, margin: float, sweeps: int) -> tuple[NDArray, NDArray]:
        """A better policy and a lower bound on its value, from as much work as `sweeps` sweeps over all states.

        A sweep carries news one step. So where few states can gain, as along a chain, the work goes into many sweeps
        over their neighbourhood. An action changes only when the value rises, so a loop that forms must pay.
        """
        n_states, n_actions = self.mdp.shape
        gaining = (self.reward + (self.kernel @ value).reshape(self.mdp.shape)).max(1) > value + margin
        if not gaining.any():
            return policy, value
        distance = steps_to(gaining, self.predecessors)
        within = np.bincount(distance[np.isfinite(distance)].astype(int), minlength=sweeps).cumsum()
        depth = np.searchsorted(within * np.arange(1, len(within) + 1), sweeps * n_states, side="right")
        near = np.flatnonzero(distance < depth)
        kernel = self.kernel[(near * n_actions + np.arange(n_actions)[:, None]).ravel()]
        reward = np.ascontiguousarray(self.reward[near].T)
        policy, value = policy.copy(), value.copy()
        for _ in range(depth):
            q = reward + (kernel @ value).reshape(reward.shape)
            best = q.max(0)
            rising = np.flatnonzero(best > value[near] + margin)
            if not len(rising):
                break
            states = near[rising]
            value[states] = best[rising]
            changing = rising[(policy[states] == NO_ACTION) | (q[policy[states], rising] < best[rising])]
            policy[near[changing]] = q[:, changing].argmax(0)
        return policy, value

    def ending_policy(self, can_idle: NDArray[np.bool_]) -> NDArray[np.int64]:
        distance = steps_to(can_idle | self.ends.any(1), self.predecessors)
        if np.isinf(distance).any():
            raise self.unbounded(np.isinf(distance), "never ends, and its rewards go on for ever")
        return np.where(can_idle, NO_ACTION, ending_actions(self.kernel, self.ends, distance))

    def endless(self, policy: NDArray[np.int64]) -> NDArray[np.bool_]:
        last = (policy == NO_ACTION) | self.ends[np.arange(len(policy)), policy]
        return np.isinf(steps_to(last, self.follow(policy)[0].T.tocsr()))

    def unbounded(self, states: NDArray[np.bool_], fault: str) -> ValueError:
        return ValueError(
            f"With gamma = 1 there is no finite value: an episode from state {checks.some(self.mdp.states[states])} "
            f"{fault}. Use gamma below 1, or end the loop with a terminal state."
        )
