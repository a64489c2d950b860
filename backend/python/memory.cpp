// The allocator's state and history, in the format of PyTorch's memory snapshots.
#include <torch/csrc/profiler/combined_traceback.h>

#include "device/block_pool.h"
#include "python/bindings.h"

using namespace py::literals;

namespace {

// Fills in the frames of many entries at once, as they share most of them.
class Frames {
 public:
  py::dict add(py::dict entry, const ocl::CallStack& stack) {
    auto [place, is_new] = places_.emplace(stack.get(), lists_.size());
    if (stack && is_new) {
      lists_.emplace_back();
      stacks_.push_back(static_cast<torch::CapturedTraceback*>(stack.get()));
    }
    entry["frames"] = stack ? lists_[place->second] : py::list();
    return entry;
  }

  void fill() {
    torch::SymbolizedTracebacks named = torch::symbolize(stacks_);
    std::vector<py::dict> frames;
    for (const auto& frame : named.all_frames) {
      frames.emplace_back("name"_a = frame.funcname, "filename"_a = frame.filename,
                          "line"_a = frame.lineno);
    }
    for (size_t i = 0; i < lists_.size(); ++i) {
      for (uint64_t place : named.tracebacks[i]) lists_[i].append(frames[place]);
    }
  }

 private:
  std::unordered_map<const void*, size_t> places_;  // of each stack in these two
  std::vector<py::list> lists_;
  std::vector<torch::CapturedTraceback*> stacks_;
};

uintptr_t number(const void* address) { return reinterpret_cast<uintptr_t>(address); }

py::dict describe(const std::vector<ocl::BlockPool::Part>& segment, int device, Frames& frames) {
  const ocl::Block& first = segment.front();
  py::list blocks;
  size_t total = 0, allocated = 0, active = 0, requested = 0;
  for (const auto& block : segment) {
    const char* state = block.allocated ? "active_allocated"
                        : block.active  ? "active_pending_free"
                                        : "inactive";
    blocks.append(frames.add(py::dict("address"_a = number(block.address), "size"_a = block.size,
                                      "requested_size"_a = block.requested, "state"_a = state),
                             block.allocated_by));
    total += block.size;
    allocated += block.allocated * block.size;
    active += block.active * block.size;
    requested += block.requested;
  }
  return py::dict("device"_a = device, "address"_a = number(first.address), "total_size"_a = total,
                  "allocated_size"_a = allocated, "active_size"_a = active,
                  "requested_size"_a = requested, "stream"_a = first.queue->id,
                  "segment_type"_a = first.small ? "small" : "large",
                  "segment_pool_id"_a = py::make_tuple(0, first.graph_pool),
                  "is_expandable"_a = false, "frames"_a = py::list(), "blocks"_a = blocks);
}

py::dict describe(const ocl::MemoryEvent& event, Frames& frames) {
  py::dict entry("action"_a = event.action, "size"_a = event.size, "stream"_a = event.stream,
                 "time_us"_a = event.microseconds,
                 "pool_id"_a = py::make_tuple(0, event.graph_pool));
  if (event.action == "oom") {
    entry["device_free"] = event.device_free;
  } else {
    entry["addr"] = number(event.address);
  }
  return frames.add(entry, event.stack);
}

py::tuple snapshot(int device, bool with_history) {
  ocl::BlockPool::Snapshot taken;
  {
    py::gil_scoped_release unlocked;
    taken = ocl::BlockPool::of(ocl::device(device)).snapshot(with_history);
  }
  Frames frames;
  py::list segments, events;
  for (const auto& segment : taken.segments) segments.append(describe(segment, device, frames));
  for (const auto& event : taken.events) events.append(describe(event, frames));
  frames.fill();
  return py::make_tuple(segments, events);
}

}  // namespace

void bind_memory(py::module_& module) {
  module.def("memory_snapshot", snapshot);
  module.def("record_memory_history", [](size_t most_events, int stacks, bool cpp_frames,
                                         std::set<std::string, std::less<>> skipped) {
    ocl::MemoryHistory::configure(
        {most_events, ocl::MemoryHistory::Stacks{stacks}, cpp_frames, std::move(skipped)});
  });
  def_unlocked(module, "clear_memory_history",
               [](int device) { ocl::BlockPool::of(ocl::device(device)).clear_history(); });
}
