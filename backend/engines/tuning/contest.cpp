#include "engines/tuning/contest.h"

#include <ATen/Context.h>

#include <sstream>

#include "engines/tuning/race.h"
#include "launch/pieces.h"
#include "runtime/disk_cache.h"
#include "runtime/recording.h"
#include "runtime/settings.h"
#include "runtime/tuning.h"

namespace ocl {
namespace {

constexpr double kLeastWork = 1 << 22;  // below which the launch is most of the time
constexpr size_t kMostShapes = 4096;

// One device's races, and their standings in the cache. Those hold for one driver and one version
// of the kernels, since the plans were compared under them.
class Races {
 public:
  static Races& here() {
    static auto* all = new Races[count_devices_here().listed];
    return all[current_device().index];
  }

  std::shared_ptr<Race> find(const std::string& shape) {
    std::lock_guard lock(mutex_);
    if (auto known = races_.find(shape); known != races_.end()) return known->second;
    // Shapes that keep changing make way for those that recur.
    if (races_.size() >= kMostShapes) {
      std::erase_if(races_, [](auto& entry) {
        return entry.second.use_count() == 1 && entry.second->is_idle();
      });
      if (races_.size() >= kMostShapes / 2 && !stored().contains(shape)) is_full_ = true;
    }
    auto past = stored().find(shape);
    auto race = std::make_shared<Race>(past == stored().end() ? Standings() : past->second);
    return is_full_ ? race : races_[shape] = race;
  }

  // Other processes may have added theirs meanwhile.
  void store(const std::string& shape, const Standings& standings) {
    std::lock_guard lock(mutex_);
    stored_.reset();
    if (stored().size() >= kMostShapes)
      stored_->erase(std::next(stored_->begin(), std::hash<std::string>()(shape) % kMostShapes));
    stored()[shape] = standings;
    std::string text;
    for (const auto& [key, each] : stored())
      text += c10::str(key, "\n", each.heats, " ", each.leader, "\n");
    store_binary(key(), text);
  }

  std::map<std::string, std::string> winners() {
    std::lock_guard lock(mutex_);
    std::map<std::string, std::string> all;
    for (const auto& [shape, each] : stored()) {
      if (!each.leader.empty()) all[shape] = each.leader;
    }
    return all;
  }

  void forget() {
    current_queue(current_device()).drain();  // a comparison may still be reading
    std::lock_guard lock(mutex_);
    races_.clear(), stored_.reset(), is_full_ = false;
    store_binary(key(), "");
  }

 private:
  static std::string key() { return "standings of " + fingerprint(current_device()); }

  std::map<std::string, Standings>& stored() {
    if (stored_) return *stored_;
    std::istringstream lines(load_binary(key()).value_or(""));
    stored_.emplace();
    Standings each;
    for (std::string shape; std::getline(lines, shape) && (lines >> each.heats).ignore() &&
                            std::getline(lines, each.leader);) {
      (*stored_)[shape] = each;
    }
    return *stored_;
  }

  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Race>> races_;
  std::optional<std::map<std::string, Standings>> stored_;
  bool is_full_ = false;
};

size_t first_of(const Contest& contest) {
  std::vector<std::string> names;
  for (const Contest::Plan& plan : contest.plans) names.push_back(plan.name);
  size_t chosen = choose(current_device(), contest.key, names, contest.usual);
  bool changes_bits = contest.plans[chosen].family != contest.plans[contest.usual].family;
  return changes_bits && at::globalContext().deterministicAlgorithms() ? contest.usual : chosen;
}

}  // namespace

void Contest::note(const at::Tensor& tensor) {
  if (!tensor.defined()) return shape.push_back(-1);
  shape.push_back(element_address(tensor) % 8 + 8 * static_cast<int64_t>(tensor.scalar_type()));
  shape.append(tensor.sizes().begin(), tensor.sizes().end());
  shape.append(tensor.strides().begin(), tensor.strides().end());
}

void Contest::run(Results results, Compute compute) const {
  size_t first = first_of(*this);
  if (work < kLeastWork || is_choosing_by_hand() ||
      setting_choice("TORCH_OCL_TUNE", {"1", "0"}) == "0") {
    return compute(first, {});
  }
  const at::Context& context = at::globalContext();
  bool is_free = (context.benchmarkCuDNN() || free_tuning()) &&
                 !context.deterministicAlgorithms() && !context.deterministicCuDNN();
  auto is_rival = [&](const Plan& plan) { return is_free || plan.family == plans[first].family; };
  if (std::ranges::count_if(plans, is_rival) < 2) return compute(first, {});

  std::string name = key + (is_free ? ", free, " : ", same bits, ") + plans[first].name + ",";
  for (int64_t size : shape) name.append(" ").append(std::to_string(size));
  std::shared_ptr<Race> race = Races::here().find(name);
  Race::Call call{*this, first, is_free, results, compute};
  std::unique_lock lock(race->mutex);
  // Within another race's step, this one would spoil its time. A graph would repeat the step.
  if (trace::is_watched() || Haste::current() == Haste::asks || Recording::of(current_device())) {
    size_t leader = race->leader_of(call);
    lock.unlock();
    return compute(leader, {});
  }
  Standings before = race->standings;
  race->run(call);
  if (race->standings != before) Races::here().store(name, race->standings);
}

void forget_winners() { Races::here().forget(); }

std::map<std::string, std::string> winners() { return Races::here().winners(); }

}  // namespace ocl
