"""The one list of workloads. Each row says what it is for."""

from . import attention, checks, convolution, matmul, others
from .workload import Row, Use, Workload

WORKLOADS: list[Row] = [
    row for family in (checks, matmul, convolution, attention, others) for row in family.rows()
]


def workloads(use: Use) -> dict[str, Workload]:
    """By name, which is unique within a use."""
    return {name: workload for uses, name, workload in WORKLOADS if uses & use}
