"""The model inside a Gymnasium environment."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..common.messages import Worded
from ..problems.mdp import MDP, assemble
from .gym_table import table_outcomes

CLIFF = ("." * 12,) * 3 + ("S" + "H" * 10 + "G",)
# These watch an environment, or only cut its episodes short.
HARMLESS_WRAPPERS = {
    "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo", "RenderCollection",
    "HumanRendering", "Autoreset", "Monitor",
}  # fmt: skip
START_NAMES = ("initial_state_distrib", "isd")


def from_gymnasium(env: Any, gamma: float, **options: Any) -> MDP:
    """The MDP of an environment with a transition table `P`, such as FrozenLake, CliffWalking or Taxi.

    `env` is an id, with `options` for `gymnasium.make`; an environment, wrapped or not; or a bare table in which
    `P[state][action]` lists (probability, next state, reward, terminated). The last two take the option `start`, as
    `MDP.from_arrays` does. Without it, episodes start by the environment's `initial_state_distrib` or `isd`,
    and if it has neither, in any state that is not terminal.

    States and actions keep the table's labels. Time limits are not part of the model, and Taxi's `action_mask` is not
    applied: it marks actions that are useless but legal.

    >>> from_gymnasium("CliffWalking-v1", gamma=1)
    CliffWalking-v1: 48 states, 4 actions, 192 outcomes, γ = 1
    >>> from_gymnasium({"here": {"stay": [(1.0, "here", 1, False)]}}, gamma=0.9)
    MDP: 1 state, 1 action, 1 outcome, γ = 0.9
    """
    if isinstance(env, str):
        env, options = made(env, options), {}
    start = options.pop("start", None)
    if options:
        raise ValueError(f"{', '.join(options)} can only be given with an id. Pass it to gymnasium.make instead.")
    if isinstance(env, Mapping | list | tuple):
        return assemble(table_outcomes(env), gamma, start=start)
    if not hasattr(env, "unwrapped"):
        raise TypeError(f"from_gymnasium takes an id, an environment or a table P, not {type(env).__name__}.")
    model, layers = env.unwrapped, layers_of(env)
    name = getattr(getattr(model, "spec", None), "id", type(model).__name__)
    depth = next((depth for depth, layer in enumerate(layers) if holds(layer, "P")), None)
    reason = "it has no transition table P" if depth is None else why_undescribed(layers[:depth], layers[depth])
    if depth is None or reason:
        raise ValueError(
            f"{name} cannot be read as an MDP: {reason}. Record its transitions and use "
            + Worded("jaxq.read_log.", "jaxq estimate.")
        )
    holder = layers[depth]
    outcomes = table_outcomes(holder.P, *(getattr(holder, f"{kind}_space", None) for kind in ("observation", "action")))
    start = start_of(layers, name) if start is None else start
    looks = drawing(model) if holder is model or (outcomes.states.size, outcomes.actions.size) == sizes(model) else {}
    return assemble(outcomes, gamma, start=start, name=name, **looks)


def made(name: str, options: dict[str, Any]) -> Any:
    try:
        import gymnasium
    except ImportError as error:
        raise ImportError('Gymnasium is not installed. Install it with: pip install "jaxq[gymnasium]"') from error
    try:
        return gymnasium.make(name, **options)
    except gymnasium.error.Error as error:
        raise ValueError(f"Gymnasium cannot make {name}: {error}") from error


def layers_of(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment."""
    return [env] if env is env.unwrapped else [env, *layers_of(env.env)]


def holds(layer: Any, attribute: str) -> bool:
    """Whether the attribute is the layer's own. Older wrappers pass on those of what they wrap."""
    return inspect.getattr_static(layer, attribute, None) is not None


def sizes(model: Any) -> tuple[int | None, int | None]:
    return getattr(model.observation_space, "n", None), getattr(model.action_space, "n", None)


def start_of(layers: list[Any], name: str) -> Any:
    found = [(layer, attribute) for layer in layers for attribute in START_NAMES if holds(layer, attribute)]
    if not found:
        return None
    layer, attribute = found[0]
    if subclass := overriding(layer, "reset", leaving=attribute):
        raise ValueError(
            f"{subclass} overrides reset, so {attribute} may not say where episodes of {name} start. Pass start= with "
            f"the environment: a state, or env.unwrapped.{attribute} if it does."
        )
    return getattr(layer, attribute)


def why_undescribed(wrappers: list[Any], holder: Any) -> str | None:
    """Why the table of `holder` does not say what the environment does inside these `wrappers`, if it does not."""
    if not isinstance(holder.P, Mapping | list | tuple | np.ndarray):
        return "its P is not a table of states and actions"
    if getattr(holder, "fickle_passenger", False):
        return "with fickle_passenger the destination changes in step, which P does not describe"
    if subclass := overriding(holder, "step", leaving="P"):
        return (
            f"{subclass} overrides step and leaves P as its parent made it, so P may not describe it (pass "
            "env.unwrapped.P if it does)"
        )
    for wrapper in wrappers:
        kind = type(wrapper)
        overrides = defining(kind, "step")
        observes = any(base.__name__ == "ObservationWrapper" for base in overrides[:1])
        if overrides and not observes and overrides[0].__name__ not in HARMLESS_WRAPPERS:
            return (
                f"its wrapper {kind.__name__} can change rewards or moves, which P does not describe (pass "
                "env.unwrapped for the model without it)"
            )
    return None


def defining(kind: type, method: str) -> list[type]:
    """The class and its ancestors that have this method of their own, but for Gymnasium's base classes."""
    return [base for base in kind.__mro__ if method in vars(base) and base.__name__ not in ("Wrapper", "Env")]


def overriding(layer: Any, method: str, *, leaving: str) -> str | None:
    """The name of a subclass that replaces its parent's method, while none of its other code mentions `leaving`."""
    classes = type(layer).__mro__
    definers = defining(type(layer), method)
    if len(definers) < 2 or definers[1].__module__ == "gymnasium.core":
        return None
    for subclass in classes[: classes.index(definers[1])]:
        others = [member for name, member in vars(subclass).items() if name != method and inspect.isfunction(member)]
        if leaving in vars(subclass) or any(leaving in function.__code__.co_names for function in others):
            return None
    return definers[0].__name__


def drawing(model: Any) -> dict[str, tuple[str, ...]]:
    kind = type(model).__name__
    if kind == "FrozenLakeEnv":
        grid = tuple("".join(row) for row in np.asarray(model.desc).astype(str))
        return {"grid": grid, "directions": ("left", "down", "right", "up")}
    return {"grid": CLIFF, "directions": ("up", "right", "down", "left")} if kind == "CliffWalkingEnv" else {}
