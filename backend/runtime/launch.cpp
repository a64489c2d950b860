#include "runtime/launch.h"

#include <numeric>

#include "runtime/backlog.h"
#include "runtime/recording.h"

namespace ocl {
namespace {

constexpr double kUsualWorkPerItem = 256, kUsualWorkPerCpuItem = 1 << 16;

}  // namespace

void Call::bind(Queue& queue) const {
  if (faults_at) {
    cl_mem memory = queue.fault_buffer();
    OCL_CALL(queue.device.label, clSetKernelArg, kernel, *faults_at, sizeof memory, &memory);
  }
  if (draw) {
    auto state = draw();
    OCL_CALL(queue.device.label, clSetKernelArg, kernel, draw_at, sizeof state, &state);
  }
}

void Call::issue(Queue& queue) const {
  bind(queue);
  queue.launch(kernel, label, grid);
  if (faults_at) queue.expect_faults();
}

Launch::Launch(Kernel& kernel)
    : kernel_(kernel.current()),
      is_late_((!kernel_.is_ready_ || !backlog::is_empty(kernel.device)) &&
               kernel_.may_come_late()),
      call_{nullptr, kernel.label} {
  if (is_late_) return;
  kernel_.finish();
  lock_ = std::unique_lock(kernel_.mutex_);
  call_.kernel = kernel_.kernel_.get();
  if (!Recording::of(kernel.device)) return;
  own_ = kernel_of(kernel.device, kernel_.program_.get(), kernel.name_);
  call_.kernel = own_.get();
}

std::string& Launch::take_argument() {
  if (uint64_t made = Buffer::ever_made; std::exchange(kernel_.buffers_made_, made) != made)
    kernel_.held_.clear();
  if (kernel_.held_.size() <= next_) kernel_.held_.resize(next_ + 1);
  return kernel_.held_[next_++];
}

void Launch::bytes(const void* data, size_t size) {
  if (!data) local_arguments_ += size;
  if (is_late_) return late_.push_back({size, {static_cast<const char*>(data), data ? size : 0}});
  std::string& held = take_argument();
  std::string_view value(static_cast<const char*>(data), data && !own_ ? size : 0);
  if (!value.empty() && value == held) return;
  held.clear();
  OCL_CALL(kernel_.device.label, clSetKernelArg, call_.kernel, next_ - 1, size, data);
  held = value;
}

void Launch::pointer(const void* address, size_t element_size) {
  auto [buffer, offset] = address ? locate(address, kernel_.device) : Location{};
  TORCH_CHECK(offset % element_size == 0, "A tensor's data is not aligned to its element size");
  cl_mem memory = buffer ? buffer->memory.get() : nullptr;
  cl_long elements = offset / element_size;
  bytes(&memory, sizeof memory);
  bytes(&elements, sizeof elements);
}

void Launch::faults() {
  call_.faults_at = is_late_ ? late_.size() : next_;
  is_late_ ? late_.push_back({}) : take_argument().clear();
  cl_long offset = 0;
  bytes(&offset, sizeof offset);
}

void Launch::random(NextState draw) {
  if (is_late_) return bytes(draw().data(), sizeof(draw()));
  call_.draw = std::move(draw);
  call_.draw_at = next_;
  take_argument().clear();
}

void Launch::submit(Queue& queue, size_t groups, size_t group_size, double work) {
  kernel_.check_fits(group_size);
  Grid grid{1, {groups * group_size}, {group_size}};
  const Properties& p = kernel_.device.properties;
  bool long_items = p.schedule == Schedule::cpu && group_size == 1;
  grid.work =
      std::max(work, (long_items ? kUsualWorkPerCpuItem : kUsualWorkPerItem) * grid.global[0]);
  if (p.schedule == Schedule::gpu) grid.piece = group_size * groups_in_piece(p, groups, grid.work);
  submit(queue, grid);
}

void Launch::submit(Queue& queue, Grid grid) {
  if (!grid.global[0]) return;
  kernel_.check_fits(1, local_arguments_);
  if (!grid.work) {
    grid.work = std::accumulate(grid.global, grid.global + grid.rank, kUsualWorkPerItem,
                                std::multiplies<double>());
  }
  call_.grid = grid;
  if (is_late_) return postpone(queue);
  auto capture = own_ ? Recording::of(queue) : nullptr;
  capture ? capture->add(std::move(call_), std::move(own_)) : call_.issue(queue);
}

// It gets a kernel object of its own, as another thread may be preparing a launch of the usual one.
void Launch::postpone(Queue& queue) {
  Device& device = kernel_.device;
  if (call_.faults_at) {
    cl_mem memory = queue.fault_buffer();
    late_[*call_.faults_at] = {sizeof memory, {reinterpret_cast<char*>(&memory), sizeof memory}};
  }
  auto chosen = std::make_shared<Kernel*>(&kernel_);
  auto issue = [&queue, chosen, arguments = std::move(late_), call = call_] {
    const Kernel& kernel = **chosen;
    const std::string& label = kernel.device.label;
    Handle<cl_kernel> own = kernel_of(kernel.device, kernel.program_.get(), kernel.name_);
    for (cl_uint index = 0; const auto& [size, value] : arguments) {
      const void* data = value.empty() ? nullptr : value.data();
      OCL_CALL(label, clSetKernelArg, own.get(), index++, size, data);
    }
    queue.launch(own.get(), call.label, call.grid);
  };
  auto prepare = [chosen, group = call_.grid.local[0]] {
    *chosen = &(*chosen)->finished_or_substitute(group);
  };
  backlog::add(device, {[chosen] { return (*chosen)->is_compiled(); }, prepare, std::move(issue)});
  if (call_.faults_at) queue.expect_faults();
  backlog::advance(device);
}

}  // namespace ocl
