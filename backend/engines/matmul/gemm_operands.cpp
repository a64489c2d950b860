#include "engines/matmul/gemm_operands.h"

#include "launch/pieces.h"

namespace ocl {

bool is_worth_padding(int64_t size, int64_t width) { return 4 * round_up(size, width) <= 5 * size; }

namespace gemm {
namespace {

using Dim = Product::Dim;
using Dims = Product::Dims;
using Step = Product::Step;

constexpr int64_t kMostLooseWords = 8;

// The most elements, up to `widest`, that are always an aligned vector along the dimensions `run`.
// A tensor's element lies at `start`, plus what `step` gives for each dimension.
int aligned_width(const Product& product, std::span<const Dim> run, int64_t start, int widest,
                  c10::function_ref<int64_t(const Dim&)> step) {
  if (step(run[0]) != 1) return 1;
  int64_t bits = widest | start | run.back().size * step(run.back());
  if (product.batch.size > 1) bits |= step(product.batch);
  for (const Dims* dims : {&product.m, &product.n, &product.k}) {
    for (const Dim& dim : std::span(*dims).subspan(dims->data() == run.data() ? run.size() : 0))
      bits |= step(dim);
  }
  int width = bits & -bits;
  return width < 4 ? 1 : width;
}

bool moves_in_image(const Step& step) { return step[1] || step[2] || step[3]; }

// Exchanges one of an image's dimensions with the last.
void make_last(GemmOperand& operand, int dimension) {
  auto exchange = [&](cl_int4& place) { std::swap(place.s[dimension], place.s[3]); };
  std::ranges::for_each(operand.outer, exchange);
  std::ranges::for_each(operand.depth, exchange);
  exchange(operand.origin), exchange(operand.limit);
}

// One of the image's dimensions along which nothing moves, or 0.
int idle_dimension(const GemmOperand& operand) {
  for (int d = 3; d > 0; --d) {
    auto stays = [&](const cl_int4& step) { return step.s[d] == 0; };
    if (stays(operand.origin) && std::ranges::all_of(operand.outer, stays) &&
        std::ranges::all_of(operand.depth, stays)) {
      return d;
    }
  }
  return 0;
}

// One of the two operands, while its loads are chosen.
class Side {
 public:
  Side(Call& call, const Product::Operand& given, GemmOperand& operand, const Dims& outer,
       GemmAxis& outer_axis, Step Dim::* step, int widest)
      : call_(call),
        given_(given),
        operand_(operand),
        outer_(outer),
        outer_axis_(outer_axis),
        step_(step),
        widest_(widest) {
    // The kernel's offsets are unsigned, and it loads from zero in place of what lies outside.
    int64_t lowest = given.origin[0];
    for (const Dims* dims : {&outer, &call.product.k}) {
      for (const Dim& dim : *dims) lowest += (dim.size - 1) * std::min<int64_t>((dim.*step)[0], 0);
    }
    bool is_within = lowest >= 0 && lowest + widest - 1 - given.origin[0] <= operand.highest;
    operand.base = is_within ? lowest : 0;
    operand.origin.s[0] = given.origin[0] - operand.base;
    operand.highest += operand.origin.s[0];
  }

  // Pads the axis that the best loads run along, if they need that.
  void pad() {
    Loads loads = best();
    GemmAxis& axis = loads.along_depth ? call_.problem.k : outer_axis_;
    if (!loads.pace || axis.padding || fits(run_along(loads.along_depth), loads.along_depth))
      return;
    int64_t size = axis.extent[0].size, padded = round_up(size, widest_);
    axis.size = to_int32(axis.size / size * padded);
    axis.extent[0] = padded, axis.padding = padded - size;
  }

  // Follows the padding for both operands.
  Loads settle() {
    Loads loads = best();
    if (loads.bounds == Loads::run_crosses_edge) {
      const Step& step = (loads.along_depth ? call_.product.k : outer_)[0].*step_;
      make_last(operand_, step[1] ? 1 : step[2] ? 2 : 3);
    }
    return loads;
  }

  // Loose vectors serve where aligned ones do, and an image may have no edges.
  std::optional<Loads> loosened(Loads loads, bool as_image) const {
    bool deep = loads.along_depth;
    if (loads.width != widest_ || !may_be_loose(run_along(deep), deep)) return {};
    loads.pace = std::max(loads.pace, 1);
    if (loads.bounds == Loads::run_crosses_edge || !(as_image || operand_.bounded)) return loads;
    loads.bounds = idle_dimension(operand_) ? Loads::run_crosses_edge : Loads::whole_vectors;
    return loads;
  }

 private:
  const GemmAxis& axis(bool deep) const { return deep ? call_.problem.k : outer_axis_; }

  // The first dimensions of an axis, as far as they continue each other in this operand.
  std::span<const Dim> run_along(bool deep) const {
    const Dims& dims = deep ? call_.product.k : outer_;
    auto continues = [&](const Dim& inner, const Dim& outer) {
      return !moves_in_image(inner.*step_) && outer.*step_ == Step{(inner.*step_)[0] * inner.size};
    };
    size_t count = 1;
    while (!axis(deep).padding && count < dims.size() && continues(dims[count - 1], dims[count]))
      ++count;
    return {dims.data(), count};
  }

  // Whether no vector would lie in two runs.
  bool fits(std::span<const Dim> run, bool deep) const {
    int64_t length = axis(deep).padding;
    length += std::transform_reduce(run.begin(), run.end(), int64_t{1}, std::multiplies(),
                                    std::mem_fn(&Dim::size));
    return length % widest_ == 0 || (length == axis(deep).size && length > widest_);
  }

  bool may_be_loose(std::span<const Dim> run, bool deep) const {
    const Step& step = run[0].*step_;
    at::ScalarType dtype = given_.tensor.scalar_type();
    bool is_straight = !moves_in_image(step) ||
                       (std::ranges::count(step, 0) == 2 && std::ranges::count(step, step[0]) == 2);
    // The results' rows have no padding.
    bool may_pad = (deep || &outer_ == &call_.product.n) && run.size() == 1 &&
                   axis(deep).rank > 1 && is_worth_padding(run[0].size, widest_);
    return (dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16) &&
           (step[0] == 1 || step[0] == 2) && is_straight &&
           operand_.highest >= 2 * kMostLooseWords && (fits(run, deep) || may_pad);
  }

  Loads along(bool deep) const {
    std::span<const Dim> run = run_along(deep);
    const Step& step = run[0].*step_;
    Loads loads{.along_depth = deep};
    if (operand_.bounded) loads.bounds = Loads::whole_vectors;
    if (!moves_in_image(step) && !axis(deep).padding) {
      loads.width =
          aligned_width(call_.product, run, element_address(given_.tensor) + given_.origin[0],
                        widest_, [&](const Dim& dim) { return (dim.*step_)[0]; });
    }
    if (loads.width == widest_ || !may_be_loose(run, deep)) return loads;
    loads.width = widest_, loads.pace = step[0];
    if (moves_in_image(step)) loads.bounds = Loads::run_crosses_edge;
    return loads;
  }

  Loads best() const {
    Loads closer = along(operand_.along_depth);
    if (closer.width > 1) return closer;
    Loads other = along(!operand_.along_depth);
    return other.width > 1 ? other : closer;
  }

  Call& call_;
  const Product::Operand& given_;
  GemmOperand& operand_;
  const Dims& outer_;
  GemmAxis& outer_axis_;
  Step Dim::* const step_;
  const int widest_;
};

bool has_result_in_runs(const Product& product) {
  std::span<const Dim> run(product.n.data(), 1);
  auto is_vector = [&](const at::Tensor& tensor, int64_t origin, int64_t Dim::* step) {
    return aligned_width(product, run, element_address(tensor) + origin, 4,
                         [&](const Dim& dim) { return dim.*step; }) == 4;
  };
  return is_vector(product.out, product.out_origin, &Dim::out) &&
         (!product.addend.defined() || run[0].addend == 0 ||
          is_vector(product.addend, product.addend_origin, &Dim::addend));
}

}  // namespace

int64_t Loads::registers(int64_t elements, int64_t element_size) const {
  int64_t words = ceil_div(width * std::max(pace, 1) * element_size, 4);
  return ceil_div(elements, width) * (words + (pace ? 5 : 2));
}

void Loads::define(Variant& variant, const std::string& side) const {
  variant.set(side + "_WIDTH", width).set(side + "_PACE", pace);
  variant.set(side + "_ALONG_DEPTH", along_depth).set(side + "_BOUNDS", bounds);
}

void Form::define(Variant& variant) const {
  a.define(variant, "A"), b.define(variant, "B");
  variant.set("PADDED_K", pads_depth).set("RESULT_IN_RUNS", result_in_runs);
}

double Form::cost_of(const Loads& loads) const {
  bool is_cut = loads.bounds == Loads::run_crosses_edge || (loads.along_depth && pads_depth);
  double finding = 3 * has_tables + 3 * (loads.bounds != Loads::no_image);
  double each = loads.width == 1 ? 4 : loads.pace ? 8 + 4 * loads.pace + 10 * is_cut : 0;
  return (finding + each) / loads.width;
}

Form Form::narrow() {
  Loads single{.along_depth = true, .bounds = Loads::whole_vectors};
  return {single, single, true, true, false};
}

Call Forms::for_general(Call call) const {
  auto open = [](GemmOperand& operand, const Loads& own, const Loads& general) {
    if (general.bounds != Loads::run_crosses_edge || own.bounds == general.bounds) return;
    make_last(operand, idle_dimension(operand));
    operand.limit.s[3] = kWidestSpan;
  };
  open(call.problem.a, own.a, general.a), open(call.problem.b, own.b, general.b);
  return call;
}

Forms::Forms(Call& call, const matrix::Recipe& recipe) {
  const Product& product = call.product;
  Gemm& p = call.problem;
  int widest = product.a.tensor.element_size() == 2 ? recipe.widest_load() : 4;
  Side left(call, product.a, p.a, product.m, p.m, &Dim::a, widest);
  Side right(call, product.b, p.b, product.n, p.n, &Dim::b, widest);
  // Padding k for one operand can cut the other's runs short, but it then serves that one too.
  left.pad(), right.pad();
  own = {left.settle(), right.settle(), !call.is_plain(), p.k.padding > 0,
         has_result_in_runs(product)};
  std::optional<Loads> a = left.loosened(own.a, false), b = right.loosened(own.b, true);
  general = a && b ? Form{*a, *b, true, true, false} : Form::narrow();
}

}  // namespace gemm
}  // namespace ocl
