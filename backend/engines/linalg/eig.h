// Eigenvalues and eigenvectors of general matrices.
#pragma once

#include "launch/variant.h"

namespace ocl {

// For finite matrices [batch, n, n], which it leaves alone. The eigenvalues are complex, and a real
// matrix's conjugate pairs are neighbours, with the positive imaginary part first. The vectors have
// the dtype of `a`, so such a pair's are stored as the first one's real and imaginary part.
// `info`, int32 [batch], gets the number of eigenvalues that did not converge. The host waits.
std::pair<at::Tensor, at::Tensor> eig(const at::Tensor& a, bool with_vectors,
                                      const at::Tensor& info);

}  // namespace ocl
