// Copies and casts, on one device and to and from others; filling and joining.
#include "generated/copy.h"

#include <ATen/ExpandUtils.h>
#include <ATen/core/CachingHostAllocator.h>
#include <ATen/native/Fill.h>
#include <ATen/native/IndexKernel.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

#include <ranges>

#include "engines/elementwise/copies.h"
#include "runtime/queue.h"
#include "runtime/recording.h"

namespace ocl::ops {
namespace {

using std::placeholders::_1, std::placeholders::_2;

constexpr Pointwise kMove{.inputs = "x", .code = "x", .bitwise = true};
constexpr Pointwise kCast{.inputs = "x", .code = "x"};

bool same_bytes(Tensor a, Tensor b) {
  return a.dtype() == b.dtype() && a.is_conj() == b.is_conj() && a.is_neg() == b.is_neg() &&
         a.sizes() == b.sizes() && a.is_non_overlapping_and_dense() &&
         (a.strides() == b.strides() || (a.is_contiguous() && b.is_contiguous()));
}

void convert(Tensor to, Tensor from);

// A cast to or from float64 on a device that lacks it, by way of the widest dtype of its kind.
void convert_softly(Tensor to, Tensor from) {
  static constexpr auto op = [](const char* code) {
    return Pointwise{.inputs = "x", .code = code, .library = "special/soft_double.cl"};
  };
  static constexpr Pointwise from_float = op("double_from_float(x)"),
                             to_float = op("float_from_double(x)"),
                             from_long = op("double_from_long(x)"),
                             from_unsigned = op("double_from_unsigned(x)"),
                             to_long = op("long_from_double(x)"),
                             to_bool = op("truth(x << 1 != 0)");
  auto apply = [](const Pointwise& cast, Tensor out, Tensor in) {
    map(cast, {out.view(bits_type(out.scalar_type()))}, {in.view(bits_type(in.scalar_type()))}, {},
        at::kLong);
  };
  at::assert_no_partial_overlap(to, from);
  if (to.scalar_type() == at::kDouble) {
    if (from.is_floating_point()) return apply(from_float, to, from.to(at::kFloat));
    return from.scalar_type() == at::kUInt64 ? apply(from_unsigned, to, from)
                                             : apply(from_long, to, from.to(at::kLong));
  }
  if (to.scalar_type() == at::kBool) return apply(to_bool, to, from);
  at::Tensor wide = new_tensor(from.sizes(), to.is_floating_point() ? at::kFloat : at::kLong);
  apply(to.is_floating_point() ? to_float : to_long, wide, from);
  convert(to, wide);
}

void convert(Tensor to, Tensor from) {
  if (to.is_complex() && from.is_complex()) {
    if (to.dtype() == from.dtype() && to.itemsize() == 8)
      return convert(to.view(at::kLong), from.view(at::kLong));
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
  } else if ((to.scalar_type() == at::kDouble) != (from.scalar_type() == at::kDouble) &&
             !has_fp64()) {
    convert_softly(to, from);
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

void copy_within_device(Tensor to, Tensor from) {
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
bool hold_if_pinned(Tensor host) {
  const c10::DataPtr& data = host.storage().data_ptr();
  return at::getHostAllocator(kDeviceType)
      ->record_event(data.get(), data.get_context(), current_stream(current_device()));
}

// A dense tensor with the order of dimensions, the dtype and the flags of another.
at::Tensor twin(Tensor tensor, at::Device device, bool pinned = false) {
  at::Tensor made =
      at::empty_like(stored(tensor), tensor.options().device(device).pinned_memory(pinned));
  made._set_conj(tensor.is_conj());
  made._set_neg(tensor.is_neg());
  return made;
}

// A replay can repeat only a copy that reads or writes the user's own pinned memory, and that
// nobody waits for.
void check_capturable(Tensor host, bool non_blocking) {
  Queue& queue = current_queue(current_device());
  if (!Recording::of(queue)) return;
  if (!non_blocking) refuse_if_capturing(queue, "waits for a copy to or from the host");
  if (!host.is_non_overlapping_and_dense() || !hold_if_pinned(host)) {
    refuse_if_capturing(queue, "copies to or from a CPU tensor that is not pinned and dense");
  }
}

// Queues a transfer between `on_device` and the host tensor, or adds it to a capture.
void transfer(const void* on_device, Tensor host, auto copy) {
  Queue& queue = current_queue(current_device());
  auto capture = Recording::of(queue);
  if (!capture) return copy(queue, const_cast<void*>(host.const_data_ptr()));
  locate(on_device, queue.device);
  // Resizing moves the host's memory, so each replay looks for it anew.
  size_t offset = host.storage_offset() * host.itemsize(), end = offset + host.nbytes();
  capture->add("copy", [=, kept = host.storage()](Queue& replaying) {
    TORCH_CHECK(kept.nbytes() >= end,
                "A pinned tensor that this graph copies has lost its memory. Capture it again.");
    copy(replaying, static_cast<char*>(kept.mutable_data()) + offset);
  });
}

// The host only gathers and scatters bytes here; casts and broadcasts run on the device.
void upload(Tensor to, at::Tensor from, bool non_blocking) {
  check_capturable(from, non_blocking);
  bool held = non_blocking && from.is_non_overlapping_and_dense() && hold_if_pinned(from);
  if (!held && (non_blocking || !from.is_non_overlapping_and_dense())) {
    from = twin(from, at::kCPU, non_blocking).copy_(from);
    held = non_blocking && hold_if_pinned(from);
  }
  at::Tensor arrived = same_bytes(to, from) ? to : twin(from, to.device());
  Queue& queue = current_queue(current_device());
  transfer(arrived.data_ptr(), from,
           std::bind(&Queue::write, _1, arrived.data_ptr(), _2, from.nbytes()));
  try {
    if (!arrived.is_same(to)) copy_within_device(to, arrived);
  } catch (...) {
    queue.drain();  // the driver may still be reading `from`
    throw;
  }
  if (!held) queue.synchronize();
}

void download(Tensor to, at::Tensor from, bool non_blocking) {
  check_capturable(to, non_blocking);
  at::Tensor landing = to.is_non_overlapping_and_dense() ? to : twin(to, at::kCPU);
  if (!same_bytes(landing, from)) {
    at::Tensor arranged = twin(landing, from.device());
    copy_within_device(arranged, from);
    from = arranged;
  }
  transfer(from.const_data_ptr(), landing,
           std::bind(&Queue::read, _1, _2, from.const_data_ptr(), from.nbytes()));
  if (non_blocking && landing.is_same(to) && hold_if_pinned(to)) return;
  current_queue(current_device()).synchronize();
  if (!landing.is_same(to)) to.copy_(landing);
}

// The source's device is current. Each device does its own gathering, scattering and casting.
void send(Tensor to, at::Tensor from) {
  if (!from.is_non_overlapping_and_dense()) from = twin(from, from.device()).copy_(from);
  at::Tensor arrived = same_bytes(to, from) ? to : twin(from, to.device());
  ocl::send(current_queue(current_device()), from.const_data_ptr(),
            current_queue(device(to.get_device())), arrived.data_ptr(), from.nbytes());
  if (!arrived.is_same(to)) to.copy_(arrived);
}

// Between the host and a device, or two devices. Unless the bytes are the same on both sides, a
// device holds a copy in the other side's dtype, which may be wider. So a large one goes in parts.
void copy_across(Tensor to, Tensor from, bool non_blocking) {
  constexpr int64_t kLargestPart = 256 << 20;
  const at::Tensor& staged = to.is_cpu() ? to : from;
  const Properties& limits = device((to.is_cpu() ? from : to).get_device()).properties;
  if (same_bytes(to, from) ||
      staged.nbytes() <= std::min<size_t>(kLargestPart, limits.usual_buffer_size)) {
    return from.is_cpu() ? upload(to, from, non_blocking)
           : to.is_cpu() ? download(to, from, non_blocking)
                         : send(to, from);
  }
  // Along the outermost dimension, so that dense parts stay dense.
  auto step = [&](int64_t d) { return staged.size(d) > 1 ? staged.stride(d) : -1; };
  int64_t dim = std::ranges::max(std::views::iota(-staged.dim(), int64_t{0}), {}, step);
  int64_t size = staged.size(dim), half = size / 2;
  for (auto [first, count] : {std::pair{int64_t{0}, half}, {half, size - half}}) {
    bool repeats = dim < -from.dim() || from.size(dim) == 1;
    copy_across(to.narrow(dim, first, count), repeats ? from : from.narrow(dim, first, count),
                non_blocking);
  }
}

void fill_kernel(at::TensorIterator& iter, const at::Scalar& value) {
  const at::Tensor& tensor = iter.tensor(0);
  if (tensor.scalar_type() == at::kComplexDouble) {  // which the device may not be able to load
    part(tensor, 0).fill_(value.toComplexDouble().real());
    part(tensor, 1).fill_(value.toComplexDouble().imag());
    return;
  }
  map(kMove, {tensor}, {at::detail::scalar_tensor_static(value, tensor.scalar_type(), at::kCPU)});
}

// The iterator walks the output backward; its last operand only keeps dimensions apart.
void flip_kernel(at::TensorIterator& iter, bool) {
  static constexpr Pointwise move{.inputs = "x unused", .code = "x", .bitwise = true};
  run(move, iter);
}

}  // namespace

at::Tensor& copy_(at::Tensor& self, Tensor src, bool non_blocking) {
  TORCH_CHECK(!self._is_zerotensor(), "ZeroTensors are immutable");
  if (src._is_zerotensor()) return self.zero_();
  if (self.is_same(src)) return self;
  TORCH_CHECK(at::is_expandable_to(src.sizes(), self.sizes()), "copy_: a source of shape ",
              src.sizes(), " does not broadcast to the shape ", self.sizes());
  at::assert_no_internal_overlap(self);
  if (self.numel() == 0) return self;
  c10::OptionalDeviceGuard guard(Devices().add("src", src).add("self", self).device());
  self.device() == src.device() ? copy_within_device(self, src)
                                : copy_across(self, src, non_blocking);
  return self;
}

at::Tensor _copy_from(Tensor self, Tensor dst, bool non_blocking) {
  at::Tensor target = dst;
  return ops::copy_(target, self, non_blocking);
}

at::Tensor _copy_from_and_resize(Tensor self, Tensor dst) {
  at::native::resize_output(dst, self.sizes());
  return dst.copy_(self);
}

at::Scalar _local_scalar_dense(Tensor self) {
  TORCH_CHECK(self.numel() > 0, "_local_scalar_dense: Empty tensor not supported");
  at::Tensor host = at::empty({}, self.options().device(at::kCPU));
  Queue& queue = current_queue(current_device());
  refuse_if_capturing(queue, "waits for a tensor's value");
  queue.read(host.data_ptr(), self.const_data_ptr(), self.itemsize());
  queue.synchronize();
  return host.item();
}

void cat_out(const at::ITensorListRef& tensors, int64_t dim, Tensor out) {
  if (out.numel() == 0) return;
  std::vector<at::Tensor> filled;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.numel()) filled.push_back(tensor);  // an empty one may have another rank
  }
  join(out, filled, dim, copy_within_device);
}

at::Tensor roll(Tensor self, List shifts, List dims) {
  TORCH_CHECK(!shifts.empty(), "`shifts` required");
  if (dims.empty() && shifts.size() == 1)
    return ops::roll(self.reshape(-1), shifts, {0}).view(self.sizes());
  TORCH_CHECK(shifts.size() == dims.size(),
              "shifts and dimensions must align. shifts: ", shifts.size(), ", dims:", dims.size());
  if (self.numel() == 0) return self.clone();
  at::Tensor out = self;
  for (size_t i = 0; i < dims.size(); ++i) {
    int64_t size = self.size(dims[i]), cut = (size - shifts[i] % size) % size;
    out = at::cat({out.slice(dims[i], cut), out.slice(dims[i], 0, cut)}, dims[i]);
  }
  return out;
}

}  // namespace ocl::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(fill_stub, &ocl::ops::fill_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(flip_stub, &ocl::ops::flip_kernel)
}  // namespace at::native
