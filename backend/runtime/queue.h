// In-order command queues, which back PyTorch's streams, and events on them.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <optional>

#include "runtime/faults.h"
#include "runtime/lanes.h"
#include "runtime/memory.h"
#include "runtime/pacer.h"

namespace ocl {

class Queue;
class Recording;

// The work-items of a launch. With a local size of zero, the driver chooses one.
struct Grid {
  cl_uint rank;
  size_t global[3], local[3];
  size_t piece = SIZE_MAX;  // the most that one command may have along the first dimension
  double work = 0;          // about how many operations they all do

  bool is_split() const { return global[0] > piece; }
};

// A point in a queue's work.
class Event {
 public:
  Event(Queue& queue, cl_event event);

  bool done() const;
  bool query() const;  // the same, but once it is done it raises as wait() does
  void wait() const;   // and raises what the queue's kernels reported
  void wait_quietly() const;
  double milliseconds_since(const Event& earlier) const;

 private:
  friend Queue;
  std::shared_ptr<Recording> capture_under_way() const;

  std::optional<std::weak_ptr<Recording>> capture_;  // the one that it was recorded in
  Queue* queue_;
  uint64_t sources_;  // a bit for each queue whose work it follows
  std::shared_ptr<_cl_event> event_;
};

class Queue {
 public:
  // The default stream is 0, and the pool of side streams follows it.
  static constexpr int kPool = 32, kForCollectives = kPool + 1, kForSelfTest = kPool + 2;
  static constexpr int kPerDevice = kPool + 3;

  // Queues are made on first use and last as long as the process.
  static Queue& get(Device& device, int id);
  static std::vector<Queue*> existing(const Device& device);

  // Both return at once; the host memory must stay as it is until the queue gets there. Whatever
  // lets the host see a device's memory first waits for its self-test; see trust.h.
  void write(void* target, const void* host, size_t size);
  void read(void* host, const void* source, size_t size);

  // Lets `use` read the memory through a mapping, once the work so far is done.
  void with_mapping(const void* source, size_t size, const std::function<void(const void*)>& use);

  void launch(cl_kernel kernel, std::string_view label, const Grid& grid);

  // Has the device start on the work so far.
  void start();

  // For other code to queue commands of its own. It has profiling on.
  cl_command_queue share();

  // Whether all the work so far is done. If so, it raises as synchronize() does.
  bool query();

  // As record(), but in the real work even while the queue is being captured.
  Event mark();

  // Only an event that is `timed` has a time.
  Event record(bool timed);
  void wait_for(const Event& event);

  // Waits for all the work so far, then raises what its kernels reported, or those that it
  // has waited for.
  void synchronize();

  // Where kernels report a bad index; see kernels/common/faults.cl.
  cl_mem fault_buffer();
  // Follows the launch of one that might.
  void expect_faults();

  // Waits for all the work so far, and reports nothing.
  void drain() noexcept;

  Device& device;
  const int id;

 private:
  friend Event;
  friend class CommandBuffer;
  struct Fault {
    cl_long raised = 0, index = 0, size = 0;
  };

  Queue(Device& device, int id);
  void write_now(void* target, const void* host, size_t size);  // ahead of the backlog
  void read_untested(void* host, const void* source, size_t size);
  void enqueue(cl_kernel kernel, std::string_view label, const Grid& grid, size_t offset);
  cl_command_queue lane(bool timed);
  void flush();
  void count(uint64_t commands, double work = 0);
  Event marker();
  Event stamp();
  void finish();
  void open_gate() noexcept;
  void fetch_fault();
  bool idle();
  void collect_fault();
  void raise_faults(uint64_t sources);
  void follow_default_stream();

  Lanes lanes_;
  Pacer pacer_;
  const double budget_;
  std::atomic<bool> shared_ = false;  // so there is work that we do not know of
  std::recursive_mutex queuing_;      // guards the lanes and what follows
  Handle<cl_event> gate_;
  double unflushed_work_ = 0;
  std::atomic<uint64_t> launches_ = 0;
  std::atomic<uint64_t> queued_ = 0, finished_ = 0;  // commands; those known to be done
  std::atomic<uint64_t> awaited_ = 0;   // a bit for each queue whose faults concern this one too
  std::atomic<uint64_t> followed_ = 0;  // the default stream's commands that come before ours
  std::mutex mutex_, checkpoint_mutex_;
  std::unique_ptr<Event> checkpoint_, probe_;
  uint64_t probed_ = 0;  // the commands ahead of probe_
  std::unique_ptr<Buffer> fault_buffer_, stamp_buffer_;
  bool fault_unread_ = false;              // this and the next are guarded by queuing_
  std::map<ThreadId, uint64_t> suspects_;  // with the commands up to each one's last such launch
  Fault fault_;
};

// Copies between devices. It follows the work so far on both queues, and returns when it is done.
void send(Queue& sender, const void* source, Queue& receiver, void* target, size_t size);

// What this process has asked of its devices so far.
struct Activity {
  std::atomic<uint64_t> launches, transfers, waits;
  std::atomic<uint64_t> shared;  // products whose own program was not ready
  std::atomic<double> longest;   // of the launches, in budgets; see pacer.h
};
Activity& activity();

// Exiting with work pending crashes some drivers.
void drain_all_queues() noexcept;

// Waits for every queue, and raises what this thread has yet to hear of.
void raise_pending_faults();

}  // namespace ocl
