"""No Triton is needed for these."""
