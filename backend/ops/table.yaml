# The operators that run on the device, by family. tools/codegen writes their registrations.
#
# pointwise:           rows for the pointwise engine, with the fields of ocl::Pointwise. Inputs and
#                      scalars default to the schema's. An operator that is not structured names
#                      the dispatch stub that PyTorch's own function calls, as Header::stub.
# foreach:             code over the arguments a, b, c and d, and the _foreach_ operators that it
#                      serves, with their in-place forms.
# kernels, composed:   functions in the family's .cpp file, which launch kernels or only call other
#                      operators. Listing the out= overload of a structured operator brings its
#                      functional and in-place forms; listing another operator brings its out=.
# across_devices:      as kernels, but their tensors may be on different devices.
# inherited(_composed): PyTorch's own function, the one that serves both the CPU and CUDA.

tensor:
  kernels:
    [empty.memory_format, empty_strided, resize_, set_, set_.source_Storage_storage_offset,
     record_stream]
  across_devices: [_has_compatible_shallow_copy_type]
  inherited:
    [as_strided, view, _reshape_alias, unfold, view_as_real, view_as_complex, is_set_to,
     set_.source_Storage, set_.source_Tensor]

copy:
  kernels: [_local_scalar_dense, cat.out]
  across_devices: [copy_, _copy_from, _copy_from_and_resize]
  inherited: [fill_.Scalar, fill_.Tensor, zero_]

arithmetic:
  pointwise:
    add.out: {code: self + alpha * other, exact_numbers: true}
    sub.out: {code: self - alpha * other, exact_numbers: true}
    mul.out: {code: self * other, exact_numbers: true}
    div.out: {floating: self / other, exact_numbers: true}
    floor_divide.out:
      {stub: BinaryOps::div_floor_stub, exact_numbers: true,
       floating: &floor_divide "divide_flooring(self, other)", integral: *floor_divide}
    remainder.Tensor_out: {floating: &remainder "modulo_flooring(self, other)", integral: *remainder}
    fmod.Tensor_out: {floating: &fmod "modulo_truncating(self, other)", integral: *fmod}
    addcmul.out: {code: self + value * tensor1 * tensor2}
    addcdiv.out: {floating: self + value * tensor1 / tensor2}
    lerp.Scalar_out: {floating: "linear_blend(self, end, weight)"}
    lerp.Tensor_out: {floating: "linear_blend(self, end, weight)"}
    pow.Tensor_Tensor_out: {floating: "pow(self, exponent)", integral: "integer_power(self, exponent)"}
    neg.out: {floating: -self, integral: -self}
    abs.out: {stub: UnaryOps::abs_stub, floating: fabs(self), integral: "self < 0 ? -self : self"}
    sign.out: {code: truth(self > 0) - truth(self < 0)}
    sgn.out: {code: truth(self > 0) - truth(self < 0)}
    reciprocal.out: {floating: 1 / self}
    ceil.out: {floating: ceil(self), integral: self}
    floor.out: {floating: floor(self), integral: self}
    trunc.out: {floating: trunc(self), integral: self}
    round.out: {floating: rint(self), integral: self}
    bitwise_not.out: {integral: ~self, boolean: self ^ 1}
    bitwise_and.Tensor_out: {integral: self & other, boolean: self & other}
    bitwise_or.Tensor_out: {integral: self | other, boolean: self | other}
    bitwise_xor.Tensor_out: {integral: self ^ other, boolean: self ^ other}
  kernels: [div.out_mode, pow.Tensor_Scalar_out]
  composed: [pow.Scalar_out]
  inherited: [floor_divide, floor_divide_.Tensor]
  inherited_composed: [rsub.Tensor, remainder.Scalar_Tensor]

transcendental:
  pointwise:
    sqrt.out: {floating: sqrt(self)}
    rsqrt.out: {floating: 1 / sqrt(self)}
    exp.out: {floating: exp(self)}
    expm1.out: {floating: expm1(self)}
    log.out: {floating: log(self)}
    log2.out: {floating: log2(self)}
    log10.out: {floating: log10(self)}
    log1p.out: {floating: log1p(self)}
    sin.out: {floating: sin(self)}
    cos.out: {floating: cos(self)}
    tanh.out: {floating: tanh(self)}
    erf.out: {floating: erf(self)}

compare:
  pointwise:
    eq.Tensor_out: &eq {inputs: self other, code: truth(self == other)}
    ne.Tensor_out: &ne {inputs: self other, code: truth(self != other)}
    lt.Tensor_out: &lt {inputs: self other, code: truth(self < other)}
    le.Tensor_out: &le {inputs: self other, code: truth(self <= other)}
    gt.Tensor_out: &gt {inputs: self other, code: truth(self > other)}
    ge.Tensor_out: &ge {inputs: self other, code: truth(self >= other)}
    eq.Scalar_out: *eq
    ne.Scalar_out: *ne
    lt.Scalar_out: *lt
    le.Scalar_out: *le
    gt.Scalar_out: *gt
    ge.Scalar_out: *ge
    logical_not.out: {stub: UnaryOps::logical_not_stub, code: truth(self == 0)}
    logical_and.out: {stub: BinaryOps::logical_and_stub, code: truth(self != 0 && other != 0)}
    logical_or.out: {stub: BinaryOps::logical_or_stub, code: truth(self != 0 || other != 0)}
    logical_xor.out: {stub: BinaryOps::logical_xor_stub, code: truth((self != 0) != (other != 0))}
    isposinf.out: {floating: truth(self == HIGHEST), code: (vec)0}
    isneginf.out: {floating: truth(self == LOWEST), code: (vec)0}
    maximum.out: {code: "maximum(self, other)"}
    minimum.out: {code: "minimum(self, other)"}
    clamp_min.Tensor_out: {inputs: self low, code: "maximum(self, low)"}
    clamp_max.Tensor_out: {inputs: self high, code: "minimum(self, high)"}
  kernels:
    [clamp.out, clamp.Tensor_out, clamp_min.out, clamp_max.out, masked_fill_.Scalar,
     masked_fill_.Tensor]
  composed: [equal]
  inherited: [where.self, where.self_out]
  inherited_composed: [isnan]

activation:
  pointwise:
    sigmoid.out: {floating: sigmoid(self)}
    sigmoid_backward.grad_input: {floating: grad_output * (1 - output) * output}
    tanh_backward.grad_input: {floating: grad_output * (1 - output * output)}
    silu.out: {floating: self * sigmoid(self)}
    silu_backward.grad_input:
      {floating: "vec s = sigmoid(self); out = grad_output * s * (1 + self * (1 - s));"}
    threshold_backward.grad_input:
      {inputs: self grad_output, code: "self <= threshold ? (vec)0 : grad_output"}
    leaky_relu.out: {floating: "self > 0 ? self : self * negative_slope"}
    leaky_relu_backward.grad_input:
      {inputs: self grad_output, floating: "self > 0 ? grad_output : grad_output * negative_slope"}
    hardtanh_backward.grad_input:
      {stub: Activation::hardtanh_backward_stub,
       floating: "self <= min_val || self >= max_val ? (vec)0 : grad_output"}
  kernels: [gelu.out, gelu_backward.grad_input]
  inherited: [hardtanh_backward]
  inherited_composed: [relu, relu_, hardtanh, hardtanh_, hardtanh.out]

reduce:
  kernels:
    [sum.IntList_out, mean.out, prod.int_out, prod, amax.out, amin.out, max, min, max.dim_max,
     min.dim_min, argmax.out, argmin.out, any.out, any.dims_out, any.all_out, all.out, all.dims_out,
     all.all_out, var.correction, std.correction, var_mean.correction, std_mean.correction,
     linalg_vector_norm.out]

matmul:
  kernels: [mm.out, addmm.out, bmm.out, baddbmm.out, addmv.out, dot]

convolution:
  kernels: [convolution_overrideable, convolution_backward_overrideable]

pooling:
  kernels:
    [max_pool2d_with_indices.out, max_pool2d_with_indices_backward.grad_input, avg_pool2d.out,
     avg_pool2d_backward.grad_input, _adaptive_avg_pool2d, _adaptive_avg_pool2d_backward]

attention:
  kernels:
    [_fused_sdp_choice, _scaled_dot_product_fused_attention_overrideable,
     _scaled_dot_product_fused_attention_overrideable_backward]

softmax:
  kernels:
    [_softmax.out, _log_softmax.out, _softmax_backward_data.out, _log_softmax_backward_data.out]

layer_norm:
  kernels: [native_layer_norm, native_layer_norm_backward, _fused_rms_norm, _fused_rms_norm_backward]

batch_norm:
  kernels:
    [native_batch_norm, native_batch_norm_backward, _native_batch_norm_legit,
     _native_batch_norm_legit.no_stats]

group_norm:
  kernels: [native_group_norm, native_group_norm_backward]

loss:
  pointwise:
    mse_loss_backward.grad_input:
      {stub: PointwiseOps::mse_backward_stub, inputs: self target grad_output, scalars: norm,
       floating: norm * (self - target) * grad_output}
  kernels:
    [mse_loss.out, nll_loss_forward.output, nll_loss_backward.grad_input, nll_loss2d_forward,
     nll_loss2d_backward]
  inherited: [mse_loss_backward]

indexing:
  kernels: [index_select, index_add.out, embedding_dense_backward, gather.out, scatter.src_out,
            scatter.value_out]
  composed: [embedding_renorm_]

masking:
  kernels: [nonzero, masked_select, tril.out, triu.out]

factories:
  kernels: [arange.start_out]

random:
  kernels: [native_dropout, native_dropout_backward]
  inherited:
    [uniform_, normal_, exponential_, bernoulli_.float, bernoulli_.Tensor, bernoulli.out, random_,
     random_.from, random_.to]
  inherited_composed:
    [normal.Tensor_float, normal.Tensor_float_out, normal.float_Tensor, normal.float_Tensor_out,
     normal.Tensor_Tensor, normal.Tensor_Tensor_out]

foreach:
  foreach:
    a + b: [_foreach_add.Scalar, _foreach_add.ScalarList]
    a + c * b: [_foreach_add.List, _foreach_add.Tensor]
    a - b: [_foreach_sub.Scalar, _foreach_sub.ScalarList]
    a - c * b: [_foreach_sub.List]
    a * b: [_foreach_mul.Scalar, _foreach_mul.ScalarList, _foreach_mul.List, _foreach_mul.Tensor]
    a / b: [_foreach_div.Scalar, _foreach_div.ScalarList, _foreach_div.List, _foreach_div.Tensor]
    a + d * b * c: [_foreach_addcmul.Scalar, _foreach_addcmul.ScalarList]
    a + d * b / c: [_foreach_addcdiv.Scalar, _foreach_addcdiv.ScalarList]
    linear_blend(a, b, c): [_foreach_lerp.Scalar, _foreach_lerp.ScalarList, _foreach_lerp.List]
    maximum(a, b):
      [_foreach_maximum.Scalar, _foreach_maximum.ScalarList, _foreach_maximum.List,
       _foreach_clamp_min.Scalar, _foreach_clamp_min.ScalarList, _foreach_clamp_min.List]
    minimum(a, b):
      [_foreach_minimum.Scalar, _foreach_minimum.ScalarList, _foreach_minimum.List,
       _foreach_clamp_max.Scalar, _foreach_clamp_max.ScalarList, _foreach_clamp_max.List]
    pow(a, b): [_foreach_pow.Scalar, _foreach_pow.ScalarList, _foreach_pow.List]
    -a: [_foreach_neg]
    fabs(a): [_foreach_abs]
    truth(a > 0) - truth(a < 0): [_foreach_sign]
    1 / a: [_foreach_reciprocal]
    sqrt(a): [_foreach_sqrt]
    1 / sqrt(a): [_foreach_rsqrt]
    exp(a): [_foreach_exp]
    log(a): [_foreach_log]
    (vec)0: [_foreach_zero_]
    b: [_foreach_copy_]
  kernels: [_foreach_norm.Scalar]

optimizers:
  kernels:
    [_fused_sgd_, _fused_sgd_.tensor_lr, _fused_adam_, _fused_adam_.tensor_lr, _fused_adamw_,
     _fused_adamw_.tensor_lr]
