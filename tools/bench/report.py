"""The benchmark's results, as a table and a chart."""

from dataclasses import dataclass
from pathlib import Path


@dataclass
class Result:
    name: str
    seconds: float
    rate: str
    peak_memory: int
    baseline_seconds: float
    peers: dict[str, str]  # each one's time, or why it has none

    @property
    def ratio(self) -> float:
        return self.seconds / self.baseline_seconds


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}" if seconds < 0.1 else f"{seconds * 1e3:.0f}"


def header(baseline: str, peers: list[str]) -> str:
    times = [f"{name} ms" for name in (baseline, *peers)]
    cells = ["Workload", "ocl ms", times[0], "Ratio", "ocl rate", "Peak MiB", *times[1:]]
    return f"| {' | '.join(cells)} |\n|---|{'--:|' * (len(cells) - 1)}"


def row(result: Result) -> str:
    cells = [result.name, milliseconds(result.seconds), milliseconds(result.baseline_seconds)]
    cells += [f"{result.ratio:.2f}", result.rate, f"{result.peak_memory / 2**20:.0f}"]
    return f"| {' | '.join([*cells, *result.peers.values()])} |"


def draw_chart(results: list[Result], title: str, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams["svg.fonttype"] = "none"
    figure = Figure(figsize=(8, 1 + 0.25 * len(results)), layout="constrained")
    axes = figure.subplots()
    ratios = [result.ratio for result in results]
    colours = ["#2a7fb8" if ratio <= 1 else "#d9772b" for ratio in ratios]
    axes.bar_label(
        axes.barh([r.name for r in results], ratios, color=colours), fmt="%.2f", padding=3
    )
    axes.axvline(1, color="black", linewidth=0.8, zorder=0)
    axes.invert_yaxis()
    axes.margins(x=0.1, y=0.01)
    axes.set_xlabel("time over PyTorch's own backend (shorter is faster)")
    figure.suptitle(title, fontsize=10)
    figure.savefig(path)
