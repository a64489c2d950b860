"""What PyTorch promises of an operator's results, where that is less than all of their values."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch._ops import OpOverload

from .call import Call

Results = dict[str, Tensor]

# Others may have effects, as collectives do.
_NAMESPACES = ("aten", "torchvision")
_COMPUTE_NOTHING = """empty empty_like empty_permuted empty_strided new_empty new_empty_strided
    _unsafe_view _reshape_from_tensor record_stream is_pinned _pin_memory is_same_size is_set_to
    _has_compatible_shallow_copy_type _fused_sdp_choice _assert_async _assert_tensor_metadata
    _linalg_check_errors resize_ resize_as_ _resize_output_ set_"""
# These are compared as a part of scaled_dot_product_attention.
_PARTS = """_scaled_dot_product_fused_attention_overrideable
    _scaled_dot_product_fused_attention_overrideable_backward"""
_IGNORED = {*_COMPUTE_NOTHING.split(), *_PARTS.split()}
# Their results are one of several right ones, or their arguments a backend's own workspace.
_NOT_UNIQUE = """linalg_eig _linalg_eigvals linalg_eigvals linalg_ldl_factor_ex
    log_sigmoid_backward _embedding_bag_backward _embedding_bag_dense_backward
    _embedding_bag_per_sample_weights_backward _convert_weight_to_int4pack"""
# Beyond the results at these places, each backend keeps what it likes.
_ONLY: dict[str, tuple[int, ...]] = {
    "_linalg_svd": (1,),
    **dict.fromkeys(
        [
            "_linalg_eigh",
            "log_sigmoid_forward",
            "_embedding_bag",
            "_embedding_bag_forward_only",
            "_ctc_loss",
            "nll_loss_forward",
            "nll_loss2d_forward",
            "multilabel_margin_loss_forward",
        ],
        (0,),
    ),
}
_BATCH_NORMS = """native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training
    _batch_norm_no_update _batch_norm_with_update"""
# Among equal values, any one's index will do.
_SELECTIONS = ("topk", "sort", "kthvalue", "median", "nanmedian", "mode")


def _stem(op: OpOverload) -> str:
    return op._schema.name.partition("::")[2]


def computes(op: OpOverload) -> bool:
    return not (op.is_view or torch.Tag.inplace_view in op.tags or _stem(op) in _IGNORED)


def why_not_comparable(op: OpOverload) -> str | None:
    if op.namespace not in _NAMESPACES:
        return "not PyTorch's own"
    has_dropout = any(a.name in ("dropout", "dropout_p") for a in op._schema.arguments)
    if torch.Tag.nondeterministic_seeded in op.tags and not has_dropout:
        return "random"
    return "more than one right answer" if _stem(op) in _NOT_UNIQUE.split() else None


def _selected(call: Call, results: Results) -> Results:
    values, indices = results["result 0"], results["result 1"]
    given = call.arguments["self"]
    source, dim = given.laid_out(given.memory), call.arguments.get("dim", -1)
    places = indices.unsqueeze(dim) if indices.dim() < source.dim() else indices
    last = source.size(dim) - 1 if source.dim() else 0
    picked = source.gather(dim, places.clamp(0, last)).view_as(values)
    found = {"result 0": values, "element that result 1 points to": picked}
    if not call.arguments.get("sorted", True):
        found = {name: tensor.sort(dim).values for name, tensor in found.items()}
    return found | {"range check of result 1": (indices >= 0) & (indices <= last)}


def promised_part(call: Call) -> Callable[[Results], Results]:
    stem = _stem(call.op)
    places = _ONLY.get(stem)
    if stem in _BATCH_NORMS.split():
        places = (0, 1, 2) if call.arguments.get("training") else (0,)
    if places:
        wanted = [f"result {place}" for place in places]
        return lambda all: {k: v for k, v in all.items() if k in wanted or "result" not in k}
    if (
        stem in _SELECTIONS
        and len(call.op._schema.returns) == 2
        and not call.arguments.get("stable")
    ):
        return lambda all: _selected(call, all)
    return lambda all: all
