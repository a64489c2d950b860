#include "engines/tuning/race.h"

namespace ocl {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kFewestCalls = 8;  // before a shape counts as one that recurs
constexpr size_t kRivals = 4, kLaps = 5;
constexpr int kMostBlanks = 8;
// The seconds that a shape takes before its first heat. On a CPU, compiling slows the program.
constexpr double kWorthOnGpu = 0.01, kWorthOnCpu = 2;
// Each heat waits so many times as long as the one before, up to a limit.
constexpr double kBackOff = 4, kMostBackOff = 4096;
constexpr double kLead = 0.97;        // of the leader's time, which a winner must beat
constexpr int64_t kMemoryShare = 16;  // a rival's results may take one part in so many
constexpr auto kBetweenTries = 20ms;

bool fits_twice(Contest::Results results) {
  int64_t bytes = 0;
  for (const at::Tensor& result : results()) {
    if (math_type(result.scalar_type()) != at::kFloat || result.element_size() < 2) return false;
    for (int64_t d = 0; d < result.dim(); ++d)
      bytes += (result.size(d) - 1) * result.stride(d) * result.element_size();
  }
  return bytes <= current_device().properties.total_memory / kMemoryShare;
}

std::optional<double> median_of(const std::vector<trace::Stopwatch>& laps) {
  std::vector<double> times;
  for (const trace::Stopwatch& lap : laps) {
    std::optional<double> seconds = lap.seconds();
    if (!seconds) return std::nullopt;
    times.push_back(std::isnan(*seconds) ? INFINITY : *seconds);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

std::optional<size_t> Race::Call::find(const std::string& name) const {
  auto plan = std::ranges::find(contest.plans, name, &Contest::Plan::name);
  if (plan == contest.plans.end() || !(is_free || plan->family == contest.plans[first].family))
    return std::nullopt;
  return plan - contest.plans.begin();
}

size_t Race::leader_of(const Call& call) const {
  return call.find(standings.leader).value_or(call.first);
}

void Race::run(const Call& call) {
  auto lead = [&] { call.compute(leader_of(call), {}); };
  if (++calls_ < kFewestCalls) return lead();
  if (seconds_ == 0) {
    if (!first_lap_) return first_lap_.emplace().run(lead);
    seconds_ = first_lap_->seconds().value_or(0);
    if (seconds_ != 0) first_lap_.reset();
  }
  if (runners_.empty() && is_due()) line_up(call);
  if (runners_.empty() || !step(call)) lead();
}

bool Race::is_due() const {
  double worth = current_device().properties.runs_on_cpu ? kWorthOnCpu : kWorthOnGpu;
  return calls_ * seconds_ >= worth * std::min(std::pow(kBackOff, standings.heats), kMostBackOff);
}

// Heats go round the plans, so that one which lost to a noisy timing gets another chance.
void Race::line_up(const Call& call) {
  const std::vector<Contest::Plan>& plans = call.contest.plans;
  size_t leader = leader_of(call);
  std::vector<std::string> rivals;
  for (const Contest::Plan& plan : plans) {
    if (&plan != &plans[leader] && plan.is_hopeful && call.find(plan.name) &&
        !barred_.contains(plan.name)) {
      rivals.push_back(plan.name);
    }
  }
  if (rivals.empty() || !fits_twice(call.results)) return void(seconds_ = NAN);
  runners_.push_back({plans[leader].name, Runner::trusted});
  for (size_t i = 0; i < std::min(kRivals, rivals.size()); ++i)
    runners_.push_back({rivals[(standings.heats * kRivals + i) % rivals.size()]});
}

// Returns whether it has computed the call's results.
bool Race::step(const Call& call) {
  bool is_waiting = false, may_try = std::chrono::steady_clock::now() >= next_try_;
  for (Runner& runner : runners_) {
    if (runner.state == Runner::compared) {
      Comparison::Outcome outcome = runner.comparison->outcome();
      if (outcome == Comparison::agree) runner.state = Runner::trusted;
      if (outcome == Comparison::differ) runner.state = Runner::out, barred_.insert(runner.name);
      if (outcome == Comparison::blank)
        runner.state = ++runner.blanks < kMostBlanks ? Runner::untried : Runner::out;
    }
    std::optional<size_t> plan = call.find(runner.name);
    if (!plan && runner.state != Runner::compared) runner.state = Runner::out;
    if (runner.state == Runner::untried && may_try && try_out(call, runner, *plan)) return true;
    is_waiting |= runner.state == Runner::untried || runner.state == Runner::compared;
  }
  if (is_waiting) return false;

  // The runners take turns, so that a drifting clock or a warming cache meets all alike.
  std::erase_if(runners_, [](const Runner& runner) { return runner.state == Runner::out; });
  auto next = std::ranges::min_element(runners_, {}, [](auto& each) { return each.laps.size(); });
  if (runners_.size() < 2 || next->laps.size() == kLaps) return finish(call), false;
  next->laps.emplace_back().run([&] { call.compute(*call.find(next->name), {}); });
  return true;
}

// The rival goes first, as the leader may overwrite an input. Whatever goes wrong with it, the real
// results are the leader's.
bool Race::try_out(const Call& call, Runner& rival, size_t plan) {
  auto attempt = [&](c10::function_ref<void()> work) {
    try {
      Haste haste(Haste::asks);
      return work(), true;
    } catch (const NotReady&) {
      next_try_ = std::chrono::steady_clock::now() + kBetweenTries;
      return false;
    } catch (const c10::OutOfMemoryError&) {
    } catch (const NotBuilt&) {
      barred_.insert(rival.name);
    } catch (const Unsupported&) {
      barred_.insert(rival.name);
    } catch (const c10::Error&) {
      barred_.insert(rival.name);
    }
    rival.state = Runner::out;
    return false;
  };
  std::vector<at::Tensor> results = call.results(), others;
  if (!attempt([&] { call.compute(plan, others = room_like(results)); })) return false;
  size_t leader = leader_of(call);
  call.compute(leader, {});
  attempt([&] {
    const std::vector<Contest::Plan>& plans = call.contest.plans;
    bool is_exact = plans[plan].family == plans[leader].family;
    rival.comparison = std::make_unique<Comparison>(others, results, is_exact);
    rival.state = Runner::compared;
  });
  return true;
}

void Race::finish(const Call& call) {
  if (runners_.size() > 1) {
    const Runner* winner = &runners_[0];
    double least = INFINITY, its_time = 0;
    for (const Runner& runner : runners_) {
      std::optional<double> time = median_of(runner.laps);
      if (!time) return;
      double counted = *time * (&runner == &runners_[0] ? kLead : 1);
      if (counted < least) winner = &runner, least = counted, its_time = *time;
    }
    standings.leader = winner->name == call.contest.plans[call.first].name ? "" : winner->name;
    seconds_ = its_time > 0 ? its_time : NAN;
  }
  ++standings.heats;
  runners_.clear();
  calls_ = kFewestCalls;
}

}  // namespace ocl
