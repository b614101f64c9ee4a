"""Which column of a table plays which role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..problems.checks import some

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
}


def simplified(name: Any) -> str:
    return re.sub(r"[\s_.\-]", "", re.sub(r"['′’]", "p", str(name).casefold()))


@dataclass(frozen=True)
class Roles:
    required: tuple[str, ...]
    optional: tuple[str, ...]
    given: Mapping[str, Any]  # the user's name for some of them

    @staticmethod
    def of(required: tuple[str, ...], optional: tuple[str, ...], columns: Mapping[Any, Any] | None) -> "Roles":
        given, known = dict(columns or {}), {*required, *optional}
        if not set(given) <= known and set(given.values()) <= known:  # written the way round that pandas renames
            given = {role: name for name, role in given.items()}
        if unknown := set(given) - known:
            raise ValueError(f"columns names {some(unknown)}. Its keys are any of {', '.join(required + optional)}.")
        return Roles(required, optional, given)

    def candidates(self, header: Sequence[Any]) -> dict[str, list[int]]:
        names, taken = [simplified(name) for name in header], {simplified(name) for name in self.given.values()}
        found = {}
        for role in self.required + self.optional:
            wanted = {simplified(self.given[role])} if role in self.given else set(USUAL_NAMES[role].split()) - taken
            exact = [i for i, name in enumerate(header) if role in self.given and name == self.given[role]]
            found[role] = exact or [i for i, name in enumerate(names) if name in wanted]
        return found

    def matches(self, header: Sequence[Any]) -> int:
        found = self.candidates(header)
        return sum(bool(found[role]) for role in self.required)

    def places(self, header: Sequence[Any], source: str) -> dict[str, int]:
        """The position of the column for each role that has one."""
        found = self.candidates(header)
        for role, places in found.items():
            remedy = f'Name it with columns={{"{role}": "its name"}}.'
            if len(places) > 1:
                names = " and ".join(repr(header[place]) for place in places)
                raise ValueError(f"In {source}, the columns {names} could each be the {role}. {remedy}")
            if not places and (role in self.required or role in self.given):
                wanted = f"{self.given[role]!r}" if role in self.given else f"for the {role}"
                raise ValueError(
                    f"{source} has no column {wanted}. Its header is: {some(header, 12)[:200]}. "
                    f"{remedy} If the header row is missing, add one."
                )
        return {role: places[0] for role, places in found.items() if places}
