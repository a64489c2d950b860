"""flex_attention on the device. torch_ocl/_ops/custom/attention_flex computes it."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ._patch import patch
from ._usage import is_in_use

Function = Callable[..., Any]
_KEYS = torch._C.DispatchKey
_AUTOCAST = torch._C._dispatch_key_parse("AutocastPrivateUse1")


@patch("torch.nn.attention.flex_attention:_validate_device")
def _admit(validate: Function) -> Function:
    """`flex_attention` refuses a device that is not on its list."""

    def validate_others(query: Tensor, key: Tensor, value: Tensor) -> None:
        if query.device.type != "ocl":
            validate(query, key, value)

    return validate_others


@patch("torch.nn.attention.flex_attention:_apply_kernel_options")
def _refuse_flash(complete: Function) -> Function:
    """With `BACKEND="FLASH"` it would misread the device's logsumexp, which is in base 2."""

    def checked(query: Tensor, *others: Any, **named: Any) -> Any:
        options = complete(query, *others, **named)
        if query.device.type == "ocl" and options.get("BACKEND") == "FLASH":
            raise ValueError('flex_attention: BACKEND="FLASH" needs CUDA. Leave that option out.')
        return options

    return checked


@patch("torch.nn.attention.flex_attention:create_mask")
@patch("torch.nn.attention.flex_attention:create_block_mask")
def _only_if_in_use(create: Function) -> Function:
    """With no device named, it would take ours even in a script that runs on the CPU."""
    place = list(inspect.signature(create).parameters).index("device")

    @functools.wraps(create)
    def create_in_place(*arguments: Any, **named: Any) -> Any:
        if len(arguments) <= place and named.get("device") is None and not is_in_use():
            named["device"] = "cpu"
        return create(*arguments, **named)

    return create_in_place


def _problem(
    operands: Sequence[Tensor],
    score_mod: Function,
    block_mask: Sequence[Any],
    scale: float,
    of_score_mod: Sequence[Any],
    of_mask_mod: Sequence[Any],
) -> Any:
    """As on PyTorch's own devices, only compiled code reads a BlockMask's lists of blocks."""
    from .._ops.custom.attention_flex import Mod, Problem

    mods = Mod(score_mod, of_score_mod), Mod(block_mask[-1], of_mask_mod)
    return Problem(operands[0], operands[1], operands[2], scale, *mods)


def _forward(*arguments: Any) -> tuple[Tensor, ...]:
    from .._ops.custom.attention_flex import forward

    *operands, score_mod, block_mask, scale, options, of_score_mod, of_mask_mod = arguments
    problem = _problem(operands, score_mod, block_mask, scale, of_score_mod, of_mask_mod)
    return forward(problem, options.get("OUTPUT_MAX", True))


def _backward(*arguments: Any) -> tuple[Any, ...]:
    from .._ops.custom.attention_flex import Mod, backward

    *tensors, score_mod, graph, block_mask, scale, _, of_score_mod, of_mask_mod = arguments
    if not isinstance(graph, torch.fx.GraphModule):
        return torch._higher_order_ops.flex_attention_backward.py_kernels[
            _KEYS.CompositeExplicitAutograd
        ](*arguments)
    problem = _problem(tensors, score_mod, block_mask, scale, of_score_mod, of_mask_mod)
    joint = Mod(graph, of_score_mod)
    with torch.autocast("ocl", enabled=False):
        results = backward(problem, joint, *tensors[3:])
    found = dict(zip(joint.gradient_places(), results[3:], strict=True))
    return *results[:3], tuple(map(found.get, range(len(of_score_mod))))


@patch("torch._higher_order_ops.flex_attention:flex_attention")
def _add_forward(operator: Any) -> Any:
    """It has no kernel for the device, and no rule for its autocast."""

    def lowered(*arguments: Any) -> Any:
        operands = torch.amp.autocast_mode._cast(
            arguments[:3], "ocl", torch.get_autocast_dtype("ocl")
        )
        with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_AUTOCAST)):
            return operator(*operands, *arguments[3:])

    if _AUTOCAST not in operator.py_kernels:  # which torch 2.16 has
        operator.py_impl(_AUTOCAST)(lowered)
    operator.py_impl(_KEYS.PrivateUse1)(_forward)
    return operator


@patch("torch._higher_order_ops.flex_attention:flex_attention_backward")
def _add_backward(operator: Any) -> Any:
    """It has no kernel for the device."""
    operator.py_impl(_KEYS.PrivateUse1)(_backward)
    return operator


@patch("torch._inductor.compile_fx")
def _add_lowerings(_module: object) -> None:
    """It would lower `flex_attention` on the device to Triton."""
    from torch._inductor.lowering import lowerings

    from .._compiler import flex_lowering

    def lower(ours: Function, theirs: Function, query: Any, *others: Any, **named: Any) -> Any:
        return (ours if query.get_device().type == "ocl" else theirs)(query, *others, **named)

    for operator, ours in (
        (torch.ops.higher_order.flex_attention, flex_lowering.lower_forward),
        (torch.ops.higher_order.flex_attention_backward, flex_lowering.lower_backward),
    ):
        lowerings[operator] = functools.partial(lower, ours, lowerings[operator])
