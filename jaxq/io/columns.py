"""Which column of a table plays which role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..common.messages import Message, Option, as_column, some

USUAL_NAMES = {
    "state": "s state states obs observation observations from fromstate statefrom idstatefrom currentstate",
    "action": "a action actions act idaction",
    "reward": "r reward rewards rew",
    "next_state": "sp sprime snext nexts next nextstate nextstates statenext newstate nextobs obsnext nextobservation "
    "nextobservations successor to tostate stateto idstateto s2",
    "probability": "p prob probability",
    "terminated": "terminated terminal terminals termination terminations",
    "truncated": "truncated truncation truncations timeout timeouts timelimittruncated",
    "done": "done dones",
    "episode": "episode episodeid ep trajectory",
    "actions_in_state": "actionsinstate",
    "actions_in_next_state": "actionsinnextstate",
}
# Where no heading has a usual name, the first of these that the table has is taken.
LIKELY_NAMES = {
    "state": "context",
    "action": "arm",
    "cost": "cost costs",
    "reward_sd": "rewardsd rewardstd",
    "terminated": "isterminal isterminated absorbing isabsorbing",
    "truncated": "istruncated istimeout",
    "done": "isdone ended",
    "count": "count counts",
    "weight": "weight weights",
    "unit": "unit unitid",
    "time": "time t step timestep period timestamp date",
}
EITHER = (("reward", "cost"), ("count", "weight"))  # a table is read with one of each two
COMPOUND = ("state", "action", "next_state", "unit", "episode")  # these can take several columns


def simplified(name: Any) -> str:
    """A heading without case, spaces or punctuation. A prime becomes p, so that s′ is sp."""
    return re.sub(r"[\s_.\-]", "", re.sub(r"['′’]", "p", str(name).casefold()))


@dataclass(frozen=True)
class Roles:
    """The columns that a reader needs or can use. Further columns of one role are "state 2", "state 3" and so on."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    given: Mapping[str, Any]  # the user's name for some of them, or None for a role that no column plays
    advice: Mapping[str, str] = field(default_factory=dict)  # for a required role that has no column

    @staticmethod
    def of(
        required: tuple[str, ...], optional: tuple[str, ...], columns: Mapping[Any, Any] | None, **advice: str
    ) -> "Roles":
        named, known = dict(columns or {}), required + optional
        if not set(named) <= set(known) and all(isinstance(role, str) and role in known for role in named.values()):
            # It is written {name: role}, as pandas renames.
            named = {role: [name for name in named if named[name] == role] for role in named.values()}
        if unknown := [repr(role) for role in named if role not in known]:
            raise ValueError(
                Option("columns") + f" names {some(unknown)}, which is not a role. They are {', '.join(known)}."
            )
        given = {}
        for role, names in named.items():
            given[role], *others = (names or [None]) if isinstance(names, list) else [names]
            if others and role not in COMPOUND:
                raise ValueError(Option("columns") + f" names {len(names)} columns for the {role}. Give one.")
            given |= {f"{role} {number}": name for number, name in enumerate(others, start=2)}
        for first, second in EITHER:
            if given.get(first) is not None and given.get(second) is not None:
                raise ValueError(
                    Option("columns") + f" names both a {first} and a {second}. Give one column that combines them."
                )
        return Roles(required, optional, given, advice)

    def candidates(self, header: Sequence[Any]) -> dict[str, list[int]]:
        """For each role, the positions of the headings that could be it."""
        names = [simplified(name) for name in header]
        # The unit may well be the episode too.
        taken = {simplified(name) for role, name in self.given.items() if name is not None and role != "unit"}
        free = {place: name for place, name in enumerate(names) if name not in taken}
        found: dict[str, list[int]] = {}
        for role in dict.fromkeys((*self.required, *self.optional, *self.given)):
            if role not in self.given:
                usual = [place for place, name in free.items() if name in USUAL_NAMES.get(role, "").split()]
                likely = [place for name in LIKELY_NAMES.get(role, "").split() for place in free if free[place] == name]
                found[role] = usual or likely[:1]
            elif (wanted := self.given[role]) is not None:
                exact = [place for place, name in enumerate(header) if name == wanted]
                found[role] = exact or [place for place, name in enumerate(names) if name == simplified(wanted)]
        for first, second in EITHER:
            takes_second = self.given.get(second) is not None or (found.get(second) and not found.get(first))
            found.pop(first if takes_second else second, None)
        return found

    def matches(self, header: Sequence[Any]) -> int:
        """How many of the required roles this header names."""
        found = self.candidates(header)
        return sum(bool(found.get(role)) for role in (*self.required, "cost"))

    def places(self, header: Sequence[Any], source: str) -> dict[str, int]:
        """The position of the column for each role that has one."""
        found = self.candidates(header)
        for role in self.required:
            if role not in found and not (role == "reward" and "cost" in found):
                raise ValueError(Option("columns") + f" gives no column for the {role}, which is needed. Name one.")
        for part, places in found.items():
            role = part.split()[0]
            remedy = Message("Name it with {}.", as_column(role))
            if len(places) > 1:
                names = " and ".join(repr(header[place]) for place in places)
                raise ValueError(f"In {source}, the columns {names} could each be the {role}. " + remedy)
            if not places and (part in self.required or part in self.given):
                wanted = f"{self.given[part]!r}" if part in self.given else f"for the {role}"
                raise ValueError(
                    f"{source} has no column {wanted}. Its header is: {some(header, 12)[:200]}. "
                    + Message("{} {}", remedy, self.advice.get(role, "If the header row is missing, add one."))
                )
        return {role: places[0] for role, places in found.items() if places}

    def is_declined(self, heading: Any) -> bool:
        """Whether the user has said that no column has the role which this heading suggests."""
        declined = (role for role, name in self.given.items() if name is None)
        names = " ".join(table.get(role, "") for role in declined for table in (USUAL_NAMES, LIKELY_NAMES))
        return simplified(heading) in names.split()

    def is_guess(self, role: str, heading: Any) -> bool:
        """Whether only a likely name gives this column its role."""
        return role not in self.given and simplified(heading) in LIKELY_NAMES.get(role, "").split()
