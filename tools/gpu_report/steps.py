"""What one step of a real model asks of a card, counted under a driver that runs nothing."""

from dataclasses import dataclass

import torch

from tools.gpu_report.models import MODELS
from tools.gpu_report.targets import Target
from tools.gpu_report.workloads import presented_as
from tools.stand_ins import Command, IdleDriver, Program
from torch_ocl import _C

COLUMNS = ("Model", "Launches", "First programs", "Own programs", "Narrow loads")


@dataclass
class Counts:
    launches: int
    first: list[Program]  # which a new process takes
    own: list[Program]  # which take their places in time
    narrow: float  # the share of the tiles' multiply-adds whose operands load single elements

    def cells(self) -> list[str]:
        return [*map(str, (self.launches, len(self.first), len(self.own))), f"{self.narrow:.0%}"]


def _narrow_share(commands: list[Command]) -> float:
    work = {False: 0, True: 0}
    for command in commands:
        if "A_WIDTH" in (macros := command.program.macros):
            tile = int(macros["TILE_M"]) * int(macros["TILE_N"]) * command.depth
            work["1" in (macros["A_WIDTH"], macros["B_WIDTH"])] += tile * command.groups
    return work[True] / max(sum(work.values()), 1)


def count(model: str, target: Target, driver: IdleDriver) -> Counts:
    with presented_as(target):
        with torch.device("ocl"):
            step = MODELS[model]()
        _C.set_tuning({})
        _C.stop_taking_choices()
        driver.take_commands()
        step()
        first = driver.take_launches()
        _C.take_choices()
        before = _C.activity()["launches"]
        step()
        launches, commands = _C.activity()["launches"] - before, driver.take_commands()
    own = list(dict.fromkeys(command.program for command in commands))
    return Counts(launches, first, own, _narrow_share(commands))
