"""A case, and the usual kinds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Case:
    """`function` takes random tensors of the shapes, and gives one result on any device."""

    function: Callable[..., Any]
    shapes: list[tuple[int, ...]] = field(default_factory=list)
    has_gradient: bool = True
    in_half_types: bool = False
    is_exact: bool = False


def both_ways(function: Callable[..., Any], *shapes: tuple[int, ...]) -> Case:
    return Case(function, list(shapes))


def forward(function: Callable[..., Any], *shapes: tuple[int, ...]) -> Case:
    return Case(function, list(shapes), has_gradient=False)


def hot(function: Callable[..., Any], *shapes: tuple[int, ...]) -> Case:
    return Case(function, list(shapes), in_half_types=True)


def exact(function: Callable[..., Any], *shapes: tuple[int, ...]) -> Case:
    return Case(function, list(shapes), has_gradient=False, is_exact=True)
