"""Kernels for other libraries' operators. Each loads once a program imports its library."""
