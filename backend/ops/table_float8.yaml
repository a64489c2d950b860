float8:
  cpp: [any_device: [_scaled_mm, _scaled_mm.out]]
  python: [composed optional: [_scaled_mm_v2], composed sees_out: [_scaled_mm_v2.out]]

eig:
  borrowed: [linalg_eig, linalg_eig.out, _linalg_eigvals, linalg_eigvals.out]

quantized:
  cpp: [_make_per_tensor_quantized_tensor, _make_per_channel_quantized_tensor]
  borrowed:
    [quantize_per_tensor, quantize_per_channel,
     any_device: [quantize_per_tensor.tensor_qparams],
     composed: [quantize_per_tensor_dynamic, dequantize.self],
     composed any_device cpu_only: [quantize_per_tensor.tensors]]
