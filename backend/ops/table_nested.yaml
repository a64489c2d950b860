# These take ordinary tensors. nested.cpp and nested.py register the ones that take nested tensors.
nested:
  borrowed:
    [_nested_view_from_buffer,
     composed: [_nested_tensor_from_mask]]
  python:
    [_jagged_to_padded_dense_forward, _padded_dense_to_jagged_forward,
     any_device: [_nested_from_padded]]
