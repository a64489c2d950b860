// How much work goes into one command, and how far the host runs ahead of the device.
#pragma once

#include <chrono>

#include "runtime/device.h"

namespace ocl {

// The multiply-adds in one command. That takes a slow integrated GPU about a tenth of a second, and
// watchdogs allow from 0.6 s up.
double budget_of(const Properties& device);

// The same for one work-group, which has only one core, and cannot be cut.
inline double group_budget_of(const Properties& device) { return budget_of(device) / device.cores; }

// How many of a launch's work-groups go into each command.
size_t groups_in_piece(const Properties& device, size_t groups, double work);

// Keeps the host from running far ahead, so that Ctrl-C and an exit wait for a second or so.
// Commands are cut into stretches, and at the end of each the host waits for the one before.
// Devices differ in speed a hundredfold, so the length of a stretch follows the times that it
// takes.
class Pacer {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Pacer(const Properties& device);

  // Counts commands and their operations. Returns whether they end a stretch.
  bool add(uint64_t commands, double work);

  // Follows the wait at the end of a stretch.
  void waited(Clock::duration time);

  // Follows a wait for all the work.
  void restart();

 private:
  // A stretch ends at either of two limits, and only that one may grow. Tiny launches say nothing
  // of how fast the device multiplies, while a user's kernel does not tell its work.
  struct Measure {
    double limit, least, most, count = 0;
    bool ended_stretch = false;
  };

  std::mutex mutex_;
  Measure commands_, work_;
  Clock::time_point last_end_;
};

}  // namespace ocl
