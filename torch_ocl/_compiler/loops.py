"""The loops around a kernel's body, for each schedule. A slot is one vector of one row.

cpu: a work-item takes `share` consecutive slots of x, and reduces each alone.
gpu: a slot of x has one work-item, or for a reduction a team of `members` in one work-group. They
are neighbours if vectors run along r, and otherwise lie apart, so that neighbours read neighbours.
"""

from collections.abc import Callable

import sympy

from .._codegen.code import braced
from .axes import Axis, Space

# The blocks, from the outermost: a row of x, a slot of x, a row of r and a slot of r.
RESULT_DEPTH = 1


class Loops:
    def __init__(
        self, space: Space, on_cpu: bool, index: str, text: Callable[[sympy.Expr], str]
    ) -> None:
        self._space, self._on_cpu, self._index, self._text = space, on_cpu, index, text

    def _factor(self, size: sympy.Expr) -> str:
        return self._text(sympy.sympify(size))

    def _lanes(self, axis: Axis) -> list[str]:
        """What a vector needs to know of its place in the row."""
        if axis.lanes == 1:
            return []
        width, counting = self._factor(axis.width), "counting" + "_longs" * (self._index == "long")
        lines = [f"{self._index}s {axis.inner}_lanes = {counting}({axis.inner}, {width});"]
        if axis.has_tail:
            lines.append(f"int count = min({width} - {axis.inner}, ({self._index})LANES);")
        return lines

    def _place(self, axis: Axis, slot: str) -> list[str]:
        per_row = self._factor(axis.vectors_per_row)
        if axis.width == 1:
            return [f"{self._index} {axis.outer} = {slot};"]
        if axis.rows == 1:
            return [f"{self._index} {axis.inner} = {slot} * {axis.lanes};", *self._lanes(axis)]
        inner = f"{axis.inner} = {slot} % {per_row} * {axis.lanes}"
        return [f"{self._index} {axis.outer} = {slot} / {per_row}, {inner};", *self._lanes(axis)]

    def over_r(self, per_row: list[str], per_slot: list[str]) -> list[str]:
        r, index = self._space.r, self._index
        if not self._on_cpu:
            end = self._factor(r.slots)
            loop = f"for ({index} turn = is_active ? member : {end}; turn < {end}; turn += members)"
            return braced(loop, [*self._place(r, "turn"), *per_row, *per_slot])
        if r.width != 1:
            at, width = r.inner, self._factor(r.width)
            loop = f"for ({index} {at} = 0; {at} < {width}; {at} += {r.lanes})"
            per_slot = braced(loop, [*self._lanes(r), *per_slot])
        loop = f"for ({index} {r.outer} = 0; {r.outer} < {self._factor(r.rows)}; ++{r.outer})"
        return braced(loop if r.rows != 1 else "", [*per_row, *per_slot])

    def over_x(
        self, per_row: list[str], per_slot: list[str], stores: list[str], in_place: bool
    ) -> list[str]:
        """`in_place` says that a store may replace what the kernel reads."""
        if self._on_cpu:
            return self._cpu_over_x(per_row, [*per_slot, *stores])
        x, index, slots = self._space.x, self._index, self._factor(self._space.x.slots)
        body = [*self._place(x, "slot"), *per_row, *per_slot]
        if not self._space.reduces:
            start = [
                f"if (get_global_id(0) >= {slots}) return;",
                f"{index} slot = get_global_id(0);",
            ]
            return [*start, *body, *stores]
        if self._space.along is x:
            team = "apart = teams, member = id / apart, team = id % apart;"
        else:
            team = "apart = 1, member = id & (members - 1), team = id / members;"
        return [
            f"int id = get_local_id(0), members = share, teams = GROUP / members, {team}",
            f"bool is_active = GROUP_ID * teams + team < {slots};",
            f"{index} slot = is_active ? GROUP_ID * teams + team : {slots} - 1;",
            *body,
            *["barrier(CLK_GLOBAL_MEM_FENCE);  // other members read first"] * in_place,
            *braced("if (is_active && member == 0)", stores),
        ]

    def _cpu_over_x(self, per_row: list[str], per_slot: list[str]) -> list[str]:
        x, index = self._space.x, self._index
        start = f"{index} slot = get_global_id(0) * share"
        start += f", last = min(slot + share, (long){self._factor(x.slots)});"
        if x.width == 1:
            body = [*self._place(x, "slot"), *per_row, *per_slot]
            return [start, *braced("for (; slot < last; ++slot)", body)]
        vectors, at = self._factor(x.vectors_per_row), x.inner
        row = [
            f"{index} {x.outer} = slot / {vectors}, first = {x.outer} * {vectors};",
            f"{index} end = min(last, first + {vectors});",
        ]
        place = [f"{index} {at} = (slot - first) * {x.lanes};", *self._lanes(x)]
        slots = braced("for (; slot < end; ++slot)", [*place, *per_slot])
        return [start, *braced("while (slot < last)", [*row, *per_row, *slots])]
