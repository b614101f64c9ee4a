"""A rule's update, averaged over the stationary walk."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from jax.flatten_util import ravel_pytree
from numpy.typing import ArrayLike

from ..common.jax_settings import in_float64
from ..core.rule import TABLE, Rule, estimate_of
from ..problems import checks
from ..problems.behaviour import by_label
from . import direction
from .cases import Cases, Floats
from .chain import Chain
from .diagnostics import require_dense
from .direction import Step

CHUNK = 256  # cases in one call, so that one compilation serves any number of them
MAX_WORK = 2e9  # cases times entries squared, which is the cost of one Jacobian
NODES, DEPTHS = (2, 8, 32, 64), (0, 1, 2, 4, 8)  # the resolutions that are tried, for the reward's noise and the key
SAME_MOMENTS = 1e-7
IDLE_PROBES = 3


class MeanUpdate:
    """F and its derivatives as NumPy arrays.

    Attributes:
        start: The rule's whole state before step 0, as one vector with the estimate first.
        cases: What is averaged over. `refine` makes them finer.
    """

    @in_float64()
    def __init__(self, chain: Chain, rule: Rule, params: Mapping[str, Any] | None, q0: ArrayLike) -> None:
        mdp = chain.mdp
        self.chain, self.rule, self.params = chain, rule, direction.parameter_values(rule, params)
        self.q0 = first_estimate(q0, rule, chain)
        learner = rule.start(self.q0, mdp.available)
        if np.shape(estimate_of(learner)) != self.q0.shape:
            raise ValueError(f"init of {rule.name} must return the estimate, or a tuple that starts with it.")
        start, self.unravel = ravel_pytree(learner)
        self.start = np.asarray(start)
        self.update, extras = direction.flat_update(rule, learner, self.params, mdp.n_actions)
        if counts := [f"t.{name}" for name in extras if name in ("step", "visits")]:
            raise ValueError(
                f"{rule.name} reads {' and '.join(counts)}, so its update changes with time. Theory is for an update "
                "that stays the same. Measure it with jaxq.simulate."
            )
        self.nodes = NODES if chain.reward_sd.any() else (1,)
        self.depths = DEPTHS if direction.reads_key(self.update) else (0,)
        self.cases = Cases(chain, extras, self.nodes[0], self.depths[0])
        self.require_affordable()

    def require_affordable(self) -> None:
        cases, entries = len(self.cases), len(self.start)
        if cases * entries**2 > MAX_WORK:
            raise ValueError(
                f"This problem is too large for the theory of {self.rule.name}: a step can go {cases:,} ways and its "
                f"state has {entries:,} entries, and the limit on ways × entries² is {MAX_WORK:.0e}. Use a smaller "
                "problem, or measure it with jaxq.simulate."
            )
        require_dense(f"the theory of {self.rule.name}", cases, entries)

    def scale(self, state: Floats) -> float:
        """The size of the numbers in an update, which its rounding errors follow."""
        chain = self.chain
        numbers = [state[np.isfinite(state)], self.q0.ravel(), chain.reward, chain.reward_sd]
        return float(np.abs(np.concatenate(numbers)).max()) or 1.0

    def in_chunks(
        self, state: Floats, cases: Cases, along: Any = 0.0, alpha: float = 0
    ) -> Iterator[tuple[Floats, Step]]:
        """The chances and the steps of a few cases at a time. `along` is one vector, or one for each pair."""
        along = np.broadcast_to(along, (self.chain.n_pairs, len(state)))
        for chunk, chances, rows in cases.chunks(CHUNK):
            vectors = along[cases.pair[rows]]
            try:
                with in_float64():
                    steps = direction.steps(self.update, state, chunk, vectors, np.float64(alpha), self.params)
            except (NotImplementedError, TypeError, ValueError) as error:
                raise ValueError(f"JAX cannot differentiate the update of {self.rule.name}: {error}") from error
            yield chances, Step(*map(np.asarray, steps))

    def steps(self, state: Floats, along: Any = 0.0, alpha: float = 0) -> Step:
        """Each of its parts is (case, entry)."""
        chunks = [steps for _, steps in self.in_chunks(state, self.cases, along, alpha)]
        return Step(*(np.concatenate(part)[: len(self.cases)] for part in zip(*chunks, strict=True)))

    def mean(self, state: Floats) -> Floats:
        return self.cases.chance @ self.steps(state).direction

    def jacobian(self, state: Floats, basis: Floats) -> Floats:
        """E F′·basis."""
        return self.averaged(direction.mean_slopes, state, basis).T

    def curvature(self, state: Floats, root: Floats) -> Floats:
        """E F″ : V, where V = root·rootᵀ."""
        return self.averaged(direction.mean_curvatures, state, root).sum(0)

    @in_float64()
    def averaged(self, derivative: Callable[..., Any], state: Floats, columns: Floats) -> Floats:
        total = np.zeros(columns.T.shape)
        for chunk, chances, _ in self.cases.chunks(CHUNK):
            total += np.asarray(derivative(self.update, state, chunk, chances, columns.T, self.params))
        return total

    def moments(self, state: Floats, cases: Cases) -> Floats:
        """The mean and the root mean square of each entry of F, and of a random mixture of its entries."""
        mixture, sums = np.random.default_rng(0).normal(size=len(state)), np.zeros((2, len(state) + 1))
        for chances, steps in self.in_chunks(state, cases):
            values = np.column_stack([steps.direction, steps.direction @ mixture])
            sums += [chances @ values, chances @ values**2]
        return np.array([sums[0], np.sqrt(sums[1])])

    def refine(self, state: Floats) -> bool:
        """Take the fewest nodes and draws that give the moments of F that the most do. Returns whether any did."""
        settled, rounding = True, 1e-12 * self.scale(state)
        resolutions: dict[str, tuple[Any, ...]] = {"depth": self.depths, "nodes": self.nodes}
        for name, levels in resolutions.items():
            if len(levels) == 1:
                continue
            finest = self.moments(state, replace(self.cases, **{name: levels[-1]}))
            for level in levels[levels.index(getattr(self.cases, name)) :]:
                self.cases = replace(self.cases, **{name: level})
                if level == levels[-1]:
                    settled = False
                elif (np.abs(self.moments(state, self.cases) - finest) <= SAME_MOMENTS * finest[1] + rounding).all():
                    break
        self.require_affordable()
        return settled

    def checked_directions(self, state: Floats, alpha: float = 0) -> Floats:
        """F as (case, entry), or an error if the update at this state and stepsize does not add α·F."""
        change, directions, _ = self.steps(state, alpha=alpha)
        name = self.rule.name
        if np.isnan(change).any():
            raise ValueError(f"The update of {name} gives NaN. Unavailable actions hold −inf, so mask them.")
        if not (
            np.isfinite(directions).all() and np.abs(change - alpha * directions).max() <= 1e-10 * self.scale(state)
        ):
            reason = f"the change that {name} makes is not proportional to α"
            if alpha == 0 and np.isfinite(directions).all():
                reason = f"{name} changes its state even at α = 0, as a trace, a momentum or a counter does"
            raise ValueError(
                f"Theory is for an update of the form state + α·F(state, transition), and {reason}. Measure it with "
                "jaxq.simulate."
            )
        return directions

    def probes(self) -> Iterator[tuple[Floats, Floats]]:
        """States with nothing special about them, each with its F.

        Each is a random sum of updates away from the last, so that the parts of the state agree as they do in a run.
        """
        generator, scale = np.random.default_rng(0), self.scale(self.start)
        learner = self.rule.start(self.q0 + scale * generator.random(self.q0.shape), self.chain.mdp.available)
        state = np.asarray(ravel_pytree(learner)[0])
        self.refine(state)
        while True:
            directions = self.checked_directions(state)
            yield state, directions
            move = generator.random(len(directions)) @ directions
            state = state + move * (scale / 2 / (np.abs(move).max() or 1))

    @in_float64()
    def span(self) -> Floats:
        """An orthonormal basis of the directions in which the state can move, as (entry, direction).

        It leaves out entries and sums that never change, such as an estimate less the mean of two tables.
        """
        gram, ranks = np.zeros((len(self.start), len(self.start))), []
        for state, directions in self.probes():
            directions = directions / self.scale(state)
            gram += directions.T @ directions
            moving = np.flatnonzero(gram.diagonal())
            size = np.sqrt(gram.diagonal()[moving])
            values, vectors = np.linalg.eigh(gram[np.ix_(moving, moving)] / size / size[:, None])
            spanning = vectors[:, values > 1e-12 * values.max(initial=0)] * size[:, None]
            ranks.append(spanning.shape[1])
            if len(ranks) >= IDLE_PROBES and ranks[-1] <= ranks[-IDLE_PROBES]:
                break
        if not len(moving):
            raise ValueError(f"The update of {self.rule.name} never changes its state, so it has no theory.")
        basis = np.zeros((len(gram), ranks[-1]))
        basis[moving] = np.eye(len(moving)) if ranks[-1] == len(moving) else np.linalg.qr(spanning)[0]
        return basis


def first_estimate(q0: ArrayLike, rule: Rule, chain: Chain) -> Floats:
    """With 0 for unavailable actions."""
    mdp = chain.mdp
    if rule.features is not None and rule.features.shape[:2] not in (mdp.shape, (mdp.n_states, 1)):
        raise ValueError(f"features has shape {rule.features.shape}. Give (state, action, feature) on {mdp.shape}.")
    if isinstance(q0, xr.DataArray) and rule.features is None:
        q0 = by_label(q0, dict(zip(rule.dims, (mdp.states, mdp.actions), strict=False)), "q0")
    shape, given = rule.shape(mdp.shape), checks.numbers(q0, "q0")
    if given.shape in ((), shape):
        estimate = np.where(mdp.available if rule.dims == TABLE else True, np.broadcast_to(given, shape), 0)
        if np.isfinite(estimate).all():
            return estimate
    raise ValueError(f"q0 must be a finite number, or finite numbers of shape {shape}.")
