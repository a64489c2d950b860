# The operators that run on the device, by family. _torch_ocl_build/codegen registers them.
#
# pointwise:           rows for the pointwise engine, with the fields of ocl::Pointwise. Inputs and
#                      scalars default to the schema's, and `complex: true` repeats the real code.
#                      A row that names a dispatch stub, as Header::stub, fills that stub, and its
#                      operator is borrowed. That builds far sooner, but boxes each call.
# foreach:             code over the arguments a, b, c and d, and the _foreach_ operators that it
#                      serves, with their in-place forms.
# kernels, composed:   functions in the family's .cpp file, which launch kernels or only call other
#                      operators. Listing the out= overload of a structured operator brings its
#                      functional and in-place forms; listing another operator brings its out=.
# across_devices:      as kernels, but their tensors may be on different devices.
# inherited(_composed): PyTorch's own function, the one that serves both the CPU and a GPU.
# borrowed(_composed): PyTorch's function for the CPU, with no generated wrapper; see borrow.h.
# not_in_every_torch:  names from the other sections that some releases of PyTorch lack.
#
# The operators written in Python are in torch_ocl/_ops.

tensor:
  kernels:
    [empty.memory_format, empty_strided, resize_, set_, set_.source_Storage_storage_offset,
     record_stream, _efficientzerotensor, _assert_async, _assert_async.msg]
  across_devices: [_has_compatible_shallow_copy_type]
  inherited:
    [as_strided, view, _reshape_alias, unfold, view_as_real, view_as_complex, is_set_to,
     set_.source_Storage, set_.source_Tensor]

copy:
  kernels: [_local_scalar_dense, cat.out]
  across_devices: [copy_, _copy_from, _copy_from_and_resize]
  inherited: [fill_.Scalar, fill_.Tensor, zero_]
  borrowed: [flip]
  composed: [roll]

arithmetic:
  pointwise:
    add.out:
      {code: self + alpha * other, exact_numbers: true,
       complex: "self + (alpha.y == 0 ? other * alpha.x : times(alpha, other))"}
    sub.out:
      {code: self - alpha * other, exact_numbers: true,
       complex: "self - (alpha.y == 0 ? other * alpha.x : times(alpha, other))"}
    mul.out: {code: "times(self, other)", complex: true, exact_numbers: true}
    div.out: {floating: "over(self, other)", complex: true, exact_numbers: true}
    floor_divide.out:
      {stub: BinaryOps::div_floor_stub, exact_numbers: true,
       floating: &floor_divide "divide_flooring(self, other)", integral: *floor_divide}
    remainder.Tensor_out:
      {floating: &remainder "modulo_flooring(self, other)", integral: *remainder}
    fmod.Tensor_out: {floating: &fmod "modulo_truncating(self, other)", integral: *fmod}
    addcmul.out: {code: "self + times(times(value, tensor1), tensor2)", complex: true}
    addcdiv.out: {floating: "self + over(times(value, tensor1), tensor2)", complex: true}
    lerp.Scalar_out: &lerp {floating: "linear_blend(self, end, weight)", complex: true}
    lerp.Tensor_out: *lerp
    pow.Tensor_Tensor_out:
      {floating: "pow(self, exponent)", integral: "integer_power(self, exponent)", complex: true}
    neg.out: {floating: -self, integral: -self, complex: true}
    abs.out:
      {stub: UnaryOps::abs_stub, floating: fabs(self), integral: "self < 0 ? -self : self",
       boolean: self, complex: from_real(magnitude(self))}
    sign.out: {code: truth(self > 0) - truth(self < 0)}
    sgn.out:
      {code: truth(self > 0) - truth(self < 0),
       complex: "is_zero(self) ? (vec)0 : self / magnitude(self)"}
    ceil.out: {floating: ceil(self), integral: self}
    floor.out: {floating: floor(self), integral: self}
    trunc.out: {floating: trunc(self), integral: self}
    round.out: {stub: UnaryOps::round_stub, floating: rint(self), integral: self}
    bitwise_not.out: {integral: ~self, boolean: self ^ 1}
    bitwise_and.Tensor_out: {integral: self & other, boolean: self & other}
    bitwise_or.Tensor_out: {integral: self | other, boolean: self | other}
    bitwise_xor.Tensor_out: {integral: self ^ other, boolean: self ^ other}
  kernels: [div.out_mode, reciprocal.out, pow.Tensor_Scalar_out]
  composed: [pow.Scalar_out]
  inherited: [floor_divide, floor_divide_.Tensor]
  inherited_composed: [rsub.Tensor, remainder.Scalar_Tensor]

digits:
  pointwise:
    frac.out: {stub: UnaryOps::frac_stub, floating: self - trunc(self)}
    signbit.out:
      {stub: UnaryOps::signbit_stub, floating: truth(signbit(self)), code: truth(self < 0)}
    copysign.out: {stub: BinaryOps::copysign_stub, floating: "copysign(self, other)"}
    nextafter.out:
      {stub: BinaryOps::nextafter_stub, library: special/bits.cl,
       floating: "next_after(self, other)"}
    frexp.Tensor_out:
      {stub: UnaryOps::frexp_stub, outputs: mantissa exponent,
       floating: "ints power; mantissa = frexp(self, &power); exponent = TO_VEC(power);
                  exponent = isfinite(self) ? exponent : (vec)0;"}
    gcd.out:
      {stub: BinaryOps::gcd_stub, library: special/bits.cl,
       integral: "greatest_common_divisor(self, other)"}
    lcm.out:
      {stub: BinaryOps::lcm_stub, library: special/bits.cl,
       integral: "least_common_multiple(self, other)"}
    bitwise_left_shift.Tensor_out:
      {stub: BinaryOps::lshift_stub,
       integral: "other < 0 || other >= SCALAR_BITS ? (vec)0 : self << other"}
    bitwise_right_shift.Tensor_out:
      {stub: BinaryOps::rshift_stub,
       integral: "other < 0 || other >= SCALAR_BITS ? -truth(self < 0) : self >> other"}
  borrowed:
    [__lshift__.Scalar, __lshift__.Tensor, __ilshift__.Scalar, __ilshift__.Tensor,
     __rshift__.Scalar, __rshift__.Tensor, __irshift__.Scalar, __irshift__.Tensor,
     round.decimals_out, nan_to_num.out]

complex:
  pointwise:
    conj_physical.out: {stub: UnaryOps::conj_physical_stub, code: self, complex: conjugate(self)}
    angle.out:
      {stub: UnaryOps::angle_stub, floating: "self != self ? self : truth(self < 0) * PI",
       complex: "from_real(atan2(self.y, self.x))"}
  borrowed: [angle, complex.out, polar.out]

transcendental:
  pointwise:
    sqrt.out: {floating: sqrt(self), complex: true}
    exp.out: {floating: exp(self), complex: true}
    log.out: {floating: log(self), complex: true}
    sin.out: {floating: sin(self), complex: true}
    cos.out: {floating: cos(self), complex: true}
    tanh.out: {floating: tanh(self), complex: true}
    rsqrt.out: {floating: "over(from_real(1), sqrt(self))", complex: true}
    erf.out: {floating: erf(self)}
    exp2.out: {stub: UnaryOps::exp2_stub, floating: exp2(self), complex: true}
    expm1.out: {stub: UnaryOps::expm1_stub, floating: expm1(self), complex: true}
    log2.out: {stub: UnaryOps::log2_stub, floating: log2(self), complex: true}
    log10.out: {stub: UnaryOps::log10_stub, floating: log10(self), complex: true}
    log1p.out: {stub: UnaryOps::log1p_stub, floating: log1p(self), complex: true}
    tan.out: {stub: UnaryOps::tan_stub, floating: tan(self), complex: true}
    sinh.out: {stub: UnaryOps::sinh_stub, floating: sinh(self), complex: true}
    cosh.out: {stub: UnaryOps::cosh_stub, floating: cosh(self), complex: true}
    asin.out: {stub: UnaryOps::asin_stub, floating: asin(self), complex: true}
    acos.out: {stub: UnaryOps::acos_stub, floating: acos(self), complex: true}
    atan.out: {stub: UnaryOps::atan_stub, floating: atan(self), complex: true}
    asinh.out: {stub: UnaryOps::asinh_stub, floating: asinh(self), complex: true}
    acosh.out: {stub: UnaryOps::acosh_stub, floating: acosh(self), complex: true}
    atanh.out: {stub: UnaryOps::atanh_stub, floating: atanh(self), complex: true}
    atan2.out: {stub: BinaryOps::atan2_stub, floating: "atan2(self, other)"}
    hypot.out: {stub: BinaryOps::hypot_stub, floating: "hypot(self, other)"}
    sinc.out:
      {stub: UnaryOps::sinc_stub, floating: "self == 0 ? (vec)1 : sinpi(self) / (PI * self)",
       complex: "is_zero(self) ? UNITY : over(sin(PI * self), PI * self)"}
    logaddexp.out:
      {stub: BinaryOps::logaddexp_stub, floating: "log_add_exp(self, other)", complex: true}
    logaddexp2.out:
      {stub: BinaryOps::logaddexp2_stub, complex: "log_add_exp(self * LN2, other * LN2) / LN2",
       floating: "maximum(self, other) + log1p(exp2(self == other ? (vec)0
                  : -fabs(self - other))) / LN2"}
    xlogy.OutTensor: {stub: BinaryOps::xlogy_stub, floating: "zero_wins(self, log(other), other)"}
    special_xlog1py.out:
      {stub: BinaryOps::xlog1py_stub, floating: "zero_wins(self, log1p(other), other)"}
    special_entr.out:
      {stub: UnaryOps::special_entr_stub,
       floating: "self < 0 ? (vec)LOWEST : zero_wins(-self, log(self), self)"}
    logit.out:
      {stub: UnaryOps::logit_stub, scalars: bound,
       floating: "vec x = bound < 0 ? self : self < bound ? bound : self > 1 - bound ? 1 - bound
                  : self;
                  out = log(x / (1 - x));"}
    logit_backward.grad_input:
      {stub: BinaryOps::logit_backward_stub, scalars: bound,
       floating: "vec edge = maximum(bound, 0), outside = bound < 0 ? (vec)NAN : (vec)0;
                  out = self < edge || self > 1 - edge ? outside
                  : grad_output / (self * (1 - self));"}
  borrowed: [logit, logit_]

special:
  pointwise:
    erfc.out: {stub: UnaryOps::erfc_stub, floating: erfc(self)}
    lgamma.out: {stub: UnaryOps::lgamma_stub, floating: lgamma(self)}
    erfinv.out:
      {stub: UnaryOps::erfinv_stub, library: &error special/error.cl, floating: "erf_inverse(self)"}
    special_erfcx.out:
      {stub: UnaryOps::special_erfcx_stub, library: *error, floating: "erfcx(self)"}
    special_ndtri.out:
      {stub: UnaryOps::special_ndtri_stub, library: *error, floating: "ndtri(self)"}
    special_log_ndtr.out:
      {stub: UnaryOps::special_log_ndtr_stub, library: *error, floating: "log_ndtr(self)"}
    digamma.out:
      {stub: UnaryOps::digamma_stub, library: &gamma special/gamma.cl, floating: "digamma(self)"}
    polygamma.out:
      {stub: UnaryOps::polygamma_stub, library: *gamma, scalars: n, floating: "polygamma(n, self)"}
    special_zeta.out:
      {stub: BinaryOps::zeta_stub, library: *gamma, floating: "hurwitz_zeta(self, other)"}
    igamma.out:
      {stub: BinaryOps::igamma_stub, library: *gamma,
       floating: "incomplete_gamma(self, other, false)"}
    igammac.out:
      {stub: BinaryOps::igammac_stub, library: *gamma,
       floating: "incomplete_gamma(self, other, true)"}
    i0.out:
      {stub: UnaryOps::i0_stub, library: &bessel special/bessel.cl,
       floating: "bessel_i(0, self, false)"}
    special_i0e.out:
      {stub: UnaryOps::special_i0e_stub, library: *bessel, floating: "bessel_i(0, self, true)"}
    special_i1.out:
      {stub: UnaryOps::special_i1_stub, library: *bessel, floating: "bessel_i(1, self, false)"}
    special_i1e.out:
      {stub: UnaryOps::special_i1e_stub, library: *bessel, floating: "bessel_i(1, self, true)"}
    special_bessel_j0.out:
      {stub: UnaryOps::special_bessel_j0_stub, library: *bessel, floating: "bessel_j(0, self)"}
    special_bessel_j1.out:
      {stub: UnaryOps::special_bessel_j1_stub, library: *bessel, floating: "bessel_j(1, self)"}
    special_bessel_y0.out:
      {stub: UnaryOps::special_bessel_y0_stub, library: *bessel, floating: "bessel_y(0, self)"}
    special_bessel_y1.out:
      {stub: UnaryOps::special_bessel_y1_stub, library: *bessel, floating: "bessel_y(1, self)"}
    special_modified_bessel_i0.out:
      {stub: UnaryOps::special_modified_bessel_i0_stub, library: *bessel,
       floating: "bessel_i(0, self, false)"}
    special_modified_bessel_i1.out:
      {stub: UnaryOps::special_modified_bessel_i1_stub, library: *bessel,
       floating: "bessel_i(1, self, false)"}
    special_modified_bessel_k0.out:
      {stub: UnaryOps::special_modified_bessel_k0_stub, library: *bessel,
       floating: "bessel_k(0, self, false)"}
    special_modified_bessel_k1.out:
      {stub: UnaryOps::special_modified_bessel_k1_stub, library: *bessel,
       floating: "bessel_k(1, self, false)"}
    special_scaled_modified_bessel_k0.out:
      {stub: UnaryOps::special_scaled_modified_bessel_k0_stub, library: *bessel,
       floating: "bessel_k(0, x, true)"}
    special_scaled_modified_bessel_k1.out:
      {stub: UnaryOps::special_scaled_modified_bessel_k1_stub, library: *bessel,
       floating: "bessel_k(1, x, true)"}
    special_airy_ai.out:
      {stub: UnaryOps::special_airy_ai_stub, library: *bessel, floating: "airy_ai(x)"}
    special_spherical_bessel_j0.out:
      {stub: UnaryOps::special_spherical_bessel_j0_stub,
       floating: "isinf(x) ? (vec)0 : x == 0 ? (vec)1 : sin(x) / x"}
    special_chebyshev_polynomial_t.out:
      {stub: BinaryOps::chebyshev_polynomial_t_stub, library: &polynomials special/polynomials.cl,
       floating: "chebyshev(x, FIRST_KIND(x), n)"}
    special_shifted_chebyshev_polynomial_t.out:
      {stub: BinaryOps::shifted_chebyshev_polynomial_t_stub, library: *polynomials,
       floating: "chebyshev(2 * x - 1, FIRST_KIND(2 * x - 1), n)"}
    special_chebyshev_polynomial_u.out:
      {stub: BinaryOps::chebyshev_polynomial_u_stub, library: *polynomials,
       floating: "chebyshev(x, SECOND_KIND(x), n)"}
    special_shifted_chebyshev_polynomial_u.out:
      {stub: BinaryOps::shifted_chebyshev_polynomial_u_stub, library: *polynomials,
       floating: "chebyshev(2 * x - 1, SECOND_KIND(2 * x - 1), n)"}
    special_chebyshev_polynomial_v.out:
      {stub: BinaryOps::chebyshev_polynomial_v_stub, library: *polynomials,
       floating: "chebyshev(x, THIRD_KIND(x), n)"}
    special_shifted_chebyshev_polynomial_v.out:
      {stub: BinaryOps::shifted_chebyshev_polynomial_v_stub, library: *polynomials,
       floating: "chebyshev(2 * x - 1, THIRD_KIND(2 * x - 1), n)"}
    special_chebyshev_polynomial_w.out:
      {stub: BinaryOps::chebyshev_polynomial_w_stub, library: *polynomials,
       floating: "chebyshev(x, FOURTH_KIND(x), n)"}
    special_shifted_chebyshev_polynomial_w.out:
      {stub: BinaryOps::shifted_chebyshev_polynomial_w_stub, library: *polynomials,
       floating: "chebyshev(2 * x - 1, FOURTH_KIND(2 * x - 1), n)"}
    special_hermite_polynomial_h.out:
      {stub: BinaryOps::hermite_polynomial_h_stub, library: *polynomials,
       floating: "hermite(x, n, 2)"}
    special_hermite_polynomial_he.out:
      {stub: BinaryOps::hermite_polynomial_he_stub, library: *polynomials,
       floating: "hermite(x, n, 1)"}
    special_laguerre_polynomial_l.out:
      {stub: BinaryOps::laguerre_polynomial_l_stub, library: *polynomials,
       floating: "laguerre(x, n)"}
    special_legendre_polynomial_p.out:
      {stub: BinaryOps::legendre_polynomial_p_stub, library: *polynomials,
       floating: "legendre(x, n)"}
  borrowed_composed: [mvlgamma.out]

compare:
  pointwise:
    eq.Tensor_out: &eq
      {inputs: self other, code: truth(self == other), complex: "truth(same(self, other))"}
    ne.Tensor_out: &ne
      {inputs: self other, code: truth(self != other), complex: "truth(!same(self, other))"}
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
    logical_not.out: {stub: UnaryOps::logical_not_stub, code: truth(is_zero(self)), complex: true}
    logical_and.out:
      {stub: BinaryOps::logical_and_stub, code: truth(self != 0 && other != 0),
       complex: truth(!is_zero(self) && !is_zero(other))}
    logical_or.out:
      {stub: BinaryOps::logical_or_stub, code: truth(self != 0 || other != 0),
       complex: truth(!is_zero(self) || !is_zero(other))}
    logical_xor.out:
      {stub: BinaryOps::logical_xor_stub, code: truth((self != 0) != (other != 0)),
       complex: truth(is_zero(self) != is_zero(other))}
    isposinf.out: {floating: truth(self == HIGHEST), code: (vec)0}
    isneginf.out: {floating: truth(self == LOWEST), code: (vec)0}
    maximum.out: {code: "maximum(self, other)"}
    minimum.out: {code: "minimum(self, other)"}
    fmax.out: {stub: BinaryOps::fmax_stub, code: "self >= other || other != other ? self : other"}
    fmin.out: {stub: BinaryOps::fmin_stub, code: "self <= other || other != other ? self : other"}
    heaviside.out: {stub: BinaryOps::heaviside_stub, code: "self == 0 ? values : truth(self > 0)"}
    clamp_min.Tensor_out: {inputs: self low, code: "maximum(self, low)"}
    clamp_max.Tensor_out: {inputs: self high, code: "minimum(self, high)"}
  kernels:
    [clamp.out, clamp.Tensor_out, clamp_min.out, clamp_max.out, masked_fill_.Scalar,
     masked_fill_.Tensor]
  composed: [equal]
  inherited: [where.self, where.self_out]
  inherited_composed: [isnan]
  borrowed_composed: [isin.Tensor_Tensor_out, isin.Tensor_Scalar_out, isin.Scalar_Tensor_out]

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
      {stub: Activation::hardtanh_backward_stub,
       floating: "self <= min_val || self >= max_val ? (vec)0 : grad_output"}
    threshold.out:
      {stub: Activation::threshold_stub, inputs: self other,
       code: "self <= threshold ? value : other"}
    elu.out:
      {stub: Activation::elu_stub,
       floating: "(self > 0 ? self : alpha * expm1(self * input_scale)) * scale"}
    elu_backward.grad_input:
      {stub: Activation::elu_backward_stub, inputs: dy x,
       scalars: alpha scale input_scale is_result,
       floating: "vec slope = is_result != 0 ? x + alpha * scale
                  : alpha * scale * exp(x * input_scale);
                  out = dy * (x <= 0 ? input_scale * slope : scale);"}
    softplus.out:
      {stub: Activation::softplus_stub,
       floating: "self * beta > threshold ? self : softplus(self * beta) / beta"}
    softplus_backward.grad_input:
      {stub: Activation::softplus_backward_stub,
       floating: "self * beta > threshold ? grad_output : grad_output * sigmoid(self * beta)"}
    mish.out: {stub: Activation::mish_stub, floating: self * tanh(softplus(self))}
    mish_backward:
      {stub: Activation::mish_backward_stub,
       floating: "vec t = tanh(softplus(self));
                  out = grad_output * (t + self * sigmoid(self) * (1 - t * t));"}
    hardsigmoid.out:
      {stub: Activation::hardsigmoid_stub, floating: "minimum(maximum(self + 3, 0), 6) / 6"}
    hardsigmoid_backward.grad_input:
      {stub: Activation::hardsigmoid_backward_stub,
       floating: "fabs(self) < 3 ? grad_output / 6 : (vec)0"}
    hardswish.out:
      {stub: Activation::hardswish_stub, floating: "self * minimum(maximum(self + 3, 0), 6) / 6"}
    hardswish_backward:
      {stub: Activation::hardswish_backward_stub,
       floating: "self <= -3 ? (vec)0 : self < 3 ? grad_output * (self / 3 + K(0.5)) : grad_output"}
    hardshrink.out:
      {stub: Activation::hardshrink_stub, floating: "fabs(self) <= ROUND(T, lambd) ? (vec)0 : self"}
    softshrink.out:
      {stub: Activation::softshrink_stub,
       floating: "self > lambd ? self - lambd : self < -lambd ? self + lambd : self * 0"}
    hardshrink_backward.grad_input:
      {stub: Activation::shrink_backward_stub,
       floating: "fabs(self) <= ROUND(T, lambd) ? (vec)0 : grad_out"}
    _prelu_kernel: {stub: Activation::prelu_stub, floating: "self > 0 ? self : weight * self"}
    _prelu_kernel_backward:
      {stub: Activation::prelu_backward_stub, inputs: x weight dy, outputs: dx dweight,
       floating: "dx = x > 0 ? dy : weight * dy; dweight = x > 0 ? (vec)0 : x * dy;"}
    glu.out: {stub: Activation::glu_stub, inputs: a b, floating: a * sigmoid(b)}
    glu_backward.grad_input:
      {stub: Activation::glu_backward_stub, inputs: gate a dy, floating: (1 - gate) * gate * a * dy}
    glu_jvp:
      {stub: Activation::glu_jvp_stub, inputs: y b da db,
       floating: "vec gate = sigmoid(b); out = da * gate + y * db * (1 - gate);"}
    _add_relu.out:
      {stub: BinaryOps::add_clamp_stub, scalars: alpha low high,
       code: "minimum(maximum(self + alpha * other, low), high)"}
  kernels: [gelu.out, gelu_backward.grad_input, log_sigmoid_forward, log_sigmoid_backward]
  inherited: [hardtanh_backward]
  borrowed:
    [hardswish, hardswish_, softshrink_backward.grad_input, glu_backward, glu_backward_jvp,
     _add_relu.Tensor, _add_relu_.Tensor, _add_relu.Scalar, _add_relu_.Scalar]
  inherited_composed: [relu, relu_, hardtanh, hardtanh_, hardtanh.out]

reduce:
  pointwise:
    renorm.out:
      {stub: Normalization::renorm_scale_factor_stub, inputs: norm, scalars: maxnorm,
       floating: "norm > maxnorm ? maxnorm / (norm + K(1e-7)) : (vec)1"}
  kernels:
    [sum.IntList_out, mean.out, prod.int_out, prod, amax.out, amin.out, max, min, max.dim_max,
     min.dim_min, argmax.out, argmin.out, any.out, any.dims_out, any.all_out, all.out, all.dims_out,
     all.all_out, var.correction, std.correction, var_mean.correction, std_mean.correction,
     linalg_vector_norm.out, nansum, aminmax.out, count_nonzero.dim_IntList, hash_tensor.out]
  borrowed_composed: [norm.out, norm.dtype_out, _aminmax, _aminmax.dim]

scan:
  kernels: [_logcumsumexp, _cummax_helper, _cummin_helper]
  borrowed: [cumsum.out, cumprod.out]

sort:
  kernels: [sort.values_stable, topk.values]

matmul:
  kernels: [mm.out, addmm.out, bmm.out, baddbmm.out, addmv.out, dot, vdot]
  composed: [_addmm_activation.out]
  borrowed: [addr, addr.out, linalg_cross.out]

linalg:
  inherited:
    [linalg_cholesky_ex.L, linalg_lu_factor_ex.out, linalg_lu_solve.out, lu_unpack.out,
     linalg_qr.out, _linalg_eigh.eigenvalues, _linalg_svd.U, triangular_solve.X,
     linalg_ldl_factor_ex.out, linalg_ldl_solve.out]
  inherited_composed:
    [linalg_lu.out, _linalg_det.result, _linalg_slogdet.sign, linalg_inv_ex.inverse,
     _linalg_solve_ex.result]
  borrowed:
    [linalg_solve_triangular, linalg_solve_triangular.out, cholesky, cholesky.out, cholesky_inverse,
     cholesky_inverse.out, geqrf, geqrf.a, ormqr, ormqr.out, linalg_householder_product,
     linalg_householder_product.out]
  not_in_every_torch: [cholesky, cholesky.out]

convolution:
  kernels: [convolution_overrideable, convolution_backward_overrideable]

pooling:
  kernels:
    [max_pool2d_with_indices.out, max_pool2d_with_indices_backward.grad_input, avg_pool2d.out,
     avg_pool2d_backward.grad_input, _adaptive_avg_pool2d, _adaptive_avg_pool2d_backward]

windows:
  kernels:
    [max_pool3d_with_indices, max_pool3d_with_indices_backward, avg_pool3d.out,
     avg_pool3d_backward.grad_input, _adaptive_avg_pool3d, _adaptive_avg_pool3d_backward,
     adaptive_max_pool2d.out, adaptive_max_pool2d_backward.grad_input, adaptive_max_pool3d.out,
     adaptive_max_pool3d_backward.grad_input, fractional_max_pool2d.output,
     fractional_max_pool2d_backward.grad_input, fractional_max_pool3d.output,
     fractional_max_pool3d_backward]

resample:
  kernels:
    [upsample_nearest1d.out, upsample_nearest2d.out, upsample_nearest3d.out,
     _upsample_nearest_exact1d.out, _upsample_nearest_exact2d.out, _upsample_nearest_exact3d.out,
     upsample_linear1d.out, upsample_bilinear2d.out, upsample_trilinear3d.out,
     upsample_bicubic2d.out,
     _upsample_bilinear2d_aa.out, _upsample_bicubic2d_aa.out, _upsample_lanczos2d_aa.out,
     upsample_nearest1d_backward.grad_input, upsample_nearest2d_backward.grad_input,
     upsample_nearest3d_backward.grad_input, _upsample_nearest_exact1d_backward.grad_input,
     _upsample_nearest_exact2d_backward.grad_input, _upsample_nearest_exact3d_backward.grad_input,
     upsample_linear1d_backward.grad_input, upsample_bilinear2d_backward.grad_input,
     upsample_trilinear3d_backward.grad_input, upsample_bicubic2d_backward.grad_input,
     _upsample_bilinear2d_aa_backward.grad_input, _upsample_bicubic2d_aa_backward.grad_input,
     _upsample_lanczos2d_aa_backward.grad_input]
  not_in_every_torch: [_upsample_lanczos2d_aa.out, _upsample_lanczos2d_aa_backward.grad_input]

padding:
  kernels:
    [reflection_pad1d.out, reflection_pad2d, reflection_pad3d.out, replication_pad1d.out,
     replication_pad2d.out, replication_pad3d.out, reflection_pad1d_backward.grad_input,
     reflection_pad2d_backward, reflection_pad3d_backward.grad_input,
     replication_pad1d_backward.grad_input, replication_pad2d_backward, replication_pad3d_backward]

recurrent:
  kernels:
    [_thnn_fused_lstm_cell, _thnn_fused_lstm_cell_backward_impl, _thnn_fused_gru_cell,
     _thnn_fused_gru_cell_backward]

attention:
  kernels:
    [_fused_sdp_choice, _scaled_dot_product_fused_attention_overrideable,
     _scaled_dot_product_fused_attention_overrideable_backward]
  borrowed_composed: [_transformer_encoder_layer_fwd]

softmax:
  kernels:
    [_softmax.out, _log_softmax.out, _softmax_backward_data.out, _log_softmax_backward_data.out]

layer_norm:
  kernels: [native_layer_norm, native_layer_norm_backward, _fused_rms_norm,
     _fused_rms_norm_backward]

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
    smooth_l1_loss_backward.grad_input:
      {stub: PointwiseOps::smooth_l1_backward_stub, inputs: self target dy, scalars: norm beta,
       floating: "vec gap = self - target;
                  out = norm * dy * (gap <= -beta ? (vec)-1 : gap >= beta ? (vec)1 : gap / beta);"}
    huber_loss.out:
      {stub: BinaryOps::huber_stub,
       floating: "vec gap = fabs(self - target);
                  out = gap < delta ? gap * gap / 2 : delta * (gap - delta / 2);"}
    huber_loss_backward.out:
      {stub: PointwiseOps::huber_backward_stub, inputs: self target dy, scalars: norm delta,
       floating: "norm * dy * minimum(maximum(self - target, -delta), delta)"}
  borrowed: [huber_loss]
  kernels:
    [mse_loss.out, smooth_l1_loss.out, nll_loss_forward.output, nll_loss_backward.grad_input,
     nll_loss2d_forward, nll_loss2d_backward]
  inherited: [mse_loss_backward]

indexing:
  kernels: [index_select, gather.out]
  inherited: [index.Tensor_out, _index_put_impl_]
  borrowed: [index_copy.out, index_fill_.int_Scalar, index_fill_.int_Tensor, take, take.out, put_]

scatter:
  kernels: [index_add.out, index_reduce.out, embedding_dense_backward]
  composed: [embedding_renorm_]
  borrowed_composed: [_embedding_bag_backward]
  borrowed:
    [scatter.src_out, scatter.value_out, scatter.reduce_out, scatter.value_reduce_out,
     scatter_add.out, scatter_reduce.two_out]

masking:
  kernels: [nonzero, nonzero.out, masked_select, masked_select.out, tril.out, triu.out]

factories:
  kernels: [arange.start_out]

random:
  kernels: [native_dropout, native_dropout_backward]
  inherited:
    [uniform_, normal_, exponential_, bernoulli_.float, bernoulli_.Tensor, bernoulli.out, random_,
     random_.from, random_.to]
  borrowed: [cauchy_, log_normal_, geometric_, multinomial, multinomial.out]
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
     _fused_adamw_.tensor_lr, _fused_adagrad_, _fused_adagrad_.tensor_lr]

scaling:
  kernels: [_amp_foreach_non_finite_check_and_unscale_, _amp_update_scale_]
