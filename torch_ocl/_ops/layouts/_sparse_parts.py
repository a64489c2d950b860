"""Takes sparse tensors apart and puts them together, and matches their entries."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._engines import check, count_to
from ._sparse_kernels import SUM, Rows, flattened, multiply

aten = torch.ops.aten

BY_ROWS = (torch.sparse_csr, torch.sparse_bsr)
BLOCKED = (torch.sparse_bsr, torch.sparse_bsc)


def layout_name(layout: torch.layout) -> str:
    """As PyTorch's messages give it, such as `SparseCsr`."""
    return str(layout).removeprefix("torch.").removesuffix("_coo").title().replace("_", "")


def as_for_cpu(op: Any, key: torch._C.DispatchKey, *arguments: object, **named: object) -> Tensor:
    """Runs PyTorch's function for the CPU, on arguments for which it only calls other operators."""
    return op.redispatch(torch._C.DispatchKeySet(key), *arguments, **named)


def coo(indices: Tensor, values: Tensor, shape: Sequence[int], coalesced: bool = False) -> Tensor:
    build = aten._sparse_coo_tensor_with_dims_and_tensors.default
    dims, coalesced = (len(indices), values.dim() - 1), coalesced or len(values) < 2
    options = dict(dtype=values.dtype, layout=torch.sparse_coo, device=values.device)
    return build(*dims, shape, indices, values, **options, is_coalesced=coalesced)


def compressed(
    starts: Tensor, places: Tensor, values: Tensor, shape: Sequence[int], layout: torch.layout
) -> Tensor:
    return aten._sparse_compressed_tensor_unsafe.default(
        starts, places, values, shape, dtype=values.dtype, layout=layout, device=values.device
    )


def members(x: Tensor) -> tuple[Tensor, Tensor]:
    """The compressed and the plain indices."""
    if x.layout in BY_ROWS:
        return x.crow_indices(), x.col_indices()
    return x.ccol_indices(), x.row_indices()


def with_values(x: Tensor, values: Tensor) -> Tensor:
    """Its indices are copies, since PyTorch's in-place operators overwrite them."""
    if x.is_sparse:
        return coo(x._indices().clone(), values, x.shape, x.is_coalesced())
    starts, places = members(x)
    return compressed(starts.clone(), places.clone(), values, x.shape, x.layout)


def starts_of(lines: Tensor, count: int) -> Tensor:
    """Compresses sorted indices."""
    return torch.searchsorted(lines.contiguous(), count_to(count + 1, lines))


def lines_of(starts: Tensor, count: int) -> Tensor:
    """Each entry's line, in each matrix of a batch."""
    entries = count_to(count, starts).expand(*starts.shape[:-1], count)
    return torch.searchsorted(starts[..., 1:].contiguous(), entries.contiguous(), right=True)


def spans(begins: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The members of ranges: each one's range, and the member itself."""
    ends = lengths.cumsum(0)
    members = count_to(int(ends[-1]) if len(ends) else 0, ends)
    owners = torch.searchsorted(ends, members, right=True)
    return owners, members.add_((begins + lengths - ends).index_select(0, owners))


def grouped(indices: Tensor, sizes: Sequence[int]) -> tuple[Rows, Tensor]:
    """A row for each distinct index, in order, which picks its entries. Also those indices."""
    keys, order = flattened(indices, sizes).sort(stable=True)
    edges = keys.new_ones(len(keys) + 1, dtype=torch.bool)
    torch.ne(keys[1:], keys[:-1], out=edges[1:-1])
    starts = edges.nonzero().squeeze(1)
    return Rows(starts, order), indices.index_select(1, order.index_select(0, starts[:-1]))


def group_numbers(groups: Rows) -> Tensor:
    """Each entry's group."""
    numbers = lines_of(groups.starts, len(groups.columns))
    return torch.empty_like(numbers).scatter_(0, groups.columns, numbers)


def totals(groups: Rows, values: Tensor, mode: int = SUM) -> Tensor:
    rest = values.shape[1:]
    found = multiply(groups, values.reshape(len(values), math.prod(rest)), mode)
    return found.view(len(found), *rest)


def summed(indices: Tensor, values: Tensor, shape: Sequence[int]) -> Tensor:
    """The coalesced tensor of these entries."""
    groups, distinct = grouped(indices, shape)
    return coo(distinct, totals(groups, values), shape, coalesced=True)


def find(x: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """Where each index is among the entries of a coalesced tensor, and whether it is there."""
    keys, wanted = flattened(x._indices(), x.shape), flattened(indices, x.shape)
    if not len(keys):
        return wanted, torch.zeros_like(wanted, dtype=torch.bool)
    places = torch.searchsorted(keys[:-1], wanted)
    return places, keys.index_select(0, places) == wanted


def for_each_entry(flat: Tensor, values: Tensor) -> Tensor:
    """A vector that broadcasts over the dense dimensions of `values`."""
    return flat.view(len(flat), *[1] * (values.dim() - 1))


def values_at(x: Tensor, indices: Tensor) -> Tensor:
    """Of a COO tensor. They are zero where it has no entry."""
    x = x.coalesce()
    values = x._values()
    if not len(values):
        return values.new_zeros((indices.size(1), *values.shape[1:]))
    places, found = find(x, indices)
    return values.index_select(0, places).masked_fill_(~for_each_entry(found, values), 0)


def unpacked(x: Tensor) -> Tensor:
    """A compressed tensor as COO, over its batches, lines and places. A block is one entry."""
    (starts, places), values = members(x), x.values()
    batch = starts.shape[:-1]
    length = x.size(len(batch) + (x.layout in BY_ROWS))
    if x.layout in BLOCKED:
        length //= max(values.size(len(batch) + 1 + (x.layout in BY_ROWS)), 1)
    values = values.flatten(0, len(batch))
    shape = *batch, starts.size(-1) - 1, length, *values.shape[1:]
    return coo(aten._convert_indices_from_csr_to_coo(starts, places), values, shape)


def packed(x: Tensor, shape: Sequence[int], layout: torch.layout, dtype: torch.dtype) -> Tensor:
    """The reverse of `unpacked`, with indices of `dtype`."""
    x = x.coalesce()
    indices, values = x._indices(), x._values()
    *batch, lines, _ = x.shape[: len(indices)]
    matrices = math.prod(batch)
    count = len(values) // max(matrices, 1)
    starts = starts_of(flattened(indices[:-1], x.shape), matrices * lines)
    if batch:
        starts = starts.as_strided((matrices, lines + 1), (lines, 1))
        starts = starts - starts[:, :1]
        check(
            bool((starts[:, -1] == count).all()),
            "The matrices of a batched sparse compressed tensor must have equally many entries, "
            "and this result's do not. Convert the operands with .to_sparse_coo() first.",
        )
    starts, places = starts.view(*batch, lines + 1), indices[-1].reshape(*batch, count)
    values = values.reshape(*batch, count, *values.shape[1:])
    return compressed(starts.to(dtype), places.to(dtype, copy=True), values, shape, layout)
