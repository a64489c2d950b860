"""Making, converting, coalescing and indexing sparse tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._engines import check, count_to, wrap_dim
from . import _sparse_parts as parts

_COMPRESSED_ON_CPU = torch._C.DispatchKey.SparseCsrCPU


def _convert_indices_from_coo_to_csr(lines: Tensor, count: int, as_int32: bool) -> Tensor:
    check(lines.dim() <= 1, f"Input is supposed to be a vector, but got {lines.dim()} dimensions")
    return parts.starts_of(lines.reshape(-1), count).to(torch.int32 if as_int32 else torch.long)


def _convert_indices_from_csr_to_coo(
    starts: Tensor, places: Tensor, as_int32: bool, transpose: bool
) -> Tensor:
    check(
        starts.dim() and starts.shape[:-1] == places.shape[:-1],
        "crow_indices and col_indices are supposed to have the same batch dimensions, but got "
        f"shapes {list(starts.shape)} and {list(places.shape)}",
    )
    *batch, count = places.shape
    dtype = torch.int32 if as_int32 else torch.long
    out = places.new_empty((len(batch) + 2, *places.shape), dtype=dtype)
    for dim, size in enumerate(batch):
        out[dim] = count_to(size, out).view(size, *[1] * (len(batch) - dim))
    out[-1 if transpose else -2] = parts.lines_of(starts, count)
    out[-2 if transpose else -1] = places
    return out.flatten(1)


def _validate_compressed_sparse_indices(
    by_rows: bool, starts: Tensor, places: Tensor, lines: int, length: int, count: int
) -> None:
    first, second = ("crow_indices", "col_indices") if by_rows else ("ccol_indices", "row_indices")
    many, long = ("nrows", "ncols") if by_rows else ("ncols", "nrows")
    for name, indices, formula, wanted in (
        (first, starts, f"{many} + 1", lines + 1),
        (second, places, "nnz", count),
    ):
        check(
            indices.size(-1) == wanted,
            f"{name} have wrong shape: {name}.shape[-1] = {indices.size(-1)} is not equal to "
            f"{formula} = {wanted}",
        )
    rows, columns = (lines, length) if by_rows else (length, lines)
    limits = torch.iinfo(places.dtype)
    for name, size in ("column dimension", columns), ("row dimension", rows), ("nnz", count):
        check(size <= limits.max, f"{limits.bits}-bit integer overflow in {name} = {size}")
    if not (lines or count):  # PyTorch starts results as such matrices, and leaves `starts` unset
        return
    steps = starts.diff()
    invariants = {
        f"0 <= {second} < {long}": (places >= 0) & (places < length),
        f"{first}[..., 0] == 0": starts[..., 0] == 0,
        f"{first}[..., -1] == nnz": starts[..., -1] == count,
        f"0 <= {first}[..., 1:] - {first}[..., :-1] <= {long}": (steps >= 0) & (steps <= length),
        f"{second}[..., {first}[..., i - 1]:{first}[..., i]] for all i = 1, ..., {many} are sorted "
        "and distinct along the last dimension values": (places.diff() > 0)
        | (parts.lines_of(starts, count).diff() > 0),
    }
    outcomes = torch.stack([holds.all() for holds in invariants.values()]).tolist()
    for text, holds in zip(invariants, outcomes, strict=True):
        check(holds, f"`{text}` is not satisfied.")


def _coalesce(x: Tensor) -> Tensor:
    return parts.summed(x._indices(), x._values(), x.shape)


def _in_blocks(
    x: Tensor, layout: torch.layout, block: Sequence[int] | None, dense_dim: int | None
) -> Tensor:
    """From CSR or CSC, which PyTorch's function would do on the host."""
    conversion = f"conversion from {parts.layout_name(x.layout)} to {parts.layout_name(layout)}"
    starts = parts.members(x)[0]
    check(starts.dim() == 1, f"{conversion} for batched inputs is not supported")
    check(dense_dim is None, f"{conversion} with dense_dim argument given is not supported")
    if block is None:
        raise RuntimeError(f"{conversion} without blocksize argument given is not supported")
    check(len(block) == 2, f"blocksize needs to be a tuple of size 2, but got {len(block)}")
    check(min(block) > 0, f"blocksize needs to be positive, but got {list(block)}")
    (rows, columns, *dense), (high, wide) = x.shape, block
    check(
        rows % high == 0 and columns % wide == 0,
        f"tensor sparse size ({rows},{columns}) must be divisible by given blocksize "
        f"({high},{wide})",
    )
    row, column = x.to_sparse()._indices()
    indices, sizes = [row // high, column // wide], [rows // high, columns // wide]
    if layout == torch.sparse_bsc:
        indices, sizes = indices[::-1], sizes[::-1]
    groups, distinct = parts.grouped(torch.stack(indices), sizes)
    blocks = x.values().new_zeros((distinct.size(1), high, wide, *dense))
    blocks.index_put_((parts.group_numbers(groups), row % high, column % wide), x.values(), True)
    entries = parts.coo(distinct, blocks, (*sizes, *blocks.shape[1:]), coalesced=True)
    return parts.packed(entries, x.shape, layout, starts.dtype)


def _to_sparse(
    x: Tensor, layout: torch.layout | None, block: Sequence[int] | None, dense_dim: int | None
) -> Tensor:
    if layout in parts.BLOCKED and x.layout not in parts.BLOCKED:
        return _in_blocks(x, layout, block, dense_dim)
    named = {"layout": layout, "blocksize": block, "dense_dim": dense_dim}
    return parts.as_for_cpu(parts.aten._to_sparse.default, _COMPRESSED_ON_CPU, x, **named)


def _to_sparse_bsr(x: Tensor, block: Sequence[int], dense_dim: int | None) -> Tensor:
    return _to_sparse(x, torch.sparse_bsr, block, dense_dim)


def _to_sparse_bsc(x: Tensor, block: Sequence[int], dense_dim: int | None) -> Tensor:
    return _to_sparse(x, torch.sparse_bsc, block, dense_dim)


def _spdiags(
    diagonals: Tensor, offsets: Tensor, shape: Sequence[int], layout: torch.layout | None
) -> Tensor:
    diagonals, offsets = torch.atleast_2d(diagonals), torch.atleast_1d(offsets)
    check(diagonals.dim() == 2, "Diagonals must be vector or matrix")
    check(offsets.dim() == 1, "Offsets must be scalar or vector")
    check(len(shape) == 2, "Output shape must be 2d")
    check(
        len(diagonals) == len(offsets),
        f"Number of diagonals ({len(diagonals)}) does not match the number of offsets "
        f"({len(offsets)})",
    )
    check(
        layout in (None, torch.sparse_coo, torch.sparse_csr, torch.sparse_csc),
        f"Only output layouts (Sparse, SparseCsc, SparseCsr) are supported, got {layout}",
    )
    check(offsets.dtype == torch.long, f"Offset Tensor must have dtype Long, got {offsets.dtype}")
    check(len(offsets.unique()) == len(offsets), "Offset tensor contains duplicate values")
    begins = offsets.clamp(min=0)
    ends = (offsets + shape[0]).clamp(max=min(shape[1], diagonals.size(1)))
    owners, columns = parts.spans(begins, (ends - begins).clamp(min=0))
    indices = torch.stack([columns - offsets[owners], columns])
    return parts.coo(indices, diagonals[owners, columns], shape).to_sparse(layout=layout)


def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    name = "index_select()"
    check(x.dim(), f"{name} cannot be applied to a 0-dim tensor.", IndexError)
    check(
        index.dim() == 1 and index.dtype == torch.long and index.layout == torch.strided,
        f"{name} argument index must be 1-D strided (non-sparse) long-tensor.",
        IndexError,
    )
    dim, shape, indices, values = wrap_dim(dim, x), list(x.shape), x._indices(), x._values()
    size, shape[dim] = shape[dim], len(index)
    if dim >= len(indices):
        values = values.index_select(dim - len(indices) + 1, index)
        return parts.coo(indices.clone(), values, shape, x.is_coalesced())
    for extreme in torch.stack(index.aminmax()).tolist() if len(index) else ():
        check(
            -size <= extreme < size,
            f"{name}: index contains {extreme} that is out of range for tensor of size "
            f"{list(x.shape)} at dimension {dim}",
            IndexError,
        )
    wanted, order = index.remainder(max(size, 1)).sort(stable=True)
    own = indices[dim].contiguous()
    begins, ends = (torch.searchsorted(wanted, own, right=right) for right in (False, True))
    entries, matches = parts.spans(begins, ends - begins)
    indices = indices.index_select(1, entries)
    indices[dim] = order.index_select(0, matches)
    return parts.coo(indices, values.index_select(0, entries), shape)


def _check_mask(name: str, x: Tensor, mask: Tensor) -> None:
    check(mask.is_sparse, f"{name}(): the mask must be sparse, but got {mask.layout}")
    check(
        x.shape == mask.shape,
        f"{name}(): operands have incompatible sizes; self has size {list(x.shape)} but mask has "
        f"size {list(mask.shape)}",
    )
    check(
        not (x.is_sparse and x._nnz() and mask._nnz()) or x.sparse_dim() == mask.sparse_dim(),
        f"{name}(): the number of sparse dimensions in `self` should match that of the `mask`. Got "
        f"`self.sparse_dim() == {x.sparse_dim()}` != `mask.sparse_dim() == {mask.sparse_dim()}`.",
    )


def sparse_mask(x: Tensor, mask: Tensor) -> Tensor:
    _check_mask("sparse_mask", x, mask)
    indices, shape = mask._indices(), mask._values().shape
    if x is mask:
        values = x._values().clone()
    elif not mask._nnz() or (x.is_sparse and not x._nnz()):
        values = indices.new_zeros(shape, dtype=x.dtype)
    elif x.is_sparse:
        values = parts.values_at(x, indices)
    else:
        values = x[tuple(indices)] if len(indices) else x.expand(shape).clone()
    return parts.with_values(mask, values)


def _sparse_mask_projection(x: Tensor, mask: Tensor, counts_repeats: bool) -> Tensor:
    """The entries of `x`, which are zero where the mask has none."""
    check(x.is_sparse, f"_sparse_mask_projection(): self must be sparse, but got {x.layout}")
    _check_mask("_sparse_mask_projection", x, mask)
    values = x._values()
    if not (x._nnz() and mask._nnz()):
        return parts.with_values(x, torch.zeros_like(values))
    indices = mask._indices()
    ones = parts.coo(
        indices, indices.new_ones(mask._nnz()), x.shape[: len(indices)], mask.is_coalesced()
    )
    counts = parts.for_each_entry(parts.values_at(ones, x._indices()), values)
    values = values.masked_fill(counts == 0, 0)
    return parts.with_values(x, values * counts.to(x.dtype) if counts_repeats else values)
