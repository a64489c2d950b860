import pytest
from expecttest import assert_expected_inline

from _torch_ocl_build.codegen import emit, schemas, table

OPERATORS = schemas.load()


def family(text):
    return table.load(f"sample: {text}", OPERATORS)["sample"]


def test_a_pointwise_row_brings_every_form():
    assert_expected_inline(
        emit.registrations(
            "sample", family("{pointwise: {add.out: {code: self + alpha * other}}}")
        ),
        """\
// Generated from table.yaml and the kernels. Do not edit.
#include "generated/sample.h"
#include <ATen/ops/add_meta.h>

namespace at::native {
namespace {
constexpr ocl::Pointwise row_add_out{.inputs = "self other", .scalars = "alpha", .code = "self + alpha * other"};

at::Tensor wrap_add_Tensor(const at::Tensor & self, const at::Tensor & other, const at::Scalar & alpha) {
  return ocl::guarded(ocl::Devices().add("self", self).add("other", other), [&]() -> at::Tensor {
    ocl::Structured<at::meta::structured_add_Tensor, 1> op(ocl::Form::functional, {});
    op.meta(self, other, alpha);
    ocl::run(row_add_out, op, {alpha});
    op.finish();
    return op.take(0);
  }, [&]() -> at::Tensor { return ocl::Fallback<decltype(wrap_add_Tensor)>::call("aten::add", "Tensor", self, other, alpha); });
}

at::Tensor & wrap_add__Tensor(at::Tensor & self, const at::Tensor & other, const at::Scalar & alpha) {
  return ocl::guarded(ocl::Devices().add("self", self).add("other", other), [&]() -> at::Tensor & {
    ocl::Structured<at::meta::structured_add_Tensor, 1> op(ocl::Form::inplace, {&self});
    op.meta(self, other, alpha);
    ocl::run(row_add_out, op, {alpha});
    op.finish();
    return self;
  }, [&]() -> at::Tensor & { return ocl::Fallback<decltype(wrap_add__Tensor)>::call("aten::add_", "Tensor", self, other, alpha); });
}

at::Tensor & wrap_add_out(const at::Tensor & self, const at::Tensor & other, const at::Scalar & alpha, at::Tensor & out) {
  return ocl::guarded(ocl::Devices().add("self", self).add("other", other).add("out", out), [&]() -> at::Tensor & {
    ocl::Structured<at::meta::structured_add_Tensor, 1> op(ocl::Form::out, {&out});
    op.meta(self, other, alpha);
    ocl::run(row_add_out, op, {alpha});
    op.finish();
    return out;
  }, [&]() -> at::Tensor & { return ocl::Fallback<decltype(wrap_add_out)>::call("aten::add", "out", self, other, alpha, out); });
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  ocl::serve(library, "add.Tensor", "ocl kernel", &wrap_add_Tensor);
  ocl::serve(library, "add_.Tensor", "ocl kernel", &wrap_add__Tensor);
  ocl::serve(library, "add.out", "ocl kernel", &wrap_add_out);
}
}
}
""",
    )


def test_a_kernel_brings_its_out_form():
    assert_expected_inline(
        emit.registrations("sample", family("{cpp: [index_select]}")),
        """\
// Generated from table.yaml and the kernels. Do not edit.
#include "generated/sample.h"

namespace at::native {
namespace {

at::Tensor wrap_index_select(const at::Tensor & self, int64_t dim, const at::Tensor & index) {
  return ocl::guarded(ocl::Devices("index_select").add("self", self).add("index", index), [&]() -> at::Tensor {
    return ocl::ops::index_select(self, dim, index);
  }, [&]() -> at::Tensor { return ocl::Fallback<decltype(wrap_index_select)>::call("aten::index_select", "", self, dim, index); });
}

at::Tensor & wrap_index_select_out(const at::Tensor & self, int64_t dim, const at::Tensor & index, at::Tensor & out) {
  return ocl::guarded(ocl::Devices("index_select").add("self", self).add("index", index).add("out", out), [&]() -> at::Tensor & {
    return ocl::copy_to_outs(ocl::ops::index_select(self, dim, index), out);
  }, [&]() -> at::Tensor & { return ocl::Fallback<decltype(wrap_index_select_out)>::call("aten::index_select", "out", self, dim, index, out); });
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  ocl::serve(library, "index_select", "ocl kernel", &wrap_index_select);
  ocl::serve(library, "index_select.out", "ocl kernel", &wrap_index_select_out);
}
}
}
""",
    )


def test_declarations():
    assert_expected_inline(
        emit.declarations(family("{cpp: [mm.out, gelu.out, resize_]}")),
        """\
// Generated from table.yaml and the kernels. Do not edit.
#pragma once
#include "ops/layout.h"

namespace ocl::ops {
void mm_out(const at::Tensor & self, const at::Tensor & mat2, const at::Tensor & out);
void gelu_out(at::TensorIteratorBase & iter, const at::Tensor & self, c10::string_view approximate, const at::Tensor & out);
const at::Tensor & resize_(const at::Tensor & self, at::IntArrayRef size, ::std::optional<at::MemoryFormat> memory_format);
}
""",
    )


@pytest.mark.parametrize(
    "text, complaint",
    [
        (
            "{cpp: [addmm.uot]}",
            "the installed torch has no operator addmm.uot; is it addmm.out?",
        ),
        ("{cpp: [mm]}", "mm is generated from mm.out: list that instead"),
        ("{cpp: [dot, dot]}", "dot is in the table twice"),
        (
            "{borrowed: [dot]}",
            "torch has no function for dot that serves dense tensors on both the CPU and a GPU",
        ),
        ("{cpp: [compose: [dot]]}", "dot: there is no note 'compose'"),
        ("{kernel: [dot]}", "sample: a family has no section 'kernel'"),
        ("{pointwise: {neg.out: {float: x}}}", "neg.out: a row has no field 'float'"),
        ("{pointwise: {abs.out: {stub: absolute}}}", "abs.out: torch declares no absolute_stub"),
        (
            "{pointwise: {abs.out: {code: x}}}",
            "abs.out builds no TensorIterator, so its row needs a stub",
        ),
    ],
)
def test_a_wrong_entry_fails_by_name(text, complaint):
    with pytest.raises(table.TableError) as raised:
        family(text)
    assert str(raised.value) == complaint
