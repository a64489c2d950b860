#include "engines/reduce/reduce.h"

#include <ATen/ops/empty.h>

#include <algorithm>

#include "launch/rows.h"

namespace ocl {
namespace {

constexpr int kInputs = TAG;
constexpr int kCpuLanes = 16, kCpuWidestRun = 1024;
// Rounding errors grow with the terms that one lane adds in a row, so longer sums are split.
constexpr int64_t kLongestChain = 512;

struct Axis {
  int64_t size;
  Offsets stride;
};
using Axes = c10::SmallVector<Axis, 6>;

ReduceSide side_of(const Axes& dims, uint32_t run) {
  ReduceSide side{.length = dims[0].size, .rank = uint32_t(dims.size()), .run = run, .apart = 1};
  int64_t count = 1;
  for (size_t d = 0; d < dims.size(); ++d) {
    side.stride[d] = dims[d].stride;
    side.extent[d] = d ? dims[d].size : ceil_div(side.length, run);
    count *= side.extent[d].size;
  }
  side.slots = to_int32(count);
  return side;
}

int64_t parts_of(const ReducePlan& plan) {
  return ceil_div(plan.reduced.slots, plan.slots_per_part);
}

int64_t element_count(const Axes& dims) {
  int64_t count = 1;
  for (const Axis& dim : dims) count *= dim.size;
  return count;
}

// How far apart the first input's elements lie; a broadcast dimension counts as the farthest.
uint64_t distance(const Axis& dim) { return dim.stride.of[0] - 1; }

// Puts the closest elements first, and merges dimensions that continue each other.
void simplify(Axes& dims) {
  std::ranges::stable_sort(dims, {}, distance);
  Axes merged;
  for (const Axis& dim : dims) {
    auto continues = [&](int64_t inner, int64_t outer) {
      return inner * merged.back().size == outer;
    };
    if (!merged.empty() && std::ranges::equal(merged.back().stride.of, dim.stride.of, continues)) {
      merged.back().size *= dim.size;
    } else {
      merged.push_back(dim);
    }
  }
  dims = merged.empty() ? Axes{{1, {}}} : merged;
}

// Whether a GPU can load each input's vectors at once, or needs only one element for each.
bool has_whole_vectors(at::TensorList inputs, const Axes& lanes, const Axes& others) {
  if (inputs.empty()) return true;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i > 0 && lanes[0].stride.of[i] == 0) continue;
    auto is_aligned = [&](const Axis& dim) { return dim.stride.of[i] % 4 == 0; };
    if (lanes[0].stride.of[i] != 1 || !starts_aligned(inputs[i]) ||
        !std::all_of(lanes.begin() + 1, lanes.end(), is_aligned) ||
        !std::ranges::all_of(others, is_aligned)) {
      return false;
    }
  }
  return lanes[0].size % 4 == 0;
}

// There are no `inputs` for a launch that reads partial results.
ReducePlan make_plan(const Variant& variant, const Axes& kept, const Axes& reduced,
                     at::TensorList inputs = {}) {
  bool closer = distance(kept[0]) < distance(reduced[0]) && kept[0].size >= 4;
  bool across =
      closer || (element_count(reduced) < variant.lanes && kept[0].size > element_count(reduced));
  int64_t units = variant.device.properties.cores, lanes = variant.lanes;
  int64_t run = !variant.cpu_schedule ? lanes : across ? kCpuWidestRun : kLongestChain * lanes;
  ReducePlan plan{.kept = side_of(kept, across ? run : 1),
                  .reduced = side_of(reduced, across ? 1 : run),
                  .lane_stride = (across ? kept : reduced)[0].stride,
                  .outputs = element_count(kept),
                  .read_at = -1,
                  .write_at = -1,
                  .across = across,
                  .team = 1,
                  .whole = true};
  if (across) plan.lane_stride.of[TAG] = 0;
  int64_t slots = plan.reduced.slots, shortest, longest, wanted_groups;
  if (variant.cpu_schedule) {
    int64_t vectors = ceil_div(std::min(run, (across ? kept : reduced)[0].size), lanes);
    shortest = ceil_div(2048, vectors);
    longest = across ? kLongestChain : ceil_div(kLongestChain, vectors);
    wanted_groups = 2 * units;
  } else {
    plan.whole = has_whole_vectors(inputs, across ? kept : reduced, across ? reduced : kept);
    if (ReduceSide& side = across ? plan.kept : plan.reduced; !plan.whole) {
      side.apart = side.extent[0].size;
      for (int64_t& stride : plan.lane_stride.of) stride *= side.apart;
    }
    // Across, enough work-items share a row of memory to use its lines, if it is that long.
    int64_t beside =
        across ? std::min<int64_t>(plan.whole ? 16 : kWave, power_of_two_from(plan.kept.slots)) : 1;
    int64_t widest = std::max<int64_t>(variant.group() / beside, 1);
    plan.team = std::min(widest, power_of_two_from(ceil_div(slots, 4)));
    // Small teams spend less of their time on the totals.
    while (plan.team > (across ? 1 : kWave) &&
           int64_t{plan.kept.slots} * plan.team > 8192 * units) {
      plan.team /= 2;
    }
    shortest = 16 * plan.team;
    longest = kLongestChain * plan.team;
    wanted_groups = 8 * units;
  }
  plan.tiles = ceil_div(plan.kept.slots, variant.group() / plan.team);
  int64_t even = ceil_div(slots, ceil_div(wanted_groups, plan.tiles.size));
  plan.slots_per_part = std::min(std::max(even, shortest), longest);
  return plan;
}

int fields_of(Reduction::Kind kind) {
  return kind == Reduction::moments ? 3 : kind == Reduction::sum_pair ? 2 : 1;
}

bool is_indexed(Reduction::Kind kind) {
  return kind == Reduction::argmax || kind == Reduction::argmin;
}

Variant make_variant(const Reduction& op, at::TensorList outputs, at::TensorList inputs,
                     at::ScalarType dtype) {
  Variant variant(math_type(dtype));
  auto dtype_at = [&](at::TensorList tensors, size_t i) {
    return i < tensors.size() && tensors[i].defined() ? tensors[i].scalar_type() : variant.math;
  };
  for (size_t i = 0; i < kInputs; ++i) variant.type("T" + std::to_string(i), dtype_at(inputs, i));
  variant.type("OUT0", dtype_at(outputs, 0)).type("OUT1", dtype_at(outputs, 1));
  describe_kind(variant.set("INPUTS", inputs.size()), op);
  if (variant.cpu_schedule) {
    variant.lanes = kCpuLanes;
    variant.set("WIDEST_RUN", kCpuWidestRun);
  } else {
    size_t lane = is_indexed(op.kind) ? 16 : fields_of(op.kind) * c10::elementSize(variant.math);
    variant.want_many_registers(op.kind == Reduction::moments);
    size_t room = variant.device.properties.local_memory_size / 2;
    variant.limit_group(std::bit_floor(room / (lane * variant.lanes)));
  }
  return variant;
}

// Whether the input is a block of short rows, which teams could not read in whole lines.
bool suits_staging(const ReducePlan& plan, at::TensorList inputs) {
  const ReduceSide &kept = plan.kept, &reduced = plan.reduced;
  return inputs.size() == 1 && !plan.whole && !plan.across && plan.team < kWave &&
         kept.slots >= kWave && kept.rank == 1 && reduced.rank == 1 &&
         reduced.length <= 16 * plan.team && reduced.stride[0].of[0] == 1 &&
         kept.stride[0].of[0] == reduced.length;
}

// Defines the macros of kernels/reduce/gpu.cl that depend on the first launch's layout.
void describe_inputs(Variant& variant, ReducePlan& plan, const Axes& reduced,
                     at::TensorList inputs) {
  std::array<int64_t, TAG + 1> span{};
  for (const Axis& dim : reduced) {
    for (size_t i = 0; i < span.size(); ++i) span[i] += dim.size * dim.stride.of[i];
  }
  for (size_t i = 0; i < kInputs; ++i) {
    const char* use = i == 0                        ? "VARIED"
                      : span[i] == 0                ? "FIXED"
                      : plan.lane_stride.of[i] == 0 ? "SHARED"
                                                    : "VARIED";
    variant.set("USE" + std::to_string(i), use);
  }
  int64_t reach = std::ranges::max(span) + 3 * std::ranges::max(plan.lane_stride.of);
  bool wide = std::max(reach, plan.reduced.length) > INT32_MAX;
  // The accumulators may take half of local memory.
  size_t stage = 17 * variant.group() * inputs[0].element_size();
  bool staged =
      suits_staging(plan, inputs) && stage <= variant.device.properties.local_memory_size / 2 - 64;
  variant.set("OFFSET", wide ? "long" : "int").set("STAGED", staged);
  variant.set("MOST_DIMS", std::max(plan.kept.rank, plan.reduced.rank) <= 2 ? "2" : "REDUCE_DIMS");
  if (staged) plan.magic = small_divisor(plan.reduced.length);
}

// For layouts that the kernel cannot walk: reduces contiguous copies, kept dimensions first.
void reduce_copies(const Reduction& op, at::TensorList outputs, at::TensorList inputs,
                   at::IntArrayRef kept_sizes, at::ScalarType dtype, const at::Scalar& parameter) {
  at::DimVector order(kept_sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](int64_t d) { return kept_sizes[d] != 1; });
  std::vector<at::Tensor> sources, results;
  for (const at::Tensor& input : inputs) {
    sources.push_back(input.expand(inputs[0].sizes()).permute(order).contiguous());
  }
  for (const at::Tensor& output : outputs) {
    results.push_back(output.defined() ? output.new_empty(output.permute(order).sizes()) : output);
  }
  reduce(op, results, sources, dtype, parameter);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].defined()) outputs[i].permute(order).copy_(results[i]);
  }
}

// Each launch but the last leaves partial results, which the next one reduces.
void launch_passes(const Reduction& op, Variant& variant, Axes kept, const Axes& reduced,
                   at::TensorList outputs, at::TensorList inputs, const at::Scalar& parameter) {
  c10::SmallVector<ReducePlan, 2> plans{make_plan(variant, kept, reduced, inputs)};
  if (!variant.cpu_schedule) describe_inputs(variant, plans[0], reduced, inputs);
  for (int64_t stride = 1; Axis& dim : kept)
    dim.stride.of[0] = std::exchange(stride, stride * dim.size);
  int64_t partial_count = 0;
  while (parts_of(plans.back()) > 1) {
    ReducePlan& last = plans.back();
    ReducePlan next = make_plan(variant, kept, {{parts_of(last), {{last.outputs}}}});
    next.read_at = last.write_at = partial_count;
    partial_count += round_up(parts_of(last) * last.outputs, variant.lanes);
    plans.push_back(next);
  }
  at::Tensor partials, indices;
  if (partial_count) {
    partials =
        at::empty({fields_of(op.kind), partial_count}, inputs[0].options().dtype(variant.math));
    if (is_indexed(op.kind))
      indices = at::empty({partial_count}, inputs[0].options().dtype(at::kLong));
  }
  auto nth = [](at::TensorList list, size_t i) { return i < list.size() ? list[i] : at::Tensor(); };
  for (ReducePlan& plan : plans) {
    plan.field_stride = partial_count;
    // Broadcast inputs, as in cdist, can have far more terms than memory has elements.
    variant.work = &plan == plans.data() ? 8.0 * inputs[0].numel() : 0;
    int64_t groups = to_int32(plan.tiles.size * parts_of(plan));
    variant.launch(variant.cpu_schedule ? "reduce/cpu.cl" : "reduce/gpu.cl", "reduce",
                   groups * variant.group(), plan, inputs[0], nth(inputs, 1), nth(inputs, 2),
                   nth(inputs, 3), outputs[0], nth(outputs, 1), partials, indices, parameter);
  }
}

}  // namespace

void describe_kind(Variant& variant, const Reduction& op) {
  constexpr const char* kKinds[] = {"KIND_SUM",      "KIND_PRODUCT", "KIND_MAX",
                                    "KIND_MIN",      "KIND_ARGMAX",  "KIND_ARGMIN",
                                    "KIND_SUM_PAIR", "KIND_MOMENTS", "KIND_XOR"};
  variant.set(kKinds[op.kind], 1);
  variant.set("FIELDS", fields_of(op.kind)).set("INDEXED", is_indexed(op.kind));
  variant.set("TERM", op.term).set("SECOND_TERM", op.second_term).set("FINISH", op.finish);
}

void reduce(const Reduction& op, at::TensorList outputs, at::TensorList inputs,
            at::ScalarType dtype, const at::Scalar& parameter) {
  Variant variant = make_variant(op, outputs, inputs, dtype);
  const at::Tensor& result = outputs[0].defined() ? outputs[0] : outputs[1];
  const at::Tensor& other = outputs.back().defined() ? outputs.back() : result;
  Axes kept, reduced;
  bool same_strides = true;
  for (int64_t d = inputs[0].dim() - 1, index_stride = 1; d >= 0; --d) {
    Axis dim{inputs[0].size(d), {}};
    if (dim.size == 1) continue;
    for (size_t i = 0; i < inputs.size(); ++i) {
      dim.stride.of[i] = inputs[i].size(d) == 1 ? 0 : inputs[i].stride(d);
    }
    if (result.size(d) == 1) {
      if (is_indexed(op.kind)) dim.stride.of[TAG] = index_stride;
      index_stride *= dim.size;
      reduced.push_back(dim);
    } else {
      dim.stride.of[TAG] = result.stride(d);
      same_strides &= other.stride(d) == result.stride(d);
      kept.push_back(dim);
    }
  }
  simplify(kept);
  simplify(reduced);
  if (kept.size() > REDUCE_DIMS || reduced.size() > REDUCE_DIMS || !same_strides) {
    return reduce_copies(op, outputs, inputs, result.sizes(), dtype, parameter);
  }

  variant.fit([&] { launch_passes(op, variant, kept, reduced, outputs, inputs, parameter); });
}

}  // namespace ocl
