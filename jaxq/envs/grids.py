"""Problems on a grid. States are numbered row by row, and `mdp.directions` names the actions."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..problems.mdp import MDP, assemble
from ..problems.outcomes import from_rows

MOVES = {"left": (0, -1), "up": (-1, 0), "right": (0, 1), "down": (1, 0)}
LAKES = {  # Gymnasium's two maps
    "4x4": ("SFFF", "FHFH", "FFFH", "HFFG"),
    "8x8": ("SFFFFFFF", "FFFFFFFF", "FFFHFFFF", "FFFFFHFF", "FFFHFFFF", "FHHFFFHF", "FHFFHFHF", "FFFHFFFG"),
}


def gridworld_1x3(gamma: float = 0.9, *, pay_failed_move: bool = True) -> MDP:
    """The 1×3 Gridworld of Zhang and Xie's Appendix G, with the actions (left, right).

    Walking into a wall pays −4. Any other move pays 0, 10 or 0.5 by the state that it leaves, and fails with
    probability 0.05. The paper does not say whether a failed move is paid: `pay_failed_move` does.

    >>> gridworld_1x3()
    Gridworld 1×3: 3 states, 2 actions, 10 outcomes, γ = 0.9
    """
    grid, directions = ("...",), ("left", "right")
    rows: list[tuple] = []
    for state, reward in enumerate((0, 10, 0.5)):
        for action, direction in enumerate(directions):
            successor = neighbour(grid, state, direction)
            if successor == state:
                rows.append((state, action, 1, state, -4, False))
            else:
                rows.append((state, action, 0.95, successor, reward, False))
                rows.append((state, action, 0.05, state, reward if pay_failed_move else 0, False))
    return assemble(from_rows(rows, 3, 2), gamma, name="Gridworld 1×3", grid=grid, directions=directions)


def gridworld_4x4(
    gamma: float = 0.9,
    *,
    a: tuple[int, int] = (0, 1),
    a_target: tuple[int, int] = (3, 1),
    b: tuple[int, int] = (0, 3),
    b_target: tuple[int, int] = (1, 3),
    slippery_teleports: bool = False,
    penalise_slips: bool = True,
) -> MDP:
    """The slippery 4×4 Gridworld of Zhang and Xie's Appendix G, with the actions (left, up, right, down).

    A move slips to either side with probability 0.05, and hitting a wall pays −1. Every action in A pays 10 and in
    B pays 5, and jumps to a target. The paper leaves the rest open, so the defaults are our reading.

    Args:
        gamma: The discount.
        a, a_target, b, b_target: The cells A, A′, B and B′, as (row, column).
        slippery_teleports: Whether a move from A or B can slip too, to either side of the chosen direction.
        penalise_slips: Whether slipping into a wall pays −1. If not, only a move aimed at a wall that hits it does.

    >>> gridworld_4x4().grid
    ('.A.B', '...b', '....', '.a..')
    """
    for cell in (a, a_target, b, b_target):
        if tuple(np.ravel(cell)) not in np.ndindex(4, 4):
            raise ValueError(f"{cell} is not a cell. Give (row, column), each from 0 to 3.")
    if tuple(a) == tuple(b):
        raise ValueError(f"a and b are both {a}. Give two different cells.")
    marks = {4 * row + column: mark for (row, column), mark in zip((a_target, b_target, a, b), "abAB", strict=True)}
    grid = tuple("".join(marks.get(4 * row + column, ".") for column in range(4)) for row in range(4))
    jumps = {4 * a[0] + a[1]: (4 * a_target[0] + a_target[1], 10), 4 * b[0] + b[1]: (4 * b_target[0] + b_target[1], 5)}
    directions = ("left", "up", "right", "down")
    rows = []
    for state, action, slipped, chance, successor in slippery_moves(grid, directions, 0.05):
        target, reward = jumps.get(state, (None, 0))
        if target is not None and not (slipped and slippery_teleports):
            successor = target
        elif successor == state:
            reward = -1 if penalise_slips or not slipped else reward
        rows.append((state, action, chance, successor, reward, False))
    return assemble(from_rows(rows, 16, 4), gamma, name="Gridworld 4×4", grid=grid, directions=directions)


def frozen_lake(map: str | Sequence[str] = "4x4", *, gamma: float = 0.99, slippery: bool = True) -> MDP:
    """FrozenLake as Gymnasium defines it, without a time limit. The actions are (left, down, right, up).

    `map` is "4x4", "8x8" or rows of S (start), F (frozen), H (hole) and G (goal). Holes and goals end the episode, and
    reaching a goal pays 1. On slippery ice a move goes ahead or to either side, each with probability 1/3.

    >>> frozen_lake(["SFH", "FFG"], gamma=0.9)
    FrozenLake 2×3: 6 states (2 terminal), 4 actions, 52 outcomes, γ = 0.9
    """
    grid = lake_rows(map)
    cells = np.array(list("".join(grid)))
    terminal, starts = np.isin(cells, ["H", "G"]), cells == "S"
    directions = ("left", "down", "right", "up")
    rows = [
        (state, action, chance, successor, cells[successor] == "G", False)
        for state, action, _, chance, successor in slippery_moves(grid, directions, 1 / 3 if slippery else 0)
        if not terminal[state]
    ]
    name = f"FrozenLake {len(grid)}×{len(grid[0])}"
    outcomes, start = from_rows(rows, len(cells), 4), starts / starts.sum()
    return assemble(outcomes, gamma, start=start, terminal=terminal, name=name, grid=grid, directions=directions)


def lake_rows(lake: str | Sequence[str]) -> tuple[str, ...]:
    remedy = 'Give "4x4", "8x8", or rows of equal length made of S, F, H and G, such as ["SF", "HG"].'
    try:
        rows = LAKES.get(lake.replace("×", "x"), lake.split()) if isinstance(lake, str) else lake
        grid = tuple("".join(np.asarray(row, dtype=str).ravel()).upper() for row in rows)
    except TypeError as error:
        raise ValueError(f"The map is {lake!r}. {remedy}") from error
    cells = set("".join(grid))
    if unknown := cells - set("SFHG"):
        raise ValueError(f"The map holds {min(unknown)!r}. {remedy}")
    if len(lengths := {len(row) for row in grid}) > 1:
        raise ValueError(f"The map's rows have the lengths {sorted(lengths)}. {remedy}")
    if "S" not in cells:
        raise ValueError("The map has no start. Mark at least one cell S.")
    return grid


def neighbour(grid: tuple[str, ...], state: int, direction: str) -> int:
    """The next cell in a direction, or the same one at a wall."""
    width = len(grid[0])
    row, column = state // width + MOVES[direction][0], state % width + MOVES[direction][1]
    return row * width + column if 0 <= row < len(grid) and 0 <= column < width else state


def slippery_moves(
    grid: tuple[str, ...], directions: tuple[str, ...], slip: float
) -> Iterator[tuple[int, int, bool, float, int]]:
    """(state, action, slipped, probability, successor), where a move slips to each side with probability `slip`."""
    for state, action in np.ndindex(len(grid) * len(grid[0]), 4):
        for turn, chance in ((-1, slip), (0, 1 - 2 * slip), (1, slip)):
            yield state, action, turn != 0, chance, neighbour(grid, state, directions[(action + turn) % 4])
