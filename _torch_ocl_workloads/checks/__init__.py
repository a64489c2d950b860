"""What `python -m torch_ocl check` compares with the CPU."""

from collections.abc import Iterator

from ..workload import Row, Use
from . import attention, dense, float8, nested, packed, sparse, vision


def rows() -> Iterator[Row]:
    for family in (dense, attention, float8, nested, packed, sparse, vision):
        yield from ((Use.SMALL, name, case) for name, case in family.SMALL.items())
    for large in (dense.LARGE, attention.LARGE):
        yield from ((Use.LARGE, name, case) for name, case in large.items())
