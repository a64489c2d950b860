#include "runtime/compilers.h"

#include <condition_variable>
#include <deque>
#include <thread>

#include "runtime/settings.h"

namespace ocl {
namespace {

constexpr size_t kMostCompilers = 8;
constexpr std::chrono::seconds kLongestIdle{10}, kLongestBuild{180};

struct Job {
  Source source;
  std::promise<Built> result;
};

// Only the threads that submit start children, as only they may read the environment.
class Pool {
 public:
  static Pool& of(const Device& device) {
    static auto* all = new Pool[count_devices_here().listed];
    return all[device.index];
  }

  void submit(const Device& device, Job job, bool is_urgent) {
    std::vector<std::string> environment = os::environment();
    size_t most = std::max(1, compiler_count(device));
    std::lock_guard lock(mutex_);
    // A driver's compiler reads variables too, so children with the old ones retire.
    if (std::exchange(environment_, environment) != environment) ++era_, children_ = 0;
    most_patient_ = device.properties.runs_on_cpu ? 1 : (most + 1) / 2;
    (is_urgent ? urgent_ : patient_).push_back(std::move(job));
    size_t wanted = busy_ + urgent_.size() + std::min(patient_.size(), most_patient_);
    if (children_ < std::min(most, wanted)) {
      os::Server child = os::start_server("compile_programs",
                                          {std::to_string(device.index), Source().key(device)});
      std::thread(&Pool::serve, this, std::move(child), era_).detach();
      ++children_;
    }
    changed_.notify_all();
  }

 private:
  bool has_job() const {
    return !urgent_.empty() || (!patient_.empty() && busy_patient_ < most_patient_);
  }

  void serve(os::Server child, uint64_t era) {
    bool is_alive = child("", kLongestBuild).is_whole;
    std::unique_lock lock(mutex_);
    while (is_alive && changed_.wait_for(lock, kLongestIdle, [&] {
      return era != era_ || has_job();
    }) && era == era_) {
      bool is_patient = urgent_.empty();
      std::deque<Job>& jobs = is_patient ? patient_ : urgent_;
      Job job = std::move(jobs.front());
      jobs.pop_front();
      ++busy_, busy_patient_ += is_patient;
      lock.unlock();
      const Source& source = job.source;
      os::ChildResult result =
          child(source.name + "\n" + source.options + "\n" + source.text, kLongestBuild);
      lock.lock();
      --busy_, busy_patient_ -= is_patient;
      is_alive = result.is_whole;
      job.result.set_value(built_from(result, "the kernel " + source.name));
    }
    if (era != era_) return changed_.notify_all();
    if (--children_) return changed_.notify_all();
    for (std::deque<Job>* jobs : {&urgent_, &patient_}) {
      for (Job& job : std::exchange(*jobs, {})) job.result.set_value({{Verdict::undecided}});
    }
  }

  static Built built_from(const os::ChildResult& child, const std::string& what) {
    if (child.timed_out)
      return {{Verdict::hung, c10::str(what, " took more than ", kLongestBuild.count(), " s")}};
    // LLVM ends on an error by abort() or by exit().
    if (!child.is_whole && child.ended_itself)
      return {{Verdict::unbuilt, "the driver crashed on " + what}};
    if (!child.is_whole) return {{Verdict::undecided}};
    auto [kind, rest] = Verdict::parse(child.answer);
    return kind == Verdict::unbuilt ? Built{{kind, why_not_built(rest)}} : Built{{kind}, rest};
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> urgent_, patient_;
  std::vector<std::string> environment_;
  uint64_t era_ = 0;
  size_t children_ = 0, busy_ = 0, busy_patient_ = 0, most_patient_ = 1;
};

}  // namespace

int compiler_count(const Device& device) {
  const Properties& p = device.properties;
  // Together, their contexts take at most an eighth of the device's memory.
  size_t usual = std::min<size_t>(
      {std::thread::hardware_concurrency(), kMostCompilers, p.total_memory / (8 * p.context_size)});
  return setting_number("TORCH_OCL_COMPILERS", usual, "whole numbers of processes, such as 4");
}

std::shared_future<Built> compile_elsewhere(const Device& device, const Source& source,
                                            bool is_urgent) {
  Job job{source};
  std::shared_future<Built> result = job.result.get_future();
  Pool::of(device).submit(device, std::move(job), is_urgent);
  return result;
}

}  // namespace ocl
