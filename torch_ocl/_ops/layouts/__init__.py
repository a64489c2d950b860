"""The operators of sparse and nested tensors."""
