#include "device/generator.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/TensorBase.h>

#include <cstring>
#include <map>

#include "device/streams.h"
#include "runtime/recording.h"

namespace ocl {
namespace {

// What get_rng_state() returns, and so what users keep in checkpoints. Little-endian.
struct State {
  char magic[4] = {'O', 'C', 'L', 'R'};
  uint32_t version = 1;
  Philox philox = {c10::default_rng_seed_val, 0};
};

// A state that is read during a capture is another at each replay. So the program gets a token,
// whose seed names the place where each replay puts the state. The graph keeps that place.
class Tokens {
 public:
  static constexpr char kMagic[4] = {'O', 'C', 'L', 'G'};

  static State name(const std::shared_ptr<Philox>& place) {
    State token{.philox = {c10::detail::getNonDeterministicRandom(), 0}};
    std::memcpy(token.magic, kMagic, sizeof kMagic);
    std::lock_guard lock(mutex_);
    std::erase_if(places_, [](const auto& each) { return each.second.expired(); });
    places_[token.philox.seed] = place;
    return token;
  }

  static std::shared_ptr<Philox> place_of(const State& token) {
    std::lock_guard lock(mutex_);
    std::shared_ptr<Philox> place = places_[token.philox.seed].lock();
    TORCH_CHECK(place, "This RNG state was read during the capture of a graph that is gone");
    return place;
  }

 private:
  static inline std::mutex mutex_;
  static inline std::map<uint64_t, std::weak_ptr<Philox>> places_;
};

struct PhiloxGenerator final : c10::GeneratorImpl {
  explicit PhiloxGenerator(c10::DeviceIndex index)
      : GeneratorImpl({kDeviceType, index}, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}

  std::shared_ptr<Recording> capture() const {
    if (!started() || in_bad_fork()) return nullptr;
    Device& own = ocl::device(device().index());
    return Recording::of(own) ? Recording::of(current_queue(own)) : nullptr;
  }

  // Reads or changes the state now. During a capture, each replay does so too, between its draws.
  void access(std::function<void(Philox&)> step) const {
    auto self = c10::intrusive_ptr<PhiloxGenerator>::unsafe_reclaim_from_nonowning(
        const_cast<PhiloxGenerator*>(this));
    step(self->state.philox);
    if (auto recording = capture()) {
      recording->add("random state", [self, step](Queue&) {
        std::lock_guard lock(self->mutex_);
        step(self->state.philox);
      });
    }
  }

  void refuse_in_capture(std::string_view what) const {
    if (auto recording = capture()) recording->refuse(what);
  }

  void set_current_seed(uint64_t seed) override {
    access([=](Philox& philox) { philox = {seed, 0}; });
  }
  uint64_t current_seed() const override { return state.philox.seed; }

  void set_offset(uint64_t offset) override {
    access([=](Philox& philox) { philox.offset = offset; });
  }
  uint64_t get_offset() const override {
    refuse_in_capture("reads a generator's offset");
    return state.philox.offset;
  }

  uint64_t seed() override {
    refuse_in_capture("seeds a generator at random");
    set_current_seed(c10::detail::getNonDeterministicRandom());
    return current_seed();
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    at::TensorBase bytes = at::detail::empty_cpu({sizeof state}, at::kByte);
    State given = state;
    if (capture()) {
      auto place = std::make_shared<Philox>();
      access([=](Philox& philox) { *place = philox; });
      given = Tokens::name(place);
    }
    std::memcpy(bytes.data_ptr(), &given, sizeof given);
    return bytes.getIntrusivePtr();
  }

  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    State given;
    bool fits = bytes.numel() == sizeof given;
    if (fits) std::memcpy(&given, bytes.data(), sizeof given);
    if (fits && !std::memcmp(given.magic, Tokens::kMagic, sizeof given.magic))
      return access([place = Tokens::place_of(given)](Philox& philox) { philox = *place; });
    TORCH_CHECK(fits && !std::memcmp(given.magic, state.magic, sizeof given.magic),
                "This is not the RNG state of an ocl generator: expected the ", sizeof given,
                " bytes from torch.ocl.get_rng_state(), but got ", bytes.numel(), " other bytes");
    TORCH_CHECK(given.version == state.version, "This RNG state has format version ", given.version,
                ", and this torch-ocl reads version ", state.version, ". Upgrade torch-ocl.");
    access([=](Philox& philox) { philox = given.philox; });
  }

  PhiloxGenerator* clone_impl() const override {
    refuse_in_capture("copies a generator");
    auto* copy = new PhiloxGenerator(device().index());
    copy->state = state;
    return copy;
  }

  State state;
};

struct Defaults {
  std::mutex mutex;
  std::map<int, at::Generator> generators;
  uint64_t seed = c10::default_rng_seed_val;  // for those not made yet
};

Defaults& defaults() {
  static auto* all = new Defaults;
  return *all;
}

}  // namespace

at::Generator new_generator(c10::DeviceIndex index) {
  return at::make_generator<PhiloxGenerator>(device_or_current(index).index);
}

const at::Generator& default_generator(c10::DeviceIndex index) {
  // It needs no driver, and libraries save its state in programs for the CPU too.
  bool is_listed = index >= 0 && index < device_counts().listed;
  if (started() || !is_listed) index = device_or_current(index).index;
  std::lock_guard lock(defaults().mutex);
  at::Generator& generator = defaults().generators[index];
  if (!generator.defined()) {
    generator = at::make_generator<PhiloxGenerator>(index);
    generator.get<PhiloxGenerator>()->state.philox.seed = defaults().seed;
  }
  return generator;
}

void seed_default_generators(uint64_t seed) {
  std::lock_guard lock(defaults().mutex);
  defaults().seed = seed;
  for (auto& [index, generator] : defaults().generators) {
    std::lock_guard own(generator.mutex());
    generator.set_current_seed(seed);
  }
}

Philox next_subsequence(const std::optional<at::Generator>& given) {
  at::Generator generator = given && given->defined() ? *given : default_generator(-1);
  TORCH_CHECK(generator.device().type() == kDeviceType,
              "Expected an 'ocl' device type for generator but found '", generator.device().type(),
              "'");
  std::lock_guard lock(generator.mutex());
  Philox& philox = generator.get<PhiloxGenerator>()->state.philox;
  return {philox.seed, philox.offset++};
}

}  // namespace ocl
