"""When a new version of an array can take the memory of the one before.

It can once nothing is left that reads the old one. Reads that are still to come are therefore made early, and kept.
Only where that is not possible, or costs more, is the array copied.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self

from .graph import Node, ancestors

MOST_CALLS = 8
CHANGING = "updated", "loop", "round", "carried"  # these cannot be computed out of their turn


@dataclass
class Scope:
    """What is known at one place in a *block*, which is the step, a round of a loop or a rare branch."""

    names: dict[Node, str]  # of the nodes that are computed
    saved: dict[Node, str] = field(default_factory=dict)  # reads in a loop to come, and the arrays that hold them
    roots: list[Node] = field(default_factory=list)  # all that the block is to compute
    tables: set[Node] = field(default_factory=set)  # the versions that must lie in the memory of the block's tables
    outside: frozenset[Node] = frozenset()  # the nodes of the blocks around, which this one must leave as they are

    def block(self, roots: list[Node]) -> Self:
        return replace(self.copy(), roots=roots, tables=set(), outside=frozenset(self.names))

    def copy(self) -> Self:
        return replace(self, names=dict(self.names), saved=dict(self.saved))

    def missing(self, roots: list[Node]) -> list[Node]:
        """What must still be computed for these roots."""
        return ancestors(roots, lambda node: node not in self.names and node not in self.saved)

    def loops_to_come(self, node: Node) -> tuple[Node, ...]:
        return tuple(sorted((loop for loop in node.loops if loop not in self.names), key=lambda loop: loop.number))

    def entries(self, read: Node) -> int:
        return math.prod(loop.detail for loop in self.loops_to_come(read))

    def choices_like(self, first: Node) -> list[Node]:
        """This rare choice, and the later ones on the same condition that could be made now."""

        def is_ready(node: Node) -> bool:
            no, writes = node.args[2], any(part.op in CHANGING for part in self.missing([node]))
            return (no.is_constant or no in self.names) and not writes and not self.loops_to_come(node)

        alike = (node for node in self.missing(self.roots) if node.op == "rarely" and node.args[0] is first.args[0])
        return [first, *(node for node in alike if node.number > first.number and is_ready(node))]

    def calls_like(self, first: Node, among: list[Node]) -> list[Node]:
        """This call of a function of one number, and the others of its kind that could be made now."""

        def is_alike(node: Node) -> bool:
            same = (node.op, node.varying, node.loops) == (first.op, first.varying, first.loops)
            return same and node.detail == first.detail and node not in self.names and node.args[0] in self.names

        return [first, *(node for node in among if node is not first and is_alike(node))][:MOST_CALLS]

    def reads_to_make_early(self, new: Node) -> list[Node] | None:
        """Those that free the memory of the version before `new`, or None if it must be copied."""
        old = new.args[0]
        if old in self.outside or old in self.roots:
            return None
        reads = [node for node in self.missing(self.roots) if old in node.args and node is not new]
        too_soon = any(node.op in CHANGING for node in self.missing(reads))
        return None if too_soon or sum(map(self.entries, reads)) > old.detail[0] else reads
