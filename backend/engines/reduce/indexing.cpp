#include "engines/reduce/indexing.h"

#include <ATen/Context.h>

#include <ranges>

#include "engines/reduce/reduce.h"
#include "launch/plan.h"

namespace ocl {
namespace {

constexpr int kMostIndices = 12;

// The dimension that a work-item walks in order, since its elements may meet.
struct Repeat {
  int64_t count = 1;
  at::DimVector strides;  // of each operand
};

Variant make_variant(const Places& places, const at::Tensor& values, Combine combine) {
  constexpr const char* kFormulas[] = {"fresh", "old + fresh", "times(old, fresh)",
                                       "maximum(old, fresh)", "minimum(old, fresh)"};
  auto type = [&](const at::Tensor& tensor) {
    return combine == Combine::any ? bits_type(tensor.scalar_type()) : tensor.scalar_type();
  };
  if (places.view.is_complex() && combine >= Combine::max) throw Unsupported(values.scalar_type());
  Variant variant = Variant::any(type(places.view));
  variant.type("VALUES", type(values)).set("COMBINED", kFormulas[static_cast<int>(combine)]);
  return variant;
}

// The operands are the values, the view and the indices.
void launch(Variant& variant, const char* name, const Places& places, at::TensorIteratorBase& iter,
            const Repeat& repeat) {
  PackedPlan plan;  // as in kernels/indexing/follow.cl
  bool whole_rows = true;
  for (int i = 0; i < iter.ntensors(); ++i) {
    int64_t size = iter.element_size(i);
    auto [buffer, offset] =
        iter.data_ptr(i) ? locate(iter.data_ptr(i), variant.device) : Location{};
    TORCH_CHECK(buffer || (i == 1 && std::ranges::min(places.sizes) == 0),
                "A tensor with elements has no memory");
    plan.buffers.push_back(buffer ? buffer->memory.get() : nullptr);
    IndexingOperand operand{int64_t(offset / size), repeat.count > 1 ? repeat.strides[i] : 0};
    if (i >= 2) operand.size = places.sizes[i - 2], operand.step = places.strides[i - 2];
    for (int d = 0; d < INDEXING_DIMS; ++d) operand.stride[d] = stride_of(iter, i, d, size);
    plan.append(operand);
    whole_rows &= i < 2 || iter.ndim() == 0 || iter.shape()[0] == 1 || iter.strides(i)[0] == 0;
  }
  int64_t length = iter.ndim() ? iter.shape()[0] : 1, rank = std::max(iter.ndim(), 1);
  // A CPU walks the repeated dimension innermost, if its values lie closest along that.
  int64_t run =
      !variant.cpu_schedule ? (whole_rows ? variant.lanes : 1)
      : repeat.count == 1   ? 8192
      : repeat.count >= 8 && repeat.strides[0] < stride_of(iter, 0, 0, iter.element_size(0)) ? 1
                                                                                             : 256;
  int64_t runs = ceil_div(length, run), slots = runs * (iter.numel() / length);
  int64_t work = std::max<int64_t>(std::min(run, length), 8) * repeat.count;
  int64_t slots_per_item = variant.cpu_schedule ? ceil_div(8192, work) : 1;
  plan.append(repeat.count);
  for (int d = 0; d < INDEXING_DIMS; ++d)
    plan.append(Extent(d == 0 ? runs : d < rank ? iter.shape()[d] : 1));
  plan.append(Runs{uint(rank), uint(slots), uint(length), uint(run), uint(slots_per_item), 1,
                   whole_rows, places.wraps});
  variant.fit([&] {
    Launch call(variant.kernel("indexing/follow.cl", name));
    plan.pass_struct(call);
    variant.pass(call, Faults{});
    plan.pass_buffers(call);
    call.submit(current_queue(variant.device),
                ceil_div(ceil_div(slots, slots_per_item), variant.group()), variant.group(),
                kWorkPerLoad * iter.numel() * repeat.count);
  });
}

void follow(Variant variant, const char* name, const Places& places, const at::Tensor& values,
            std::optional<int64_t> in_order = std::nullopt) {
  if (places.indices.size() > kMostIndices) throw Unsupported("has no kernel for so many indices");
  std::string list;
  for (size_t i = 0; i < places.indices.size(); ++i) list += c10::str("X(", i, ") ");
  variant.set("INDICES(X)", list).type("INDEX", places.indices[0].scalar_type());
  Repeat repeat;
  at::TensorIteratorConfig config;
  config.check_all_same_dtype(false).set_check_mem_overlap(false);
  auto add = [&](const at::Tensor& tensor) {
    if (!in_order) return config.add_const_input(tensor), void();
    at::Tensor whole = tensor.expand(places.view.sizes());
    repeat.count = whole.size(*in_order);
    repeat.strides.push_back(whole.stride(*in_order));
    config.add_owned_const_input(whole.select(*in_order, 0));
  };
  add(values), add(places.view);
  for (const at::Tensor& index : places.indices) add(index);
  at::TensorIterator iter = config.build();
  if (iter.numel() == 0) return;
  in_pieces(iter, INDEXING_DIMS,
            [&](auto& piece) { launch(variant, name, places, piece, repeat); });
}

// All the memory that the places can reach, as a vector.
at::Tensor reach(const Places& places) {
  int64_t last = 0;
  for (int64_t d = 0; d < places.view.dim(); ++d) {
    last += (places.view.size(d) - 1) * places.view.stride(d);
  }
  for (size_t i = 0; i < places.sizes.size(); ++i)
    last += (places.sizes[i] - 1) * places.strides[i];
  return places.view.as_strided({last + 1}, {1});
}

void scatter_sorted(const Places& to, const at::Tensor& given, Combine combine);

// Where it can, it cuts between elements that never meet, so that no result is rounded twice.
void scatter_halves(const Places& to, const at::Tensor& values, Combine combine) {
  auto merit = [&](int64_t d) { return values.size(d) < 2 ? 0 : to.view.stride(d) == 0 ? 1 : 2; };
  int64_t dim = std::ranges::max(std::views::iota(int64_t{0}, values.dim()), {}, merit);
  int64_t size = values.size(dim), half = size / 2;
  for (auto range : {std::pair{int64_t{0}, half}, {half, size}}) {
    auto cut = [&](const at::Tensor& tensor) {
      return tensor.expand_as(values).slice(dim, range.first, range.second);
    };
    Places part = to;
    part.view = cut(to.view);
    for (at::Tensor& index : part.indices) index = cut(index);
    scatter_sorted(part, cut(values), combine);
  }
}

// Sorts the values by their place, so that one work-item owns all that meet. Dense rows that move
// as a whole are sorted as one.
void scatter_sorted(const Places& to, const at::Tensor& given, Combine combine) {
  at::Tensor values = given.expand(to.view.sizes());
  if (values.nbytes() > workspace_cap()) return scatter_halves(to, values, combine);
  Places rows = to;
  int64_t inner = 1;
  for (int64_t d = values.dim() - 1; d >= 0; --d) {
    auto varies = [&](const at::Tensor& index) { return index.expand_as(values).stride(d) != 0; };
    if (values.size(d) == 1) continue;
    if (to.view.stride(d) != inner || std::ranges::any_of(to.indices, varies)) break;
    inner *= values.size(d);
    rows.view = rows.view.narrow(d, 0, 1);
  }
  if (rows.view.numel() * sizeof(int64_t) > workspace_cap())
    return scatter_halves(to, values, combine);
  values = values.contiguous();
  at::Tensor offsets = values.new_empty(rows.view.sizes(), at::kLong);
  for (at::Tensor& index : rows.indices) {
    index = index.as_strided(offsets.sizes(), index.expand_as(values).strides());
  }
  // Its offsets count from the start of the buffer, and are negative for a bad index.
  follow(make_variant({offsets}, offsets, Combine::any), "locate", rows, offsets);
  int64_t count = offsets.numel();
  auto [keys, order] = sorted(offsets.view({1, count}), /*descending=*/false, count);

  Variant variant = make_variant(to, values, combine);
  variant.use_groups();
  variant.lanes = std::min(variant.lanes, 4);
  Extent vectors = ceil_div(inner, variant.lanes);
  at::Tensor pieces;
  if (count >= 4 * SEGMENT_PIECE) {
    pieces = values.new_empty({count / SEGMENT_PIECE, inner}, variant.math);
    variant.launch("indexing/segments.cl", "combine_pieces",
                   to_int32(count / SEGMENT_PIECE * vectors.size), keys, order, values, pieces,
                   count, inner, vectors);
  }
  void* address = to.view.data_ptr();
  cl_mem target = address ? locate(address, variant.device).buffer->memory.get() : nullptr;
  variant.launch("indexing/segments.cl", "combine_segments", to_int32(count * vectors.size), keys,
                 order, values, pieces, count, inner, vectors, target);
}

}  // namespace

at::Tensor Places::view_of(const at::Tensor& tensor, at::IntArrayRef sizes,
                           at::IntArrayRef strides) {
  at::Tensor view = tensor.alias();
  view.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
  return view;
}

Places Places::along(const at::Tensor& tensor, int64_t dim, const at::Tensor& index) {
  dim = c10::maybe_wrap_dim(dim, tensor.dim());
  at::DimVector strides(tensor.strides());
  strides.resize(index.dim());
  if (index.dim()) strides[dim] = 0;
  return {view_of(tensor, index.sizes(), strides),
          {index},
          {tensor.dim() ? tensor.size(dim) : 1},
          {tensor.dim() ? tensor.stride(dim) : 0}};
}

Places Places::slices(const at::Tensor& tensor, int64_t dim, const at::Tensor& index) {
  dim = c10::maybe_wrap_dim(dim, tensor.dim());
  at::DimVector sizes(tensor.sizes()), strides(std::max<int64_t>(tensor.dim(), 1));
  sizes.resize(strides.size());
  sizes[dim] = index.numel();
  strides[dim] = index.dim() ? index.stride(0) : 0;
  return along(tensor, dim, index.as_strided(sizes, strides));
}

int64_t largest_wide_copy() { return std::min<int64_t>(workspace_cap(), 64 << 20); }

void gather(const at::Tensor& values, const Places& from) {
  follow(make_variant(from, values, Combine::any), "gather", from, values);
}

void scatter(const Places& to, const at::Tensor& values, Combine combine) {
  const at::Tensor& view = to.view;
  if (view.numel() == 0) return;
  at::DimVector meeting;
  for (int64_t d = 0; d < view.dim(); ++d) {
    if (view.stride(d) == 0 && view.size(d) > 1) meeting.push_back(d);
  }
  Variant variant = make_variant(to, values, combine);
  bool ordered = combine != Combine::any || at::globalContext().deterministicAlgorithms();
  if (!ordered || meeting.empty() || std::ranges::min(to.sizes) == 0) {
    return follow(variant, "scatter", to, values);
  }
  if (combine != Combine::any && at::isReducedFloatingType(view.scalar_type())) {
    // Rounded once, at the end. Sorting does that too, and writes only where values go. A wide copy
    // is faster, but rewrites all that it spans, so it is for a target with no gaps and few spare
    // elements.
    at::Tensor memory = reach(to);
    int64_t places = c10::multiply_integers(to.sizes) * view.numel();
    for (int64_t d : meeting) places /= view.size(d);
    if (memory.numel() != places || places > 4 * view.numel() ||
        2 * memory.nbytes() > largest_wide_copy()) {
      return scatter_sorted(to, values, combine);
    }
    at::Tensor wide = memory.to(at::kFloat);
    Places widened = to;
    widened.view = wide.as_strided(view.sizes(), view.strides());
    scatter(widened, values, combine);
    memory.copy_(wide);
    return;
  }
  int64_t length = view.size(meeting[0]), lines = view.numel() / length;
  bool busy = lines >= 512 * static_cast<int64_t>(variant.device.properties.cores);
  if (meeting.size() == 1 && (variant.cpu_schedule || length <= 64 || busy)) {
    return follow(variant, "scatter", to, values, meeting[0]);
  }
  scatter_sorted(to, values, combine);
}

}  // namespace ocl
