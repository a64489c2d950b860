"""Functions that libraries import whenever they find flash_attn."""
