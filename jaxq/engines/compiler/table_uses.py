"""Which tables a step leaves alone, and which it only adds to. A GPU need not keep those close at hand."""

from collections import Counter
from enum import Enum, auto

from .graph import Node, Store
from .stores import Plan


class Use(Enum):
    NONE = auto()
    ADDED_TO = auto()  # each entry that is loaded is only added to, and stored where it was
    READ = auto()


def table_uses(plan: Plan, memories: list[Node], nodes: list[Node]) -> tuple[Use, ...]:
    """`nodes` are all that the plan computes."""
    stores = [pair for loop in plan.loops for pair in loop.stores]
    users = Counter([*(arg for node in nodes for arg in node.args), *(part for _, one in stores for part in one.parts)])

    def adds(memory: Node, store: Store) -> bool:
        total = store.value
        old = [arg for arg in total.args if arg.op == "load" and arg.args == (memory, store.offset)]
        return not store.combine and total.op == "add" and len(old) == 1 and users[old[0]] == users[total] == 1

    def use(memory: Node) -> Use:
        own = [store for version, store in stores if version is memory]
        if not own and not users[memory]:
            return Use.NONE
        return Use.ADDED_TO if len(own) == users[memory] == 1 and adds(memory, own[0]) else Use.READ

    return tuple(map(use, memories))
