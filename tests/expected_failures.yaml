# Each reason, the kind of error, and the tests that raise it, as patterns over "test case". One that
# passes, or raises another kind, fails the run. A case that the CPU cannot run is not collected.

The CPU's float64 Bessel functions err by up to 9e-7 just above 5; test_special.py holds ours to 1e-12:
  AssertionError:
    ["dtype special.bessel_[jy][01]-float64"]

The CPU's float64 polygamma is over 2e-10 from mpmath's, where test_special.py holds ours to 1e-12:
  AssertionError:
    ["dtype polygamma.polygamma_n_[0-4]-float64",
     "dtype special.polygamma.special_polygamma_n_0-float64"]

The CPU's float64 Airy function is 2e-5 from mpmath's near -2.1, where test_special.py holds ours to 1e-12:
  AssertionError:
    ["dtype special.airy_ai-float64"]

The CPU loses the phase of Y0 at 1e30, where ours agrees with mpmath:
  AssertionError:
    ["edges_match_the_cpu special.bessel_y0"]

float32 keeps few digits of this derivative, and on one sample the CPU happens to keep more:
  AssertionError:
    ["second_order matrix_exp-float32"]

The CPU's half-precision matrix_exp is NaN for every input, and here the true result overflows:
  AssertionError:
    ["dtype matrix_exp-float16"]

# PyTorch's own test files, as "upstream file test".

A kernel finds the error, so it is raised at the next synchronisation:
  RuntimeError:
    - upstream indexing trivial_fancy_out_of_bounds
    - upstream nn one_hot
    - upstream nn/embedding embedding_bag_out_of_bounds_idx_*
    - upstream segment_reductions unsafe_flag_*
    - upstream torch masked_scatter_float*
    - upstream torch masked_scatter_int64

The test expects release 2.8's text of a graph, names CUDA outright, or wants Triton's least width:
  AssertionError:
    - upstream inductor/flex_attention fw_bw_graph_correctness
    - upstream inductor/flex_attention selective_ac_ops_to_save0
    - upstream inductor/flex_attention validate_small_embedding_size_error_message

Processes cannot share a device's memory, so asking for it raises where CUDA does nothing:
  RuntimeError:
    - upstream torch module_share_memory

The test's own operator has no kernel for our nested tensors:
  NotImplementedError:
    - upstream autograd autograd_multiple_dispatch_registrations

The test expects a text that is kept only for the CPU and CUDA:
  AssertionError:
    - upstream sparse empty_like_complex128
  RuntimeError:
    - upstream sparse print_*coalesced_float64
    - upstream sparse_csr print_Sparse*

The test expects a tensor that is made of lists, with no device, to be on the device:
  AssertionError:
    - upstream sparse_csr sparse_compressed_constructor_shape_and_device_inference_*_from_list_*

The test takes a device that is not CUDA for the CPU, or the reverse:
  AssertionError:
    - upstream linalg linalg_lstsq_input_checks_*
    - upstream nn upsamplingBiMode2d_nonsupported_dtypes_*_mode_bi*_uint8
    - upstream torch grad_scaler_deprecated_warning
    - upstream torch grad_scaling_state_dict
    - upstream torch invalid_shapes_grid_sampler
    - upstream torch tensor_storage_type_*
  RuntimeError:
    - upstream sort_and_select stable_sort_against_numpy_*
  TypeError:
    - upstream torch broadcast_fn_map*

The test expects another backend's answer where PyTorch leaves it open:
  AssertionError:
    - upstream linalg eig_compare_backends_float32  # the sign of an eigenvector
    - upstream sort_and_select unique_dim  # the place of NaN
  RuntimeError:
    - upstream binary_ufuncs fmod_remainder_by_zero_integral_*

PyTorch's autograd makes group norm's input contiguous, as it does for CUDA:
  AssertionError:
    - upstream modules memory_format_nn_GroupNorm_*

Unpooling is deterministic on request, so it raises no alert:
  AssertionError:
    - upstream torch nondeterministic_alert_MaxUnpool*

The test expects half precision to be rounded after each step, where we round once:
  AssertionError:
    - upstream indexing index_put_large_indices
    - upstream linalg addr_float_and_complex_float16
    - upstream modules cpu_gpu_parity_nn_CrossEntropyLoss_float16
    - upstream nn/embedding EmbeddingBag_per_sample_weights_and_new_offsets_*_float16
    - upstream torch index_reduce_reduce_mean_float16
    - upstream torch index_reduce_reduce_prod_float16

The test's bound holds only for some random inputs, on the CPU too, and ours is not among them:
  # OpInfo's samples hold pinverse and tensorinv to the usual tolerance, and conv3d below too.
  AssertionError:
    - upstream linalg *dyn_quant_matmul_4bit_m_32_k_64_n_11008
    - upstream linalg pinverse_float32
    - upstream linalg tensorinv_float32

The test's bound is below float32's rounding, and holds only for the CPU's order of summation:
  AssertionError:
    - upstream nn/convolution conv3d_vs_scipy_mode_*_float32
