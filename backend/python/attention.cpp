// The attention engine, for the operators that are written in Python.
#include "engines/attention/attention.h"

#include <c10/core/DeviceGuard.h>

#include "python/bindings.h"

void bind_attention(py::module_& module) {
  using ocl::Attention, ocl::BlockLists, ocl::Mods;
  using Optional = std::optional<at::Tensor>;
  py::class_<BlockLists>(module, "BlockLists")
      .def(py::init([](int64_t size, Optional counts, Optional blocks, Optional full_counts,
                       Optional full_blocks) {
        at::Tensor none;
        return BlockLists{counts.value_or(none), blocks.value_or(none), full_counts.value_or(none),
                          full_blocks.value_or(none), size};
      }));
  py::class_<Mods>(module, "Mods")
      .def(
          py::init([](std::string score, std::string derivative, std::string mask, py::list given) {
            Mods mods{score, derivative, mask};
            for (py::handle each : given) {
              if (py::isinstance<py::int_>(each)) {
                mods.captured.emplace_back(each.cast<int64_t>());
              } else if (py::isinstance<py::float_>(each)) {
                mods.captured.emplace_back(each.cast<double>());
              } else {
                mods.captured.emplace_back(each.cast<at::Tensor>());
              }
            }
            return mods;
          }));
  py::class_<Attention> attention(module, "Attention");
  attention.def(py::init());
#define FIELD(name) attention.def_readwrite(#name, &Attention::name)
  FIELD(query), FIELD(key), FIELD(value), FIELD(scale), FIELD(dropout), FIELD(causal), FIELD(out);
  FIELD(logsumexp), FIELD(generator), FIELD(behind), FIELD(ahead), FIELD(from_the_end);
  FIELD(query_offsets), FIELD(key_offsets), FIELD(most_queries), FIELD(most_keys);
  FIELD(key_counts), FIELD(padding), FIELD(pages), FIELD(added_keys), FIELD(by_query);
  FIELD(by_key), FIELD(mods), FIELD(in_base_two), FIELD(logsumexp_grads);
#undef FIELD
  attention.def("forward", ocl::attend, Unlocked());
  attention.def("backward", ocl::attend_backward, Unlocked());
  def_unlocked(module, "attention_fits", [](c10::DeviceIndex index, int64_t width, int64_t other) {
    c10::DeviceGuard guard({ocl::kDeviceType, index});
    return ocl::attention_fits(width, other);
  });
}
