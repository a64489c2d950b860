// The fused steps of LSTM and GRU cells, which PyTorch calls on any device but the CPU.
#include "generated/recurrent.h"

namespace ocl::ops {
namespace {

class Cell {
 public:
  explicit Cell(Tensor state) : state_(state) {
    TORCH_CHECK(state.dim() == 2, "A recurrent cell's state must be 2-dimensional, but is ",
                state.sizes());
  }

  // A checked, contiguous argument with so many values for each unit of each sample.
  at::Tensor given(const char* name, Optional tensor, int64_t gates) const {
    return checked(name, tensor, {state_.size(0), gates * state_.size(1)});
  }

  at::Tensor bias(Optional tensor, int64_t gates) const {
    return checked("bias", tensor, {gates * state_.size(1)});
  }

  at::Tensor make(int64_t gates) const {
    return new_tensor({state_.size(0), gates * state_.size(1)}, state_.scalar_type());
  }

  template <class... Arguments>
  void launch(const char* name, const Arguments&... arguments) const {
    Variant::scalar(floating(state_.scalar_type()))
        .launch("recurrent/cells.cl", name, state_.numel(), Extent(state_.size(1)),
                to_int32(state_.numel()), arguments...);
  }

 private:
  at::Tensor checked(const char* name, Optional given, List sizes) const {
    at::Tensor tensor = contiguous(given);
    check_same_dtype("recurrent cell", "the state", state_, name, tensor);
    TORCH_CHECK(!tensor.defined() || tensor.sizes() == sizes, "recurrent cell: expected ", name,
                " of shape ", sizes, ", but got ", tensor.sizes());
    return tensor;
  }

  at::Tensor state_;
};

}  // namespace

Three _thnn_fused_lstm_cell(Tensor input, Tensor hidden, Tensor old, Optional input_bias,
                            Optional hidden_bias) {
  Cell cell(old);
  at::Tensor h = cell.make(1), c = cell.make(1), saved = cell.make(4);
  cell.launch("lstm", cell.given("input_gates", input, 4), cell.given("hidden_gates", hidden, 4),
              cell.bias(input_bias, 4), cell.bias(hidden_bias, 4), old.contiguous(), saved, h, c);
  return {h, c, saved};
}

Three _thnn_fused_lstm_cell_backward_impl(Optional dh, Optional dc, Tensor old, Tensor c,
                                          Tensor saved, bool has_bias) {
  if (!is_given(dh) && !is_given(dc)) return {};
  Cell cell(old);
  at::Tensor dgates = cell.make(4), dold = cell.make(1);
  cell.launch("lstm_backward", cell.given("grad_hy", dh, 1), cell.given("grad_cy", dc, 1),
              old.contiguous(), cell.given("cy", c, 1), cell.given("workspace", saved, 4), dgates,
              dold);
  return {dgates, dold, has_bias ? dgates.sum(0) : at::Tensor()};
}

Two _thnn_fused_gru_cell(Tensor input, Tensor hidden, Tensor old, Optional input_bias,
                         Optional hidden_bias) {
  Cell cell(old);
  at::Tensor h = cell.make(1), saved = cell.make(5);
  cell.launch("gru", cell.given("input_gates", input, 3), cell.given("hidden_gates", hidden, 3),
              cell.bias(input_bias, 3), cell.bias(hidden_bias, 3), old.contiguous(), saved, h);
  return {h, saved};
}

std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor, at::Tensor>
_thnn_fused_gru_cell_backward(Tensor dh, Tensor saved, bool has_bias) {
  Cell cell(dh);
  at::Tensor dinput = cell.make(3), dhidden = cell.make(3), dold = cell.make(1);
  cell.launch("gru_backward", dh.contiguous(), cell.given("workspace", saved, 5), dinput, dhidden,
              dold);
  if (!has_bias) return {dinput, dhidden, dold, {}, {}};
  return {dinput, dhidden, dold, dinput.sum(0), dhidden.sum(0)};
}

}  // namespace ocl::ops
