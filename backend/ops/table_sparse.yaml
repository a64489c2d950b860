# These notes are for sparse tensors, whose overloads are borrowed or written in Python.
#
# coo, compressed: it serves that layout, and not dense tensors. CSR, CSC, BSR and BSC are compressed.
# all_forms:       a borrowed one brings its in-place and out= forms, where those are shared too.
# if_shared:       only some releases of PyTorch have a function to borrow for that layout.

sparse:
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

sparse_arithmetic:
  python:
    - coo compressed composed sees_out any_device: [add.out]
    - coo composed sees_out any_device: [mul.out]
    - coo composed: [_sparse_sum_backward]
    - coo:
        [_sparse_softmax, _sparse_log_softmax, _sparse_softmax_backward_data,
         _sparse_log_softmax_backward_data]
    - compressed: [_sparse_csr_sum.dim_dtype]
    - compressed composed: [_sparse_csr_prod.dim_dtype]

sparse_matmul:
  python:
    - coo compressed: [mm, mm.out, addmm, addmm.out, addmm_, bmm, bmm.out]
    - composed: [sspaddmm.out]  # which refuses dense tensors
    - coo: [hspmm, hspmm.out, sspaddmm.out, _sparse_sparse_matmul]
    - compressed:
        [addmv.out, baddbmm.out, sparse_sampled_addmm, sparse_sampled_addmm.out,
         _sparse_mm_reduce_impl, _sparse_mm_reduce_impl_backward, triangular_solve.X]
