// How one shape's plans stand. Once the shape has taken enough of the device's time, a heat sets a
// few rivals against the leader. Each is compiled in the background, then run once beside the
// leader and compared with it. Those that agree take turns at the real calls, and are timed.
#pragma once

#include <set>

#include "engines/tuning/comparison.h"
#include "engines/tuning/contest.h"
#include "runtime/trace.h"

namespace ocl {

// What a later process starts from.
struct Standings {
  std::string leader;  // empty for the plan that the engine or a tuning file chose
  int heats = 0;

  bool operator==(const Standings&) const = default;
};

class Race {
 public:
  // One call, with the plan that leads until another wins, and whether rivals may change bits.
  struct Call {
    const Contest& contest;
    size_t first;
    bool is_free;
    Contest::Results results;
    Contest::Compute compute;

    std::optional<size_t> find(const std::string& name) const;
  };

  explicit Race(Standings standings) : standings(std::move(standings)) {}

  size_t leader_of(const Call& call) const;

  // Computes the call's results, and may take the race a step further.
  void run(const Call& call);

  bool is_idle() const { return runners_.empty() && seconds_ == 0; }

  Standings standings;
  std::mutex mutex;

 private:
  struct Runner {
    std::string name;
    enum { untried, compared, trusted, out } state = untried;
    int blanks = 0;
    std::unique_ptr<Comparison> comparison = nullptr;
    std::vector<trace::Stopwatch> laps = {};
  };

  bool is_due() const;
  void line_up(const Call& call);
  bool step(const Call& call);
  bool try_out(const Call& call, Runner& rival, size_t plan);
  void finish(const Call& call);

  uint64_t calls_ = 0;  // since the last heat
  double seconds_ = 0;  // of a call: zero if unknown, and NaN if the driver does not tell
  std::optional<trace::Stopwatch> first_lap_;
  std::vector<Runner> runners_;  // during a heat, with the leader first
  std::set<std::string> barred_;
  std::chrono::steady_clock::time_point next_try_;
};

}  // namespace ocl
