#include "runtime/pacer.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ocl {
namespace {

using namespace std::chrono_literals;

constexpr double kWorkPerUnit = 1 << 28;
constexpr size_t kLargeCard = 32;            // cores
constexpr size_t kWantedGroupsPerCore = 16;  // fewer leave the device idle at each piece's end
constexpr double kMostCommands = 4096, kFirstCommands = 256;  // in a stretch
constexpr std::chrono::duration<double> kShortest = 125ms, kLongest = 500ms;

}  // namespace

double budget_of(const Properties& p) {
  // A compute unit may be as little as one of Intel's execution units. A large card's core is at
  // least eight of those.
  bool is_large = p.type == "gpu" && !p.shares_host_memory && p.cores >= kLargeCard;
  return kWorkPerUnit * (is_large ? 8 * p.cores : p.compute_units);
}

size_t groups_in_piece(const Properties& p, size_t groups, double work) {
  double budget = budget_of(p);
  if (work <= budget) return groups;
  // Half as much again is allowed, where that keeps the cores busier.
  double fitting = groups * budget / work;
  size_t most = std::clamp<double>(kWantedGroupsPerCore * p.cores, fitting, 1.5 * fitting);
  // Fewer groups than cores would end no sooner.
  size_t rounds = (groups + p.cores - 1) / p.cores,
         most_rounds = std::max<size_t>(most / p.cores, 1);
  size_t pieces = (rounds + most_rounds - 1) / most_rounds;
  return (rounds + pieces - 1) / pieces * p.cores;
}

Pacer::Pacer(const Properties& device)
    : commands_{kFirstCommands, 1, kMostCommands},
      work_{2 * budget_of(device), budget_of(device) / 128, INFINITY} {}

bool Pacer::add(uint64_t commands, double work) {
  std::lock_guard lock(mutex_);
  commands_.count += commands, work_.count += work;
  if (commands_.count < commands_.limit && work_.count < work_.limit) return false;
  for (Measure* each : {&commands_, &work_})
    each->ended_stretch = std::exchange(each->count, 0) >= each->limit;
  return true;
}

void Pacer::waited(Clock::duration time) {
  std::lock_guard lock(mutex_);
  Clock::time_point now = Clock::now(), before = std::exchange(last_end_, now);
  for (Measure* each : {&commands_, &work_}) {
    if (time > kLongest) {
      each->limit = std::max(each->least, each->limit * (kLongest / 2 / time));
    } else if (each->ended_stretch && now - before < kShortest) {
      each->limit = std::min(each->most, 2 * each->limit);
    }
  }
}

void Pacer::restart() {
  std::lock_guard lock(mutex_);
  commands_.count = work_.count = 0;
}

}  // namespace ocl
