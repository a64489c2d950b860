"""Weight norm, for torch.nn.utils.weight_norm."""

from torch import Tensor

from ._engines import other_dims, widened


def _sum_but(x: Tensor, dim: int) -> Tensor:
    return x.sum(other_dims(x, dim), keepdim=True) if x.dim() > 1 else x


def _weight_norm_interface(direction: Tensor, length: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    norms = _sum_but(widened(direction).square(), dim).sqrt()
    scaled = direction * (length.reshape(norms.shape) / norms)
    return scaled.to(direction.dtype), norms.view(length.shape)


def _weight_norm_interface_backward(
    grad: Tensor, direction: Tensor, length: Tensor, norms: Tensor, dim: int
) -> tuple[Tensor, Tensor]:
    along = _sum_but(widened(grad) * direction, dim)
    norms = norms.reshape(along.shape)
    along /= norms
    across = (grad - direction * (along / norms)) * (length.reshape(along.shape) / norms)
    return across.to(direction.dtype), along.view(length.shape).to(length.dtype)
