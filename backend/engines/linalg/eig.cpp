// Balancing, reflectors to a Hessenberg matrix, the QR iteration, and back-substitution.

#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/view_as_real.h>

#include "engines/elementwise/pointwise.h"
#include "engines/linalg/linalg.h"
#include "runtime/tuning.h"

namespace ocl {
namespace {

using namespace linalg;

// Up to here, a work-group does all the work on its matrix.
constexpr int64_t kMostRowsForAGroup = 128;
// Of a launch's steps that each wait at barriers, however little they load.
constexpr int64_t kMostSteps = 1 << 13;
constexpr int64_t kMostBalancingSweeps = 100, kSweepsForEachRow = 30;
constexpr int64_t kTurnsBetweenWaits = 256;

bool is_small(const at::Tensor& a) {
  return a.size(1) <= kMostRowsForAGroup &&
         choose(current_device(), "eig", {"whole", "by step"}, 0) == 0;
}

// Elements up to two to this power leave room for their squares, and for balancing.
int range_of(const at::Tensor& a) {
  return c10::toRealValueType(a.scalar_type()) == at::kFloat ? 40 : 320;
}

at::Tensor parts_of(const at::Tensor& a) {
  return a.is_complex() ? at::view_as_real(a) : a.unsqueeze(-1);
}

// Powers of two, as [batch, 1, 1, 1], that bring each largest element between 1 and the range.
at::Tensor scale_for(const at::Tensor& a) {
  static constexpr Pointwise op{.inputs = "largest",
                                .scalars = "range",
                                .floating =
                                    "ints found; frexp(largest, &found); vec power = TO_VEC(found);"
                                    "power = clamp(power, (vec)1, range) - power;"
                                    "power = minimum(power, 3 * range);"
                                    "out = ldexp((vec)1, WIDE(convert_int)(power));"};
  at::Tensor scale = parts_of(a).abs().amax({1, 2, 3}, /*keepdim=*/true);
  map(op, {scale}, {scale}, {range_of(a)});
  return scale;
}

struct Balanced {
  at::Tensor a;        // a[i, j] = given[order[i], order[j]] * factors[j] / factors[i]
  at::Tensor order;    // [batch, n]
  at::Tensor factors;  // [batch, n]
};

// See kernels/eig/balance.cl.
Balanced balance(const at::Tensor& given) {
  int64_t batch = given.size(0), n = given.size(1);
  Variant variant = variant_for(given, n);
  int32_t steps = std::clamp<int64_t>(kGroupLoads / (8 * n), 1, kMostSteps);
  double loads = 8.0 * n * std::min<int64_t>(steps, 4 * n);
  at::Tensor filled = given.ne(0);
  filled.diagonal(0, 1, 2).zero_();
  at::Tensor counts = at::stack({filled.sum(2), filled.sum(1)}, 1);
  at::Tensor order = at::arange(n, counts.options()).repeat({batch, 1});
  at::Tensor isolated = given.new_zeros({batch, 2}, at::kInt);
  for (int64_t done = 0; done < n; done += steps) {
    launch_for_each(variant, "eig/balance.cl", "isolate", loads, given, shape_of(given), order,
                    counts, isolated, steps);
  }
  at::Tensor a = given.gather(1, order.unsqueeze(2).expand_as(given))
                     .gather(2, order.unsqueeze(1).expand_as(given));
  at::Tensor factors = a.new_ones({batch, n}, c10::toRealValueType(a.scalar_type()));
  at::Tensor state = a.new_zeros({batch, 2}, at::kInt);
  for (int64_t done = 0; done < kMostBalancingSweeps * n; done += steps) {
    launch_for_each(variant, "eig/balance.cl", "balance", loads, a, shape_of(a), factors, isolated,
                    state, steps, std::ldexp(1.0, range_of(a)));
  }
  return {a, order, factors};
}

// Makes `a` Hessenberg in place. Returns the unitary matrix that does so, stored by columns.
at::Tensor reduce_to_hessenberg(const at::Tensor& a, bool with_vectors) {
  int32_t n = to_int32(a.size(1)), count = std::max(n - 2, 0);
  at::Tensor v = a.new_zeros({a.size(0), count, n}).mT(), tau = a.new_empty({a.size(0), count});
  auto clear = [&](double loads, int32_t begin, int32_t end, bool applies) {
    launch_for_each(variant_for(a, n), "eig/hessenberg.cl", "clear_columns", loads, a, shape_of(a),
                    v, shape_of(v), tau, begin, end, applies);
  };
  bool small = is_small(a);
  if (small && count) clear(5.0 * n * n * n, 0, count, true);
  for (int32_t k = 0; k < count && !small; ++k) {
    clear(4 * n, k, k + 1, false);
    at::Tensor column = v.narrow(2, k, 1).slice(1, k + 1), row = column.mH().resolve_conj();
    at::Tensor scaled = column.mul(tau.narrow(1, k, 1).unsqueeze(2));
    at::Tensor right = a.slice(2, k + 1), corner = right.slice(1, k + 1);
    corner.baddbmm_(column, scaled.mH().bmm(corner), 1, -1);
    right.baddbmm_(right.bmm(scaled), row, 1, -1);
  }
  if (!with_vectors) return {};
  at::Tensor q = a.new_zeros(a.sizes()).mT();
  q.diagonal(0, 1, 2).fill_(1);
  apply_reflectors(v.slice(1, 1), tau, q.slice(1, 1).slice(2, 1), /*adjoint=*/false);
  return q;
}

// See kernels/eig/schur.cl. Returns whether every matrix converged.
bool iterate(const at::Tensor& h, const at::Tensor& z, const at::Tensor& info) {
  constexpr int64_t kStateWords = 8;
  int64_t batch = h.size(0), n = h.size(1), window = h.itemsize() == 16 ? 24 : 32;
  Variant variant = variant_for(h);
  variant.set("WINDOW", window).set("STATE_WORDS", kStateWords);
  at::Tensor log = h.new_empty({batch, window, 3});
  at::Tensor state = h.new_zeros({batch, kStateWords}, at::kInt);
  MatrixShape z_shape = shape_of(z.defined() ? z : h);
  int32_t lines = to_int32(z.defined() ? 2 * n : n);
  bool replays = is_small(h) || (variant.cpu_schedule && n > kMostRowsForAGroup);
  int64_t turn_loads = 2 * std::min(window, n) * (std::min(window, n) + replays * lines);
  int32_t turns = replays ? std::clamp<int64_t>(kGroupLoads / turn_loads, 1, kMostSteps / 8) : 1;
  double loads = turn_loads * std::min<int64_t>(turns, 3 * n * ceil_div(n, window));
  int32_t most_sweeps = to_int32(kSweepsForEachRow * std::max<int64_t>(n, 10));
  do {
    for (int64_t i = 0; i < (replays ? 1 : kTurnsBetweenWaits); ++i) {
      launch_for_each(variant, "eig/schur.cl", "chase", loads, h, shape_of(h), z, z_shape, log,
                      state, info, turns, replays, most_sweeps);
      if (replays) continue;
      int32_t items = to_int32(batch * lines);
      variant.work = kWorkPerLoad * 2 * window * items;
      variant.launch("eig/schur.cl", "replay_lines", items, h, shape_of(h), z, z_shape, log, state,
                     lines, items);
    }
  } while (info.max().item<int>() > 0);
  return !info.abs_().any().item<bool>();
}

// Eigenvectors of complex upper triangular matrices, a panel of rows at a time.
at::Tensor substitute(const at::Tensor& t) {
  int32_t n = to_int32(t.size(1)), items = to_int32(t.size(0) * n);
  int32_t panel = std::clamp<int64_t>(kItemLoads / n, 1, kPanel);
  Variant variant = variant_for(t);
  variant.work = kWorkPerLoad * items * panel * std::min(panel, n);
  at::Tensor x = t.new_zeros(t.sizes());
  for (int32_t end = n; end > 0; end -= panel) {
    int32_t begin = std::max(end - panel, 0);
    if (end < n) {
      at::Tensor later = x.slice(2, end);
      later.slice(1, begin, end)
          .copy_(t.slice(1, begin, end).slice(2, end).bmm(later.slice(1, end)));
    }
    variant.launch("eig/vectors.cl", "substitute", items, t, shape_of(t), x, shape_of(x), begin,
                   end, items);
  }
  return x;
}

}  // namespace

std::pair<at::Tensor, at::Tensor> eig(const at::Tensor& given, bool with_vectors,
                                      const at::Tensor& info) {
  Variant variant = variant_for(given);
  int32_t items = to_int32(given.size(0) * given.size(1));
  at::Tensor a = given.clone(at::MemoryFormat::Contiguous), scale = scale_for(a);
  parts_of(a).mul_(scale);
  auto [t, order, factors] = balance(a);
  at::Tensor z = reduce_to_hessenberg(t, with_vectors);
  at::ScalarType complex = c10::toComplexType(a.scalar_type());
  at::Tensor values = a.new_zeros(order.sizes(), complex), vectors;
  if (with_vectors) vectors = a.zero_();
  if (!iterate(t, z, info)) return {values, vectors};

  if (t.is_complex()) {
    values.copy_(t.diagonal(0, 1, 2));
  } else {
    at::Tensor turn = with_vectors ? a.new_zeros(a.sizes(), complex) : at::Tensor();
    variant.launch("eig/vectors.cl", "split_blocks", items, t, shape_of(t), parts_of(values),
                   with_vectors ? parts_of(turn) : turn, items);
    if (with_vectors) {
      t = turn.mH().bmm(t.to(complex)).bmm(turn), z = z.to(complex).bmm(turn);
      t.diagonal(0, 1, 2).copy_(values);
    }
  }
  if (with_vectors) {
    at::Tensor v = z.bmm(substitute(t));
    Variant finish = variant_for(v);
    finish.work = kWorkPerLoad * 4 * v.numel();
    finish.launch("eig/vectors.cl", "normalize_vectors", items, v, shape_of(v), values, factors,
                  order, parts_of(vectors), !vectors.is_complex(), items);
  }
  parts_of(values).div_(scale.squeeze(3));
  return {values, vectors};
}

}  // namespace ocl
