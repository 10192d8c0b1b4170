"""Checks and times Saker beside PyTorch, both in FP16, and prints a Markdown table.

Needs a GPU, and Python with torch, torchvision and onnx; for --chart, matplotlib too. With --cpu it
needs no GPU, and sets Saker beside plain PyTorch in float32.
"""

import argparse
import copy
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from threading import Barrier
from typing import Any

import networks
import numpy as np
import peer
import report
import torch
from peer import Outputs, on_host
from torch import Tensor, nn
from torchvision.ops import box_iou

BUILT_PROGRAM = Path(__file__).resolve().parent.parent / "build/release/bin/saker"
# Against PyTorch in true float32: see relative_error and missed_share.
MAX_ERROR = {"cpu": 1e-4, "fp32": 1e-3, "fp16": 1e-2}
MAX_MISSED = {"cpu": 0.03, "fp32": 0.03, "fp16": 0.25}


class WrongResult(Exception):
    pass


def relative_error(found: Tensor, expected: Tensor) -> float:
    if found.shape != expected.shape:
        return float("inf")
    return float((found - expected).norm() / expected.norm().clamp(min=1e-6))


def missed_share(found: Outputs, expected: Outputs) -> float:
    """The share of detections with no twin: rounding moves some across the thresholds."""
    if len(found[0]) == 0 or len(expected[0]) == 0:
        return 1.0
    twins = (
        (box_iou(found[0], expected[0]) > 0.9)
        & (found[1][:, None] == expected[1])
        & ((found[2][:, None] - expected[2]).abs() < 0.03)
    )
    if len(expected) > 3:
        for i, j in twins.nonzero():
            # A box that moves by a pixel moves its pasted mask, so the mean is compared.
            twins[i, j] = relative_error(found[3][i].mean(), expected[3][j].mean()) < 0.15
    return 1 - float(min(twins.any(dim=0).float().mean(), twins.any(dim=1).float().mean()))


def export(network: nn.Module, x: Tensor, folder: Path) -> None:
    np.save(folder / "input.npy", x.cpu().numpy())
    if isinstance(network, networks.Rcnn):  # torchvision exports its mask pasting on the CPU only
        network, x = copy.deepcopy(network).cpu(), x.cpu()
    torch.backends.mha.set_fastpath_enabled(False)  # fused attention cannot be exported
    torch.onnx.export(network, (x,), folder / "model.onnx", opset_version=17, dynamo=False)
    torch.backends.mha.set_fastpath_enabled(True)


class Contest:
    """One case, exported for Saker and compiled for PyTorch."""

    def __init__(self, name: str, folder: Path, arguments: argparse.Namespace) -> None:
        self.name, self.folder, self.arguments = name, folder, arguments
        self.on_gpu = not arguments.cpu
        case = networks.CASES[name]
        network, x = networks.build(case, "cuda" if self.on_gpu else "cpu")
        self.detects = isinstance(network, networks.Rcnn)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            self.expected = on_host(network(x))

        export(network, x, folder)
        self.peer_bytes = peer.peak_bytes(network, x, case.channels_first) if self.on_gpu else 0
        self.peer_ways = peer.ways(network, x, case.channels_first)

    def error_of(self, outputs: Outputs) -> float:
        if self.detects:
            return missed_share(outputs, self.expected)
        return relative_error(outputs[0], self.expected[0])

    def describe(self, error: float) -> str:
        return f"{error:.0%}" if self.detects else f"{error:.0e}"

    def bench(self, precision: str, io: str) -> dict[str, Any]:
        """Saker's figures, if the outputs of the last timed forward are right."""
        command = [self.arguments.saker, "bench", self.folder / "model.onnx", "--json", "--io", io]
        command += ["--input", self.folder / "input.npy", "--out-dir", self.folder]
        command += ["--seconds", str(self.arguments.seconds), "--cache-dir", self.folder]
        if self.on_gpu:
            command += ["--backend", "cuda", "--precision", precision, "--no-fallback"]
        else:
            command += ["--backend", "cpu"]
        figures: dict[str, Any] = json.loads(subprocess.check_output(command))
        files = sorted(self.folder.glob("output_*"))
        error = self.error_of(on_host(tuple(torch.from_numpy(np.load(file)) for file in files)))
        if not error <= (MAX_MISSED if self.detects else MAX_ERROR)[precision]:
            raise WrongResult(f"Saker's error in {precision} is {self.describe(error)}")
        return {**figures, "error": self.describe(error)}

    def measure(self) -> report.Row:
        ours = self.bench("fp16", "device") if self.on_gpu else self.bench("cpu", "host")
        peer_ms, peer_outputs = peer.fastest(self.peer_ways, self.on_gpu, self.arguments.seconds)
        row = report.Row(
            case=self.name,
            ms=ours["median_ms"],
            p99_ms=ours["p99_ms"],
            error=ours["error"],
            peer_ms=peer_ms,
            peer_error=self.describe(self.error_of(peer_outputs)),
        )
        if self.on_gpu:
            row.host_ms = self.bench("fp16", "host")["median_ms"]
            row.fp32_ms = self.bench("fp32", "device")["median_ms"]
            row.mebibytes = ours["device_bytes"] / 2**20
            row.peer_mebibytes = self.peer_bytes / 2**20
        return row


def run_case(
    name: str, arguments: argparse.Namespace, prepared: Barrier, turn: AbstractContextManager[Any]
) -> report.Row | str:
    """Cases are prepared side by side, then have the machine one at a time. A text is a failure."""
    warnings.simplefilter("ignore")
    if not arguments.cpu:
        torch.set_num_threads(2)  # the cases export side by side
    torch.backends.cudnn.benchmark = True
    try:
        with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
            try:
                contest = Contest(name, Path(folder), arguments)
            finally:
                prepared.wait()
            with turn:
                row = contest.measure()
            print(report.table_line(row), file=sys.stderr, flush=True)
            return row
    except Exception as error:  # the other cases keep their figures
        return f"{name} failed: {error}"


def run_group(names: list[str], arguments: argparse.Namespace) -> list[report.Row | str]:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(max(1, (os.cpu_count() or 1) // len(names)))
    os.environ["TORCHINDUCTOR_FREEZING"] = "1"
    context = multiprocessing.get_context("spawn")
    with context.Manager() as shared, context.Pool(len(names)) as pool:
        turns = (shared.Barrier(len(names)), shared.Lock())
        return pool.starmap(run_case, [(name, arguments, *turns) for name in names], chunksize=1)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all of {', '.join(networks.CASES)}")
    parser.add_argument("--saker", type=Path, default=BUILT_PROGRAM, help="the program to time")
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--seconds", type=float, default=1, help="how long each figure is timed")
    parser.add_argument("--jobs", type=int, default=2, help="cases at once; each takes up to 5 GB")
    parser.add_argument("--json", type=Path, help="a file for the figures")
    parser.add_argument("--chart", type=Path, help="an .svg or .png file for the ratios")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(networks.CASES):
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    if not arguments.saker.is_file():
        parser.error(f"{arguments.saker} is not there: build it, or name it with --saker")
    if not arguments.cpu and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; --cpu compares on the CPU")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    names = arguments.cases or list(networks.CASES)
    results = []
    for first in range(0, len(names), arguments.jobs):
        results += run_group(names[first : first + arguments.jobs], arguments)
    rows = [each for each in results if isinstance(each, report.Row)]

    title = f"CPU, float32, PyTorch {torch.__version__}"
    if not arguments.cpu:
        title = f"{torch.cuda.get_device_name()}, FP16, PyTorch {torch.__version__}"
    print(f"{title}\n\n{report.HEADER}", *map(report.table_line, rows), sep="\n")
    print(*(each for each in results if isinstance(each, str)), sep="\n", file=sys.stderr)
    if arguments.json:
        figures = {"title": title, "rows": [asdict(row) for row in rows]}
        arguments.json.write_text(json.dumps(figures, indent=1))
    if arguments.chart and rows:
        report.draw_chart(rows, title, arguments.chart)
    return 0 if len(rows) == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
