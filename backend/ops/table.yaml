# Every overload that torch-ocl registers, for any dispatch key and namespace, by family. A family's
# name is the path of its files in backend/ops and torch_ocl/_ops, and the stem of its kernels and
# its tests. An overload is served in one of four ways.
#
# pointwise: by a row of OpenCL code, with the fields of ocl::Pointwise. Inputs and scalars default
#            to the schema's; those of a _foreach_ operator are a, b, c and d. `complex: true`
#            repeats the real code, and `also` names more overloads. `stub: NAME` fills the dispatch
#            stub NAME_stub for PyTorch's own function, and `stub: true` the one that is named after
#            the operator. That builds far sooner, but boxes each call.
# cpp:       by a function in the family's .cpp file. A dense operator brings its out= form.
# borrowed:  by PyTorch's own function for both the CPU and a GPU. The family's .cpp file fills
#            the dispatch stubs that it calls.
# python:    by a function in the family's .py file; see torch_ocl/_ops/__init__.py. A family's
#            `after` names a module, whose import these wait for.
#
# An overload is aten's unless it has a namespace. One of ours is defined by its schema, where it
# first stands. A dense structured operator is listed by its out= form, which brings the others.
#
# In a list, `NOTES: [...]` gives notes to some overloads, as the field `notes` does in a row. These
# notes choose dispatch keys. One function serves all that are named, and without any it is `dense`.
#
# dense, coo, compressed, nested, quantized: the device's tensors of that layout. CSR, CSC, BSR and
#             BSC are compressed. If one of these comes first, the function has the guard.
# autograd:   above autograd, in the place of PyTorch's composition or formula.
# autocast:   under the device's autocast.
# select:     on any device, just before its own kernel.
# cpu, meta:  on the CPU, and on the tensors without data that tracing uses.
# composite:  on any device, with the gradients of the operators that it calls.
#
# The other notes:
#
# NAME():     this one function serves all the overloads of the list. It is given the operator first.
# composed:   it only calls other operators. The coverage report says so.
# optional:   some releases of PyTorch, or of the library, lack it.
# any_device: its tensors may be on different devices.
# cpu_only:   PyTorch's function serves only the CPU, but was read, and touches no data itself.
# if_shared:  only some releases of PyTorch have a function to borrow for that layout.
# all_forms:  a borrowed sparse one brings its in-place and out= forms, where those are shared too.
# sees_out:   the Python function is given the out tensors too.
# inference:  torch.compile may trace it, and a backward pass through it raises.
# any_layout: Inductor may give its inputs any strides.
# random:     it may draw numbers, so torch.compile must not merge two calls, or repeat one.

tensor:
  cpp:
    [empty.memory_format, empty_strided, resize_, set_, set_.source_Storage_storage_offset,
     record_stream, _efficientzerotensor, _assert_async, _assert_async.msg,
     any_device: [_has_compatible_shallow_copy_type]]
  borrowed:
    [as_strided, view, _reshape_alias, unfold, view_as_real, view_as_complex, is_set_to,
     set_.source_Storage, set_.source_Tensor]
  python: [composed autograd dense: [_reshape_from_tensor]]

copy:
  cpp:
    [_local_scalar_dense, cat.out,
     any_device: [copy_, _copy_from, _copy_from_and_resize],
     composed: [roll]]
  borrowed: [fill_.Scalar, fill_.Tensor, zero_, flip]
  python: [composed: [channel_shuffle, narrow_copy.out]]

arithmetic:
  pointwise:
    add.out:
      {code: self + alpha * other, exact_numbers: true,
       soft: "soft_add(self, soft_mul(alpha, other))",
       complex: "self + (alpha.y == 0 ? other * alpha.x : times(alpha, other))"}
    sub.out:
      {code: self - alpha * other, exact_numbers: true,
       soft: "soft_add(self, soft_neg(soft_mul(alpha, other)))",
       complex: "self - (alpha.y == 0 ? other * alpha.x : times(alpha, other))"}
    mul.out:
      {code: "times(self, other)", complex: true, exact_numbers: true,
       soft: "soft_mul(self, other)",
       soft_complex: "out_real = soft_add(soft_mul(self_real, other_real),
                                          soft_neg(soft_mul(self_imaginary, other_imaginary)));
                      out_imaginary = soft_add(soft_mul(self_real, other_imaginary),
                                               soft_mul(self_imaginary, other_real));"}
    div.out:
      {floating: "over(self, other)", complex: true, exact_numbers: true,
       soft: "soft_div(self, other)"}
    floor_divide.out:
      {stub: div_floor, exact_numbers: true, divisor: other,
       floating: &floor_divide "divide_flooring(self, other)", integral: *floor_divide}
    remainder.Tensor_out:
      {floating: &remainder "modulo_flooring(self, other)", integral: *remainder, divisor: other}
    fmod.Tensor_out:
      {floating: &fmod "modulo_truncating(self, other)", integral: *fmod, divisor: other}
    addcmul.out: {code: "self + times(times(value, tensor1), tensor2)", complex: true}
    addcdiv.out: {floating: "self + over(times(value, tensor1), tensor2)", complex: true}
    lerp.Scalar_out:
      {floating: "linear_blend(self, end, weight)", complex: true, also: [lerp.Tensor_out]}
    pow.Tensor_Tensor_out:
      {floating: "pow(self, exponent)", integral: "integer_power(self, exponent)", complex: true,
       soft: "soft_pow(self, exponent)"}
    reciprocal.out:
      {floating: "divided(1, self)", complex: "over(UNITY, self)", soft: "soft_div(SOFT_ONE, self)"}
    neg.out: {floating: -self, integral: -self, complex: true, soft: soft_neg(self)}
    abs.out:
      {stub: true, floating: fabs(self), integral: "self < 0 ? -self : self", boolean: self,
       complex: from_real(magnitude(self))}
    sign.out: {code: truth(self > 0) - truth(self < 0)}
    sgn.out:
      {code: truth(self > 0) - truth(self < 0),
       complex: "is_zero(self) ? (vec)0 : self / magnitude(self)"}
    ceil.out: {floating: ceil(self), integral: self}
    floor.out: {floating: floor(self), integral: self}
    trunc.out: {floating: trunc(self), integral: self}
    round.out: {stub: true, floating: rint(self), integral: self}
    bitwise_not.out: {integral: ~self, boolean: self ^ 1}
    bitwise_and.Tensor_out: {integral: self & other, boolean: self & other}
    bitwise_or.Tensor_out: {integral: self | other, boolean: self | other}
    bitwise_xor.Tensor_out: {integral: self ^ other, boolean: self ^ other}
    frac.out: {stub: true, floating: self - trunc(self)}
    signbit.out: {stub: true, floating: truth(signbit(self)), code: truth(self < 0)}
    copysign.out: {stub: true, floating: "copysign(self, other)"}
    nextafter.out: {stub: true, library: special/bits.cl, floating: "next_after(self, other)"}
    frexp.Tensor_out:
      {stub: true, outputs: mantissa exponent,
       floating: "ints power; mantissa = frexp(self, &power); exponent = TO_VEC(power);
                  exponent = isfinite(self) ? exponent : (vec)0;"}
    gcd.out:
      {stub: true, library: special/bits.cl, integral: "greatest_common_divisor(self, other)"}
    lcm.out: {stub: true, library: special/bits.cl, integral: "least_common_multiple(self, other)"}
    bitwise_left_shift.Tensor_out:
      {stub: lshift, integral: "other < 0 || other >= SCALAR_BITS ? (vec)0 : self << other"}
    bitwise_right_shift.Tensor_out:
      {stub: rshift,
       integral: "other < 0 || other >= SCALAR_BITS ? -truth(self < 0) : self >> other"}
  cpp: [div.out_mode, pow.Tensor_Scalar_out, composed: [pow.Scalar_out]]
  borrowed:
    [floor_divide, floor_divide_.Tensor, __lshift__.Scalar, __lshift__.Tensor, __ilshift__.Scalar,
     __ilshift__.Tensor, __rshift__.Scalar, __rshift__.Tensor, __irshift__.Scalar,
     __irshift__.Tensor, round.decimals_out, nan_to_num.out,
     composed: [rsub.Tensor, remainder.Scalar_Tensor]]

complex:
  pointwise:
    conj_physical.out: {stub: true, code: self, complex: conjugate(self)}
    angle.out:
      {stub: true, floating: "self != self ? self : truth(self < 0) * PI",
       complex: "from_real(atan2(self.y, self.x))"}
  borrowed: [angle, complex.out, polar.out]

transcendental:
  pointwise:
    sqrt.out: {floating: square_root(self), complex: sqrt(self)}
    exp.out: {floating: exp(self), complex: true, soft: soft_exp(self)}
    log.out: {floating: log(self), complex: true, soft: soft_log(self)}
    sin.out: {floating: sin(self), complex: true, soft: soft_sin(self)}
    cos.out: {floating: cos(self), complex: true, soft: soft_cos(self)}
    tanh.out: {floating: tanh(self), complex: true}
    rsqrt.out: {floating: "over(from_real(1), sqrt(self))", complex: true}
    erf.out: {floating: erf(self)}
    exp2.out: {stub: true, floating: exp2(self), complex: true}
    expm1.out: {stub: true, floating: expm1(self), complex: true}
    log2.out: {stub: true, floating: log2(self), complex: true}
    log10.out: {stub: true, floating: log10(self), complex: true}
    log1p.out: {stub: true, floating: log1p(self), complex: true}
    tan.out: {stub: true, floating: tan(self), complex: true}
    sinh.out: {stub: true, floating: sinh(self), complex: true}
    cosh.out: {stub: true, floating: cosh(self), complex: true}
    asin.out: {stub: true, floating: asin(self), complex: true}
    acos.out: {stub: true, floating: acos(self), complex: true}
    atan.out: {stub: true, floating: atan(self), complex: true}
    asinh.out: {stub: true, floating: asinh(self), complex: true}
    acosh.out: {stub: true, floating: acosh(self), complex: true}
    atanh.out: {stub: true, floating: atanh(self), complex: true}
    atan2.out: {stub: true, floating: "atan2(self, other)"}
    hypot.out: {stub: true, floating: "hypot(self, other)"}
    sinc.out:
      {stub: true, floating: "self == 0 ? (vec)1 : sinpi(self) / (PI * self)",
       complex: "is_zero(self) ? UNITY : over(sin(PI * self), PI * self)"}
    logaddexp.out: {stub: true, floating: "log_add_exp(self, other)", complex: true}
    logaddexp2.out:
      {stub: true, complex: "log_add_exp(self * LN2, other * LN2) / LN2",
       floating: "maximum(self, other) + log1p(exp2(self == other ? (vec)0
                  : -fabs(self - other))) / LN2"}
    xlogy.OutTensor: {stub: true, floating: "zero_wins(self, log(other), other)"}
    special_xlog1py.out: {stub: true, floating: "zero_wins(self, log1p(other), other)"}
    special_entr.out:
      {stub: true, floating: "self < 0 ? (vec)LOWEST : zero_wins(-self, log(self), self)"}
    logit.out:
      {stub: true, scalars: bound,
       floating: "vec x = bound < 0 ? self : self < bound ? bound : self > 1 - bound ? 1 - bound
                  : self;
                  out = log(x / (1 - x));"}
    logit_backward.grad_input:
      {stub: true, scalars: bound,
       floating: "vec edge = maximum(bound, 0), outside = bound < 0 ? (vec)NAN : (vec)0;
                  out = self < edge || self > 1 - edge ? outside
                  : grad_output / (self * (1 - self));"}
  borrowed: [logit, logit_]

special:
  pointwise:
    erfc.out: {stub: true, floating: erfc(self)}
    lgamma.out: {stub: true, floating: lgamma(self)}
    erfinv.out: {stub: true, library: &error special/error.cl, floating: "erf_inverse(self)"}
    special_erfcx.out: {stub: true, library: *error, floating: "erfcx(self)"}
    special_ndtri.out: {stub: true, library: *error, floating: "ndtri(self)"}
    special_log_ndtr.out: {stub: true, library: *error, floating: "log_ndtr(self)"}
    digamma.out: {stub: true, library: &gamma special/gamma.cl, floating: "digamma(self)"}
    polygamma.out: {stub: true, library: *gamma, scalars: n, floating: "polygamma(n, self)"}
    special_zeta.out: {stub: true, library: *gamma, floating: "hurwitz_zeta(self, other)"}
    igamma.out: {stub: true, library: *gamma, floating: "incomplete_gamma(self, other, false)"}
    igammac.out: {stub: true, library: *gamma, floating: "incomplete_gamma(self, other, true)"}
    i0.out: {stub: true, library: &bessel special/bessel.cl, floating: "bessel_i(0, self, false)"}
    special_i0e.out: {stub: true, library: *bessel, floating: "bessel_i(0, self, true)"}
    special_i1.out: {stub: true, library: *bessel, floating: "bessel_i(1, self, false)"}
    special_i1e.out: {stub: true, library: *bessel, floating: "bessel_i(1, self, true)"}
    special_bessel_j0.out: {stub: true, library: *bessel, floating: "bessel_j(0, self)"}
    special_bessel_j1.out: {stub: true, library: *bessel, floating: "bessel_j(1, self)"}
    special_bessel_y0.out: {stub: true, library: *bessel, floating: "bessel_y(0, self)"}
    special_bessel_y1.out: {stub: true, library: *bessel, floating: "bessel_y(1, self)"}
    special_modified_bessel_i0.out:
      {stub: true, library: *bessel, floating: "bessel_i(0, self, false)"}
    special_modified_bessel_i1.out:
      {stub: true, library: *bessel, floating: "bessel_i(1, self, false)"}
    special_modified_bessel_k0.out:
      {stub: true, library: *bessel, floating: "bessel_k(0, self, false)"}
    special_modified_bessel_k1.out:
      {stub: true, library: *bessel, floating: "bessel_k(1, self, false)"}
    special_scaled_modified_bessel_k0.out:
      {stub: true, library: *bessel, floating: "bessel_k(0, x, true)"}
    special_scaled_modified_bessel_k1.out:
      {stub: true, library: *bessel, floating: "bessel_k(1, x, true)"}
    special_airy_ai.out: {stub: true, library: *bessel, floating: "airy_ai(x)"}
    special_spherical_bessel_j0.out:
      {stub: true, floating: "isinf(x) ? (vec)0 : x == 0 ? (vec)1 : sin(x) / x"}
    special_chebyshev_polynomial_t.out:
      {stub: true, library: &polynomials special/polynomials.cl,
       floating: "chebyshev(x, FIRST_KIND(x), n)"}
    special_shifted_chebyshev_polynomial_t.out:
      {stub: true, library: *polynomials,
       floating: "chebyshev(2 * x - 1, FIRST_KIND(2 * x - 1), n)"}
    special_chebyshev_polynomial_u.out:
      {stub: true, library: *polynomials, floating: "chebyshev(x, SECOND_KIND(x), n)"}
    special_shifted_chebyshev_polynomial_u.out:
      {stub: true, library: *polynomials,
       floating: "chebyshev(2 * x - 1, SECOND_KIND(2 * x - 1), n)"}
    special_chebyshev_polynomial_v.out:
      {stub: true, library: *polynomials, floating: "chebyshev(x, THIRD_KIND(x), n)"}
    special_shifted_chebyshev_polynomial_v.out:
      {stub: true, library: *polynomials,
       floating: "chebyshev(2 * x - 1, THIRD_KIND(2 * x - 1), n)"}
    special_chebyshev_polynomial_w.out:
      {stub: true, library: *polynomials, floating: "chebyshev(x, FOURTH_KIND(x), n)"}
    special_shifted_chebyshev_polynomial_w.out:
      {stub: true, library: *polynomials,
       floating: "chebyshev(2 * x - 1, FOURTH_KIND(2 * x - 1), n)"}
    special_hermite_polynomial_h.out:
      {stub: true, library: *polynomials, floating: "hermite(x, n, 2)"}
    special_hermite_polynomial_he.out:
      {stub: true, library: *polynomials, floating: "hermite(x, n, 1)"}
    special_laguerre_polynomial_l.out:
      {stub: true, library: *polynomials, floating: "laguerre(x, n)"}
    special_legendre_polynomial_p.out:
      {stub: true, library: *polynomials, floating: "legendre(x, n)"}
  borrowed: [composed: [mvlgamma.out]]

compare:
  pointwise:
    eq.Tensor_out:
      {inputs: self other, code: truth(self == other), complex: "truth(same(self, other))",
       also: [eq.Scalar_out]}
    ne.Tensor_out:
      {inputs: self other, code: truth(self != other), complex: "truth(!same(self, other))",
       also: [ne.Scalar_out]}
    lt.Tensor_out: {inputs: self other, code: truth(self < other), also: [lt.Scalar_out]}
    le.Tensor_out: {inputs: self other, code: truth(self <= other), also: [le.Scalar_out]}
    gt.Tensor_out: {inputs: self other, code: truth(self > other), also: [gt.Scalar_out]}
    ge.Tensor_out: {inputs: self other, code: truth(self >= other), also: [ge.Scalar_out]}
    logical_not.out: {stub: true, code: truth(is_zero(self)), complex: true}
    logical_and.out:
      {stub: true, code: truth(self != 0 && other != 0),
       complex: truth(!is_zero(self) && !is_zero(other))}
    logical_or.out:
      {stub: true, code: truth(self != 0 || other != 0),
       complex: truth(!is_zero(self) || !is_zero(other))}
    logical_xor.out:
      {stub: true, code: truth((self != 0) != (other != 0)),
       complex: truth(is_zero(self) != is_zero(other))}
    isposinf.out: {floating: truth(self == HIGHEST), code: (vec)0}
    isneginf.out: {floating: truth(self == LOWEST), code: (vec)0}
    maximum.out: {code: "maximum(self, other)"}
    minimum.out: {code: "minimum(self, other)"}
    fmax.out: {stub: true, code: "self >= other || other != other ? self : other"}
    fmin.out: {stub: true, code: "self <= other || other != other ? self : other"}
    heaviside.out: {stub: true, code: "self == 0 ? values : truth(self > 0)"}
    clamp_min.Tensor_out: {inputs: self low, code: "maximum(self, low)"}
    clamp_max.Tensor_out: {inputs: self high, code: "minimum(self, high)"}
  cpp:
    [clamp.out, clamp.Tensor_out, clamp_min.out, clamp_max.out, masked_fill_.Scalar,
     masked_fill_.Tensor,
     composed: [equal]]
  borrowed:
    [where.self, where.self_out,
     composed: [isnan, isin.Tensor_Tensor_out, isin.Tensor_Scalar_out, isin.Scalar_Tensor_out]]

activation:
  pointwise:
    sigmoid.out: {floating: sigmoid(self), complex: true}
    sigmoid_backward.grad_input:
      {floating: "times(grad_output, conjugate(times(from_real(1) - output, output)))",
       complex: true}
    tanh_backward.grad_input:
      {floating: "times(grad_output, conjugate(from_real(1) - times(output, output)))",
       complex: true}
    silu.out: {floating: "times(self, sigmoid(self))", complex: true}
    silu_backward.grad_input:
      {floating: "vec s = sigmoid(self); out = grad_output * s * (1 + self * (1 - s));"}
    threshold_backward.grad_input:
      {inputs: self grad_output, code: "self <= threshold ? (vec)0 : grad_output"}
    leaky_relu.out: {floating: "self > 0 ? self : self * negative_slope"}
    leaky_relu_backward.grad_input:
      {inputs: self grad_output, floating: "self > 0 ? grad_output : grad_output * negative_slope"}
    hardtanh_backward.grad_input:
      {stub: true, floating: "self <= min_val || self >= max_val ? (vec)0 : grad_output"}
    threshold.out: {stub: true, inputs: self other, code: "self <= threshold ? value : other"}
    elu.out: {stub: true, floating: "(self > 0 ? self : alpha * expm1(self * input_scale)) * scale"}
    elu_backward.grad_input:
      {stub: true, inputs: dy x, scalars: alpha scale input_scale is_result,
       floating: "vec slope = is_result != 0 ? x + alpha * scale
                  : alpha * scale * exp(x * input_scale);
                  out = dy * (x <= 0 ? input_scale * slope : scale);"}
    softplus.out:
      {stub: true, floating: "self * beta > threshold ? self : softplus(self * beta) / beta"}
    softplus_backward.grad_input:
      {stub: true,
       floating: "self * beta > threshold ? grad_output : grad_output * sigmoid(self * beta)"}
    mish.out: {stub: true, floating: self * tanh(softplus(self))}
    mish_backward:
      {stub: true,
       floating: "vec t = tanh(softplus(self));
                  out = grad_output * (t + self * sigmoid(self) * (1 - t * t));"}
    hardsigmoid.out: {stub: true, floating: "divided(minimum(maximum(self + 3, 0), 6), 6)"}
    hardsigmoid_backward.grad_input:
      {stub: true, floating: "fabs(self) < 3 ? grad_output / 6 : (vec)0"}
    hardswish.out: {stub: true, floating: "divided(self * minimum(maximum(self + 3, 0), 6), 6)"}
    hardswish_backward:
      {stub: true,
       floating: "self <= -3 ? (vec)0 : self < 3 ? grad_output * (self / 3 + K(0.5)) : grad_output"}
    hardshrink.out: {stub: true, floating: "fabs(self) <= ROUND(T, lambd) ? (vec)0 : self"}
    softshrink.out:
      {stub: true,
       floating: "self > lambd ? self - lambd : self < -lambd ? self + lambd : self * 0"}
    hardshrink_backward.grad_input:
      {stub: shrink_backward, floating: "fabs(self) <= ROUND(T, lambd) ? (vec)0 : grad_out"}
    _prelu_kernel: {stub: prelu, floating: "self > 0 ? self : weight * self"}
    _prelu_kernel_backward:
      {stub: prelu_backward, inputs: x weight dy, outputs: dx dweight,
       floating: "dx = x > 0 ? dy : weight * dy; dweight = x > 0 ? (vec)0 : x * dy;"}
    glu.out: {stub: true, inputs: a b, floating: a * sigmoid(b)}
    glu_backward.grad_input:
      {stub: true, inputs: gate a dy, floating: (1 - gate) * gate * a * dy, notes: cpu_only}
    glu_jvp:
      {stub: true, inputs: y b da db,
       floating: "vec gate = sigmoid(b); out = da * gate + y * db * (1 - gate);"}
    _add_relu.out:
      {stub: add_clamp, scalars: alpha low high, notes: cpu_only,
       code: "minimum(maximum(self + alpha * other, low), high)"}
  cpp: [gelu.out, gelu_backward.grad_input, log_sigmoid_forward, log_sigmoid_backward]
  borrowed:
    [hardtanh_backward, hardswish, hardswish_, softshrink_backward.grad_input, glu_backward_jvp,
     composed: [relu, relu_, hardtanh, hardtanh_, hardtanh.out],
     cpu_only: [glu_backward, _add_relu.Tensor, _add_relu_.Tensor, _add_relu.Scalar,
       _add_relu_.Scalar]]

reduce:
  pointwise:
    renorm.out:
      {stub: renorm_scale_factor, inputs: norm, scalars: maxnorm,
       floating: "norm > maxnorm ? maxnorm / (norm + K(1e-7)) : (vec)1"}
  cpp:
    [sum.IntList_out, mean.out, prod.int_out, prod, amax.out, amin.out, max, min,
     autograd share_ties(): [max, min, median, nanmedian],
     max.dim_max, min.dim_min, argmax.out, argmin.out, any.out, any.dims_out, any.all_out, all.out,
     all.dims_out, all.all_out, var.correction, std.correction, var_mean.correction,
     std_mean.correction, linalg_vector_norm.out, nansum, aminmax.out, count_nonzero.dim_IntList,
     hash_tensor.out]
  borrowed: [composed: [norm.out, norm.dtype_out, _aminmax, _aminmax.dim]]

distance:
  python: [_cdist_forward, _cdist_backward, _pdist_forward, _pdist_backward]

scan:
  cpp: [_logcumsumexp, _cummax_helper, _cummin_helper]
  borrowed: [cumsum.out, cumprod.out]

sort:
  cpp: [sort.values_stable, topk.values]
  python:
    [composed: [median, nanmedian, median.dim_values, nanmedian.dim_values],
     composed sees_out: [kthvalue.values, mode, mode.values]]

unique:
  python: [composed: [_unique2, _unique, unique_dim, unique_dim_consecutive, unique_consecutive]]

search:
  python:
    [composed: [repeat_interleave.Tensor],
     sees_out: [searchsorted.Tensor, searchsorted.Tensor_out, searchsorted.Scalar,
       searchsorted.Scalar_out, bucketize.Tensor, bucketize.Tensor_out, bucketize.Scalar]]

histogram:
  python:
    [bincount, histc, histc.out,
     composed: [_histogramdd_bin_edges, _histogramdd_from_bin_tensors, _histogramdd_from_bin_cts,
       histogram.bins_tensor, histogram.bins_tensor_out, histogram.bin_ct, histogram.bin_ct_out]]

matmul:
  cpp:
    - dense: [mm.out, addmm.out, bmm.out, baddbmm.out, addmv.out, dot, vdot]
    - composed: [_addmm_activation.out]
    - dense meta any_layout:
        - ocl::_product_then(Tensor a, Tensor b, Tensor? bias, Tensor? other, str code, bool keep)
          -> Tensor[]
  borrowed: [addr, addr.out, linalg_cross.out]
  python:
    [composed: [addbmm, addbmm.out, addbmm_, mm.dtype, mm.dtype_out, bmm.dtype, bmm.dtype_out,
       addmm.dtype, addmm.dtype_out, baddbmm.dtype, baddbmm.dtype_out, _int_mm, _int_mm.out],
     composed sees_out: [_compute_linear_combination, _compute_linear_combination.out]]

packed:
  cpp:
    - _weight_int4pack_mm
    - _weight_int8pack_mm
    - dense cpu meta inference:
        - ocl::gptq_matmul(Tensor x, Tensor qweight, Tensor qzeros, Tensor scales, Tensor g_idx)
          -> Tensor
    # bitsandbytes' own operators give these their shapes for tracing, and their gradients.
    - ocl::_linear_4bit(Tensor x, Tensor levels, int[] shape, Tensor scales, Tensor values,
      int block, Tensor? bias=None, Tensor? scale_levels=None, Tensor? scale_values=None,
      Tensor? scale_mean=None) -> Tensor
    - ocl::_dequantize_4bit(Tensor levels, int[] shape, Tensor scales, Tensor values, int block,
      ScalarType dtype) -> Tensor
  python: [composed: [_convert_weight_to_int4pack]]

linalg:
  borrowed:
    [linalg_cholesky_ex.L, linalg_lu_factor_ex.out, linalg_lu_solve.out, lu_unpack.out,
     linalg_qr.out, _linalg_eigh.eigenvalues, _linalg_svd.U, triangular_solve.X,
     linalg_ldl_factor_ex.out, linalg_ldl_solve.out, linalg_solve_triangular,
     linalg_solve_triangular.out, cholesky_inverse, cholesky_inverse.out, geqrf, geqrf.a, ormqr,
     ormqr.out, linalg_householder_product, linalg_householder_product.out,
     composed: [linalg_lu.out, _linalg_det.result, _linalg_slogdet.sign, linalg_inv_ex.inverse,
       _linalg_solve_ex.result],
     optional: [cholesky, cholesky.out]]
  python: [composed: [_cholesky_solve_helper, linalg_matrix_exp, linalg_lstsq.out, trace]]

fft:
  python: [_fft_c2c, _fft_c2c.out, _fft_r2c, _fft_r2c.out, _fft_c2r, _fft_c2r.out]

convolution:
  cpp:
    - convolution_overrideable
    - convolution_backward_overrideable
    - dense meta any_layout:
        - ocl::_convolution_with_moments(Tensor input, Tensor weight, int[] stride, int[] padding,
          int[] dilation) -> (Tensor, Tensor)

pooling:
  cpp:
    [max_pool2d_with_indices.out, max_pool2d_with_indices_backward.grad_input, avg_pool2d.out,
     avg_pool2d_backward.grad_input, _adaptive_avg_pool2d, _adaptive_avg_pool2d_backward,
     max_pool3d_with_indices, max_pool3d_with_indices_backward, avg_pool3d.out,
     avg_pool3d_backward.grad_input, _adaptive_avg_pool3d, _adaptive_avg_pool3d_backward,
     adaptive_max_pool2d.out, adaptive_max_pool2d_backward.grad_input, adaptive_max_pool3d.out,
     adaptive_max_pool3d_backward.grad_input, fractional_max_pool2d.output,
     fractional_max_pool2d_backward.grad_input, fractional_max_pool3d.output,
     fractional_max_pool3d_backward]
  python:
    [composed: [max_unpool2d, max_unpool2d.out, max_unpool3d, max_unpool3d.out,
       adaptive_avg_pool2d.out, adaptive_avg_pool3d.out, adaptive_avg_pool3d_backward.grad_input]]

resample:
  cpp:
    [upsample_nearest1d.out, upsample_nearest2d.out, upsample_nearest3d.out,
     _upsample_nearest_exact1d.out, _upsample_nearest_exact2d.out, _upsample_nearest_exact3d.out,
     upsample_linear1d.out, upsample_bilinear2d.out, upsample_trilinear3d.out,
     upsample_bicubic2d.out, _upsample_bilinear2d_aa.out, _upsample_bicubic2d_aa.out,
     upsample_nearest1d_backward.grad_input, upsample_nearest2d_backward.grad_input,
     upsample_nearest3d_backward.grad_input, _upsample_nearest_exact1d_backward.grad_input,
     _upsample_nearest_exact2d_backward.grad_input, _upsample_nearest_exact3d_backward.grad_input,
     upsample_linear1d_backward.grad_input, upsample_bilinear2d_backward.grad_input,
     upsample_trilinear3d_backward.grad_input, upsample_bicubic2d_backward.grad_input,
     _upsample_bilinear2d_aa_backward.grad_input, _upsample_bicubic2d_aa_backward.grad_input,
     optional: [_upsample_lanczos2d_aa.out, _upsample_lanczos2d_aa_backward.grad_input]]

grid_sample:
  python: [grid_sampler_2d, grid_sampler_3d, grid_sampler_2d_backward, grid_sampler_3d_backward]

padding:
  cpp:
    [reflection_pad1d.out, reflection_pad2d, reflection_pad3d.out, replication_pad1d.out,
     replication_pad2d.out, replication_pad3d.out, reflection_pad1d_backward.grad_input,
     reflection_pad2d_backward, reflection_pad3d_backward.grad_input,
     replication_pad1d_backward.grad_input, replication_pad2d_backward, replication_pad3d_backward]

fold:
  python: [col2im, col2im.out, unfold_backward, composed: [im2col, im2col.out]]

recurrent:
  cpp:
    [_thnn_fused_lstm_cell, _thnn_fused_lstm_cell_backward_impl, _thnn_fused_gru_cell,
     _thnn_fused_gru_cell_backward,
     autograd dense: [gru.data, gru.input, lstm.data, lstm.input, rnn_relu.data,
       rnn_relu.input, rnn_tanh.data, rnn_tanh.input]]

attention:
  cpp:
    [dense nested: [_fused_sdp_choice], _scaled_dot_product_fused_attention_overrideable,
     _scaled_dot_product_fused_attention_overrideable_backward,
     autograd: [scaled_dot_product_attention],
     select without_autograd(): [scaled_dot_product_attention]]
  borrowed: [composed: [_transformer_encoder_layer_fwd]]
  python:
    [composed: [_masked_softmax, _masked_softmax_backward, _transform_bias_rescale_qkv,
       _native_multi_head_attention, _nested_tensor_from_mask_left_aligned]]

attention_flash:
  python:
    - _flash_attention_forward
    - _flash_attention_backward
    - optional: [_flash_attention_forward_no_dropout_inplace]
    - random:
        - ocl::_flash_attention(Tensor query, Tensor key, Tensor value, float? scale, float dropout,
          SymInt behind, SymInt ahead, bool from_the_end, float cap, Tensor? slopes,
          Tensor? query_offsets, Tensor? key_offsets, SymInt most_queries, SymInt most_keys,
          Tensor? key_counts, SymInt added_keys, Tensor? padding, Tensor? pages)
          -> (Tensor, Tensor, Tensor)
    - ocl::_flash_attention_gradients(Tensor grad, Tensor out, Tensor logsumexp, Tensor state,
      Tensor query, Tensor key, Tensor value, float? scale, float dropout,
      SymInt behind, SymInt ahead, bool from_the_end, float cap, Tensor? slopes,
      Tensor? query_offsets, Tensor? key_offsets, SymInt most_queries, SymInt most_keys,
      Tensor? key_counts, SymInt added_keys, Tensor? padding, Tensor? pages)
      -> (Tensor, Tensor, Tensor)
    - ocl::_append_to_cache(Tensor(a!) key_cache, Tensor(b!) value_cache, Tensor keys,
      Tensor values, Tensor counts, Tensor? pages) -> ()
    - autograd with_gradient(): [ocl::_flash_attention]
    - meta forward_shapes(): [ocl::_flash_attention]
    - meta backward_shapes(): [ocl::_flash_attention_gradients]
    - meta no_results(): [ocl::_append_to_cache]

softmax:
  cpp: [_softmax.out, _log_softmax.out, _softmax_backward_data.out, _log_softmax_backward_data.out]

layer_norm:
  cpp: [native_layer_norm, native_layer_norm_backward, _fused_rms_norm, _fused_rms_norm_backward]

batch_norm:
  cpp:
    [native_batch_norm, native_batch_norm_backward, _native_batch_norm_legit,
     _native_batch_norm_legit.no_stats]
  python:
    [composed: [_batch_norm_with_update, _batch_norm_with_update.out, batch_norm_backward,
       batch_norm_update_stats, batch_norm_stats, batch_norm_gather_stats,
       batch_norm_gather_stats_with_counts, batch_norm_elemt, batch_norm_elemt.out,
       batch_norm_backward_reduce, batch_norm_backward_elemt, _native_batch_norm_legit.out]]

group_norm:
  cpp: [native_group_norm, native_group_norm_backward]

weight_norm:
  python: [composed: [_weight_norm_interface, _weight_norm_interface_backward]]

loss:
  pointwise:
    mse_loss_backward.grad_input:
      {stub: mse_backward, inputs: self target grad_output, scalars: norm,
       floating: norm * (self - target) * grad_output}
    smooth_l1_loss_backward.grad_input:
      {stub: smooth_l1_backward, inputs: self target dy, scalars: norm beta,
       floating: "vec gap = self - target;
                  out = norm * dy * (gap <= -beta ? (vec)-1 : gap >= beta ? (vec)1 : gap / beta);"}
    huber_loss.out:
      {stub: huber,
       floating: "vec gap = fabs(self - target);
                  out = gap < delta ? gap * gap / 2 : delta * (gap - delta / 2);"}
    huber_loss_backward.out:
      {stub: huber_backward, inputs: self target dy, scalars: norm delta,
       floating: "norm * dy * minimum(maximum(self - target, -delta), delta)"}
  cpp:
    [mse_loss.out, smooth_l1_loss.out, nll_loss_forward.output, nll_loss_backward.grad_input,
     nll_loss2d_forward, nll_loss2d_backward]
  borrowed: [mse_loss_backward, huber_loss]
  python:
    [binary_cross_entropy, binary_cross_entropy.out, binary_cross_entropy_backward,
     binary_cross_entropy_backward.grad_input, multilabel_margin_loss_forward,
     multilabel_margin_loss_forward.output, multilabel_margin_loss_backward,
     multilabel_margin_loss_backward.grad_input,
     composed: [multi_margin_loss, multi_margin_loss.out, multi_margin_loss_backward,
       multi_margin_loss_backward.grad_input]]

cross_entropy:
  cpp: [autograd: [cross_entropy_loss], autocast: [cross_entropy_loss]]

ctc:
  python: [any_device: [_ctc_loss, _ctc_loss.Tensor, _ctc_loss_backward, _ctc_loss_backward.Tensor]]

indexing:
  cpp: [index_select, gather.out, _index_put_impl_]
  borrowed:
    [index.Tensor_out, index_copy.out, index_fill_.int_Scalar, index_fill_.int_Tensor,
     take, take.out, put_]

scatter:
  cpp: [index_add.out, index_reduce.out, embedding_dense_backward, composed: [embedding_renorm_]]
  borrowed:
    [scatter.src_out, scatter.value_out, scatter.reduce_out, scatter.value_reduce_out,
     scatter_add.out, scatter_reduce.two_out]

embedding_bag:
  borrowed: [composed: [_embedding_bag_backward]]
  python:
    [_embedding_bag, _embedding_bag_forward_only,
     composed: [_embedding_bag_dense_backward, _embedding_bag_per_sample_weights_backward]]

segments:
  python: [composed: [segment_reduce, _segment_reduce_backward]]

masking:
  cpp: [nonzero, nonzero.out, masked_select, masked_select.out, tril.out, triu.out]
  python: [composed: [masked_scatter_], composed sees_out: [nonzero_static, nonzero_static.out]]

factories:
  cpp: [arange.start_out]
  python:
    [composed: [tril_indices, triu_indices],
     composed sees_out: [range.out, eye.m_out, eye.out],
     sees_out: [linspace.out, logspace.out]]

random:
  cpp: [native_dropout, native_dropout_backward]
  borrowed:
    [uniform_, normal_, exponential_, bernoulli_.float, bernoulli_.Tensor, bernoulli.out, random_,
     random_.from, random_.to, cauchy_, log_normal_, geometric_, multinomial, multinomial.out,
     composed: [normal.Tensor_float, normal.Tensor_float_out, normal.float_Tensor,
       normal.float_Tensor_out, normal.Tensor_Tensor, normal.Tensor_Tensor_out]]
  python:
    [poisson, binomial, _standard_gamma, _sample_dirichlet, _standard_gamma_grad, _dirichlet_grad,
     composed: [rrelu_with_noise, rrelu_with_noise.out, rrelu_with_noise_, _masked_scale,
       _fused_dropout],
     composed sees_out: [randperm.generator_out]]

fake_quantize:
  python:
    [composed: [fake_quantize_per_tensor_affine_cachemask,
       _fake_quantize_per_tensor_affine_cachemask_tensor_qparams,
       fake_quantize_per_channel_affine_cachemask]]

foreach:
  pointwise:
    _foreach_add.Scalar: {code: a + b, also: [_foreach_add.ScalarList]}
    _foreach_add.List: {code: a + c * b, also: [_foreach_add.Tensor]}
    _foreach_sub.Scalar: {code: a - b, also: [_foreach_sub.ScalarList]}
    _foreach_sub.List: {code: a - c * b}
    _foreach_mul.Scalar:
      {code: a * b, also: [_foreach_mul.ScalarList, _foreach_mul.List, _foreach_mul.Tensor]}
    _foreach_div.Scalar:
      {code: "divided(a, b)",
       also: [_foreach_div.ScalarList, _foreach_div.List, _foreach_div.Tensor]}
    _foreach_addcmul.Scalar: {code: a + d * b * c, also: [_foreach_addcmul.ScalarList]}
    _foreach_addcdiv.Scalar: {code: "a + divided(d * b, c)", also: [_foreach_addcdiv.ScalarList]}
    _foreach_lerp.Scalar:
      {code: "linear_blend(a, b, c)", also: [_foreach_lerp.ScalarList, _foreach_lerp.List]}
    _foreach_maximum.Scalar:
      {code: "maximum(a, b)", also: [_foreach_maximum.ScalarList, _foreach_maximum.List,
       _foreach_clamp_min.Scalar, _foreach_clamp_min.ScalarList, _foreach_clamp_min.List]}
    _foreach_minimum.Scalar:
      {code: "minimum(a, b)", also: [_foreach_minimum.ScalarList, _foreach_minimum.List,
       _foreach_clamp_max.Scalar, _foreach_clamp_max.ScalarList, _foreach_clamp_max.List]}
    _foreach_pow.Scalar: {code: "pow(a, b)", also: [_foreach_pow.ScalarList, _foreach_pow.List]}
    _foreach_neg: {code: -a}
    _foreach_abs: {code: fabs(a)}
    _foreach_sign: {code: truth(a > 0) - truth(a < 0)}
    _foreach_reciprocal: {code: "divided(1, a)"}
    _foreach_sqrt: {code: square_root(a)}
    _foreach_rsqrt: {code: 1 / sqrt(a)}
    _foreach_exp: {code: exp(a)}
    _foreach_log: {code: log(a)}
    _foreach_zero_: {code: (vec)0}
    _foreach_copy_: {code: b}
  cpp: [_foreach_norm.Scalar]

optimizers:
  cpp:
    [_fused_sgd_, _fused_sgd_.tensor_lr, _fused_adam_, _fused_adam_.tensor_lr, _fused_adamw_,
     _fused_adamw_.tensor_lr, _fused_adagrad_, _fused_adagrad_.tensor_lr]

grad_scaler:
  cpp: [_amp_foreach_non_finite_check_and_unscale_, _amp_update_scale_]

host_only:
  python:
    [optional any_device: [_grid_sampler_2d_cpu_fallback, _grid_sampler_2d_cpu_fallback.out,
       _grid_sampler_2d_cpu_fallback_backward, _rowwise_prune, _saturate_weight_to_fp16,
       _sobol_engine_draw, _sobol_engine_ff_, _sobol_engine_initialize_state_,
       _sobol_engine_scramble_, choose_qparams_optimized, fbgemm_linear_fp16_weight,
       fbgemm_linear_fp16_weight.out, fbgemm_linear_fp16_weight_fp32_activation,
       fbgemm_linear_fp16_weight_fp32_activation.out, fbgemm_linear_int8_weight,
       fbgemm_linear_int8_weight_fp32_activation, fbgemm_linear_quantize_weight,
       fbgemm_pack_gemm_matrix_fp16, fbgemm_pack_quantized_matrix,
       fbgemm_pack_quantized_matrix.KN]]

float8:
  cpp: [any_device: [_scaled_mm, _scaled_mm.out]]
  python: [composed optional: [_scaled_mm_v2], composed sees_out: [_scaled_mm_v2.out]]

eig:
  borrowed: [linalg_eig, linalg_eig.out, _linalg_eigvals, linalg_eigvals.out]

# The lists in capitals are PyTorch's own for CUDA, from ATen/autocast_mode.h.
autocast:
  cpp:
    # The transformer layers leave their fast path only for CUDA's autocast, and CUDA casts the
    # recurrent ones within cuDNN's operator.
    - autocast in_lower_precision():
        [AT_FORALL_LOWER_PRECISION_FP, _native_multi_head_attention, _transformer_encoder_layer_fwd,
         gru.data, gru.input, lstm.data, lstm.input, rnn_relu.data, rnn_relu.input, rnn_tanh.data,
         rnn_tanh.input]
    # CUDA reaches float32 in the next two by other routes, and refuses the last.
    - autocast in_float32():
        [AT_FORALL_FP32, norm.Scalar, norm.ScalarOpt_dim, binary_cross_entropy]
    - autocast to_float32(): [AT_FORALL_FP32_SET_OPT_DTYPE]
    - autocast in_widest(): [AT_FORALL_PROMOTE]
    - autocast: [_nested_tensor_from_mask_left_aligned]

# A quantized tensor has the operators that it has on CUDA.
layouts/quantized:
  cpp:
    - _make_per_tensor_quantized_tensor
    - _make_per_channel_quantized_tensor
    - quantized any_device:
        [copy_, clone, int_repr, fill_.Scalar, fill_.Tensor, masked_fill_.Scalar,
         masked_fill_.Tensor, _index_put_impl_, relu, relu_, gelu, _adaptive_avg_pool2d,
         quantized_max_pool2d]
    - quantized pick(): [flip, index_select, index.Tensor]
    - quantized allocate():
        [empty.memory_format, empty_strided, empty_like, empty_quantized, _empty_affine_quantized,
         _empty_per_channel_affine_quantized]
  borrowed:
    [quantize_per_tensor, quantize_per_channel,
     any_device: [quantize_per_tensor.tensor_qparams],
     composed: [quantize_per_tensor_dynamic, dequantize.self],
     composed any_device cpu_only: [quantize_per_tensor.tensors],
     quantized: [set_.source_Storage_storage_offset, as_strided, view, _reshape_alias, unfold,
       squeeze, squeeze.dim, squeeze.dims, unsqueeze, qscheme, q_scale, q_zero_point,
       q_per_channel_scales, q_per_channel_zero_points, q_per_channel_axis, dequantize.self,
       max.dim, min.dim],
     quantized cpu_only: [dequantize.tensors]]

layouts/nested:
  cpp: [nested convert_nested(): [_to_copy]]
  borrowed:
    - _nested_view_from_buffer
    - composed: [_nested_tensor_from_mask]
    - nested:  # making, moving and viewing
        [_nested_tensor_size, _nested_tensor_strides, _nested_tensor_storage_offsets,
         _nested_from_padded_and_nested_example, _nested_select_backward, alias, cat, chunk, clone,
         copy_, detach, empty_like, fill_.Scalar, fill_.Tensor, is_same_size, narrow,
         normal_, ones_like, select.int, split_with_sizes, squeeze, squeeze.dim, squeeze.dims,
         transpose.int, unbind.int, unsqueeze, values, view, zero_]
    - nested:  # pointwise
        [abs, abs_, add.Tensor, add_.Tensor, cos, div.Scalar, div.Tensor, eq.Scalar, eq.Tensor,
         ge.Scalar, gelu, gelu_, gelu_backward, gt.Scalar, isinf, isnan, isneginf, isposinf,
         logical_not, logical_not_, masked_fill.Scalar, mul.Scalar, mul.Tensor, mul_.Scalar,
         mul_.Tensor, native_dropout, native_dropout_backward, neg, neg_, relu, relu_, sgn, sgn_,
         silu, silu_, silu_backward, sin, sqrt, sub.Tensor, tanh, tanh_, threshold_backward,
         where.self, where.self_out]
    - nested:  # layers
        [_safe_softmax, _softmax, _softmax_backward_data, _transformer_encoder_layer_fwd, all.dim,
         embedding, linear, linear_backward, matmul, matmul.out, matmul_backward]
    - nested cpu_only: [bmm, is_pinned]
  python:
    [_jagged_to_padded_dense_forward, _padded_dense_to_jagged_forward,
     any_device: [_nested_from_padded],
     nested: [to_padded_tensor, native_layer_norm, native_layer_norm_backward]]

layouts/nested_attention:
  python:
    - nested: [_transform_bias_rescale_qkv, _native_multi_head_attention]
    - nested any_device:  # the seed is on the CPU
        [_scaled_dot_product_fused_attention_overrideable,
         _scaled_dot_product_fused_attention_overrideable_backward]

layouts/sparse:
  borrowed:
    - composed:
        [_to_sparse, _to_sparse.sparse_dim, _to_sparse_csr, _to_sparse_csc, _to_sparse_bsr,
         _to_sparse_bsc]
    - coo compressed:
        [empty.memory_format, empty_like, clone, copy_, resize_as_sparse_, zero_, sparse_dim,
         dense_dim, _nnz, values, _to_dense, _to_sparse.sparse_dim, _to_sparse_csr, _to_sparse_csc,
         add.Tensor, add_.Tensor, mul.Tensor, mul_.Tensor, sum, sum.dim_IntList, isinf, isnan,
         conj_physical.out]
    - coo compressed all_forms:
        [abs, asin, asinh, atan, atanh, ceil, deg2rad, erf, erfinv, expm1, floor, frac, isneginf,
         isposinf, log1p, neg, rad2deg, relu, round, sgn, sign, signbit, sin, sinh, sqrt, tan, tanh,
         threshold_backward, trunc]
    - coo:
        [_sparse_coo_tensor_with_dims, _sparse_coo_tensor_with_dims_and_tensors, zeros.out,
         copy_sparse_to_sparse_, sparse_resize_, sparse_resize_and_clear_, _dimI, _dimV, indices,
         _indices, _values, is_coalesced, _coalesced_, _to_sparse, _to_sparse_bsr, _to_sparse_bsc,
         _sparse_broadcast_to, cat, narrow_copy, permute, unsqueeze, any, mv, native_norm,
         native_norm.ScalarOpt_dim_dtype, norm.ScalarOpt_dim, norm.ScalarOpt_dim_dtype,
         view_as_real, view_as_complex]
    - coo all_forms:
        [div.Tensor, div.Tensor_mode, floor_divide, nan_to_num, pow.Tensor_Scalar, sub.Tensor]
    - coo if_shared: [linalg_vector_norm]
    - compressed:
        [resize_, crow_indices, col_indices, ccol_indices, row_indices, select.int, select_copy.int,
         sparse_mask, fill_.Scalar, normal_, mul.out, mul.Scalar, mul_.Scalar, angle, angle.out,
         _conj_physical, conj_physical_]
  python:
    - composed:
        [_convert_indices_from_coo_to_csr.out, _convert_indices_from_csr_to_coo.out, _spdiags,
         _validate_compressed_sparse_indices]
    - coo: [_coalesce]
    - coo composed: [index_select, sparse_mask, _sparse_mask_projection]
    - compressed composed: [_to_sparse, _to_sparse_bsr, _to_sparse_bsc]

layouts/sparse_arithmetic:
  python:
    - coo compressed composed sees_out any_device: [add.out]
    - coo composed sees_out any_device: [mul.out]
    - coo composed: [_sparse_sum_backward]
    - coo:
        [_sparse_softmax, _sparse_log_softmax, _sparse_softmax_backward_data,
         _sparse_log_softmax_backward_data]
    - compressed: [_sparse_csr_sum.dim_dtype]
    - compressed composed: [_sparse_csr_prod.dim_dtype]

layouts/sparse_matmul:
  python:
    - coo compressed: [mm, mm.out, addmm, addmm.out, addmm_, bmm, bmm.out]
    - composed: [sspaddmm.out]  # which refuses dense tensors
    - coo: [hspmm, hspmm.out, sspaddmm.out, _sparse_sparse_matmul]
    - compressed:
        [addmv.out, baddbmm.out, sparse_sampled_addmm, sparse_sampled_addmm.out,
         _sparse_mm_reduce_impl, _sparse_mm_reduce_impl_backward, triangular_solve.X]

custom/llm:
  cpp:
    - dense cpu meta inference:
        - ocl::rotary_embedding(Tensor positions, Tensor query, Tensor key, int head_size,
          Tensor cos_sin_cache, bool is_neox) -> (Tensor, Tensor)
        - ocl::get_masked_input_and_mask(Tensor input, int org_vocab_start_index,
          int org_vocab_end_index, int num_org_vocab_padding, int added_vocab_start_index,
          int added_vocab_end_index) -> (Tensor, Tensor)
        - ocl::bgmv_shrink(Tensor x, Tensor weight, Tensor indices, float scale=1.0) -> Tensor
        - ocl::sgmv_shrink(Tensor x, Tensor weight, Tensor lora_indices, Tensor seq_len,
          float scale=1.0) -> Tensor
        - ocl::bgmv_expand(Tensor x, Tensor weight, Tensor indices, Tensor y, int slice_offset,
          int slice_size) -> Tensor
        - ocl::bgmv_expand_(Tensor x, Tensor weight, Tensor indices, Tensor(a!) y, int slice_offset,
          int slice_size) -> ()
        - ocl::sgmv_expand(Tensor x, Tensor weight, Tensor lora_indices, Tensor seq_len, Tensor y,
          int slice_offset, int slice_size) -> Tensor

custom/comm:
  cpp:
    - composite:
        - ocl::broadcast(Tensor tensor, int[] devices) -> Tensor[]
        - ocl::scatter(Tensor tensor, int[] devices, int[]? chunk_sizes=None, int dim=0) -> Tensor[]
        - ocl::gather(Tensor[] tensors, int dim=0, int? destination=None) -> Tensor
        - ocl::all_gather(Tensor[] tensors, int dim=0) -> Tensor[]
        - ocl::reduce_add(Tensor[] tensors, int? destination=None) -> Tensor
    - coo as_for_dense(): [c10d::allreduce_]

# For compiled code. What the graphs have captured is in `tensors`, where each gap stands for the
# next of `numbers`.
custom/attention_flex:
  after: torch._inductor.compile_fx
  python:
    - any_device:
        - ocl::_flex_attention(bool with_largest, Tensor query, Tensor key, Tensor value,
          float scale, str score_mod, str mask_mod, Tensor?[] tensors, SymInt[] numbers,
          int of_score_mod, Tensor?[] lists, SymInt[] block_size) -> (Tensor, Tensor, Tensor)
        - ocl::_flex_attention_backward(str joint, Tensor[] learned, Tensor out, Tensor logsumexp,
          Tensor? grad, Tensor? extra, Tensor query, Tensor key, Tensor value, float scale,
          str score_mod, str mask_mod, Tensor?[] tensors, SymInt[] numbers, int of_score_mod,
          Tensor?[] lists, SymInt[] block_size) -> Tensor[]
    - meta forward_shapes(): [ocl::_flex_attention]
    - meta backward_shapes(): [ocl::_flex_attention_backward]

# A torchvision that was built for another torch has no operators at all.
libraries/vision:
  after: torchvision.extension
  python:
    - optional:
        [torchvision::nms, torchvision::box_iou_rotated, torchvision::deform_conv2d,
         torchvision::roi_align, torchvision::roi_pool, torchvision::ps_roi_align,
         torchvision::ps_roi_pool, torchvision::_deform_conv2d_backward,
         torchvision::_roi_align_backward, torchvision::_roi_pool_backward,
         torchvision::_ps_roi_align_backward, torchvision::_ps_roi_pool_backward]
    - optional autocast in_float32():
        [torchvision::nms, torchvision::deform_conv2d, torchvision::roi_align,
         torchvision::roi_pool, torchvision::ps_roi_align, torchvision::ps_roi_pool]
    # torchvision's codec claims every device, and would read its memory as the host's. These have
    # a kernel for the CPU alone, so the fallback serves them, and counts them.
    - cpu:
        - ocl::_decode_jpeg(Tensor data, int mode, bool orient) -> Tensor
        - ocl::_encode_jpeg(Tensor image, int quality) -> Tensor

# Its portable kernels serve the other operators, which quantise.
libraries/bitsandbytes:
  # Not the package itself, which may be what imports torch, and has then defined nothing yet.
  after: bitsandbytes.backends.default.ops
  python:
    - optional:
        [bitsandbytes::gemm_4bit, bitsandbytes::gemv_4bit, bitsandbytes::dequantize_4bit,
         bitsandbytes::dequantize_blockwise, bitsandbytes::int8_scaled_mm]
    - optional into_last():
        [bitsandbytes::gemv_4bit.out, bitsandbytes::dequantize_4bit.out,
         bitsandbytes::dequantize_blockwise.out]
    - optional update():
        [bitsandbytes::optimizer_update_32bit, bitsandbytes::optimizer_update_8bit_blockwise]
