"""Writes OpenCL C for values, which torch.compile and flex_attention both need."""
