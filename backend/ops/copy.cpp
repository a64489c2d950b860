// Copies and casts, on one device and to and from others; filling and joining.
#include "generated/copy.h"

#include <ATen/ExpandUtils.h>
#include <ATen/core/CachingHostAllocator.h>
#include <ATen/native/Fill.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/view_as_real.h>

#include "engines/transpose.h"
#include "ops/layout.h"

namespace ocl::ops {
namespace {

constexpr Pointwise kMove{.inputs = "x", .code = "x", .bitwise = true};
constexpr Pointwise kCast{.inputs = "x", .code = "x"};

// The same memory without the flags that conjugate or negate it lazily.
at::Tensor stored(const at::Tensor& tensor) {
  if (!tensor.is_conj() && !tensor.is_neg()) return tensor;
  at::Tensor plain = tensor.alias();
  plain._set_conj(false);
  plain._set_neg(false);
  return plain;
}

at::Tensor part(const at::Tensor& complex, int which) {
  return at::view_as_real(complex).select(-1, which);
}

bool same_bytes(const at::Tensor& a, const at::Tensor& b) {
  return a.dtype() == b.dtype() && a.is_conj() == b.is_conj() && a.is_neg() == b.is_neg() &&
         a.sizes() == b.sizes() && a.is_non_overlapping_and_dense() &&
         (a.strides() == b.strides() || (a.is_contiguous() && b.is_contiguous()));
}

void convert(const at::Tensor& to, const at::Tensor& from) {
  if (to.is_complex() && from.is_complex()) {
    return convert(at::view_as_real(to), at::view_as_real(from));
  }
  if (to.is_complex()) {
    convert(part(to, 0), from);
    part(to, 1).zero_();
  } else if (from.is_complex() && to.scalar_type() == at::kBool) {
    to.copy_(part(from, 0).logical_or(part(from, 1)));
  } else if (from.is_complex()) {
    TORCH_WARN_ONCE("Casting complex values to real discards the imaginary part");
    convert(to, part(from, 0));
  } else {
    at::TensorIterator iter = at::TensorIteratorConfig()
                                  .add_output(to)
                                  .add_const_input(from)
                                  .resize_outputs(false)
                                  .check_all_same_dtype(false)
                                  .build();
    if (iter.numel() == 0 || try_transpose(iter)) return;
    to.dtype() == from.dtype() ? run(kMove, iter)
                               : run(kCast, iter, {}, math_type(from.scalar_type()));
  }
}

void copy_within_device(const at::Tensor& to, const at::Tensor& from) {
  try {
    convert(stored(to), stored(from));
  } catch (const Unsupported& unsupported) {
    TORCH_CHECK_NOT_IMPLEMENTED(to.dtype() != from.dtype(), "aten::copy_ ", unsupported.what());
    return count_fallback("aten::copy_", unsupported.what(),
                          [&] { to.copy_(from.cpu().to(to.scalar_type())); });
  }
  bool negate = to.is_neg() != from.is_neg(), conjugate = to.is_conj() != from.is_conj();
  if (negate) (to.is_complex() ? part(stored(to), 0) : stored(to)).neg_();
  if (to.is_complex() && negate != conjugate) part(stored(to), 1).neg_();
}

// Whether the memory is the pinned allocator's, which then keeps it until the stream is past here.
bool hold_if_pinned(const at::Tensor& host) {
  const c10::DataPtr& data = host.storage().data_ptr();
  return at::getHostAllocator(kDeviceType)
      ->record_event(data.get(), data.get_context(), current_stream(current_device()));
}

// A dense tensor with the order of dimensions, the dtype and the flags of another.
at::Tensor twin(const at::Tensor& tensor, at::Device device, bool pinned = false) {
  at::Tensor made =
      at::empty_like(stored(tensor), tensor.options().device(device).pinned_memory(pinned));
  made._set_conj(tensor.is_conj());
  made._set_neg(tensor.is_neg());
  return made;
}

// The host only gathers and scatters bytes here; casts and broadcasts run on the device.
void upload(const at::Tensor& to, at::Tensor from, bool non_blocking) {
  bool held = non_blocking && from.is_non_overlapping_and_dense() && hold_if_pinned(from);
  if (!held && (non_blocking || !from.is_non_overlapping_and_dense())) {
    from = twin(from, at::kCPU, non_blocking).copy_(from);
    held = non_blocking && hold_if_pinned(from);
  }
  at::Tensor arrived = same_bytes(to, from) ? to : twin(from, to.device());
  Queue& queue = current_queue(current_device());
  queue.write(arrived.data_ptr(), from.const_data_ptr(), from.nbytes());
  try {
    if (!arrived.is_same(to)) copy_within_device(to, arrived);
  } catch (...) {
    queue.drain();  // the driver may still be reading `from`
    throw;
  }
  if (!held) queue.synchronize();
}

void download(const at::Tensor& to, at::Tensor from, bool non_blocking) {
  at::Tensor landing = to.is_non_overlapping_and_dense() ? to : twin(to, at::kCPU);
  if (!same_bytes(landing, from)) {
    at::Tensor arranged = twin(landing, from.device());
    copy_within_device(arranged, from);
    from = arranged;
  }
  Queue& queue = current_queue(current_device());
  queue.read(landing.data_ptr(), from.const_data_ptr(), from.nbytes());
  if (non_blocking && landing.is_same(to) && hold_if_pinned(to)) return;
  queue.synchronize();
  if (!landing.is_same(to)) to.copy_(landing);
}

void fill_kernel(at::TensorIterator& iter, const at::Scalar& value) {
  const at::Tensor& tensor = iter.tensor(0);
  if (tensor.is_complex()) {
    part(tensor, 0).fill_(value.toComplexDouble().real());
    part(tensor, 1).fill_(value.toComplexDouble().imag());
    return;
  }
  map(kMove, {tensor}, {at::detail::scalar_tensor_static(value, tensor.scalar_type(), at::kCPU)});
}

}  // namespace

at::Tensor& copy_(at::Tensor& self, const at::Tensor& src, bool non_blocking) {
  TORCH_CHECK(!self._is_zerotensor(), "ZeroTensors are immutable");
  if (src._is_zerotensor()) return self.zero_();
  if (self.is_same(src)) return self;
  TORCH_CHECK(at::is_expandable_to(src.sizes(), self.sizes()), "copy_: a source of shape ",
              src.sizes(), " does not broadcast to the shape ", self.sizes());
  at::assert_no_internal_overlap(self);
  if (self.numel() == 0) return self;
  c10::OptionalDeviceGuard guard(first_device(src, self));
  if (self.device() == src.device()) {
    copy_within_device(self, src);
  } else if (src.is_cpu()) {
    upload(self, src, non_blocking);
  } else if (self.is_cpu()) {
    download(self, src, non_blocking);
  } else {
    // Devices share no context, so the bytes pass through the host.
    self.copy_(twin(src, at::kCPU).copy_(src));
  }
  return self;
}

at::Tensor _copy_from(const at::Tensor& self, const at::Tensor& dst, bool non_blocking) {
  at::Tensor target = dst;
  return ops::copy_(target, self, non_blocking);
}

at::Tensor _copy_from_and_resize(const at::Tensor& self, const at::Tensor& dst) {
  at::native::resize_output(dst, self.sizes());
  return dst.copy_(self);
}

at::Scalar _local_scalar_dense(const at::Tensor& self) {
  TORCH_CHECK(self.numel() > 0, "_local_scalar_dense: Empty tensor not supported");
  at::Tensor host = at::empty({}, self.options().device(at::kCPU));
  Queue& queue = current_queue(current_device());
  queue.read(host.data_ptr(), self.const_data_ptr(), self.itemsize());
  queue.synchronize();
  return host.item();
}

void cat_out(const at::ITensorListRef& tensors, int64_t dim, const at::Tensor& out) {
  if (out.numel() == 0) return;
  int64_t start = 0;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.numel() == 0) continue;  // it may have another rank
    copy_within_device(out.narrow(dim, start, tensor.size(dim)), tensor);
    start += tensor.size(dim);
  }
}

}  // namespace ocl::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(fill_stub, &ocl::ops::fill_kernel)
}
