"""An RMS norm as a PyTorch operator: on the CPU, in OpenCL, for tracing, and with a gradient."""

from typing import Any

import torch
from torch import Tensor

import torch_ocl

GROUP = 64
SOURCE = """
// A work-group normalises one row.
kernel void rms_norm(global float* out, global const float* x, global const float* weight,
                     int width, float eps, local float* sums) {
  int id = get_local_id(0), size = get_local_size(0);
  x += get_group_id(0) * width;
  out += get_group_id(0) * width;
  float sum = 0;
  for (int i = id; i < width; i += size) sum += x[i] * x[i];
  sums[id] = sum;
  for (int step = size / 2; step > 0; step /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (id < step) sums[id] += sums[id + step];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  float scale = rsqrt(sums[0] / width + eps);
  for (int i = id; i < width; i += size) out[i] = x[i] * scale * weight[i];
}
"""
kernel = torch_ocl.Kernel(SOURCE, "rms_norm")


def inverse_rms(x: Tensor, eps: float) -> Tensor:
    return (x.square().mean(-1, keepdim=True) + eps).rsqrt()


@torch.library.custom_op("example::rms_norm", mutates_args=(), device_types="cpu")
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return (x * inverse_rms(x, eps) * weight).contiguous()


@rms_norm.register_kernel("ocl")
def on_opencl(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    out, width = x.new_empty(x.shape), x.size(-1)
    arguments = out, x.contiguous(), weight.expand(width).contiguous(), width, eps
    rows = x.shape[:-1].numel()
    kernel(*arguments, torch_ocl.LocalMemory(4 * GROUP), global_size=rows * GROUP, local_size=GROUP)
    return out


@rms_norm.register_fake
def for_tracing(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return x.new_empty(x.shape)


def save(ctx: Any, inputs: tuple[Tensor, Tensor, float], output: Tensor) -> None:
    *tensors, ctx.eps = inputs
    ctx.save_for_backward(*tensors)


def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
    x, weight = ctx.saved_tensors
    scale = inverse_rms(x, ctx.eps)
    unit, weighted = x * scale, grad * weight
    grad_x = scale * (weighted - unit * (weighted * unit).mean(-1, keepdim=True))
    return grad_x, (grad * unit).sum_to_size(weight.shape), None


rms_norm.register_autograd(backward, setup_context=save)


def main() -> None:
    x, weight = (
        torch.randn(shape, device="ocl", requires_grad=True) for shape in [(5, 300), (300,)]
    )
    torch.library.opcheck(rms_norm, (x.detach(), weight.detach(), 1e-5))
    # opcheck examines gradients only on PyTorch's own devices.
    results = rms_norm(x, weight, 1e-5), torch.nn.functional.rms_norm(x, [300], weight, 1e-5)
    ours, theirs = ([y, *torch.autograd.grad(y.sin().sum(), [x, weight])] for y in results)
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    print("The operator and its gradients match PyTorch's.")


if __name__ == "__main__":
    main()
