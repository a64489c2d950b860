// The module, with its devices, graphs, generators and tuning.
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/Generator.h>

#include "device/block_pool.h"
#include "device/fallback.h"
#include "device/generator.h"
#include "device/graph.h"
#include "device/streams.h"
#include "python/bindings.h"
#include "runtime/advice.h"
#include "runtime/backlog.h"
#include "runtime/disk_cache.h"
#include "runtime/program.h"
#include "runtime/trust.h"
#include "runtime/tuning.h"

namespace {

py::dict properties_of(int index) {
  const ocl::Properties& p = ocl::device(index).properties;
  auto has = [&](ocl::Feature feature) { return is_expected_to_pass(ocl::device(index), feature); };
  using namespace py::literals;
  return py::dict(
      "name"_a = p.name, "vendor"_a = p.vendor, "type"_a = p.type, "platform"_a = p.platform,
      "version"_a = p.version, "driver_version"_a = p.driver_version,
      "total_memory"_a = p.total_memory, "max_buffer_size"_a = p.max_buffer_size,
      "local_memory_size"_a = p.local_memory_size, "multi_processor_count"_a = p.compute_units,
      "max_work_group_size"_a = p.max_work_group_size, "has_fp16"_a = p.has_fp16,
      "has_fp64"_a = has(ocl::Feature::fp64), "has_subgroups"_a = has(ocl::Feature::subgroups),
      "schedule"_a = p.schedule == ocl::Schedule::cpu ? "cpu" : "gpu", "warp_size"_a = p.warp_size,
      "cache_size"_a = p.cache_size, "megahertz"_a = p.megahertz,
      "is_integrated"_a = p.shares_host_memory,
      "pci_address"_a = p.address ? p.address->text() : "");
}

// So that the counts include every launch so far.
void settle_all() {
  for (int i = 0; ocl::started() && i < ocl::count_devices_here().listed; ++i)
    ocl::backlog::settle_quietly(ocl::device(i));
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  py::register_local_exception_translator([](std::exception_ptr raised) {
    try {
      std::rethrow_exception(raised);
    } catch (const c10::Error&) {
      torch::translate_exception_to_python(raised);
    }
  });

  def_unlocked(module, "device_count", [] { return ocl::device_counts().counted; });
  def_unlocked(module, "listed_device_count", [] { return ocl::device_counts().listed; });
  module.def("devices_passed_over", ocl::devices_passed_over);
  module.def("gpus_not_listed", ocl::gpus_not_listed);
  module.def("advice_for", [](int index) { return advice_for(ocl::device(index).properties); });
  module.def("check_device", [](int index) { ocl::device(index); });
  module.def("why_no_device", ocl::why_no_device);
  module.def("started", ocl::started);
  module.def("in_bad_fork", ocl::in_bad_fork);
  module.def("properties", properties_of);
  def_unlocked(module, "wait_for_autograd", ocl::wait_for_autograd);
  def_unlocked(module, "drain", ocl::drain_all_queues);
  def_unlocked(module, "raise_pending_faults", ocl::raise_pending_faults);
  // No handler of Python's can change the status. This one runs once Python has closed its files.
  module.def("exit_with_failure", [] { Py_AtExit([] { std::fflush(nullptr), std::_Exit(1); }); });

  module.def("memory_fraction",
             [](int index) { return ocl::BlockPool::of(ocl::device(index)).fraction(); });
  def_unlocked(module, "set_memory_fraction", [](int index, double fraction) {
    ocl::BlockPool::of(ocl::device(index)).set_fraction(fraction);
  });

  py::class_<ocl::Graph>(module, "Graph")
      .def(py::init())
      .def("capture_begin", &ocl::Graph::capture_begin)
      .def("capture_end", &ocl::Graph::capture_end)
      .def("replay", &ocl::Graph::replay, Unlocked())
      .def("reset", &ocl::Graph::reset, Unlocked())
      .def("pool", &ocl::Graph::pool)
      .def("was_refused", &ocl::Graph::was_refused)
      .def("debug_dump", &ocl::Graph::debug_dump);
  module.def("new_graph_pool", ocl::new_graph_pool);
  module.def("is_capturing", [] {
    return ocl::started() && !ocl::in_bad_fork() && ocl::device_counts().listed &&
           ocl::Recording::of(ocl::current_queue(ocl::current_device()));
  });

  module.def("is_any_capturing", [] { return bool(ocl::Recording::of(ocl::current_device())); });

  module.def("default_generator", [](int index) {
    if (index < 0 || index >= ocl::device_counts().listed) ocl::device(index);  // raises
    return py::reinterpret_steal<py::object>(THPGenerator_Wrap(ocl::default_generator(index)));
  });
  module.def("seed_all", ocl::seed_default_generators);

  module.def("cache_directory", [] { return ocl::os::text_of(ocl::cache_directory()); });
  def_unlocked(module, "kernel_cache_stats", [] {
    settle_all();
    ocl::CacheStats stats = ocl::kernel_cache_stats();
    return std::tuple(stats.builds, stats.hits, stats.build_seconds);
  });
  def_unlocked(module, "used_sources", ocl::used_sources);
  def_unlocked(module, "activity", [] {
    settle_all();
    return std::map<std::string, uint64_t>{{"launches", ocl::activity().launches},

                                           {"transfers", ocl::activity().transfers},
                                           {"waits", ocl::activity().waits}};
  });

  module.def("shared_products", [] { return ocl::activity().shared.load(); });
  module.def("take_longest_launch", [] {
    settle_all();
    return ocl::activity().longest.exchange(0);
  });

  module.def("tuning_path",
             [] { return ocl::os::text_of(ocl::tuning_path(ocl::current_device())); });
  module.def("tuning", [] { return ocl::current_tuning(ocl::current_device()); });
  module.def("set_tuning",
             [](ocl::Tuning tuning) { ocl::set_tuning(ocl::current_device(), tuning); });
  module.def("save_tuning", [] { ocl::save_tuning(ocl::current_device()); });
  module.def("take_choices", ocl::take_choices);
  module.def("stop_taking_choices", ocl::stop_taking_choices);
  module.def("tune_freely", [](bool wanted) { return ocl::free_tuning().exchange(wanted); });

  bind_device_names(module);
  bind_engines(module);
  bind_launch(module);
  bind_memory(module);
  bind_operators(module);
  bind_trust(module);
  bind_attention(module);
  bind_custom(module);
  bind_distributed(module);

  module.def("fallback_records", [] {
    std::map<std::string, std::pair<int64_t, double>> records;
    for (auto& [name, record] : ocl::fallback_records())
      records[name] = {record.calls, record.seconds};
    return records;
  });
  module.def("reset_fallback_records", ocl::reset_fallback_records);
}
