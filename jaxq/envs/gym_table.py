"""Outcomes from a table in Gymnasium's form: P[state][action] lists (probability, next state, reward, terminated)."""

from collections.abc import Iterable
from typing import Any

from ..problems import checks
from ..problems.outcomes import Outcomes, from_rows

FORM = "P[state][action] must list tuples of (probability, next state, reward, terminated)."


def table_outcomes(P: Any, observation_space: Any = None, action_space: Any = None) -> Outcomes:
    try:
        rows = [
            (checks.plain_label(state), checks.plain_label(action), chance, checks.plain_label(successor), reward, ends)
            for state, choices in items(P, observation_space)
            for action, outcomes in items(choices, action_space)
            for chance, successor, reward, ends in outcomes
        ]
    except (TypeError, ValueError) as error:
        raise ValueError(f"P is not a Gymnasium table ({error}). {FORM} For arrays, use MDP.from_arrays.") from error
    if not rows:
        raise ValueError(f"P has no outcomes. {FORM}")
    listed = [checks.plain_label(state) for state, _ in items(P, observation_space)]
    states = numbered([*listed, *(row[3] for row in rows)], observation_space)
    actions = numbered([row[1] for row in rows], action_space)
    rows = [(states[s], actions[a], chance, states[to], reward, ends) for s, a, chance, to, reward, ends in rows]
    outcomes = from_rows(rows, len(states), len(actions))
    return outcomes._replace(
        states=checks.labels(list(states), "state"), actions=checks.labels(list(actions), "action")
    )


def members(space: Any) -> range:
    """Those of a Discrete space. Any other space has none."""
    first, count = getattr(space, "start", 0), getattr(space, "n", 0)
    return range(int(first), int(first + count)) if getattr(space, "shape", None) in ((), None) else range(0)


def items(table: Any, space: Any) -> Iterable[tuple[Any, Any]]:
    """A dict's items. A list counts as the space does, if it has an entry for each member."""
    if hasattr(table, "items"):
        return table.items()  # type: ignore[no-any-return]
    return enumerate(table, members(space).start if len(table) == len(members(space)) else 0)


def numbered(labels: list[Any], space: Any) -> dict[Any, int]:
    """The position of each label: in the space if it holds them all, else by size, or else as they first appear."""
    order: Any = dict.fromkeys(labels)
    if all(isinstance(label, int | float) for label in order):
        order = members(space) if set(order) <= set(members(space)) else sorted(order)
    return {label: position for position, label in enumerate(order)}
