"""Matrix products and triangular solves with a sparse operand."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from .._engines import check, count_to, dtype_name, math_type, widened
from . import _sparse_parts as parts
from ._sparse_kernels import LARGEST, SMALLEST, SUM, Rows, first_equal, flattened, multiply, sample

_MOST_TERMS = 1 << 22  # that a product of two sparse matrices sorts at once
_PANEL = 1024  # the rows that a triangular solve makes dense at once
_MODES = {"sum": SUM, "mean": SUM, "amax": LARGEST, "max": LARGEST}
_MODES |= {"amin": SMALLEST, "min": SMALLEST}


def _is_dense(x: Tensor) -> bool:
    return x.layout == torch.strided


def _check_operands(name: str, a: Tensor, b: Tensor, dims: int = 2) -> None:
    kind = "a matrix" if dims == 2 else "a batch of matrices"
    for label, x in ("mat1", a), ("mat2", b):
        check(x.dim() == dims, f"{label} must be {kind}, got {x.dim()}-D tensor")
        check(
            _is_dense(x) or not x.dense_dim(),
            f"{name}: scalar values expected, but {label} has {x.dense_dim()} dense dimensions",
        )
    if a.size(-1) != b.size(-2) or a.shape[:-2] != b.shape[:-2]:
        left, right = ("x".join(map(str, x.shape)) for x in (a, b))
        raise RuntimeError(f"mat1 and mat2 shapes cannot be multiplied ({left} and {right})")
    if a.dtype != b.dtype:
        left, right = (dtype_name(torch.empty(0, dtype=x.dtype, device="cpu")) for x in (a, b))
        raise RuntimeError(f"mat1 dtype {left} does not match mat2 dtype {right}")


def _sorted_rows(rows: Tensor, columns: Tensor, values: Tensor, count: int) -> Rows:
    rows, order = rows.sort(stable=True)
    return Rows(
        parts.starts_of(rows, count), columns.index_select(0, order), values.index_select(0, order)
    )


def _by_rows(x: Tensor) -> Rows:
    """Of any layout. A batch becomes one block-diagonal matrix."""
    if x.layout == torch.sparse_csr and x.dim() == 2:
        starts, columns = parts.members(x)
        check(len(starts) == len(x) + 1, "A sparse matrix's row indices do not fit its shape")
        return Rows(starts, columns, x.values())
    x = x.to_sparse()
    indices, count = x._indices(), math.prod(x.shape[:-1])
    rows, columns = indices[-2:]
    if x.dim() == 3:
        rows, columns = flattened(indices[:2], x.shape), flattened(indices[::2], x.shape[::2])
    if x.is_coalesced():
        return Rows(parts.starts_of(rows, count), columns, x._values())
    return _sorted_rows(rows, columns, x._values(), count)


def _dense_product(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    """Of matrices or batches, of which one is sparse."""
    if _is_dense(a):
        return _dense_product(b.transpose(-2, -1), a.mT, dtype).mT.contiguous()
    if (
        a.dim() == 3 and not a.is_sparse and parts.members(a)[0].dim() == 1
    ):  # one for the whole batch
        one = parts.compressed(*parts.members(a), a.values(), a.shape[1:], a.layout)
        product = _dense_product(one, b.transpose(0, 1).flatten(1), dtype)
        return product.view(a.size(1), len(b), b.size(2)).transpose(0, 1).contiguous()
    return multiply(_by_rows(a), b.flatten(0, -2), dtype=dtype).view(*a.shape[:-1], b.size(-1))


def _sparse_product(a: Tensor, b: Tensor) -> Tensor:
    """Lists the terms, a bounded number at a time, and sums those that meet."""
    a, b, shape = a.to_sparse().coalesce(), b.to_sparse().coalesce(), (len(a), b.size(1))
    (rows, inner), (middle, columns) = a._indices(), b._indices()
    inner, middle = inner.contiguous(), middle.contiguous()
    begins = torch.searchsorted(middle, inner)
    lengths = torch.searchsorted(middle, inner, right=True) - begins
    ends = lengths.cumsum(0)
    marks = count_to(int(ends[-1]) // _MOST_TERMS if len(ends) else 0, ends).add_(1) * _MOST_TERMS
    left, right, blocks = widened(a._values()), widened(b._values()), []
    for first, last in pairwise([0, *torch.searchsorted(ends, marks).tolist(), len(ends)]):
        own, other = parts.spans(begins[first:last], lengths[first:last])
        own += first
        indices = torch.stack([rows[own], columns[other]])
        blocks.append(parts.summed(indices, left[own] * right[other], shape))
    if len(blocks) > 1:
        indices = torch.cat([part._indices() for part in blocks], 1)
        blocks = [parts.summed(indices, torch.cat([part._values() for part in blocks]), shape)]
    return blocks[0].to(a.dtype)


def _in_layout(x: Tensor, like: Tensor) -> Tensor:
    """A COO matrix in the layout of `like`, with its dtype of indices."""
    if like.is_sparse:
        return x
    check(
        like.layout in (torch.sparse_csr, torch.sparse_csc),
        f"A product of two sparse matrices cannot have layout {parts.layout_name(like.layout)}. "
        "Convert the operands with .to_sparse_coo() first.",
    )
    entries = x if like.layout == torch.sparse_csr else x.t()
    return parts.packed(entries, x.shape, like.layout, parts.members(like)[0].dtype)


def _sparse_sparse_matmul(a: Tensor, b: Tensor) -> Tensor:
    _check_operands("mm", a, b)
    return _sparse_product(a, b)


def mm(a: Tensor, b: Tensor) -> Tensor:
    _check_operands("mm", a, b)
    if _is_dense(a) and _is_dense(b):  # only `out` is sparse, and is refused
        return a @ b
    if _is_dense(a) or _is_dense(b):
        return _dense_product(a, b, a.dtype)
    product = _sparse_product(a, b)
    if a.is_sparse:
        return product
    return parts.packed(product, product.shape, torch.sparse_csr, parts.members(a)[0].dtype)


def _add_product(x: Tensor, a: Tensor, b: Tensor, beta: complex, alpha: complex) -> Tensor:
    check(x.dtype == a.dtype, f"self and mat1 must have one dtype, but got {x.dtype} and {a.dtype}")
    shape = *a.shape[:-1], b.size(-1)
    if _is_dense(a) or _is_dense(b):
        check(
            _is_dense(x),
            f"A product with a dense operand is dense, and cannot be added to a "
            f"{parts.layout_name(x.layout)} tensor. Convert that with .to_dense() first.",
        )
        x = x.expand(shape)
        if beta == 0 and alpha == 1:
            return _dense_product(a, b, a.dtype)
        product = _dense_product(a, b, math_type(a.dtype))
        product = product if alpha == 1 else product.mul_(alpha)
        return (product if beta == 0 else product.add_(x, alpha=beta)).to(a.dtype)
    check(a.dim() == 2, "One operand of a batched product must be dense")
    product = _sparse_product(a, b) * alpha
    if _is_dense(x):
        x = x.expand(shape)
        return product.to_dense() if beta == 0 else (x * beta).contiguous().add_(product)
    check(x.shape == shape, f"The input must have shape {list(shape)}, but got {list(x.shape)}")
    return _in_layout(product if beta == 0 else product.add(x.to_sparse(), alpha=beta), x)


def addmm(x: Tensor, a: Tensor, b: Tensor, beta: complex, alpha: complex) -> Tensor:
    _check_operands("addmm", a, b)
    check(not (_is_dense(a) and _is_dense(b)), "addmm: only the input or `out` is sparse")
    return _add_product(x, a, b, beta, alpha)


def addmm_(x: Tensor, a: Tensor, b: Tensor, beta: complex, alpha: complex) -> Tensor:
    _check_operands("addmm_", a, b)
    shape = len(a), b.size(1)
    check(x.shape == shape, f"The input must have shape {list(shape)}, but got {list(x.shape)}")
    return torch.addmm(x, a, b, beta=beta, alpha=alpha, out=x)


def addmv(x: Tensor, a: Tensor, vector: Tensor, beta: complex, alpha: complex) -> Tensor:
    check(
        vector.dim() == 1 and _is_dense(vector) and _is_dense(x),
        "addmv: Expected vec to be 1-D, and only the matrix to be sparse",
    )
    return addmm(x.unsqueeze(-1), a, vector.unsqueeze(1), beta, alpha).squeeze(1)


def _check_batches(name: str, a: Tensor, b: Tensor) -> None:
    _check_operands(name, a, b, dims=3)
    check(
        _is_dense(a) != _is_dense(b), f"{name}: one of mat1 and mat2 must be dense, and one sparse"
    )


def bmm(a: Tensor, b: Tensor) -> Tensor:
    _check_batches("bmm", a, b)
    return _dense_product(a, b, a.dtype)


def baddbmm(x: Tensor, a: Tensor, b: Tensor, beta: complex, alpha: complex) -> Tensor:
    _check_batches("baddbmm", a, b)
    return _add_product(x, a, b, beta, alpha)


def hspmm(a: Tensor, b: Tensor) -> Tensor:
    """The rows of the product that `a` has entries in."""
    _check_operands("hspmm", a, b)
    check(a.is_sparse and _is_dense(b), "hspmm: mat1 must be a COO matrix, and mat2 dense")
    (starts, order, _), rows = parts.grouped(a._indices()[:1], a.shape)
    values = multiply(Rows(starts, a._indices()[1][order], a._values()[order]), b)
    return parts.coo(rows, values, (len(a), b.size(1)), coalesced=True)


def sspaddmm(x: Tensor, a: Tensor, b: Tensor, beta: complex, alpha: complex) -> Tensor:
    check(x.is_sparse, "tensor.sspaddmm(...) can only be called on sparse tensors")
    product = hspmm(a, b)
    rows, columns = torch.meshgrid(product._indices()[0], count_to(b.size(1), b), indexing="ij")
    indices, values = torch.stack([rows, columns]).flatten(1), product._values().flatten() * alpha
    product = parts.coo(indices, values, product.shape, coalesced=True)
    return product if beta == 0 else product.add(x, alpha=beta)


def sparse_sampled_addmm(x: Tensor, a: Tensor, b: Tensor, beta: complex, alpha: complex) -> Tensor:
    name = "sampled_addmm:"
    for label, operand in ("mat1", a), ("mat2", b):
        check(_is_dense(operand), f"{name} Expected {label} to have strided layout")
        check(operand.dim() >= 2, f"{name} Expected {label} to be a matrix, or a batch of them")
    _check_operands("sampled_addmm", a, b, a.dim())
    check(
        x.layout == torch.sparse_csr and not x.dense_dim(),
        f"{name} Expected self to be a CSR tensor with no dense dimensions",
    )
    check(x.dtype == a.dtype, f"{name} Expected self to have dtype {a.dtype}, but got {x.dtype}")
    batch, shape = a.shape[:-2], (*a.shape[:-1], b.size(-1))
    check(x.shape[:-2] in ((), batch), f"{name} Expected self and mat1 to have the same batch size")
    check(x.size(-2) == shape[-2], f"{name} self.shape[-2] must match mat1.shape[-2]")
    check(x.size(-1) == shape[-1], f"{name} self.shape[-1] must match mat2.shape[-1]")
    starts, places = (
        part.expand(*batch, -1).clone(memory_format=torch.contiguous_format)
        for part in parts.members(x)
    )
    rows, columns = parts.lines_of(starts, x._nnz()), places.long()
    if batch:
        numbers = count_to(math.prod(batch), a).view(*batch, 1).expand(places.shape)
        rows, columns = (
            flattened(torch.stack([numbers, index]).flatten(1), (math.prod(batch), size))
            for index, size in ((rows, shape[-2]), (columns, shape[-1]))
        )
    values = sample(rows, columns, a.flatten(0, -2), b.mT.flatten(0, -2)).view(places.shape)
    values = values if alpha == 1 else values.mul_(alpha)
    values = values if beta == 0 else values.add_(x.values(), alpha=beta)
    return parts.compressed(starts, places, values.to(x.dtype), shape, x.layout)


def _checked_mode(a: Tensor, b: Tensor, reduce: str) -> int:
    check(
        a.layout == torch.sparse_csr and _is_dense(b),
        f"sparse_mm_reduce: expected a SparseCsr and a Strided matrix, but got "
        f"{parts.layout_name(a.layout)} and {parts.layout_name(b.layout)}",
    )
    _check_operands("sparse_mm_reduce", a, b)
    check(b.is_floating_point(), f"sparse_mm_reduce: expected floating point, but got {b.dtype}")
    check(reduce in _MODES, f"sparse_mm_reduce: reduce must be sum, mean, amax or amin: {reduce}")
    return _MODES[reduce]


def _lengths(a: Tensor) -> Tensor:
    return a.crow_indices().diff().clamp_(min=1).unsqueeze(1)


def _sparse_mm_reduce_impl(a: Tensor, b: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
    mode, matrix = _checked_mode(a, b, reduce), _by_rows(a)
    chosen = matrix.columns.new_empty(0)
    if reduce == "mean":
        return multiply(matrix, b, dtype=math_type(b.dtype)).div_(_lengths(a)).to(b.dtype), chosen
    out = multiply(matrix, b, mode)
    if mode != SUM and torch.is_grad_enabled() and (a.requires_grad or b.requires_grad):
        chosen = first_equal(matrix, b, out).to(chosen.dtype)
    return out, chosen


def _sparse_mm_reduce_impl_backward(
    a: Tensor, grad: Tensor, b: Tensor, reduce: str, chosen: Tensor, wanted: Sequence[bool]
) -> tuple[Tensor | None, Tensor | None]:
    mode, count, columns, values = (
        _checked_mode(a, b, reduce),
        a._nnz(),
        a.col_indices(),
        a.values(),
    )
    check(
        grad.shape == (len(a), b.size(1)) and grad.dtype == b.dtype,
        "sparse_mm_reduce: the gradient must have the result's shape and dtype",
    )
    for_values = for_b = None
    if mode == SUM or not count:
        rows = parts.lines_of(a.crow_indices(), count)
        grad = (widened(grad) / _lengths(a)).to(b.dtype) if reduce == "mean" else grad
        if wanted[0]:
            for_values = sample(rows, columns, grad, b)
        if wanted[1]:
            for_b = multiply(_sorted_rows(columns, rows, values, len(b)), grad)
    else:
        empty, entries = chosen == count, chosen.long().clamp(max=count - 1)
        picked = columns.long()[entries]
        if wanted[0]:
            terms = (grad * b.gather(0, picked)).masked_fill_(empty, 0)
            for_values = values.new_zeros(count).index_add_(0, entries.flatten(), terms.flatten())
        if wanted[1]:
            terms = (grad * values[entries]).masked_fill_(empty, 0)
            for_b = b.new_zeros(b.shape).scatter_add_(0, picked, terms)
    return None if for_values is None else parts.with_values(a, for_values.to(a.dtype)), for_b


def triangular_solve(
    b: Tensor, a: Tensor, upper: bool, transpose: bool, unit: bool
) -> tuple[Tensor, Tensor]:
    """Solves for a panel of rows at a time, whose block of the diagonal it makes dense."""
    check(
        _is_dense(b) and not _is_dense(a) and a.dim() == 2 and a.size(0) == a.size(1),
        "triangular_solve: expected one square sparse matrix, and a dense right-hand side",
    )
    _check_operands("triangular_solve", a, b)
    if not a._nnz():  # PyTorch's answer, even for a unit diagonal
        return b.new_full(b.shape, math.nan), b.new_empty(0)
    entries = (a.to_sparse().t() if transpose else a.to_sparse()).coalesce()
    upper, size, x = upper != transpose, len(b), b.new_zeros(b.shape)
    rows, columns = entries._indices()
    kept = (columns >= rows if upper else columns <= rows).nonzero().squeeze(1)
    rows, columns, values = rows[kept], columns[kept], entries._values()[kept]
    starts = parts.starts_of(rows, size)
    bounds = [*starts[:size:_PANEL].tolist(), len(rows)]
    for number in range(len(bounds) - 1)[:: -1 if upper else 1]:
        first, own = number * _PANEL, slice(bounds[number], bounds[number + 1])
        last = min(first + _PANEL, size)
        known = multiply(Rows(starts[first : last + 1] - own.start, columns[own], values[own]), x)
        # Entries outside the block go to a spare column.
        inside = (columns[own] >= first) & (columns[own] < last)
        block = b.new_zeros(last - first, last - first + 1)
        block[rows[own] - first, (columns[own] - first).where(inside, -1)] = values[own]
        x[first:last] = torch.linalg.solve_triangular(
            block[:, :-1], b[first:last] - known, upper=upper, unitriangular=unit
        )
    return x, b.new_empty(0)
