# Each reason, and the tests that fail for it, as patterns over "test case". One that passes fails
# the run.

OpInfo expects these to refuse a Python number, but they take one, on the CPU too:
  ["errors clamp_m??", "errors __rmod__", "errors __rpow__", "errors __rsub__"]

The CPU refuses every sample too, so there is nothing to compare:
  - in_place float_power-float32
  - batched_gradient sparse.*
  - second_order chalf-*
  - second_order nn.functional.ctc_loss-*
  - second_order sparse.sampled_addmm-*
  - strided_out _batch_norm_with_update-*
  - strided_out equal-*
  - strided_out histogramdd-*

PyTorch cannot vmap these on any device, or their first argument is no tensor:
  ["vmap _batch_norm_with_update-*", "vmap _chunk_cat-*", "vmap allclose-*", "vmap broadcast_shapes-*",
   "vmap column_stack-*", "vmap empty-*", "vmap empty_permuted-*", "vmap empty_strided-*", "vmap equal-*",
   "vmap eye-*", "vmap histogramdd-*", "vmap item-*", "vmap nn.functional.rrelu-*", "vmap nonzero-*",
   "vmap normal.number_mean-*", "vmap randint-*", "vmap randn-*", "vmap scalar_tensor-*",
   "vmap signal.windows.*", "vmap sparse.*", "vmap to_sparse-*", "vmap unique-*",
   "vmap unique_consecutive-*"]

The CPU's fused attention has no second derivative, where the device takes the composition's:
  ["second_order nn.functional.scaled_dot_product_attention-float32"]

The CPU's float64 Bessel functions err by up to 9e-7 just above 5; test_special.py holds ours to 1e-12:
  ["dtype special.bessel_[jy][01]-float64"]

The CPU's float64 polygamma is further than 2e-10 from mpmath's, where ours is within 1e-15:
  ["dtype polygamma.polygamma_n_[0-4]-float64",
   "dtype special.polygamma.special_polygamma_n_0-float64"]

The CPU's float64 Airy function is 2e-5 from mpmath's near -2.1, where ours is within 1e-14:
  ["dtype special.airy_ai-float64"]

The CPU loses the phase of Y0 at 1e30, where ours agrees with mpmath:
  ["edges_match_the_cpu special.bessel_y0"]

float32 keeps few digits of this derivative, and on one sample the CPU happens to keep more:
  ["second_order matrix_exp-float32"]

The CPU's half-precision matrix_exp is NaN for every input, and here the true result overflows:
  ["dtype matrix_exp-float16"]

Matrix units take half-precision weights, so a few gradients miss the bound, as the CPU's do:
  ["attention *-float16-150-137-64-64-True", "attention *-bfloat16-600-20-40-40-False"]

# PyTorch's own test files, as "upstream file test".

A kernel finds the error, so it is raised at the next synchronisation:
  - upstream indexing trivial_fancy_out_of_bounds
  - upstream nn one_hot
  - upstream nn/embedding embedding_bag_out_of_bounds_idx_*
  - upstream segment_reductions unsafe_flag_*
  - upstream torch masked_scatter_float*
  - upstream torch masked_scatter_int64

The test's own operator has no kernel for our nested tensors:
  - upstream autograd autograd_*_dispatch_registration*

The test expects a text that is kept only for the CPU and CUDA:
  - upstream sparse empty_like_complex128
  - upstream sparse print_*coalesced_float64
  - upstream sparse_csr print_Sparse*

The test expects a tensor that is made of lists, with no device, to be on the device:
  - upstream sparse_csr sparse_compressed_constructor_shape_and_device_inference_*_from_list_*

The test takes a device that is not CUDA for the CPU, or the reverse:
  - upstream linalg linalg_lstsq_input_checks_*
  - upstream nn upsamplingBiMode2d_nonsupported_dtypes_*_mode_bi*_uint8
  - upstream sort_and_select stable_sort_against_numpy_*
  - upstream torch broadcast_fn_map*
  - upstream torch grad_scaler_deprecated_warning
  - upstream torch grad_scaling_state_dict
  - upstream torch invalid_shapes_grid_sampler
  - upstream torch tensor_storage_type_*

The test expects another backend's answer where PyTorch leaves it open:
  - upstream binary_ufuncs fmod_remainder_by_zero_integral_*
  - upstream linalg eig_compare_backends_float32  # the sign of an eigenvector
  - upstream sort_and_select unique_dim  # the place of NaN

PyTorch's autograd makes group norm's input contiguous, as it does for CUDA:
  - upstream modules memory_format_nn_GroupNorm_*

Unpooling is deterministic on request, so it raises no alert:
  - upstream torch nondeterministic_alert_MaxUnpool*

The test expects half precision to be rounded after each step, where we round once:
  - upstream indexing index_put_large_indices
  - upstream linalg addr_float_and_complex_float16
  - upstream modules cpu_gpu_parity_nn_CrossEntropyLoss_float16
  - upstream nn/embedding EmbeddingBag_per_sample_weights_and_new_offsets_*_float16
  - upstream torch index_reduce_reduce_mean_float16
  - upstream torch index_reduce_reduce_prod_float16

The test's bound holds only for some random inputs, on the CPU too, and ours is not among them:
  - upstream linalg *dyn_quant_matmul_4bit_m_32_k_64_n_11008
  - upstream linalg pinverse_float32
  - upstream linalg tensorinv_float32

The test's bound is below float32's rounding, and holds only for the CPU's order of summation:
  - upstream nn/convolution conv3d_vs_scipy_mode_*_float32
