"""The model inside a Gymnasium environment."""

from typing import Any

import numpy as np

from ..problems.mdp import MDP
from ..problems.outcomes import assemble, from_rows

CLIFF = ("." * 12,) * 3 + ("S" + "H" * 10 + "G",)
# These watch an environment, or only cut its episodes short.
HARMLESS_WRAPPERS = {
    "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo", "RenderCollection",
    "HumanRendering", "Autoreset", "Monitor",
}  # fmt: skip


def from_gymnasium(env: Any, gamma: float, **options: Any) -> MDP:
    """The MDP of an environment with a transition table `P`, such as FrozenLake, CliffWalking or Taxi.

    `env` is an id, with `options` for `gymnasium.make`, or an environment, wrapped or not. Time limits are not part
    of the model, and Taxi's `action_mask` is not applied: it marks actions that are useless but legal.

    >>> from_gymnasium("CliffWalking-v1", gamma=1)
    CliffWalking-v1: 48 states, 4 actions, 192 outcomes, γ = 1
    """
    if isinstance(env, str):
        env = made(env, options)
    elif options:
        raise ValueError(f"{', '.join(options)} can only be given with an id. Pass it to gymnasium.make instead.")
    if not hasattr(env, "unwrapped"):
        raise TypeError(f"from_gymnasium takes an id or an environment, not {type(env).__name__}.")
    model = env.unwrapped
    name = getattr(getattr(model, "spec", None), "id", type(model).__name__)
    if reason := why_undescribed(env):
        raise ValueError(f"{name} cannot be read as an MDP: {reason}. Record its transitions and use jaxq.read_log.")
    n_states, n_actions = int(model.observation_space.n), int(model.action_space.n)
    rows = [
        (state, action, *outcome)
        for state, choices in items(model.P)
        for action, outcomes in items(choices)
        for outcome in outcomes
    ]
    start = getattr(model, "initial_state_distrib", None)
    return assemble(from_rows(rows, n_states, n_actions), gamma, start=start, name=name, **drawing(model))


def items(table: Any) -> Any:
    return table.items() if hasattr(table, "items") else enumerate(table)


def made(name: str, options: dict[str, Any]) -> Any:
    try:
        import gymnasium
    except ImportError as error:
        raise ImportError('Gymnasium is not installed. Install it with: pip install "jaxq[gymnasium]"') from error
    try:
        return gymnasium.make(name, **options)
    except gymnasium.error.Error as error:
        raise ValueError(f"Gymnasium cannot make {name}: {error}") from error


def why_undescribed(env: Any) -> str | None:
    model = env.unwrapped
    if not (hasattr(model, "P") and hasattr(model.observation_space, "n") and hasattr(model.action_space, "n")):
        return "it has no transition table P over discrete states and actions"
    if getattr(model, "fickle_passenger", False):
        return "with fickle_passenger the destination changes in step, which P does not describe"
    while env is not model:
        kind = type(env)
        overrides = [base for base in kind.__mro__ if "step" in vars(base) and base.__name__ not in ("Wrapper", "Env")]
        observes = any(base.__name__ == "ObservationWrapper" for base in overrides[:1])
        if overrides and not observes and overrides[0].__name__ not in HARMLESS_WRAPPERS:
            return (
                f"its wrapper {kind.__name__} can change rewards or moves, which P does not describe (pass "
                "env.unwrapped for the model without it)"
            )
        env = env.env
    return None


def drawing(model: Any) -> dict[str, tuple[str, ...]]:
    kind = type(model).__name__
    if kind == "FrozenLakeEnv":
        grid = tuple("".join(row) for row in np.asarray(model.desc).astype(str))
        return {"grid": grid, "directions": ("left", "down", "right", "up")}
    return {"grid": CLIFF, "directions": ("up", "right", "down", "left")} if kind == "CliffWalkingEnv" else {}
