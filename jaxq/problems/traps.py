"""With γ = 1, the states from which no policy is sure to escape a loop that costs for ever. Their value is −inf."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .graphs import steps_to
from .mdp import MDP
from .outcomes import Outcomes, ending_in, merged
from .policy_iteration import CLEAR_GAIN, PolicyIteration
from .undiscounted import NO_ACTION, idle_actions

Mask = NDArray[np.bool_]


def trapped_states(mdp: MDP) -> Mask:
    """The states whose optimal value is −inf. Raises ValueError if one of them has a loop that does not cost."""
    if mdp.gamma < 1:
        return np.zeros(mdp.n_states, bool)
    search = PolicyIteration(mdp)
    trapped = ~sure_to_end(search)
    if trapped.any():
        # If those states may quit at no cost, a loop that pays is refused, and one that breaks even ties with quitting.
        value, _, magnitude = search.run(may_quit=trapped)
        ties = search.action_values(value) >= (value - CLEAR_GAIN * magnitude)[:, None]
        if (circling := can_stay(search.kernel, ties & ~search.ends & trapped[:, None])).any():
            raise search.unbounded(circling, "never ends, and its rewards go on for ever")
    return trapped


def can_stay(kernel: sparse.csr_array, allowed: Mask) -> Mask:
    """The states that can take `allowed` pairs for ever, or until the episode ends."""
    return idle_actions(kernel, ~allowed) != NO_ACTION


def sure_to_end(search: PolicyIteration) -> Mask:
    """The states from which some policy ends, or idles at no cost, with probability 1."""
    mdp, moves = search.mdp, search.kernel.tocoo()
    idle = idle_actions(search.kernel, search.reward) != NO_ACTION
    safe = np.ones(mdp.n_states, bool)
    while True:
        allowed = mdp.available & safe[:, None] & (search.kernel @ ~safe == 0).reshape(mdp.shape)
        taken = allowed.ravel()[moves.row]
        edges = moves.col[taken], moves.row[taken] // mdp.n_actions
        predecessors = sparse.csr_array((moves.data[taken], edges), (mdp.n_states, mdp.n_states))
        reaches = np.isfinite(steps_to(idle | (search.ends & allowed).any(1), predecessors))
        if (reaches == safe).all():
            return safe
        safe = can_stay(search.kernel, allowed & reaches[:, None])


def without_traps(mdp: MDP, trapped: Mask) -> MDP:
    """The same problem, with the trapped states made terminal and the pairs that can lead to them unavailable."""
    if not trapped.any():
        return mdp
    outcomes = Outcomes(**{name: getattr(mdp, name) for name in Outcomes._fields})
    risky = np.isin(mdp.pair, mdp.pair[trapped[mdp.successor] & ~mdp.terminated])
    return replace(mdp, **merged(ending_in(outcomes.take(~risky), trapped))._asdict())
