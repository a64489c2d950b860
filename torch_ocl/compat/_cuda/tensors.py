"""What tensors and devices say and do about CUDA."""

import codecs
import re
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from ... import _C
from .patches import Patches, calling_module, is_part_of_torch

_BASE = torch._C.TensorBase
_DEVICE_TYPE = vars(torch.device)["type"]
_LIBRARY = re.compile(r"[/\\](site|dist)-packages[/\\]")
_LEGACY_NAMES = (
    "BFloat16",
    "Bool",
    "Byte",
    "Char",
    "Double",
    "Float",
    "Half",
    "Int",
    "Long",
    "Short",
)


class _EitherType(str):
    """The text "cuda", which also equals "ocl"."""

    def __eq__(self, other: object) -> bool:
        return other in ("ocl", "cuda") if type(other) is str else str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return self.__eq__(other) is not True

    def __reduce__(self) -> tuple[Any, ...]:
        # It must load as plain text without this package. torch.load refuses to call `str`, and of
        # the functions that it does call, only this one can return text.
        return codecs.encode, (codecs.encode("cuda", "rot13"), "rot13")

    __hash__ = str.__hash__


_EITHER = _EitherType("cuda")


def _teach_yaml(_patches: Patches, representer: ModuleType) -> None:
    """Settings files hold it too. This outlasts the shim, as the text may."""
    for kind in (representer.SafeRepresenter, representer.Representer):
        kind.add_representer(_EitherType, lambda dumper, _: dumper.represent_str("cuda"))


def _is_traced_for_torch() -> bool:
    """From torch 2.14 on the compiler traces the function below, and calls this one meanwhile."""
    inlined: Any = (
        torch._dynamo.symbolic_convert.InstructionTranslator.current_tx().output.current_tx
    )
    return is_part_of_torch(inlined.parent.f_globals)


vars(_is_traced_for_torch)["_dynamo_marked_constant"] = True


def _device_type(device: torch.device) -> str:
    name = _DEVICE_TYPE.__get__(device)
    if name != "ocl":
        return name
    if torch.compiler.is_dynamo_compiling():
        return name if _is_traced_for_torch() else _EITHER
    return name if is_part_of_torch(calling_module()) else _EITHER


def _as_text(plain: Callable[[torch.device], str]) -> Callable[[torch.device], str]:
    def text(device: torch.device) -> str:
        true, caller = plain(device), calling_module()
        if str(caller.get("__name__")).startswith("torch._dynamo.variables"):  # it folds constants
            traced = getattr(torch._dynamo.symbolic_convert.tls, "current_tx", None)
            caller = traced.output.current_tx.f_globals if traced else caller
        return true if is_part_of_torch(caller) else true.replace("ocl", "cuda")

    return text


def _hide_from_dynamo(_patches: Patches, eval_frame: ModuleType) -> None:
    """It would compile these by themselves where they run between graphs."""
    for function in (_device_type, _as_text(str)):
        eval_frame.skip_code(function.__code__)


def _passes_for_cuda(caller: dict[str, object]) -> bool:
    """A script asks in order to move its inputs, but a library to choose a CUDA kernel."""
    return not (is_part_of_torch(caller) or _LIBRARY.search(str(caller.get("__file__"))))


def _is_cuda(tensor: Tensor) -> bool:
    if tensor.device.type != "ocl":
        return _BASE.is_cuda.__get__(tensor)  # type: ignore[attr-defined]
    return _passes_for_cuda(calling_module())


def _answer_when_compiled(patches: Patches, dynamo: ModuleType) -> None:
    """The compiler asks on behalf of the code that it traces, which must get its own answers."""
    constant, tensor = dynamo.variables.ConstantVariable, dynamo.variables.TensorVariable
    plain_is_cuda, plain_attribute = tensor.method_attr_is_cuda, constant.const_getattr

    def is_cuda(self: Any, tx: Any) -> Any:
        if self.device is None or self.device.type != "ocl":
            return plain_is_cuda(self, tx)
        return constant.create(_passes_for_cuda(tx.f_globals))

    def attribute(self: Any, tx: Any, name: str) -> Any:
        found = plain_attribute(self, tx, name)
        is_ours = type(self.value) is torch.device and name == "type" and found == "ocl"
        return _EITHER if is_ours and not is_part_of_torch(tx.f_globals) else found

    patches.set(tensor, "method_attr_is_cuda", is_cuda)
    patches.set(constant, "const_getattr", attribute)
    dynamo.utils.common_constant_types.add(_EitherType)  # it outlasts the shim, as the text may


def _cuda(
    tensor: Tensor,
    device: torch.device | str | int | None = None,
    non_blocking: bool = False,
    memory_format: torch.memory_format = torch.preserve_format,
) -> Tensor:
    target = torch.device("ocl" if device is None else device)
    if target.type != "ocl":
        raise RuntimeError(f"Invalid device, must be cuda device, but got {target}")
    return tensor.to(target, non_blocking=non_blocking, memory_format=memory_format)


class _LegacyType(type):
    """Stands for torch.cuda.FloatTensor and its kin."""

    on_cpu: Any
    dtype: torch.dtype
    layout, is_cuda, is_sparse = torch.strided, True, False

    def __call__(cls, *args: Any, device: torch.device | str | int | None = None) -> Tensor:
        like = torch.empty(0, dtype=cls.dtype, device="ocl" if device is None else device)
        return like.new(*args)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor) and (value.device.type, value.dtype) == ("ocl", cls.dtype)


def _legacy_type(name: str) -> _LegacyType:
    on_cpu = getattr(torch, f"{name}Tensor")
    return _LegacyType(
        f"{name}Tensor", (), {"__module__": "torch.cuda", "on_cpu": on_cpu, "dtype": on_cpu.dtype}
    )


_LEGACY = {f"{name}Tensor": _legacy_type(name) for name in _LEGACY_NAMES}


def _as_legacy(kind: object) -> _LegacyType | None:
    """Of one of those types, of PyTorch's own that it stands for, or of their name."""
    if isinstance(kind, type):
        kind = f"{kind.__module__}.{kind.__name__}"
    module, _, name = kind.rpartition(".") if isinstance(kind, str) else ("", "", "")
    return _LEGACY.get(name) if module in ("torch.cuda", "torch.ocl") else None


def _type(tensor: Tensor, dtype: Any = None, non_blocking: bool = False, **options: Any) -> Any:
    if legacy := _as_legacy(dtype):
        device = tensor.device if tensor.device.type == "ocl" else "ocl"
        return tensor.to(device, legacy.dtype, non_blocking, **options)
    return _BASE.type(tensor, dtype, non_blocking, **options)


def install(patches: Patches) -> None:
    texts = {name: _as_text(vars(torch.device)[name]) for name in ("__str__", "__repr__")}
    for name, ours in {"type": property(_device_type), **texts}.items():
        patches.on_undo(
            partial(_C.set_type_attribute, torch.device, name, vars(torch.device)[name])
        )
        _C.set_type_attribute(torch.device, name, ours)
    patches.after_import("torch._dynamo.eval_frame", _hide_from_dynamo)
    patches.after_import("torch._dynamo", _answer_when_compiled)
    patches.after_import("yaml.representer", _teach_yaml)
    patches.set(Tensor, "is_cuda", property(_is_cuda))
    patches.set(Tensor, "cuda", _cuda)
    patches.set(Tensor, "type", _type)
    for name, kind in _LEGACY.items():
        patches.set(torch.cuda, name, kind)

    plain = torch.set_default_tensor_type
    moved_default = False

    def set_default_tensor_type(kind: Any) -> None:
        nonlocal moved_default
        legacy = _as_legacy(kind)
        plain(legacy.on_cpu if legacy else kind)
        if legacy or moved_default:
            torch.set_default_device("ocl" if legacy else None)
        moved_default = legacy is not None

    patches.set(torch, "set_default_tensor_type", set_default_tensor_type)
