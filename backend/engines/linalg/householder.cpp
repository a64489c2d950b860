// QR factorisation, and products with its Q.
#include "engines/linalg/linalg.h"

namespace ocl {

using namespace linalg;

void factor_qr(const at::Tensor& a, const at::Tensor& tau) {
  Variant variant = variant_for(a, a.size(1));
  for (int64_t first = 0, width = panel_for(a.size(1)); first < tau.size(1); first += width) {
    int64_t end = std::min(first + width, tau.size(1));
    at::Tensor panel = a.slice(1, first).slice(2, first, end), factors = tau.slice(1, first, end);
    launch_for_each(variant, "linalg/householder.cl", "make_reflectors",
                    2 * panel.size(1) * panel.size(2) * panel.size(2), panel, shape_of(panel),
                    factors, shape_of(factors.unsqueeze(1)));
    apply_reflectors(panel, factors, a.slice(1, first).slice(2, end), /*adjoint=*/true);
  }
}

void apply_reflectors(const at::Tensor& a, const at::Tensor& tau, const at::Tensor& c,
                      bool adjoint) {
  int64_t count = tau.size(1), panels = ceil_div(count, 2 * kPanel);
  if (c.numel() == 0 || count == 0) return;
  if (c.size(1) <= 2 * kPanel) {
    int32_t items = to_int32(c.size(0) * c.size(2));
    Variant variant = variant_for(c);
    variant.work = kWorkPerLoad * c.numel() * 4 * count;
    return variant.launch("linalg/householder.cl", "apply_reflectors", items, a, shape_of(a), tau,
                          shape_of(tau.unsqueeze(1)), c, shape_of(c), items, adjoint);
  }
  // Several reflectors are I - V T V^H, where (I + diag(tau) strict_upper(V^H V)) T = diag(tau).
  for (int64_t i = 0; i < panels; ++i) {
    int64_t first = (adjoint ? i : panels - 1 - i) * 2 * kPanel;
    int64_t end = std::min(first + 2 * kPanel, count);
    at::Tensor v = a.slice(1, first).slice(2, first, end).tril(-1), rows = c.slice(1, first);
    v.diagonal(0, 1, 2).fill_(1);
    at::Tensor factors = tau.slice(1, first, end), t = factors.diag_embed();
    solve_triangular(v.mH().bmm(v).mul_(factors.unsqueeze(2)), t, /*upper=*/true,
                     /*unit_diagonal=*/true);
    rows.baddbmm_(v, (adjoint ? t.mH() : t).bmm(v.mH().bmm(rows)), 1, -1);
  }
}

at::Tensor form_q(const at::Tensor& a, const at::Tensor& tau, int64_t columns) {
  at::Tensor q = a.new_zeros({a.size(0), a.size(1), columns});
  q.diagonal(0, 1, 2).fill_(1);
  apply_reflectors(a, tau, q, /*adjoint=*/false);
  return q;
}

}  // namespace ocl
