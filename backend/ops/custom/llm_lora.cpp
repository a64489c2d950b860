// Products with one of several adapters for each row (bgmv), or for each run of rows (sgmv).
#include <ATen/ops/_assert_async.h>
#include <ATen/ops/repeat_interleave.h>

#include "generated/llm.h"
#include "ops/checks.h"

namespace ocl::ops {
namespace {

struct Adapters {
  const char* op;
  Tensor x, weight, indices;
  at::Tensor lengths = {};

  void check() const {
    check_floating(op, "x", x), check_floating(op, "weight", weight), check_index(op, indices);
    check_rank(op, "weight", weight, 3), check_rank(op, "indices", indices, 1),
        check_rank(op, "x", x, 2);
    check_shape(op, "x", x, {(lengths.defined() ? x : indices).sym_size(0), weight.sym_size(2)});
    if (lengths.defined())
      check_index(op, lengths), check_shape(op, "seq_len", lengths, indices.sym_sizes());
  }

  // Where each run ends, if there are runs.
  at::Tensor ends() const {
    if (!lengths.defined()) return {};
    at::_assert_async(lengths.ge(0).all().logical_and_(lengths.sum().eq(x.size(0))),
                      "seq_len must add up to the rows of x, with none negative");
    return lengths.cumsum(0);
  }

  // out = scale * product, or with `adds` out += that.
  void multiply(Tensor out, double scale, bool adds) const {
    if (x.is_cpu()) {
      at::Tensor chosen = ends().defined() ? indices.repeat_interleave(lengths) : indices;
      check_range(chosen, -1, weight.size(0));
      at::Tensor rows = chosen.ge(0).nonzero().squeeze(1);
      at::Tensor product = weight.index_select(0, chosen.index_select(0, rows))
                               .to(at::kFloat)
                               .bmm(x.index_select(0, rows).to(at::kFloat).unsqueeze(2))
                               .squeeze(2)
                               .mul_(scale);
      if (!adds) out.zero_();
      out.index_copy_(0, rows, product.add_(out.index_select(0, rows)).to(out.scalar_type()));
    } else if (!x.is_meta()) {
      at::Tensor rows = with_dense_rows(x);
      Variant variant(out.scalar_type());
      variant.fit([&] {
        int32_t team = variant.team_for(x.size(1), out.numel());
        int64_t part = variant.cpu_schedule ? 256 : 1;
        Extent parts = ceil_div(out.size(1), part);
        int32_t teams = out.numel() ? to_int32(out.size(0) * parts.size) : 0;
        variant.set("PART", part)
            .type("X", x.scalar_type())
            .type("WEIGHT", weight.scalar_type())
            .type("INDEX", indices.scalar_type())
            .launch("llm/lora.cl", "lora", int64_t{teams} * team, out, rows, weight.contiguous(),
                    indices.contiguous(), ends(), out.stride(0), out.stride(1), rows.stride(0),
                    indices.numel(), weight.size(0), weight.size(1), weight.size(2), parts, teams,
                    team, scale, adds, Faults{});
      });
    }
  }

  at::Tensor shrink(double scale) const {
    check();
    at::Tensor out = x.new_empty_symint({x.sym_size(0), weight.sym_size(1)});
    multiply(out, scale, /*adds=*/false);
    return out;
  }

  Tensor expand_into(Tensor y, int64_t offset, int64_t size) const {
    check();
    check_floating(op, "y", y), check_rank(op, "y", y, 2);
    check_shape(op, "y", y, {x.sym_size(0), y.sym_size(1)});
    check_shape(op, "weight", weight, {weight.sym_size(0), size, weight.sym_size(2)});
    TORCH_CHECK(offset >= 0 && y.sym_size(1) >= offset + size, op, ": the columns from ", offset,
                " to ", offset + size, " are not within the ", y.sym_size(1), " of y");
    if (!x.is_meta()) {
      at::assert_no_internal_overlap(y), at::assert_no_overlap(y, x);
      multiply(y.narrow(1, offset, size), 1, /*adds=*/true);
    }
    return y;
  }
};

at::Tensor dense_copy(Tensor y) { return y.clone(at::MemoryFormat::Contiguous); }

}  // namespace

at::Tensor bgmv_shrink(Tensor x, Tensor weight, Tensor indices, double scale) {
  return Adapters{"bgmv_shrink", x, weight, indices}.shrink(scale);
}

at::Tensor sgmv_shrink(Tensor x, Tensor weight, Tensor indices, Tensor lengths, double scale) {
  return Adapters{"sgmv_shrink", x, weight, indices, lengths}.shrink(scale);
}

void bgmv_expand_(Tensor x, Tensor weight, Tensor indices, Tensor y, int64_t offset, int64_t size) {
  Adapters{"bgmv_expand_", x, weight, indices}.expand_into(y, offset, size);
}

at::Tensor bgmv_expand(Tensor x, Tensor weight, Tensor indices, Tensor y, int64_t offset,
                       int64_t size) {
  return Adapters{"bgmv_expand", x, weight, indices}.expand_into(dense_copy(y), offset, size);
}

at::Tensor sgmv_expand(Tensor x, Tensor weight, Tensor indices, Tensor lengths, Tensor y,
                       int64_t offset, int64_t size) {
  return Adapters{"sgmv_expand", x, weight, indices, lengths}.expand_into(dense_copy(y), offset,
                                                                          size);
}

}  // namespace ocl::ops
