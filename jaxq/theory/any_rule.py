"""Any rule of the form state + α·F, linearised at its fixed point. docs/theory.md gives the formulas."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import solve_continuous_lyapunov

from ..common.jax_settings import in_float64
from ..common.messages import some
from ..core.rule import TABLE, Rule
from ..problems import checks
from ..problems.behaviour import SUM_TOLERANCE
from .cases import Floats
from .chain import Chain
from .diagnostics import MAX_NAMED, require_dense
from .greedy import TIE_TOLERANCE
from .labels import Labels
from .mean_update import MeanUpdate
from .roots import Field, attracts, is_singular, root

TRIAL_STEPSIZE = 2.0**-7  # at which the update must be proportional to the stepsize
KINK = 1e-3  # the change in a slope, across a tie's width, that no curvature explains


class RuleLinearisation:
    """It works in the coordinates of `basis`, the directions in which the state can move, where the drift is regular.

    Attributes:
        state: The fixed point, as the rule's whole state in one vector.
        noise: F there, as (case, direction).
        estimate, whole: The labels of the estimate, and of the whole state.
        is_exact: Whether the averages over the key and the reward's noise are.
    """

    def __init__(self, chain: Chain, rule: Rule, params: Mapping[str, Any] | None = None, q0: ArrayLike = 0) -> None:
        if rule.traits.sweeps is not None:
            raise ValueError(f"{rule.name} draws its own sweeps, and theory is for a rule that follows one trajectory.")
        self.chain, self.rule = chain, rule
        checks.squarable(chain.reward, chain.reward_sd)
        self.update = update = MeanUpdate(chain, rule, params, q0)
        self.basis = update.span()
        self.state, cases = self.root_from(update.start), len(update.cases)
        self.is_exact = update.refine(self.state)
        if len(update.cases) > cases:
            self.state = self.root_from(self.state)
        self.noise = update.checked_directions(self.state, TRIAL_STEPSIZE) @ self.basis
        self.estimate = estimate_labels(chain, rule)
        self.whole = self.estimate
        if len(self.state) > self.estimate.count:
            self.whole = Labels({"entry": np.arange(len(self.state))}, np.flatnonzero(self.basis.any(1)))
        # Derivatives are taken a little to one side, which at a tie freezes one choice.
        self.side = self.basis @ np.random.default_rng(0).normal(size=self.basis.shape[1])
        self.side *= TIE_TOLERANCE * update.scale(self.state)
        self.tied_states = self.kinks()
        self.point = self.state + self.side * bool(self.tied_states)
        self.reduced_drift = -self.basis.T @ update.jacobian(self.point, self.basis)
        if is_singular(self.reduced_drift):
            raise ValueError(
                f"The fixed point of {rule.name} is not unique: its drift matrix is singular there, so nothing pulls "
                "the state back in some direction. Measure it with jaxq.simulate."
            )

    def root_from(self, start: Floats) -> Floats:
        update, basis = self.update, self.basis
        field = Field(
            value=lambda moved: basis.T @ update.mean(start + basis @ moved),
            jacobian=lambda moved: basis.T @ update.jacobian(start + basis @ moved, basis),
            scale=lambda moved: update.scale(start + basis @ moved),
        )
        moved = root(field, np.zeros(basis.shape[1]))
        if moved is None:
            raise ValueError(
                f"No fixed point of {self.rule.name} was found: its mean update does not settle. It may have none, or "
                "jump where it would be zero. Measure it with jaxq.simulate."
            )
        return start + basis @ moved

    def kinks(self) -> list[Any]:
        """The next states of the steps whose F has another slope on the other side of the fixed point."""
        update, chain = self.update, self.chain
        above, below = (update.steps(self.state + sign * self.side, self.side) for sign in (1, -1))
        tolerance = KINK * np.abs(above.slope).max()
        kinked = np.abs(above.slope - below.slope).max(1) > tolerance
        explained = np.abs(above.direction - below.direction - 2 * above.slope).max(1) <= tolerance
        if not (kinked | explained).all():
            raise ValueError(
                f"The derivatives of {self.rule.name} do not match its differences at the fixed point: it jumps there, "
                "its derivative is NaN, or it hides one from JAX. Measure it with jaxq.simulate."
            )
        outcomes = chain.outcomes[update.cases.outcome[kinked]]
        return chain.mdp.states[np.unique(chain.mdp.successor[outcomes])].tolist()

    @property
    def caveats(self) -> list[str]:
        """Why the derivatives at the fixed point may not describe the rule."""
        name, states, found = self.rule.name, self.tied_states, []
        if states:
            found.append(
                f"The update of {name} has a kink at its fixed point, as when the best actions tie at "
                f"state{'s' * (len(states) > 1)} {some(states, MAX_NAMED)}. This result is exact for the recursion "
                "frozen on one side of it. The rule's bias can gain a term of order √α, and its covariance can differ."
            )
        return found + self.doubts

    @property
    def doubts(self) -> list[str]:
        """Those of the caveats that bear on the fixed point too."""
        name, cases, assumed, found = self.rule.name, self.update.cases, self.rule.traits.behaviour, []
        if not self.is_exact:
            found.append(
                f"The theory of {name} is approximate: its own randomness and the reward's noise are averaged over "
                f"{cases.nodes * 2**cases.depth:,} points for each outcome. If the chance of a choice depends on the "
                "estimate, the derivatives miss that. Write such a choice as its expectation."
            )
        if assumed is not None and np.abs(assumed - self.chain.table)[self.chain.states].max() > SUM_TOLERANCE:
            found.append(
                f"{name} was built for another behaviour than this one, so its importance ratios are wrong. Give the "
                "rule and the theory the same behaviour=."
            )
        return found

    @property
    def fixed_point(self) -> Floats:
        return self.state[self.estimate.used]

    @property
    def learner(self) -> Any:
        """The fixed point, in the structure that the rule gives its state."""
        with in_float64():
            return jax.tree.map(np.asarray, self.update.unravel(jnp.asarray(self.state)))

    @cached_property
    def eigenvalues(self) -> NDArray[Any]:
        return np.linalg.eigvals(self.reduced_drift)

    @property
    def why_unstable(self) -> str | None:
        if attracts(self.eigenvalues):
            return None
        return (
            f"The fixed point of {self.rule.name} is not stable: its drift matrix has an eigenvalue with real part "
            f"{self.eigenvalues.real.min():.3g}, so the rule drifts away from it and has no limit there. Lower gamma, "
            "or change the rule, its features or the behaviour policy."
        )

    def solve(self, right: Floats) -> Floats:
        if self.why_unstable:
            raise ValueError(self.why_unstable)
        return np.asarray(np.linalg.solve(self.reduced_drift, right), np.float64)

    def response(self, push: Floats) -> Floats:
        """A⁻¹·push: how far the estimate moves if this is added to the mean of F. Entries are along the last axis."""
        return (self.basis[self.estimate.used] @ self.solve(self.basis.T @ push.T)).T

    @cached_property
    def noise_by_pair(self) -> Floats:
        return self.update.cases.given_pair(self.noise)

    @cached_property
    def fundamental(self) -> Floats:
        """Z of the chain of pairs. That of the states will not do for a rule that reads the next action."""
        chain = self.chain
        require_dense(f"the theory of {self.rule.name}", chain.n_pairs, chain.n_pairs)
        ending = np.outer(chain.expected(chain.terminated), chain.restart)
        kernel = (chain.by_successor(chain.probability) + ending) @ chain.by_state(chain.behaviour)
        return np.linalg.inv(np.eye(chain.n_pairs) - kernel + chain.mu)

    @cached_property
    def past_noise(self) -> Floats:
        """E[the sum of all past F · 1{the pair now is p}], as (p, direction)."""
        return self.fundamental.T @ self.update.cases.by_next_pair(self.noise)

    @cached_property
    def reduced_sigma(self) -> Floats:
        later = self.past_noise.T @ self.noise_by_pair
        return (self.noise.T * self.update.cases.chance) @ self.noise + later + later.T

    @cached_property
    def reduced_lyapunov_solution(self) -> Floats:
        if self.why_unstable:
            raise ValueError(self.why_unstable)
        return solve_continuous_lyapunov(self.reduced_drift, self.reduced_sigma)

    def expanded(self, covariance: Floats, labels: Labels) -> Floats:
        rows = self.basis[labels.used]
        return rows @ (covariance / 2 + covariance.T / 2) @ rows.T

    def drift_matrix(self) -> Floats:
        """A = −E F′, over the whole state."""
        used = self.whole.used
        return -self.update.jacobian(self.point, np.eye(len(self.state))[:, used])[used]

    def sigma(self) -> Floats:
        """Σ, the long-run covariance of F, over the whole state."""
        return self.expanded(self.reduced_sigma, self.whole)

    def poisson(self) -> Floats:
        """X as (outcome, entry), averaged over all else that is drawn in a step."""
        cases, chain = self.update.cases, self.chain
        future = self.fundamental @ self.noise_by_pair
        after_restart = (chain.restart[chain.state] * chain.behaviour) @ future
        solution = self.noise + cases.next_pairs() @ future + np.outer(chain.terminated[cases.outcome], after_restart)
        firsts = np.searchsorted(cases.outcome, np.arange(len(chain.pair)))
        sums, chances = (np.add.reduceat(x * cases.chance[:, None], firsts) for x in (solution, 1))
        return sums / chances @ self.basis[self.whole.used].T

    def limit_covariance(self) -> Floats:
        """A⁻¹ΣA⁻ᵀ, over the estimate."""
        return self.expanded(self.solve(self.solve(self.reduced_sigma).T), self.estimate)

    def lyapunov_solution(self) -> Floats:
        """V with AV + VAᵀ = Σ, over the estimate."""
        return self.expanded(self.reduced_lyapunov_solution, self.estimate)

    def bias(self) -> Floats:
        """B = A⁻¹(memory + ½·E F″ : V), over the estimate."""
        values, vectors = np.linalg.eigh(self.reduced_lyapunov_solution)
        curvature = self.update.curvature(self.point, self.basis @ (vectors * np.sqrt(np.maximum(values, 0))))
        shift = self.past_noise / self.chain.mu[:, None] @ self.basis.T  # (E[state | pair] − E[state]) / α
        memory = self.update.cases.chance @ self.update.steps(self.point, shift).slope
        return self.response(memory + curvature / 2)


def estimate_labels(chain: Chain, rule: Rule) -> Labels:
    mdp = chain.mdp
    if rule.features is not None:
        return Labels({"feature": np.arange(rule.features.shape[2])}, np.arange(rule.features.shape[2]))
    if rule.dims == TABLE:
        return Labels({"state": mdp.states, "action": mdp.actions}, chain.pairs)
    return Labels({"state": mdp.states}, chain.states)
