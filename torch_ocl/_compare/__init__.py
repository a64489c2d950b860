"""Compares single operator calls with the CPU, for `python -m torch_ocl check SCRIPT.py`."""
