"""What this process has compiled, and what it ran on the CPU."""

from .. import _C


def fallback_counts() -> dict[str, int]:
    """How often each operator has run on the CPU, by names such as "aten::cumsum.out"."""
    return {name: calls for name, (calls, _) in _C.fallback_records().items()}


def reset_fallback_counts() -> None:
    """Empties `fallback_counts`."""
    _C.reset_fallback_records()


def kernel_cache_stats() -> dict[str, float]:
    """OpenCL programs compiled ("builds", "build_seconds") and loaded from disk ("hits")."""
    return dict(zip(("builds", "hits", "build_seconds"), _C.kernel_cache_stats(), strict=True))
