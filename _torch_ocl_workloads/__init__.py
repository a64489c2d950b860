"""The workloads that are checked, timed, tuned and profiled. `catalog.py` has the list.

They live outside `torch_ocl`, since the benchmark's baseline runs them without loading that.
"""
