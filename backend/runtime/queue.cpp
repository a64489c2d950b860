#include "runtime/queue.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <thread>
#include <utility>

#include "runtime/backlog.h"
#include "runtime/recording.h"
#include "runtime/settings.h"
#include "runtime/trace.h"
#include "runtime/trust.h"

namespace ocl {
namespace {

constexpr std::chrono::microseconds kMarkerGrace{200};
constexpr int kMostDevices = 128;

std::array<std::array<std::atomic<Queue*>, Queue::kPerDevice>, kMostDevices> queues{};

}  // namespace

Activity& activity() {
  static Activity counts;
  return counts;
}

Event::Event(Queue& queue, cl_event event)
    : queue_(&queue),
      sources_(queue.awaited_ | uint64_t{1} << queue.id),
      event_(event, Release{}) {}

std::shared_ptr<Recording> Event::capture_under_way() const {
  std::shared_ptr<Recording> capture = capture_ ? capture_->lock() : nullptr;
  return capture && capture == Recording::of(queue_->device) ? capture : nullptr;
}

bool Event::done() const {
  if (auto capture = capture_under_way()) capture->refuse("asks whether an event is done");
  cl_int status = CL_COMPLETE;
  OCL_CALL(queue_->device.label, clGetEventInfo, event_.get(), CL_EVENT_COMMAND_EXECUTION_STATUS,
           sizeof status, &status, nullptr);
  if (status < 0) check(status, "A queued command", queue_->device.label);
  return status == CL_COMPLETE;
}

bool Event::query() const {
  if (!done()) return false;
  queue_->raise_faults(sources_);
  return true;
}

void Event::wait() const {
  if (auto capture = capture_under_way()) capture->refuse("waits for an event");
  ++activity().waits;
  wait_quietly();
  queue_->raise_faults(sources_);
}

void Event::wait_quietly() const {
  cl_event event = event_.get();
  OCL_CALL(queue_->device.label, clWaitForEvents, 1, &event);
}

double Event::milliseconds_since(const Event& earlier) const {
  TORCH_CHECK(!capture_ && !earlier.capture_, "An event recorded during a capture has no time");
  TORCH_CHECK(done() && earlier.done(),
              "Both events must have completed before the time between them is known");
  auto nanoseconds = [](const Event& point) {
    cl_ulong time = 0;
    OCL_CALL(point.queue_->device.label, clGetEventProfilingInfo, point.event_.get(),
             CL_PROFILING_COMMAND_END, sizeof time, &time, nullptr);
    return static_cast<int64_t>(time);
  };
  return (nanoseconds(*this) - nanoseconds(earlier)) * 1e-6;
}

Queue::Queue(Device& device, int id)
    : device(device),
      id(id),
      lanes_(device),
      pacer_(device.properties),
      budget_(budget_of(device.properties)) {}

Queue& Queue::get(Device& device, int id) {
  TORCH_CHECK(id >= 0 && id < kPerDevice, device.label, " has no stream ", id);
  std::atomic<Queue*>& slot = queues.at(device.index)[id];
  if (Queue* queue = slot.load()) return *queue;
  start_testing(device);
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  if (!slot.load()) {
    slot = new Queue(device, id);
    // Registered after the driver's own exit handlers, so that it runs before them. By then the
    // driver's thread-local state is gone from the thread that exits.
    os::call_at_exit([] {
      if (!in_bad_fork()) std::thread(drain_all_queues).join();
    });
  }
  return *slot.load();
}

std::vector<Queue*> Queue::existing(const Device& device) {
  std::vector<Queue*> found;
  for (Queue* queue : queues.at(device.index)) {
    if (queue) found.push_back(queue);
  }
  return found;
}

// Once it is shared, the stream stays in one lane, since others know of no second.
cl_command_queue Queue::lane(bool timed) { return lanes_.change_to(timed || shared_); }

void Queue::write(void* target, const void* host, size_t size) {
  backlog::settle(device);
  write_now(target, host, size);
}

void Queue::write_now(void* target, const void* host, size_t size) {
  ++activity().transfers;
  auto [buffer, offset] = locate(target, device);
  {
    std::lock_guard lock(queuing_);
    trace::Command traced("Memcpy HtoD", /*is_copy=*/true, device, id);
    OCL_CALL(device.label, clEnqueueWriteBuffer, lane(traced.event()), buffer->memory.get(),
             CL_FALSE, offset, size, host, 0, nullptr, traced.event());
  }
  count(1, size);
}

void Queue::read(void* host, const void* source, size_t size) {
  backlog::settle(device);
  require_trust(device);
  read_untested(host, source, size);
}

void Queue::read_untested(void* host, const void* source, size_t size) {
  ++activity().transfers;
  auto [buffer, offset] = locate(source, device);
  {
    std::lock_guard lock(queuing_);
    trace::Command traced("Memcpy DtoH", /*is_copy=*/true, device, id);
    OCL_CALL(device.label, clEnqueueReadBuffer, lane(traced.event()), buffer->memory.get(),
             CL_FALSE, offset, size, host, 0, nullptr, traced.event());
  }
  count(1, size);
}

void Queue::with_mapping(const void* source, size_t size,
                         const std::function<void(const void*)>& use) {
  backlog::settle(device);
  require_trust(device);
  auto [buffer, offset] = locate(source, device);
  std::lock_guard lock(queuing_);  // no kernel may write a buffer while it is mapped
  open_gate();
  cl_mem memory = buffer->memory.get();
  auto unmap = [&](void* mapped) {
    api().clEnqueueUnmapMemObject(lanes_.current(), memory, mapped, 0, nullptr, nullptr);
  };
  std::unique_ptr<void, decltype(unmap)> mapped(
      OCL_CREATE(device.label, clEnqueueMapBuffer, lanes_.current(), memory, CL_TRUE, CL_MAP_READ,
                 offset, size, 0, nullptr, nullptr),
      unmap);
  use(mapped.get());
}

void Queue::launch(cl_kernel kernel, std::string_view label, const Grid& grid) {
  backlog::settle(device);
  follow_default_stream();
  if (!grid.is_split()) return enqueue(kernel, label, grid, 0);
  for (size_t done = 0; done < grid.global[0]; done += grid.piece) {
    Grid part = grid;
    part.global[0] = std::min(grid.piece, grid.global[0] - done);
    part.work = grid.work * part.global[0] / grid.global[0];
    enqueue(kernel, label, part, done);
  }
}

// Libraries fill a tensor on the default stream and read it on another without waiting, which
// CUDA's timing forgives and ours would not. Copies do not wait here, so that they still overlap.
void Queue::follow_default_stream() {
  Queue* first = id == 0 || id == kForCollectives ? nullptr : queues[device.index][0].load();
  uint64_t queued = first ? first->queued_.load() : 0;
  if (!first || queued == followed_ || queued == first->finished_) return;
  Event point = first->mark();
  if (id <= kPool) awaited_ |= point.sources_;
  cl_event raw = point.event_.get();
  std::lock_guard lock(queuing_);
  OCL_CALL(device.label, clEnqueueBarrierWithWaitList, lanes_.current(), 1, &raw, nullptr);
  followed_ = queued;
}

void Queue::enqueue(cl_kernel kernel, std::string_view label, const Grid& grid, size_t offset) {
  const Properties& p = device.properties;
  bool is_tiny =
      grid.rank == 1 && grid.global[0] == grid.local[0] && p.batches_tiny_launches && !shared_;
  bool starts = launches_++ % p.launches_in_batch == 0;
  {
    std::lock_guard lock(queuing_);
    // A watchdog may time all that one flush submits.
    if (unflushed_work_ && unflushed_work_ + grid.work > budget_) start();
    unflushed_work_ += grid.work;
    starts |= unflushed_work_ > budget_ / 2;
    Handle<cl_event> closed;
    if (is_tiny && !starts && !gate_) {
      closed.reset(OCL_CREATE(device.label, clCreateUserEvent, device.context()));
    }
    cl_event gate = closed.get();
    trace::Command traced(label, /*is_copy=*/false, device, id);
    OCL_CALL(device.label, clEnqueueNDRangeKernel, lane(traced.event()), kernel, grid.rank,
             offset ? &offset : nullptr, grid.global, grid.local[0] ? grid.local : nullptr,
             gate != nullptr, gate ? &gate : nullptr, traced.event());
    if (closed) gate_ = std::move(closed);
  }
  ++activity().launches;
  if (double share = grid.work / budget_; share > activity().longest) activity().longest = share;
  if (starts) {
    start();
  } else if (!is_tiny) {
    open_gate();
  }
  count(1, grid.work);
}

// Most drivers hold work back until it is flushed.
void Queue::start() {
  if (!device.properties.submits_at_once) flush();
}

void Queue::flush() {
  std::lock_guard lock(queuing_);
  open_gate();
  unflushed_work_ = 0;
  OCL_CALL(device.label, clFlush, lanes_.current());
}

void Queue::count(uint64_t commands, double work) {
  queued_ += commands;
  if (!pacer_.add(commands, work)) return;
  auto point = std::make_unique<Event>(marker());
  {
    std::lock_guard lock(checkpoint_mutex_);
    checkpoint_.swap(point);
  }
  auto begin = Pacer::Clock::now();
  if (point) point->wait_quietly();
  pacer_.waited(Pacer::Clock::now() - begin);
}

cl_command_queue Queue::share() {
  refuse_if_capturing(*this, "hands the stream to another library");
  backlog::close(), backlog::settle(device);
  require_trust(device);
  std::lock_guard lock(queuing_);
  shared_ = true;
  open_gate();  // nobody else would, before waiting
  return lane(true);
}

void Queue::open_gate() noexcept {
  std::lock_guard lock(queuing_);
  if (auto gate = std::move(gate_)) api().clSetUserEventStatus(gate.get(), CL_COMPLETE);
}

// Not clFinish, which would also wait for whatever another thread puts behind a new gate.
void Queue::finish() { marker().wait_quietly(); }

Event Queue::marker() {
  std::lock_guard lock(queuing_);
  cl_event event = nullptr;
  OCL_CALL(device.label, clEnqueueMarkerWithWaitList, lanes_.current(), 0, nullptr, &event);
  Event point(*this, event);
  flush();
  return point;
}

// A marker would not do: rusticl gives times only to commands that have work for the device.
Event Queue::stamp() {
  constexpr cl_int kZero = 0;
  backlog::settle(device);
  fetch_fault();
  std::lock_guard lock(queuing_);
  if (!stamp_buffer_) stamp_buffer_ = Buffer::create(device, sizeof kZero);
  TORCH_CHECK_WITH(OutOfMemoryError, stamp_buffer_, out_of_memory(), device.label, " is full.");
  cl_event event = nullptr;
  OCL_CALL(device.label, clEnqueueFillBuffer, lane(true), stamp_buffer_->memory.get(), &kZero,
           sizeof kZero, 0, sizeof kZero, 0, nullptr, &event);
  Event point(*this, event);
  flush();
  return point;
}

// OpenCL cannot ask a queue, and even an idle one takes a moment to pass a new marker.
bool Queue::idle() {
  refuse_if_capturing(*this, "asks whether the stream is done");
  backlog::settle(device);
  uint64_t queued = queued_;
  if (finished_ == queued && !shared_) return true;
  std::lock_guard lock(mutex_);
  if (std::exchange(probed_, queued) != queued || !probe_ || (shared_ && probe_->done())) {
    fetch_fault();
    probe_ = std::make_unique<Event>(marker());
    auto deadline = std::chrono::steady_clock::now() + kMarkerGrace;
    while (!probe_->done() && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }
  }
  return probe_->done();
}

bool Queue::query() {
  if (!idle()) return false;
  raise_faults(awaited_ | uint64_t{1} << id);
  return true;
}

Event Queue::mark() {
  backlog::settle(device);
  fetch_fault();
  return marker();
}

Event Queue::record(bool timed) {
  std::shared_ptr<Recording> capture = Recording::of(*this);
  Event point = timed && !capture ? stamp() : mark();
  if (capture) point.capture_ = capture;
  return point;
}

void Queue::wait_for(const Event& event) {
  if (auto capture = event.capture_under_way()) return capture->join(*this);
  // An event means nothing outside its context, and each device has its own. Nor can a replay,
  // which may run on any stream, wait for it.
  if (&event.queue_->device != &device || Recording::of(*this)) return event.wait();
  backlog::settle(device);
  cl_event raw = event.event_.get();
  awaited_ |= event.sources_;
  {
    std::lock_guard lock(queuing_);
    OCL_CALL(device.label, clEnqueueBarrierWithWaitList, lanes_.current(), 1, &raw, nullptr);
  }
  count(1);
}

void Queue::synchronize() {
  refuse_if_capturing(*this, "waits for the device");
  backlog::settle(device);
  ++activity().waits;
  uint64_t checked = queued_;
  fetch_fault();
  uint64_t queued = queued_, awaited = awaited_;
  finish();
  finished_ = queued;
  pacer_.restart();
  launches_ = 0;  // so that an idle device gets the next launch at once
  raise_faults(awaited | uint64_t{1} << id);
  awaited_ &= ~awaited;
  std::lock_guard lock(queuing_);
  if (!fault_unread_) std::erase_if(suspects_, [&](auto& each) { return each.second <= checked; });
}

void Queue::drain() noexcept {
  backlog::settle_quietly(device);
  try {
    finish();
  } catch (const c10::Error&) {
    // A forked child has nothing to wait for, and the queue's next use reports any other failure.
  }
}

cl_mem Queue::fault_buffer() {
  static constexpr Fault kClear;
  std::lock_guard lock(mutex_);
  if (!fault_buffer_) {
    std::unique_ptr<Buffer> made = Buffer::create(device, sizeof kClear);
    TORCH_CHECK_WITH(OutOfMemoryError, made, out_of_memory(), device.label, " is full.");
    write_now(made->address, &kClear, sizeof kClear);
    fault_buffer_ = std::move(made);
  }
  return fault_buffer_->memory.get();
}

void Queue::expect_faults() {
  ThreadId thread = acting_thread();
  std::lock_guard lock(queuing_);
  fault_unread_ = true;
  suspects_[thread] = queued_;
}

// Under the lock, so that no other thread's wait gets ahead of the read.
void Queue::fetch_fault() {
  std::lock_guard lock(queuing_);
  if (std::exchange(fault_unread_, false))
    read_untested(&fault_, fault_buffer_->address, sizeof fault_);
}

// Collectives and the self-test go on whatever the program's own kernels have met.
void Queue::raise_faults(uint64_t sources) {
  for (; sources; sources &= sources - 1) get(device, std::countr_zero(sources)).collect_fault();
  if (id <= kPool) raise_announced_fault(device);
}

void Queue::collect_fault() {
  static constexpr Fault kClear;
  std::unique_lock lock(mutex_);
  if (!fault_.raised) return;
  lock.unlock();
  require_trust(device);  // or a broken driver's fault would be blamed on the program
  lock.lock();
  if (!fault_.raised) return;
  std::set<ThreadId> threads;
  {
    std::lock_guard queuing(queuing_);
    write_now(fault_buffer_->address, &kClear, sizeof kClear);
    for (auto [thread, commands] : std::exchange(suspects_, {})) threads.insert(thread);
  }
  finish();  // reads that are still queued would bring the same fault back
  Fault fault = std::exchange(fault_, kClear);
  std::string text = describe_fault(device, fault.index, fault.size);
  TORCH_CHECK(id <= kPool, text);
  announce_fault(device, std::move(text), std::move(threads));
}

void raise_pending_faults() {
  for (auto& of_device : queues) {
    for (Queue* queue : of_device) {
      if (queue && queue->id <= Queue::kPool && !is_hung(queue->device)) queue->mark().wait();
    }
  }
}

void drain_all_queues() noexcept {
  for (auto& of_device : queues) {
    for (Queue* queue : of_device) {
      if (queue && !is_hung(queue->device)) queue->drain();
    }
  }
}

}  // namespace ocl
