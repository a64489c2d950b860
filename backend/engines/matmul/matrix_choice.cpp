// Which recipe a device uses: its hardware's, for as long as that gives no cause for doubt.
#include "engines/matmul/matrix.h"

#include <atomic>

#include "runtime/settings.h"
#include "runtime/trust.h"

namespace ocl::matrix {
namespace {

std::atomic<bool> refusal_on_failure = true;

const Recipe& portable() { return recipes()[0]; }

// How the hardware's recipe stands for one device and dtype, in this process.
class Standing {
 public:
  // The first call runs the self-test, and other threads wait for it.
  static Standing& of(Device& device, at::ScalarType dtype) {
    static auto* all = new Standing[2 * count_devices_here().listed];
    Standing& standing = all[2 * device.index + (dtype == at::kBFloat16)];
    std::call_once(standing.decided_, [&] { standing.decide(device, dtype); });
    return standing;
  }

  const Recipe& recipe() const { return refused_ ? portable() : *offered_; }

  // Empty while the recipe stands.
  std::string refusal() const { return refused_ ? refusal_ : ""; }

  // The first reason stays.
  void refuse(const std::string& reason) {
    std::call_once(refusing_, [&] {
      refusal_ = reason;
      refused_ = true;
    });
  }

  void warn_once(const Device& device, at::ScalarType dtype) {
    if (!refused_ || warned_ || warned_.exchange(true)) return;
    TORCH_WARN(device.label, " multiplies ", c10::getDtypeNames(dtype).first,
               " with the portable matrix recipe, which is slower. The recipe ", offered_->name,
               " was refused, as ", refusal_,
               ". Please report this with the output of `python -m torch_ocl check`. "
               "TORCH_OCL_DISABLE=matrix chooses the portable recipe without this warning.");
  }

 private:
  void decide(Device& device, at::ScalarType dtype) {
    const Recipe& offered = offered_by(device);
    offered_ = offered.serves(dtype) ? &offered : &portable();
    if (offered_->is_portable() || skips_trials()) return;
    require_trust(device);
    Verdict verdict =
        Trial(device, c10::str(offered.name, " ", c10::getDtypeNames(dtype).first)).verdict();
    if (verdict.kind != Verdict::passed) refuse(verdict.reason);
  }

  std::once_flag decided_, refusing_;
  const Recipe* offered_ = nullptr;
  std::string refusal_;
  std::atomic<bool> refused_ = false, warned_ = false;
};

// It is read at each call, so that a test can go through the recipes in one process.
std::optional<Recipe> emulated_recipe() {
  constexpr const char* kVariable = "TORCH_OCL_EMULATE_MATRIX";
  std::string name = lowercase(setting(kVariable));
  if (name.empty() || name == "none") return std::nullopt;
  std::string valid = "none";
  for (Recipe recipe : recipes()) {
    recipe.emulated = !recipe.is_portable();
    if (recipe.name == name) return recipe;
    valid.append(", ").append(recipe.name);
  }
  TORCH_CHECK_VALUE(false, kVariable, " is '", setting(kVariable),
                    "', but the valid values are: ", valid);
}

// The recipe that the dtype and the settings call for, unless they leave it to the hardware.
std::optional<Recipe> prescribed(const Device& device, at::ScalarType dtype) {
  if (dtype != at::kHalf && dtype != at::kBFloat16) return portable();
  std::optional<Recipe> emulated = emulated_recipe();
  const Properties& p = device.properties;
  if (p.schedule != Schedule::gpu || !p.may_use_matrix_units) return portable();
  return emulated && !emulated->serves(dtype) ? portable() : emulated;
}

}  // namespace

const Recipe& offered_by(const Device& device) {
  return *std::ranges::find(recipes(), device.properties.matrix_recipe, &Recipe::name);
}

Choice choice_for(at::ScalarType dtype) {
  Device& device = current_device();
  if (auto recipe = prescribed(device, dtype)) return {*recipe};
  Standing& standing = Standing::of(device, dtype);
  return {standing.recipe(), standing.refusal()};
}

Recipe recipe_for(at::ScalarType dtype) {
  Device& device = current_device();
  if (auto recipe = prescribed(device, dtype)) return *recipe;
  Standing& standing = Standing::of(device, dtype);
  standing.warn_once(device, dtype);
  return standing.recipe();
}

void refuse(Device& device, at::ScalarType dtype, const std::string& reason) {
  TORCH_CHECK(refusal_on_failure, reason);
  Standing::of(device, dtype).refuse(reason);
}

void with_recipe(at::ScalarType dtype, c10::function_ref<void(const Recipe&)> compute) {
  Recipe recipe = recipe_for(dtype);
  // Emulation is there to test a recipe, so nothing takes its place.
  if (recipe.is_portable() || recipe.emulated) return compute(recipe);
  try {
    return compute(recipe);
  } catch (const NotBuilt& failure) {
    if (Haste::current() == Haste::asks) throw;
    refuse(current_device(), dtype, failure.reason);
  }
  compute(recipe_for(dtype));
}

void set_refusal_on_failure(bool wanted) { refusal_on_failure = wanted; }

}  // namespace ocl::matrix
