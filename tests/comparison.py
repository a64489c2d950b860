"""Comparing a device's results with the CPU's, where rounding differs between the two."""

import torch
from helpers import TOLERANCE, bounds, inexact, to_device
from torch.utils._pytree import tree_leaves, tree_map

# What float32 arithmetic may leave of a cancellation between inputs, which are of size 1.
RESIDUE = TOLERANCE[torch.float32]
LIKE_SIZE = 16  # a factor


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


def typical_size(tensor):
    """The median size of its finite values, other than zeros."""
    sizes = tensor[tensor.isfinite() & (tensor != 0)].abs()
    return sizes.median().item() if sizes.numel() else 0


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
        assert mine.layout == theirs.layout
        dtype = theirs.dtype
        mine, theirs = (in_float64(t.detach().cpu().to_dense()) for t in (mine, theirs))
        size = typical_size(theirs) if inexact(theirs) else 0
        rtol, atol = bounds(dtype, min(size, 1))
        rtol, atol = 2 * rtol, max(atol, min(rtol, RESIDUE))  # both sides have rounded
        near = mine.isclose(theirs, rtol, atol, equal_nan=True) if rtol else mine == theirs
        if rtol and not near.all():
            exact = precise()[place].detach().to_dense().to(theirs.dtype)
            # Errors spread among values of like size. One in a far larger value excuses less.
            errors, sizes = (theirs - exact).abs().nan_to_num(0, 0, 0), exact.abs() + size
            shares = (errors / sizes).nan_to_num(0, 0, 0)
            excused = 4 * (LIKE_SIZE * shares.max() * sizes).nan_to_num(0).clamp(max=errors.max())
            near |= mine.isclose(exact, rtol, atol, equal_nan=True)
            near |= exact.isfinite() & ((mine - exact).abs() <= atol + rtol * exact.abs() + excused)
        assert near.all(), f"result {place}: {mine[~near][:5]}, not {theirs[~near][:5]}"


def assert_drawn_alike(evaluate):
    """For results of random numbers, which `evaluate(device)` gives for the current seed.

    Over many seeds, each result's mean and mean size are as the CPU's: either device's median lies
    within the other's range. Equal distributions fail that less than once in a million.
    """

    def summaries(device):
        for seed in range(40):
            torch.default_generator.manual_seed(seed), torch.ocl.manual_seed(seed)
            results = [t.detach().cpu().to_dense() for t in tensors_in(evaluate(device))]
            parts = [t.to(torch.complex128) for t in results]
            yield torch.stack([x.nanmean() for t in parts for x in (t.real, t.imag, t.abs())])

    slack = [bounds(t.dtype, 1)[1] for t in tensors_in(evaluate("cpu"))]
    slack = torch.tensor(slack).repeat_interleave(3)
    both = [
        torch.stack([*summaries(device)]).nan_to_num(0, 1e30, -1e30) for device in ("ocl", "cpu")
    ]
    for one, other in (both, both[::-1]):
        median, (least, most) = one.median(0).values, other.aminmax(dim=0)
        excess = (median - median.clamp(least, most)).abs()
        assert (excess <= slack * (1 + median.abs())).all(), f"{median} is not in {least} to {most}"
