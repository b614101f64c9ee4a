"""Values in the empirical MDP: the optimal ones, or those of a given policy."""

from functools import cached_property

import numpy as np
from scipy import sparse

from ...common.messages import Message, Option
from ...problems import checks
from ...problems.evaluation import RESIDUAL, Equations, Evaluator
from ...problems.graphs import steps_to
from ...problems.policy_iteration import PolicyIteration
from ...problems.traps import trapped_states
from .mdp import EmpiricalMDP
from .transitions import Flags, Floats, Transitions, sums

ROUNDING = 1e-11  # targets that differ by less, relative to their magnitude, are equal
IDLE_VISITS = 10  # fewer rows that stay put and pay nothing do not show that nothing more happens
NO_ENDING = "With gamma = 1 episodes must end, and no row of this log is terminated. " + Message(
    "Use {} below 1, or name the states that end an episode with {}.", Option("gamma"), Option("terminal", ...)
)


def beyond_rounding(differences: Floats, magnitude: Floats) -> Floats:
    """The differences, with 0 for those that rounding numbers of this magnitude could cause."""
    return np.where(np.abs(differences) > ROUNDING * magnitude, differences, 0)


class Values:
    """Each state's value `v` and each pair's `q`. The rounding error of a q follows its `magnitude`."""

    def __init__(self, mdp: EmpiricalMDP, v: Floats, magnitude_of_v: Floats) -> None:
        self.mdp, self.v = mdp, v
        self.q = mdp.mean_reward + mdp.kernel @ v
        self.magnitude = mdp.mean(np.abs(mdp.reward)) + mdp.kernel @ magnitude_of_v

    @cached_property
    def target(self) -> Floats:
        """r + γ·v(s′) for each row."""
        return self.mdp.reward + self.mdp.rows.gamma * np.append(self.v, 0)[self.mdp.column]

    @cached_property
    def td_error(self) -> Floats:
        """Each row's target, less the mean target of its pair."""
        mdp = self.mdp
        return beyond_rounding(self.target - mdp.mean(self.target)[mdp.row], self.magnitude[mdp.row])

    @cached_property
    def logged_mean(self) -> Floats:
        """Each state's value if its first action is as logged."""
        return sums(self.mdp.state, self.mdp.rows.logged_policy.flat[self.mdp.pairs] * self.q)

    @cached_property
    def state_residual(self) -> Floats:
        """Each row's target, less the mean target of its state."""
        mdp = self.mdp
        return beyond_rounding(self.target - self.logged_mean[mdp.state[mdp.row]], self.magnitude[mdp.row])


class OptimalValues(Values):
    """The solution of the empirical MDP, in which `greedy` is each state's best pair.

    Raises ValueError if γ = 1 and the rows show no way to end.
    """

    def __init__(self, rows: Transitions) -> None:
        mdp = without_traps(EmpiricalMDP(rows))
        if rows.gamma == 1 and mdp.outside.any() and rows.reward.any() and not rows.terminated.any():
            raise ValueError(NO_ENDING)
        v, choice, magnitude = PolicyIteration(mdp.as_mdp(mdp.moves, mdp.mean_reward)).run()
        super().__init__(mdp, v, magnitude)
        self.greedy = mdp.first + choice

    @cached_property
    def gap(self) -> Floats:
        """How far each pair is behind its state's best."""
        return np.maximum(self.q[self.greedy][self.mdp.state] - self.q, 0)


def without_traps(mdp: EmpiricalMDP) -> EmpiricalMDP:
    """With γ = 1, the MDP less the pairs that risk a loop that costs for ever, unless all of them do."""
    if mdp.rows.gamma < 1:
        return mdp
    trapped = trapped_states(mdp.as_mdp(mdp.moves, mdp.mean_reward))
    risky = np.isin(mdp.row, mdp.row[np.append(trapped, False)[mdp.column]])
    return mdp if risky.all() or not risky.any() else EmpiricalMDP(mdp.rows.only(~risky))


class PolicyValues(Values):
    """The values of a `policy`, given as (state, action) probabilities.

    `chosen` is its probability of each pair. What is left in a state is `as_logged`, and goes to the logged behaviour,
    which thus stands in for an action that has no row. With γ = 1, a state from which it never ends is `endless`, and
    gets the MDP's `average_value`.
    """

    def __init__(self, mdp: EmpiricalMDP, policy: Floats) -> None:
        self.chosen = policy[:, : mdp.rows.available.shape[1]].flat[mdp.pairs]
        self.as_logged = np.maximum(1 - sums(mdp.state, self.chosen), 0)
        taken = self.chosen + self.as_logged[mdp.state] * mdp.rows.logged_policy.flat[mdp.pairs]
        self.choosing = sparse.csr_array((taken, (mdp.state, np.arange(len(taken)))))
        kernel = self.choosing @ mdp.kernel
        idle, self.endless = idle_and_endless_states(mdp, kernel, taken > 0)
        kernel = (sparse.diags_array(1.0 * ~(idle | self.endless)) @ kernel).tocsr()
        kernel.eliminate_zeros()
        self.equations, self.evaluator = Equations(kernel), Evaluator()
        v = self.accumulated(np.where(self.endless, mdp.average_value, self.choosing @ mdp.mean_reward))
        checks.squarable(mdp.rows.reward, v)
        super().__init__(mdp, v, np.abs(v))
        self.policy = policy

    def accumulated(self, reward: Floats, tolerance: float = RESIDUAL) -> Floats:
        """(I − γP)⁻¹·reward: each state's value if the states paid `reward`."""
        return self.evaluator(self.equations, reward, np.zeros_like(reward), tolerance=tolerance)

    def occupancy(self, start: Floats) -> Floats:
        """The expected discounted number of visits to each state, from the distribution `start`."""
        kernel = self.equations.kernel
        reached = np.isfinite(steps_to(start > 0, kernel))
        return reached * Evaluator()(Equations(kernel.T.tocsr()), start, np.zeros_like(start))


def idle_and_endless_states(mdp: EmpiricalMDP, kernel: sparse.csr_array, taken: Flags) -> tuple[Flags, Flags]:
    """The states in which a policy goes on for ever at no reward, and the others from which it never ends.

    Only γ = 1 has either. `taken` marks the policy's pairs.
    """
    if mdp.rows.gamma < 1:
        return np.zeros(len(mdp.states), bool), np.zeros(len(mdp.states), bool)
    predecessors = kernel.T.tocsr()

    def visits_with(rows: Flags | bool) -> Floats:
        return mdp.rows.by_state(taken[mdp.row] & rows)[mdp.states]

    def can_reach(states: Flags) -> Flags:
        return np.isfinite(steps_to(states, predecessors))

    stops, pays = visits_with(mdp.column == len(mdp.states)) > 0, visits_with(mdp.reward != 0) > 0
    idle = ~can_reach(stops | pays) & (visits_with(True) >= IDLE_VISITS)
    return idle, ~can_reach(stops | idle)
