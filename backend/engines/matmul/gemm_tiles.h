// The gpu schedule's tiles for one product: which fit, how long each should take, and its program.
#pragma once

#include "engines/matmul/gemm_operands.h"

namespace ocl::gemm {

struct Tile {
  int64_t m, n, k, group;
  double speed;  // an estimate, from the multiplications for each read of local and global memory

  int64_t sums() const { return m * n / group; }
};

// A tile that suits the device and the product.
struct Option {
  Tile tile;
  int64_t row_waves, column_units, buffers, registers;
  double doubt = 1;  // a factor on its time, for a tile that may spill; only a timing can clear it
  int64_t splits = 1;
  double time = 0;  // in cycles
};

class Tiles {
 public:
  // `call` has been fitted to the form; see gemm_operands.h.
  Tiles(const Call& call, const matrix::Recipe& recipe, const Form& form);

  // Every tile that fits, with the splits of the quickest, which comes first.
  std::vector<Option> options() const;
  // The same with so many splits.
  std::vector<Option> options(int64_t splits) const;

  Option with_splits(Option option, int64_t splits) const;
  int64_t most_splits() const;

  std::string key() const;
  std::string name_of(const Tile& tile) const;

  // A number that tells this device's programs apart.
  size_t program_of(const Tile& tile) const;

  void launch(const Option& option) const;

 private:
  std::optional<Option> fit(Tile tile) const;
  Option with_best_splits(const Option& option) const;
  int64_t fewest_splits(const Tile& tile) const;
  int64_t depth_of(int64_t splits) const;
  int64_t count_of(const Tile& tile) const;
  double work_of(const Tile& tile, int64_t depth) const;
  Variant variant_for(const Option& option, std::string& files) const;
  Substitute substitute_for(const Option& option) const;

  Device& device_ = current_device();
  const Call& call_;
  const matrix::Recipe recipe_;
  const Form form_;
  const at::ScalarType dtype_;
  const int planes_;
  const double speed_;
};

}  // namespace ocl::gemm
