// Products under the gpu schedule: which plan, and which program runs it. See kernels/gemm/gpu.cl.
#include "engines/matmul/gemm_tiles.h"
#include "runtime/recording.h"
#include "runtime/trace.h"
#include "runtime/tuning.h"

namespace ocl::gemm {
namespace {

using matrix::Recipe;

// Compiling takes as long as thousands of a model's products. So until a product's own program
// has been compiled in the background, another that gives the same bits may stand in for it. Its
// tile may take so much longer, and its form so many cycles more again.
constexpr double kSlowerTile = 1.25, kTileCycles = 40'000, kFormCycles = 250'000;
constexpr uint64_t kCallsBeforeOwn = 256;

// The programs of one device.
class Programs {
 public:
  static Programs& here() {
    static auto* all = new Programs[count_devices_here().listed];
    return all[current_device().index];
  }

  struct State {
    std::atomic<bool> is_used = false, has_failed = false;
    std::atomic<uint64_t> calls = 0;  // that another has served
  };

  State& operator[](size_t program) {
    std::lock_guard lock(mutex_);
    return states_[program];
  }

 private:
  std::mutex mutex_;
  std::unordered_map<size_t, State> states_;
};

void launch_own(const Tiles& tiles, const Option& option) {
  tiles.launch(option);
  Programs::here()[tiles.program_of(option.tile)].is_used = true;
}

// Only if that takes no compiling, now.
bool try_own(const Tiles& tiles, const Option& option) {
  Programs::State& state = Programs::here()[tiles.program_of(option.tile)];
  if (state.is_used) return tiles.launch(option), true;
  uint64_t calls = state.calls++;
  bool is_wanted = (calls >= kCallsBeforeOwn || trace::Stopwatch::is_running()) &&
                   current_device().has_given_binary;
  if (state.has_failed || (calls && !is_wanted)) return false;
  try {
    Haste haste(is_wanted ? Haste::asks : Haste::looks);
    return launch_own(tiles, option), true;
  } catch (const NotReady&) {
    if (is_wanted) state.calls = std::max(calls, kCallsBeforeOwn);
  } catch (const NotBuilt&) {
    state.has_failed = true;
  }
  return false;
}

// Takes a program that is in use if one is near enough, and otherwise the most general that is.
void launch_shared(const Call& own_call, const Recipe& recipe, const Forms& forms,
                   const Option& wanted) {
  Call general_call = forms.for_general(own_call);
  Tiles own(own_call, recipe, forms.own), general(general_call, recipe, forms.general);
  double longest = wanted.time * kSlowerTile + kTileCycles;
  std::vector<Option> own_options = own.options(wanted.splits);
  auto is_near = [&](const Option& option) {
    return std::ranges::any_of(own_options, [&](const Option& same) {
      return !std::memcmp(&same.tile, &option.tile, sizeof(Tile)) && same.time <= longest &&
             option.time <= same.time + kFormCycles;
    });
  };
  std::optional<std::pair<const Tiles*, Option>> used, fresh;
  for (const Tiles* tiles : {&general, &own}) {
    for (const Option& option : tiles->options(wanted.splits)) {
      if (!is_near(option)) continue;
      if (!fresh) fresh = {tiles, option};
      if (Programs::here()[tiles->program_of(option.tile)].is_used &&
          (!used || option.time < used->second.time)) {
        used = {tiles, option};
      }
    }
  }
  ++activity().shared;
  auto [tiles, option] = used ? *used : *fresh;
  try {
    launch_own(*tiles, option);
  } catch (const Oversized&) {
    launch_own(own, wanted);
  }
}

// The quickest tile is also offered with other splits.
Contest contest_of(const Tiles& tiles, std::vector<Option>& options) {
  Contest contest{.key = tiles.key()};
  const Option quickest = options[0];
  for (const Option& option : options) {
    contest.plans.push_back({tiles.name_of(option.tile), option.splits,
                             option.time / option.doubt <= 3 * quickest.time});
  }
  for (auto [splits, how] :
       {std::pair{quickest.splits / 2, ", fewer splits"},
        {std::min(2 * quickest.splits, tiles.most_splits()), ", more splits"}}) {
    Option option = tiles.with_splits(quickest, std::max<int64_t>(splits, 1));
    if (option.splits == quickest.splits || option.time > 2 * quickest.time) continue;
    options.insert(options.begin() + 1, option);
    contest.plans.insert(contest.plans.begin() + 1, {contest.plans[0].name + how, option.splits});
  }
  return contest;
}

void multiply_with(Call call, const Recipe& recipe) {
  Forms forms(call, recipe);
  Tiles tiles(call, recipe, forms.own);
  std::vector<Option> options = tiles.options();
  Contest contest = contest_of(tiles, options);
  contest.shape = {forms.own.code()};
  // A graph keeps its programs for good.
  bool may_share =
      !is_choosing_by_hand() && Haste::current() != Haste::asks && !Recording::of(current_device());
  // The driver may allow a tile's kernel fewer work-items than the tile has.
  for (size_t tried = 0;;) {
    try {
      return call.race(contest, [&](size_t plan, Call& into) {
        Tiles its_tiles(into, recipe, forms.own);
        const Option& option = options[tried = plan];
        if (plan != 0 || !may_share || Haste::current() == Haste::asks) {
          launch_own(its_tiles, option);
        } else if (!try_own(its_tiles, option)) {
          launch_shared(into, recipe, forms, option);
        }
      });
    } catch (const Oversized&) {
      options.erase(options.begin() + tried), contest.plans.erase(contest.plans.begin() + tried);
      if (options.empty()) throw;
    }
  }
}

// The dtype whose recipe multiplies fastest. Two planes take three products in place of one.
at::ScalarType multiplied_as(const Product& product) {
  at::ScalarType dtype = product.a.tensor.scalar_type();
  if (dtype != at::kFloat || !product.planes) return dtype;
  Recipe recipe = matrix::recipe_for(at::kBFloat16);
  return recipe.speed > (product.planes == 2 ? 4 : 1) ? at::kBFloat16 : dtype;
}

}  // namespace

void multiply_on_gpu(Call& call) {
  call.moments = call.product.moments;
  matrix::with_recipe(multiplied_as(call.product),
                      [&](const Recipe& recipe) { multiply_with(call, recipe); });
}

}  // namespace ocl::gemm
