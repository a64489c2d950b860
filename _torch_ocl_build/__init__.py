"""Finds or builds the native library. It lives outside `torch_ocl`, whose import needs that."""
