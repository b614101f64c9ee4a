"""A policy's values in the model that some rows estimate, and what each row adds to their error."""

from functools import cached_property

import numpy as np
from scipy import sparse

from ...problems import checks
from ...problems.evaluation import Equations, Evaluator
from ...problems.graphs import steps_to
from ..empirical.clustered import Flags, Floats, Rows, ratio, shares

TOLERANCE = 1e-13
ROUNDING = 1e-9
IDLE_VISITS = 10  # fewer rows that stay put and pay nothing do not show that nothing more happens


class PolicyModel:
    """The Markov reward process of following `policy` in the empirical MDP.

    `policy` is (state, action). Whatever a state's probabilities lack of 1 goes to the logged behaviour, whose
    frequencies are estimates too.

    The rows may not show what comes next, so there are two stand-ins. The logged behaviour stands in for an action
    that was never taken. An `unknown` state, which no row leaves or which is `endless`, leads to one extra state,
    numbered last, that is worth as much as the average row's state.
    """

    def __init__(self, rows: Rows, policy: Floats, gamma: float) -> None:
        self.rows, self.policy, self.gamma = rows, policy, gamma
        self.chosen = np.where(rows.visits > 0, policy, 0)
        self.as_logged = np.maximum(1 - self.chosen.sum(1), 0)
        self.taken = self.chosen + self.as_logged[:, None] * rows.logged_policy

        n_states, n_actions = rows.shape
        pairs = np.flatnonzero(self.taken)
        choosing = sparse.csr_array((self.taken.flat[pairs], (pairs // n_actions, pairs)), (n_states, self.taken.size))
        moves = choosing @ rows.moves
        idle, self.endless, sound = self.fates(moves)
        self.unknown = (rows.state_visits == 0) | self.endless
        kernel = sparse.block_array(
            [
                [sparse.diags_array(gamma * ~(self.unknown | idle)) @ moves, column(self.unknown.astype(float))],
                [column(shares(rows.state_visits * sound)).T, None],
            ],
            format="csr",
        )
        kernel.eliminate_zeros()
        self.equations, self.evaluator = Equations(kernel), Evaluator()
        self.v = self.accumulated((self.taken * rows.mean_reward).sum(1))
        checks.squarable(rows.reward, self.v)

    def fates(self, moves: sparse.csr_array) -> tuple[Flags, Flags, Flags]:
        """Which states idle for ever at no reward, which never end otherwise, and which have a value of their own.

        Only γ = 1 has states of the first two kinds.
        """
        rows, seen = self.rows, self.rows.state_visits > 0
        if self.gamma < 1:
            return np.zeros_like(seen), np.zeros_like(seen), seen
        predecessors, taken = moves.T.tocsr(), (self.taken > 0).flat[rows.pair]

        def can_reach(targets: Flags) -> Flags:
            return np.isfinite(steps_to(targets, predecessors))

        ends, pays = (rows.by_state(taken & happens) > 0 for happens in (rows.terminated, rows.reward != 0))
        idle = ~can_reach(ends | pays | ~seen) & (rows.by_state(taken) >= IDLE_VISITS)
        sound = can_reach(ends | idle)
        return idle, seen & ~(can_reach(sound | ~seen) & sound.any()), sound

    def accumulated(self, reward: Floats, tolerance: float = TOLERANCE) -> Floats:
        """(I − γP)⁻¹·reward: each state's value if the states paid `reward`."""
        paid = np.append(np.where(self.unknown, 0, reward), 0)
        return self.evaluator(self.equations, paid, np.zeros_like(paid), tolerance=tolerance)[:-1]

    def ahead(self, value: Floats) -> Floats:
        """γP·value, as (state, action)."""
        return self.gamma * (self.rows.moves @ value).reshape(self.rows.shape)

    @cached_property
    def occupancy(self) -> Floats:
        """The expected discounted number of visits to each state in an episode."""
        start, backwards = np.append(self.rows.start, 0), Equations(self.equations.kernel.T.tocsr())
        reached = np.isfinite(steps_to(start > 0, self.equations.kernel))
        return (reached * Evaluator()(backwards, start, np.zeros_like(start), tolerance=TOLERANCE))[:-1]

    @cached_property
    def q(self) -> Floats:
        return self.rows.mean_reward + self.ahead(self.v)

    @cached_property
    def logged_mean(self) -> Floats:
        """Each state's value if its first action is as logged."""
        return (self.rows.logged_policy * self.q).sum(1)

    @cached_property
    def target(self) -> Floats:
        """r + γ·v(s′) for each row."""
        return self.rows.reward + self.gamma * self.v[self.rows.successor] * ~self.rows.terminated

    @cached_property
    def state_residual(self) -> Floats:
        return self.target - self.logged_mean[self.rows.state]

    @cached_property
    def q_error(self) -> Floats:
        """What each row adds to the error of its pair's mean target.

        A cluster pulls that mean towards itself, so its residuals are scaled up for its leverage. Where it is the
        pair's only cluster they cancel, and those from the state's mean serve instead.
        """
        rows = self.rows
        others = 1 - rows.leverage
        scaled = (self.target - self.q.flat[rows.pair]) / np.sqrt(np.maximum(others, ROUNDING))
        return np.where(others > ROUNDING, scaled, self.state_residual) * rows.weight / rows.visits.flat[rows.pair]

    @cached_property
    def v_error(self) -> Floats:
        """What each row adds to the error of its state's equation."""
        rows = self.rows
        logged = ratio(self.as_logged, rows.state_visits)[rows.state] * rows.weight * self.state_residual
        return (self.chosen.flat[rows.pair] * self.q_error + logged) * ~self.unknown[rows.state]


def column(values: Floats) -> sparse.csr_array:
    return sparse.csr_array(values[:, None])
