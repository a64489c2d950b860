#include "engines/attention/attention_plan.h"

#include <map>

#include "runtime/tuning.h"

namespace ocl::attention {
namespace {

using matrix::Recipe;

// This leaves room for two work-groups on a compute unit.
constexpr int64_t kMostLocalMemory = 32 << 10;
constexpr int64_t kCoreLocalMemory = 128 << 10;  // of RDNA and of Xe
constexpr size_t kOfferedPlans = 5;
constexpr size_t kAlikePlans = 3;  // more, that give the best one's bits

// Times in vector instructions. The memories' ports take these to read a register's worth from
// local memory and to bring it there, while the vector unit takes those for a load and for each
// score.
constexpr double kRead = 2, kStage = 4, kLoad = 5, kScore = 7;
constexpr double kBarrier = 24;

bool is_xmx(const Recipe& recipe) { return recipe.name.starts_with("xmx"); }

// XMX works beside the vector unit, and one narrow port serves both memories. With a wide head,
// only larger tiles are then any faster.
bool is_bound_by_port(const Needs& needs, const Recipe& recipe) {
  return is_xmx(recipe) && needs.width > 64 && !needs.general;
}

// Works out what a plan takes, from one turn of its loop.
class Estimate {
 public:
  Estimate(const Needs& needs, const Recipe& recipe, const Plan& plan)
      : needs_(needs), recipe_(recipe), plan_(plan) {
    int64_t scores = sums(plan.stream);
    for (int64_t width : needs.scored()) add_score(width);
    for (int64_t width : needs.gathered()) add_gather(width);
    instructions_ += scores * (kScore + 2 * needs.biased + 16 * needs.dropout);
    instructions_ += kBarrier * (needs.pass == Pass::forward && !plan.chained);
    kept_ += scores * (needs.scored().size() - plan.parks + (needs.biased || needs.has_mods)) +
             24 * needs.dropout;
    if (plan.parks) instructions_ += 4 * scores, moves_ += 2 * kRead * scores;
    kept_ += needs.general * (is_xmx(recipe) ? 40 : 8);  // it has no scalar unit
    kept_ += needs.has_mods * (needs.pass == Pass::forward ? 16 + 2 * scores : 16);
    if (needs.pass == Pass::key_gradient) kept_ += 8 + needs.dropout * scores / plan.column_units;
    // A lane has four columns of each unit, and the passes that own queries keep more for each.
    if (!recipe.uses_matrix_units() && needs.pass != Pass::key_gradient)
      kept_ += (needs.pass == Pass::forward ? 20 : 36) * plan.column_units;
    // What the compilers were seen to need beyond the rest.
    bool refetches = plan.home == Home::global_memory;
    if (recipe.name == "wmma11") {
      if (plan.home == Home::registers && !plan.chained) kept_ += 64;
      if (needs.pass == Pass::key_gradient && refetches && !plan.chained)
        kept_ += 48 * (plan.score_slice == 64);
    }
    if (recipe.uses_matrix_units() && needs.width % 32) kept_ += 24;  // for the ragged ends
    if (recipe.name == "wmma11" && needs.width % 32 && plan.home == Home::registers) kept_ += 48;
    if (needs.pass == Pass::forward && recipe.wave == 8) {
      bool is_ragged = needs.value_width % (16 * plan.row_waves);
      kept_ += needs.general ? 48 + 32 * (needs.width > 128 && plan.group < 256)
                             : (recipe.name == "xmx8" ? 12 : 40) + 24 * is_ragged;
    }
    if (needs.pass == Pass::key_gradient && is_xmx(recipe) && needs.for_keys)
      kept_ += plan.parks ? 2 * recipe.left - 24 : 8 + 16 * refetches;
  }

  int64_t registers() const {
    return kept_ + held_ + plan_.column_units * recipe_.right + fragments_ * recipe_.left + 32;
  }

  int64_t local_bytes(int64_t buffers) const {
    int64_t shares = 4 * plan_.row_waves * plan_.own * sizeof(float);
    return buffers * buffer_ + own_bytes_ + 128 +
           (plan_.chained ? 0 : (1 + plan_.parks) * bytes(plan_.own, plan_.stream) + shares);
  }

  double cost(int64_t buffers) const {
    // The two overlap, but not fully. Where the port is the bound, it is kept busy through
    // barriers.
    double waits = kBarrier * steps_ * (3 - buffers), lesser = std::min(instructions_, moves_);
    double turn =
        std::max(instructions_, moves_) +
        (is_bound_by_port(needs_, recipe_) ? 0.2 * (lesser + waits) : 0.4 * lesser + waits);
    // Too few work-items on a core leave latency unhidden. The cards without matrix units have
    // half the local memory, and there two waves fit only with 128 registers.
    double wanted = recipe_.uses_matrix_units() ? 512 : 1024;
    if (!recipe_.uses_matrix_units() && registers() > 128) turn *= 1.5;
    double items = (kCoreLocalMemory / local_bytes(buffers)) * plan_.group;
    turn *= std::max(1.0, std::sqrt(wanted / std::max(items, 1.0)));
    return turn * plan_.group * plan_.parts /
           (std::min(plan_.own, needs_.most_own) * std::min(plan_.stream, needs_.most_streamed));
  }

 private:
  int64_t bytes(int64_t outers, int64_t depth) const {
    return recipe_.staged_bytes(outers, depth, needs_.dtype);
  }

  // What a work-item has of a result with so many rows.
  int64_t sums(int64_t rows) const { return rows * plan_.own / plan_.group; }

  void add_product(int64_t rows, int64_t depth, bool reads_right) {
    // AMD's compiler reads all of a step's fragments before it multiplies any.
    if (recipe_.name.starts_with("wmma"))
      fragments_ = std::max(fragments_, rows / 16 / plan_.row_waves);
    int64_t reads = rows / 16 / plan_.row_waves * recipe_.left +
                    reads_right * plan_.column_units * recipe_.right;
    instructions_ += sums(rows) * depth / recipe_.speed;
    moves_ += kRead * reads * depth / recipe_.step;
  }

  void add_steps(int64_t count, int64_t elements, int64_t buffer) {
    int64_t loads = ceil_div(elements, plan_.group * needs_.load_width);
    int64_t words = ceil_div(needs_.load_width * c10::elementSize(needs_.dtype), 4);
    instructions_ += count * loads * kLoad;
    moves_ += count * loads * words * kStage;
    held_ = std::max(held_, loads * (words + 1));
    buffer_ = std::max(buffer_, buffer);
    steps_ += count;
  }

  void add_score(int64_t width) {
    bool in_registers = plan_.home == Home::registers;
    int64_t depth = in_registers ? round_up(width, 16) : plan_.score_slice;
    int64_t refetched = plan_.home == Home::global_memory ? plan_.own : 0;
    add_product(plan_.stream, round_up(width, depth), !in_registers);
    add_steps(ceil_div(width, depth), (plan_.stream + refetched) * depth,
              bytes(plan_.stream, depth) + (refetched ? bytes(refetched, depth) : 0));
    kept_ += 2 * ceil_div(refetched * depth, plan_.group * needs_.load_width);  // addresses
    if (in_registers) kept_ += depth / 16 * plan_.column_units * recipe_.right;
    if (plan_.home == Home::local_memory) own_bytes_ += bytes(plan_.own, round_up(width, depth));
  }

  void add_gather(int64_t width) {
    int64_t rows = round_up(width, 16 * plan_.row_waves * plan_.parts) / plan_.parts;
    add_product(rows, plan_.stream, !plan_.chained);
    add_steps(plan_.stream / plan_.gather_slice, rows * plan_.gather_slice,
              bytes(rows, plan_.gather_slice));
    kept_ += sums(rows);
    instructions_ += sums(rows) * (needs_.pass == Pass::forward);
    moves_ += kRead * sums(plan_.stream) * !plan_.chained;
  }

  const Needs& needs_;
  const Recipe& recipe_;
  const Plan& plan_;
  double instructions_ = 0, moves_ = 0;
  int64_t kept_ = 0, held_ = 0, buffer_ = 0, own_bytes_ = 0, fragments_ = 2, steps_ = 0;
};

int64_t deepest_slice(const Recipe& recipe) { return std::min(16 * recipe.step, 64); }

struct Way {
  Home home;
  int64_t slice;  // rows in registers are scored in one step
  bool parks = false;
};

c10::SmallVector<Way, 16> ways_to_score(const Needs& needs, const Recipe& recipe) {
  c10::SmallVector<Way, 16> ways;
  if (recipe.uses_matrix_units() && std::ranges::max(needs.scored()) <= 256)
    ways.push_back({Home::registers, 0});
  bool may_park = is_bound_by_port(needs, recipe) && needs.scored().size() == 2 && !needs.dropout;
  for (Home home : {Home::local_memory, Home::global_memory}) {
    for (int64_t slice = deepest_slice(recipe); slice >= std::max(8, recipe.step); slice /= 2) {
      ways.push_back({home, slice});
      if (may_park) ways.push_back({home, slice, true});
    }
  }
  return ways;
}

// Gives a plan its best slices and buffers, or returns false if none fit.
bool complete(Plan& plan, const Needs& needs, const Recipe& recipe) {
  const Device& device = current_device();
  // A core with XMX has 128 KiB.
  int64_t room = std::min(kMostLocalMemory << is_xmx(recipe), recipe.room(device, plan.group));
  int64_t deepest = deepest_slice(recipe);
  int64_t most_registers = recipe.register_limit(device);
  if (!recipe.uses_matrix_units()) most_registers = most_registers * 2 / 3;
  Plan tried = plan;
  plan.cost = INFINITY;
  for (auto [home, score_slice, parks] : ways_to_score(needs, recipe)) {
    if (parks && plan.chained) continue;
    tried.home = home, tried.score_slice = score_slice, tried.parks = parks;
    for (int64_t slice = plan.stream; slice >= std::max(8, recipe.step); slice /= 2) {
      if (plan.chained ? slice != plan.stream : slice > deepest) continue;
      tried.gather_slice = slice;
      Estimate estimate(needs, recipe, tried);
      tried.buffers =
          estimate.local_bytes(2) <= room && estimate.cost(2) < estimate.cost(1) ? 2 : 1;
      tried.registers = estimate.registers(), tried.cost = estimate.cost(tried.buffers);
      // Spilling is slow, but better than having no plan.
      if (tried.registers > most_registers) tried.cost *= 8 + tried.registers - most_registers;
      if (estimate.local_bytes(1) <= room && tried.cost < plan.cost) plan = tried;
    }
  }
  return plan.cost < INFINITY;
}

std::vector<Plan> search(const Needs& needs, const Recipe& recipe) {
  std::vector<Plan> plans;
  for (int64_t group = std::max(32, recipe.wave); group <= needs.largest_group; group *= 2) {
    for (int64_t own : {128, 64, 32, 16}) {
      for (int64_t stream : {128, 64, 32, 16}) {
        for (int64_t down = 1; down <= std::min(stream / 16, group / recipe.wave); down *= 2) {
          int64_t across = group / recipe.wave / down, units = own / recipe.unit_columns / across;
          if (!recipe.allows_column_waves(across)) continue;
          for (int64_t parts = 1; units > 0 && units <= 4 && parts <= 16; parts *= 2) {
            Plan plan{group, down, units, own, stream, parts};
            plan.chained = recipe.uses_matrix_units() && down == 1;
            if (complete(plan, needs, recipe)) plans.push_back(plan);
          }
        }
      }
    }
  }
  std::ranges::stable_sort(plans, {}, &Plan::cost);
  if (plans.size() <= kOfferedPlans) return plans;
  auto unlike = std::remove_if(plans.begin() + kOfferedPlans, plans.end(), [&](const Plan& plan) {
    return plan.order() != plans[0].order() || plan.cost > 2 * plans[0].cost;
  });
  plans.resize(std::min<size_t>(unlike - plans.begin(), kOfferedPlans + kAlikePlans));
  return plans;
}

}  // namespace

c10::SmallVector<int64_t, 2> Needs::scored() const {
  if (pass == Pass::forward || !for_keys) return {width};
  return {width, value_width};
}

c10::SmallVector<int64_t, 2> Needs::gathered() const {
  if (pass == Pass::key_gradient && for_keys && for_values) return {width, value_width};
  return {pass == Pass::forward || !for_keys ? value_width : width};
}

std::string Plan::name() const { return size_name({own, stream, group, row_waves, parts}); }

void Plan::define(Variant& variant, const Needs& needs) const {
  variant.fix_group(group);
  variant.set("ROW_WAVES", row_waves).set("COLUMN_UNITS", column_units);
  variant.set("OWN", own).set("STREAM", stream).set("PARTS", parts).set("BUFFERS", buffers);
  variant.set("CHAINED", chained).set("PARKS", parks).set("IN_REGISTERS", home == Home::registers);
  variant.set("IN_LOCAL_MEMORY", home == Home::local_memory).want_many_registers(registers > 96);
  variant.set("SCORE_SLICE", score_slice).set("GATHER_SLICE", gather_slice);
  variant.set("SCORED_WIDTH", std::ranges::max(needs.scored()));
  variant.set("GATHERED_WIDTH", std::ranges::max(needs.gathered()));
  variant.set("LOAD_WIDTH", needs.load_width);
  variant.set("BIASED", needs.biased).set("DROPOUT", needs.dropout);
  variant.set("FOR_KEYS", needs.for_keys).set("FOR_VALUES", needs.for_values);
}

const std::vector<Plan>& plans_for(const Needs& needs, const Recipe& recipe) {
  thread_local std::map<std::tuple<int, std::string_view, bool, Needs>, std::vector<Plan>> known;
  auto [entry, is_new] =
      known.try_emplace({current_device().index, recipe.name, recipe.emulated, needs});
  if (is_new) entry->second = search(needs, recipe);
  return entry->second;
}

}  // namespace ocl::attention
