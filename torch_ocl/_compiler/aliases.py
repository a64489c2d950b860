"""Keeps Inductor from making an operator write in place where memory is shared."""

import operator

import torch
from torch.fx import Node, map_arg

aten = torch.ops.aten

_WRITERS = (
    aten.copy_.default,
    aten.diagonal_scatter.default,
    aten.index_put.default,
    aten.select_scatter.default,
    aten.slice_scatter.default,
)
_REPEATING_VIEWS = (aten.as_strided.default, aten.expand.default, aten.unfold.default)


def is_view(node: Node) -> bool:
    is_part = node.target is operator.getitem and is_view(node.all_input_nodes[0])
    return is_part or getattr(node.target, "is_view", False)


def bases_of(node: Node) -> set[Node]:
    """The node, and each that it is a view of."""
    return {node} | (bases_of(node.all_input_nodes[0]) if is_view(node) else set())


def _is_returned(node: Node) -> bool:
    return any(user.op == "output" or (is_view(user) and _is_returned(user)) for user in node.users)


def _would_lie_in_an_input(node: Node) -> bool:
    """A result there may be overwritten, and a backward pass may reuse a saved one's memory."""
    root = node
    while is_view(root) or root.target in _WRITERS:
        root = root.all_input_nodes[0]
    copies = (user for user in root.users if user.target is aten.copy_.default)
    return any(copy.args[0] is root for copy in copies)


def _copy_before(user: Node, node: Node) -> Node:
    with user.graph.inserting_before(user):
        copy = user.graph.call_function(aten.clone.default, (node,))
    with node.meta["val"].fake_mode:
        copy.meta["val"] = node.meta["val"].clone()
    return copy


def unshare_arguments(node: Node) -> None:
    """Inductor drops the user's copies, and then writes into the first argument where it can.

    That goes wrong if the argument's elements share memory with each other or with another
    argument, or if the result leaves the graph and must not be an input.
    """
    if node.target not in _WRITERS:
        return
    target = node.all_input_nodes[0]
    bases = bases_of(target)

    def unshared(source: Node) -> Node:
        # The source of the final copy to an input may be that input, changed in place.
        may_be_input = node.target is aten.copy_.default and is_view(source)
        return _copy_before(node, source) if may_be_input or bases & bases_of(source) else source

    repeats = any(base.target in _REPEATING_VIEWS for base in bases)
    is_lost = _is_returned(node) and _would_lie_in_an_input(node)
    if (repeats or is_lost) and node.target is not aten.copy_.default:
        node.update_arg(0, _copy_before(node, target))
    else:
        node.args = target, *map_arg(node.args[1:], unshared)
