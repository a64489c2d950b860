"""Comparing a device's results with the CPU's, where rounding differs between the two."""

import torch
from helpers import bounds, inexact, to_device
from torch.utils._pytree import tree_leaves, tree_map


def in_float64(tensor):
    return (
        tensor.to(torch.promote_types(tensor.dtype, torch.float64)) if inexact(tensor) else tensor
    )


def copied(tensor):
    """With the same strides and storage offset, as to_device() gives."""
    storage = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage().clone())
    return storage.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def placed(arguments, device, convert=lambda tensor: tensor):
    """Fresh leaves on the device, after `convert` on the CPU."""

    def place(value):
        if isinstance(value, torch.Tensor):
            plain = convert(value.detach().resolve_conj().resolve_neg())
            if plain.layout != torch.strided:
                return plain.to(device, copy=True).requires_grad_(value.requires_grad)
            moved = (copied if device == "cpu" else to_device)(plain)
            return moved.requires_grad_(value.requires_grad)
        return device if isinstance(value, str | torch.device) and str(value) == "cpu" else value

    return tree_map(place, arguments)


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def waves_like(tensor):
    waves = torch.arange(tensor.numel()).add(1).sin().view(tensor.shape).to(tensor)
    return waves if tensor.layout == torch.strided else waves.sparse_mask(tensor.detach())


def gradients(outputs, inputs, **options):
    outputs, inputs = (
        [t for t in tensors_in(side) if t.requires_grad] for side in (outputs, inputs)
    )
    if not outputs or not inputs:
        return []
    weights = [waves_like(t) for t in outputs]
    return list(torch.autograd.grad(outputs, inputs, weights, materialize_grads=True, **options))


def assert_as_good(got, want, precise, values=True):
    """Each value is near the CPU's, or about as near to the float64 answer, `precise()`, as it is."""
    assert len(got) == len(want)
    for place, (mine, theirs) in enumerate(zip(got, want, strict=True)):
        if not isinstance(theirs, torch.Tensor):
            assert mine == theirs or (mine != mine and theirs != theirs)
            continue
        assert (mine.shape, mine.dtype) == (theirs.shape, theirs.dtype)
        if not values:
            continue
        rtol, atol = bounds(theirs.dtype, 1)  # the inputs are of that order
        rtol *= 2  # both sides have rounded
        assert mine.layout == theirs.layout
        mine, theirs = (in_float64(t.detach().cpu().to_dense()) for t in (mine, theirs))
        near = mine.isclose(theirs, rtol, atol, equal_nan=True) if rtol else mine == theirs
        if rtol and not near.all():
            exact = precise()[place].detach().to_dense().to(theirs.dtype)
            error = (theirs - exact).abs().nan_to_num(0, 0, 0).max().item()
            near |= mine.isclose(exact, rtol, atol + 4 * error, equal_nan=True)
        assert near.all(), f"result {place}: {mine[~near][:5]}, not {theirs[~near][:5]}"
