"""Sums, elementwise products and softmax of sparse tensors."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .._engines import check, widened, wrap_dim
from . import _sparse_parts as parts
from ._sparse_kernels import LARGEST


def _common_dtype(name: str, a: Tensor, b: Tensor | complex, out: Tensor) -> torch.dtype:
    dtype = torch.result_type(a, b)
    check(
        torch.can_cast(dtype, out.dtype),
        f"Can't convert result type {dtype} to output {out.dtype} in {name} operation",
    )
    return dtype


def _check_devices(name: str, *operands: Tensor | complex) -> None:
    """Single numbers may stay on the CPU."""
    devices = {
        str(x.device)
        for x in operands
        if isinstance(x, Tensor) and (x.dim() or not x.is_cpu or x.layout != torch.strided)
    }
    check(
        len(devices) < 2,
        f"Expected all tensors to be on the same device, but {name} got tensors on "
        + " and ".join(sorted(devices)),
    )


def _scaled(values: Tensor, alpha: complex) -> Tensor:
    return values if alpha == 1 else torch.zeros_like(values).add_(values, alpha=alpha)


def _add_to_dense(dense: Tensor, x: Tensor, alpha: complex, out: Tensor) -> Tensor:
    check(
        dense.shape == x.shape,
        f"add: expected 'self' and 'other' to have same size, but self has size {list(dense.shape)}"
        f" while other has size {list(x.shape)}. A sparse operand does not broadcast.",
    )
    check(out.layout == torch.strided, "add: the sum of a dense and a sparse tensor is dense")
    dtype = _common_dtype("add", dense, x, out)
    total = out if out is dense and out.dtype == dtype else dense.to(dtype, copy=True)
    x = x.to_sparse()
    places, values = tuple(x._indices()), x._values().to(dtype)
    if not values.numel():
        pass
    elif not places:
        total.add_(values.sum(0, dtype=dtype), alpha=alpha)
    elif len(places) == 1 and not x.is_coalesced():
        total.index_add_(0, places[0], values, alpha=alpha)
    elif x.is_coalesced():  # no entries meet, so none need sorting
        total[places] = total[places].add_(values, alpha=alpha)
    else:
        total.index_put_(places, _scaled(values, alpha), accumulate=True)
    return total.to(out.dtype)


def _add_entries(a: Tensor, b: Tensor, alpha: complex, dtype: torch.dtype) -> Tensor:
    """Of two COO tensors."""
    if not b._nnz():
        return parts.with_values(a, a._values().to(dtype, copy=True))
    if not a._nnz():
        return parts.with_values(b, _scaled(b._values().to(dtype, copy=True), alpha))
    check(
        a.sparse_dim() == b.sparse_dim(),
        f"add: expected 'self' and 'other' to have same density, but 'self' has {a.sparse_dim()} "
        f"sparse dimensions while 'other' has {b.sparse_dim()} sparse dimensions",
    )
    values = torch.cat([a._values().to(dtype), _scaled(b._values().to(dtype), alpha)])
    total = parts.coo(torch.cat([a._indices(), b._indices()], 1), values, a.shape)
    # Coalescing waits for the device, so gradients that accumulate put it off.
    crowded = len(values) > math.prod(a.shape[: a.sparse_dim()])
    return total.coalesce() if crowded or (a.is_coalesced() and b.is_coalesced()) else total


def add(a: Tensor, b: Tensor, alpha: complex, out: Tensor) -> Tensor:
    check(
        isinstance(a, Tensor) and isinstance(b, Tensor),
        "add: a number cannot be added to a sparse tensor. Call .to_dense() first.",
    )
    _check_devices("add", a, b, out)
    if a.layout == torch.strided:
        check(b.layout != torch.strided, "add: the sum of two dense tensors is dense")
        return _add_to_dense(a, b, alpha, out)
    if b.layout == torch.strided:
        check(
            not a.is_sparse, "add(sparse, dense) is not supported. Use add(dense, sparse) instead."
        )
        return _add_to_dense(b, a, alpha, out)  # PyTorch scales the sparse operand here too
    check(
        a.layout == b.layout,
        f"add: expected one sparse layout, but got {parts.layout_name(a.layout)} and "
        f"{parts.layout_name(b.layout)}",
    )
    check(
        a.shape == b.shape,
        f"add: Expected input tensors to have the same shape, but got {list(a.shape)} and "
        f"{list(b.shape)}. A sparse operand does not broadcast.",
    )
    dtype = _common_dtype("add", a, b, out)
    if a.is_sparse:
        return _add_entries(a, b, alpha, dtype).to(out.dtype)
    left, right = parts.unpacked(a), parts.unpacked(b)
    check(
        left.shape == right.shape and left.sparse_dim() == right.sparse_dim(),
        "add: expected 'self' and 'other' to have the same block size and dense dimensions",
    )
    total = _add_entries(left, right, alpha, dtype).coalesce().to(out.dtype)
    return parts.packed(total, a.shape, a.layout, parts.members(a)[0].dtype)


def mul(a: Tensor | complex, b: Tensor | complex, out: Tensor) -> Tensor:
    _check_devices("mul", a, b, out)
    a, b = (a, b) if isinstance(a, Tensor) and a.is_sparse else (b, a)
    if not (isinstance(a, Tensor) and a.is_sparse and out.is_sparse):
        raise RuntimeError("mul: the result is sparse if an operand is, and only then")
    if not isinstance(b, Tensor):
        _common_dtype("mul", a, b, out)
        return parts.with_values(a, (a._values() * b).to(out.dtype))
    if not (b.is_sparse and a.dim() and b.dim()):
        return parts.as_for_cpu(parts.aten.mul.out, torch._C.DispatchKey.SparseCPU, a, b, out=out)
    _common_dtype("mul", a, b, out)
    if a.shape == b.shape and not (a._nnz() and b._nnz()):
        return torch.zeros_like(a, dtype=out.dtype)
    dims = a.sparse_dim()
    check(
        a.dim() == b.dim() and dims == b.sparse_dim() and a.shape[:dims] == b.shape[:dims],
        "mul: expects sparse inputs with equal dimensionality, number of sparse dimensions, and "
        "shape of sparse dimensions",
    )
    a, b = a.coalesce(), b.coalesce()
    places, found = parts.find(b, a._indices())
    shared = found.nonzero().squeeze(1)
    values = a._values().index_select(0, shared) * b._values().index_select(0, places[shared])
    shape = *a.shape[:dims], *values.shape[1:]
    return parts.coo(
        a._indices().index_select(1, shared), values.to(out.dtype), shape, coalesced=True
    )


def _sparse_sum_backward(grad: Tensor, x: Tensor, dims: Sequence[int]) -> Tensor:
    if not grad.numel() or (grad.layout != torch.strided and not grad._nnz()):
        return torch.zeros_like(x)
    x, dims = x.coalesce(), sorted(wrap_dim(dim, x) for dim in dims)
    indices = x._indices()
    kept = [index for dim, index in enumerate(indices) if dim not in dims]
    check(
        grad.is_sparse == bool(kept),
        "_sparse_sum_backward: expected a gradient that is dense if all sparse dimensions are "
        "summed, and sparse otherwise",
    )
    values = parts.values_at(grad, torch.stack(kept)) if kept else grad[None]
    for dim in dims:
        if dim >= len(indices):
            values = values.unsqueeze(dim - len(indices) + 1)
    values = values.expand(x._values().shape)
    return parts.with_values(x, values.clone(memory_format=torch.contiguous_format))


def _reduce_csr(
    x: Tensor, dims: Sequence[int], keepdim: bool, dtype: torch.dtype | None, is_sum: bool
) -> Tensor:
    check(
        x.layout == torch.sparse_csr and x.dim() == 2,
        f"A compressed tensor is reduced only if it is one CSR matrix, but got a {x.dim()}-D "
        f"{parts.layout_name(x.layout)} tensor. Convert it with .to_sparse_coo() first.",
    )
    check(keepdim, "reduction operations on CSR tensors with keepdim=False is unsupported")
    entries, shape = parts.unpacked(x), list(x.shape)
    indices, values = entries._indices(), entries._values().to(dtype or x.dtype)
    if not (values.is_floating_point() or values.is_complex()):
        values = values.long()
    for dim in dims or (0, 1):
        indices[wrap_dim(dim, x)], shape[dim] = 0, 1
    groups, distinct = parts.grouped(indices, shape)
    if is_sum:
        found = parts.totals(groups, values)
    else:
        found = values.new_ones(distinct.size(1))
        found.scatter_reduce_(0, parts.group_numbers(groups), values, "prod")
    entries = parts.coo(distinct, found, shape, coalesced=True)
    return parts.packed(entries, shape, x.layout, x.crow_indices().dtype)


def _sparse_csr_sum(
    x: Tensor, dims: Sequence[int], keepdim: bool, dtype: torch.dtype | None
) -> Tensor:
    return _reduce_csr(x, dims, keepdim, dtype, is_sum=True)


def _sparse_csr_prod(
    x: Tensor, dims: Sequence[int], keepdim: bool, dtype: torch.dtype | None
) -> Tensor:
    return _reduce_csr(x, dims, keepdim, dtype, is_sum=False)


def _along(x: Tensor, dim: int) -> Callable[..., Tensor]:
    """A function that gives each entry the total of its line along a sparse dimension."""
    indices = x._indices().clone()
    indices[dim] = 0
    groups, _ = parts.grouped(indices, x.shape)
    numbers = parts.group_numbers(groups)
    return lambda *given: parts.totals(groups, *given).index_select(0, numbers)


def _softmax(x: Tensor, dim: int, to_float: bool, is_log: bool) -> Tensor:
    """Entries that are absent count as minus infinity."""
    check(x.dim(), "softmax needs a sparse tensor with at least one dimension")
    check(x.is_floating_point(), f"softmax needs a floating-point tensor, but got {x.dtype}")
    x, dim, dtype = x.coalesce(), wrap_dim(dim, x), torch.float32 if to_float else x.dtype
    values = widened(x._values())
    if dim >= x.sparse_dim():
        function = torch.log_softmax if is_log else torch.softmax
        return parts.with_values(x, function(values, dim - x.sparse_dim() + 1).to(dtype))
    total = _along(x, dim)
    shifted = values - total(values, LARGEST)
    powers = shifted.exp()
    values = shifted - total(powers).log_() if is_log else powers / total(powers)
    return parts.with_values(x, values.to(dtype))


def _sparse_softmax(x: Tensor, dim: int, to_float: bool) -> Tensor:
    return _softmax(x, dim, to_float, is_log=False)


def _sparse_log_softmax(x: Tensor, dim: int, to_float: bool) -> Tensor:
    return _softmax(x, dim, to_float, is_log=True)


def _softmax_backward(grad: Tensor, out: Tensor, dim: int, x: Tensor, is_log: bool) -> Tensor:
    check(
        grad.is_sparse and grad.shape == out.shape and grad.sparse_dim() == out.sparse_dim(),
        "softmax: the gradient must be a COO tensor with the result's shape and sparse dimensions",
    )
    out, dim = out.coalesce(), wrap_dim(dim, out)
    y, dy = widened(out._values()), widened(parts.values_at(grad, out._indices()))
    terms = dy if is_log else dy * y
    if dim >= out.sparse_dim():
        sums = terms.sum(dim - out.sparse_dim() + 1, keepdim=True)
    else:
        sums = _along(out, dim)(terms)
    return parts.with_values(out, (terms - (y.exp() if is_log else y) * sums).to(x.dtype))


def _sparse_softmax_backward_data(grad: Tensor, out: Tensor, dim: int, x: Tensor) -> Tensor:
    return _softmax_backward(grad, out, dim, x, is_log=False)


def _sparse_log_softmax_backward_data(grad: Tensor, out: Tensor, dim: int, x: Tensor) -> Tensor:
    return _softmax_backward(grad, out, dim, x, is_log=True)
