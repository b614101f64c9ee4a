"""The columns of a log that list the actions available in each row's state and next state."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import cells
from .labels import Moves
from .tables import Table

LISTED = {"actions_in_state": "state", "actions_in_next_state": "next_state"}  # role: whose actions it lists
HOW_TO_LIST = 'List each available action once, as JSON, such as [0, 2] or ["wait", "act"], or leave the cell empty.'


class ActionLists:
    """The distinct lists in a table's columns of available actions, and which of them each row has.

    An empty cell says nothing. Nor does an empty list for the next state of a row that is `terminated`.
    """

    def __init__(self, table: Table, decimal: str, terminated: NDArray[np.bool_]) -> None:
        self.table = table
        self.lists: list[list[Any]] = []
        self.codes: dict[str, NDArray[np.intp]] = {}  # by role: each row's position in `lists`, or -1
        for role in (role for role in LISTED if role in table.cells):
            codes, values = cells.distinct(table, role)
            lists = [parsed(value) for value in values]
            table.refuse_any(role, np.array([found is None for found in lists] + [False])[codes], HOW_TO_LIST)
            empty = np.array([not found for found in lists] + [False])[codes]
            allowed = terminated if LISTED[role] == "next_state" else False
            table.refuse_any(
                role, empty & np.logical_not(allowed), "A state needs an action, unless episodes end there."
            )
            self.codes[role] = np.where((codes < 0) | empty, -1, codes + len(self.lists))
            self.lists += [[self.as_cell(action, decimal) for action in found or ()] for found in lists]

    def as_cell(self, action: Any, decimal: str) -> Any:
        """A listed action as the action column would hold it, so that both are read as the same label."""
        if isinstance(action, str):
            return cells.cleaned(action)
        is_text = isinstance(self.table.cells["action"].iloc[0], str)
        return str(action).replace(".", decimal) if is_text else action

    @property
    def actions(self) -> list[Any]:
        return list(dict.fromkeys(action for listed in self.lists for action in listed))

    def mask(self, moves: Moves) -> NDArray[np.bool_] | None:
        """The available (state, action) pairs, or None without lists. A state with no list has every action."""
        if not self.codes:
            return None
        masks = np.zeros((len(self.lists), len(moves.actions)), bool)
        for row, listed in zip(masks, self.lists, strict=True):
            row[[moves.action_positions[action] for action in listed]] = True
        masks, mask_of_list = np.unique(masks, axis=0, return_inverse=True)
        mask_of_state = np.full(len(moves.states), -1)
        stated = {role: np.append(mask_of_list, -1)[codes] for role, codes in self.codes.items()}
        for role, mask_of_row in reversed(stated.items()):  # backwards, so that a state's first list stands
            rows = np.flatnonzero(mask_of_row >= 0)[::-1]
            mask_of_state[getattr(moves, LISTED[role])[rows]] = mask_of_row[rows]
        for role, mask_of_row in stated.items():
            state = getattr(moves, LISTED[role])
            differs = (mask_of_row >= 0) & (mask_of_row != mask_of_state[state])
            if differs.any():
                first = state[differs.argmax()]
                others = moves.actions[masks[mask_of_state[first]]].tolist()
                remedy = f"Elsewhere, state {moves.states[first]} has {others}. Give a state one list throughout."
                self.table.refuse_any(role, differs, remedy)
        available = np.vstack([masks, np.ones(len(moves.actions), bool)])[mask_of_state]
        remedy = "That is not among the actions listed for the row's state. Correct the action, or the lists."
        self.table.refuse_any("action", ~available[moves.state, moves.action], remedy)
        return available if (mask_of_state >= 0).any() else None


def parsed(cell: Any) -> list[Any] | None:
    """The labels in a JSON list or a tuple, or None if the cell is something else."""
    try:
        found = list(cell) if isinstance(cell, tuple) else json.loads(str(cell) or "[]")
    except (ValueError, RecursionError):
        return None
    if not isinstance(found, list) or not all(np.isscalar(label) and str(label).strip() for label in found):
        return None
    return found if len(set(found)) == len(found) else None  # a mask such as [1, 0, 1] must not pass for labels
