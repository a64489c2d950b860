// The multi-tensor engine: one launch for many tensors.
#pragma once

#include "launch/variant.h"

namespace ocl {

// Pointwise code over lists of tensors. In the code each name is a `vec`.
class Foreach {
 public:
  enum Use { read = 1, write = 2, update = read | write };

  // The first list sets the length, the dtype and each tensor's layout.
  Foreach& list(std::string name, at::TensorList tensors, Use use = read);

  // One-element tensors: one for each of the first list, or one for all.
  Foreach& singles(std::string name, at::TensorList tensors);

  // One number for each of the first list, or one for all.
  Foreach& numbers(std::string name, at::ArrayRef<at::Scalar> values);

  // Whether the lists are floating-point, on the current device, dense and alike.
  bool fits() const;

  // `setup` runs once for each chunk, and may return. The lists must fit.
  void run(const std::string& body, const std::string& setup = "") const;

 private:
  friend at::Tensor foreach_norms(at::TensorList tensors, bool squares);
  struct List {
    std::string name;
    std::vector<at::Tensor> tensors;
    int use;  // 0 for singles

    const at::Tensor& at(size_t index) const { return tensors[tensors.size() > 1 ? index : 0]; }
  };

  void launch(Variant& variant, const char* file, const char* name) const;

  std::vector<List> lists_;
  std::vector<std::pair<std::string, std::vector<at::Scalar>>> numbers_;
};

// The 2-norms, or else the 1-norms, of a list that fits, as one tensor of its math_type().
at::Tensor foreach_norms(at::TensorList tensors, bool squares);

}  // namespace ocl
