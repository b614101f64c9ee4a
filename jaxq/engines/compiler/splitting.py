"""Splitting a loop that cannot run in vector lanes, such as a scatter, from the arithmetic in it that can."""

from .graph import BOOL, Node, ancestors
from .stores import Loop

WORTH_SAVING = 6  # operations
NOT_IN_LANES = "reduce", "row_maximum", "greedy_mask", "first_lane"


def worth_a_loop_of_their_own(loop: Loop, nodes: list[Node]) -> list[Node]:
    """Of the `nodes` that a loop with one counter computes, the last of those that are the same for all stepsizes."""
    (counter,) = loop.counters
    regular = {counter}
    for node in nodes:
        inner = [arg for arg in node.args if counter in arg.loops]
        is_once_a_round = node.loops - node.rounds == {counter}  # and not in a sum or a search within it
        if is_once_a_round and regular.issuperset(inner) and not node.varying and all_in_order(counter, [node]):
            regular.add(node)
    others = [node for node in nodes if node not in regular and counter in node.loops]
    if not others and all(follows(store.offset, counter) and not array.varying for array, store in loop.stores):
        return []
    taken = {arg for node in others for arg in node.args} | set(loop.roots)

    def is_worth_it(node: Node) -> bool:
        return node.dtype != BOOL and sum(part.cost for part in ancestors([node], regular.__contains__)) > WORTH_SAVING

    found = [node for node in nodes if node in regular and node in taken and is_worth_it(node)]
    return [node for node in found if not all(arg in found or counter not in arg.loops for arg in node.args)]


def all_in_order(counter: Node, nodes: list[Node]) -> bool:
    """Whether neighbouring rounds could compute these in the lanes of one vector."""

    def is_in_order(node: Node) -> bool:
        return follows(node.args[1], counter) if node.op == "load" else node.op not in NOT_IN_LANES

    return all(is_in_order(node) for node in nodes if counter in node.loops)


def follows(offset: Node, counter: Node) -> bool:
    """Whether it goes up by one in each round."""
    moving = [arg for arg in offset.args if counter in arg.loops]
    return offset is counter or (offset.op == "add" and len(moving) == 1 and follows(moving[0], counter))
