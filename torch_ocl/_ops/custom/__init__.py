"""The operators of torch.ops.ocl."""
