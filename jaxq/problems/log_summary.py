"""What a log says about itself."""

from dataclasses import dataclass

import pandas as pd

from ..common.messages import counted, some


@dataclass(frozen=True, eq=False)
class LogSummary:
    """Counts of a log, and the labels of the states and pairs that it has too little data on."""

    name: str
    rows: int
    states: int
    actions: int
    episodes: int  # an unfinished last one included
    terminated: int
    truncated: int
    breaks: int
    successor_only: pd.Index
    seen_once: pd.MultiIndex
    never_seen: pd.MultiIndex  # leaves out unavailable pairs, and states that only end episodes
    units: int | None = None
    transitions: float | None = None  # the sum of the weights

    def __repr__(self) -> str:
        lines = [
            f"{self.name}: {counted(self.rows, 'row')}, {counted(self.states, 'state')}, "
            f"{counted(self.actions, 'action')}, {counted(self.episodes, 'episode')} "
            f"({self.terminated:,} terminated, {self.truncated:,} truncated), {counted(self.breaks, 'break')}"
        ]
        if self.units is not None:
            lines.append(f"  from {counted(self.units, 'unit')}")
        if self.transitions is not None:
            lines.append(f"  weighted to stand for {self.transitions:,.0f} transitions")
        if len(self.successor_only):
            count = counted(len(self.successor_only), "state")
            lines.append(f"  {count} seen only as a successor: {some(self.successor_only)}")
        for pairs, how_often in ((self.seen_once, "seen once"), (self.never_seen, "never seen")):
            if len(pairs):
                names = some(f"({state}, {action})" for state, action in pairs[:10])
                lines.append(f"  {counted(len(pairs), 'pair')} {how_often}: {names}")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, object]:
        """The same in plain numbers and lists, as JSON takes them."""
        return {name: value.tolist() if isinstance(value, pd.Index) else value for name, value in vars(self).items()}
