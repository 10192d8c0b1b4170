"""The comparison's figures as a Markdown table and as a chart."""

from dataclasses import dataclass
from pathlib import Path


@dataclass
class Row:
    """Times are in milliseconds. Those that were not taken are None."""

    case: str
    ms: float
    p99_ms: float
    start_seconds: float
    error: str
    peer_ms: float
    peer_error: str
    host_ms: float | None = None
    mebibytes: float | None = None
    peer_mebibytes: float | None = None

    @property
    def ratio(self) -> float:
        return self.peer_ms / self.ms


HEADER = (
    "| case | Saker | PyTorch | ratio | p99 | host to host | start, s | MiB, Saker / PyTorch "
    "| error, Saker / PyTorch |\n|---|---:|---:|---:|---:|---:|---:|---:|---:|"
)


def table_line(row: Row) -> str:
    def time(ms: float | None) -> str:
        return "" if ms is None else f"{ms:.{3 if ms < 1 else 2}f}"

    memory = "" if row.mebibytes is None else f"{row.mebibytes:.0f} / {row.peer_mebibytes:.0f}"
    cells = [row.case, time(row.ms), time(row.peer_ms), f"{row.ratio:.2f}", time(row.p99_ms)]
    cells += [time(row.host_ms), f"{row.start_seconds:.1f}", memory]
    cells += [f"{row.error} / {row.peer_error}"]
    return f"| {' | '.join(cells)} |"


def draw_chart(rows: list[Row], title: str, path: Path) -> None:
    from matplotlib import pyplot  # only charts need it

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "saker"})
    rows = sorted(rows, key=lambda row: row.ratio)
    figure, axes = pyplot.subplots(figsize=(7.5, 1 + 0.28 * len(rows)), layout="constrained")
    bars = axes.barh([row.case for row in rows], [row.ratio - 1 for row in rows], left=1)
    axes.bar_label(bars, [f"{row.ratio:.2f}" for row in rows], padding=3)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(x=0.1)
    axes.set_xlabel("PyTorch's time divided by Saker's")
    axes.set_title(title, fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
