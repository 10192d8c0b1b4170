"""Checks and times Saker beside PyTorch at one precision, and prints a Markdown table.

Needs a GPU, and Python with torch, torchvision and onnx; timm, transformers and ultralytics for
their networks, and matplotlib for --chart. With --cpu it needs no GPU, and sets Saker beside plain
PyTorch.
"""

import argparse
import copy
import gc
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections import ChainMap
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from queue import Queue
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
MAX_ERROR = {"fp32": 1e-4, "tf32": 5e-3, "fp16": 1e-2}
MAX_MISSED = {"fp32": 0.03, "tf32": 0.25, "fp16": 0.25}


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


def export(network: nn.Module, x: Tensor, folder: Path, dynamo: bool = False) -> None:
    np.save(folder / "input.npy", x.cpu().numpy())
    if isinstance(network, networks.Rcnn):  # torchvision exports its mask pasting on the CPU only
        network, x = copy.deepcopy(network).cpu(), x.cpu()
    torch.backends.mha.set_fastpath_enabled(False)  # fused attention cannot be exported
    opset = 18 if dynamo else 17
    torch.onnx.export(
        network, (x,), folder / "model.onnx", opset_version=opset, dynamo=dynamo, verbose=False
    )
    torch.backends.mha.set_fastpath_enabled(True)


def error_of(found: Outputs, expected: Outputs) -> tuple[float, str]:
    """As a number and as text. Only the R-CNNs have several outputs."""
    if len(expected) > 1:
        share = missed_share(found, expected)
        return share, f"{share:.0%}"
    error = relative_error(found[0], expected[0])
    return error, f"{error:.0e}"


def load_outputs(folder: Path, stem: str) -> Outputs:
    files = sorted(folder.glob(f"{stem}_*.npy"))
    return on_host(tuple(torch.from_numpy(np.load(file)) for file in files))


@dataclass
class PeerFigures:
    ms: float
    error: str
    peak_bytes: int


@dataclass
class PreparedPeer:
    ways: list[Callable[[], peer.Call]]
    expected: Outputs
    peak_bytes: int


def allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed


def prepare_peer(folder: Path, arguments: argparse.Namespace) -> PreparedPeer:
    on_gpu, precision = not arguments.cpu, arguments.precision
    case = networks.case_named(folder.name)
    network, x = networks.build(case, "cuda" if on_gpu else "cpu")
    allow_tf32(False)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = on_host(network(x))
    folder.mkdir(parents=True, exist_ok=True)
    for index, output in enumerate(expected):
        np.save(folder / f"expected_{index}.npy", output.numpy())
    export(network, x, folder)
    allow_tf32(precision != "fp32")
    peak = peer.peak_bytes(network, x, precision, case.channels_first) if on_gpu else 0
    return PreparedPeer(peer.ways(network, x, precision, case.channels_first), expected, peak)


@torch.no_grad()
def time_some_peers(
    waiting: Queue[Path | None],
    arguments: argparse.Namespace,
    all_prepared: Barrier,
    turn: AbstractContextManager[Any],
) -> dict[str, PeerFigures | str]:
    """Cases are exported and compiled side by side, then timed in turn. A text is a failure."""
    warnings.simplefilter("ignore")
    if not arguments.cpu:
        torch.set_num_threads(2)
    torch.backends.cudnn.benchmark = True
    # Past its limit, torch.compile would silently leave a class of network as it is.
    torch._dynamo.config.recompile_limit = sys.maxsize
    results: dict[str, PeerFigures | str] = {}
    prepared = {}
    for folder in iter(waiting.get, None):
        try:
            prepared[folder.name] = prepare_peer(folder, arguments)
            print(f"{folder.name} is compiled", file=sys.stderr, flush=True)
        except Exception as error:  # the other cases keep their figures
            results[folder.name] = str(error)
        gc.collect()  # or its tensors would be freed while the next one's are counted
    allow_tf32(arguments.precision != "fp32")
    all_prepared.wait()
    with turn:
        for name, each in prepared.items():
            try:
                ms, outputs = peer.fastest(each.ways, not arguments.cpu, arguments.seconds)
                print(f"{name}: PyTorch takes {ms:.4f} ms", file=sys.stderr, flush=True)
                error_text = error_of(outputs, each.expected)[1]
                results[name] = PeerFigures(ms, error_text, each.peak_bytes)
            except Exception as error:
                results[name] = str(error)
    return results


def time_peers(folders: list[Path], arguments: argparse.Namespace) -> list[PeerFigures | str]:
    jobs = min(arguments.jobs, len(folders))
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(max(1, (os.cpu_count() or 1) // jobs))
    os.environ["TORCHINDUCTOR_FREEZING"] = "1"
    context = multiprocessing.get_context("spawn")
    with context.Manager() as shared, context.Pool(jobs) as pool:
        waiting = shared.Queue()
        for item in [*folders, *[None] * jobs]:
            waiting.put(item)
        work = [(waiting, arguments, shared.Barrier(jobs), shared.Lock())] * jobs
        results = ChainMap(*pool.starmap(time_some_peers, work, chunksize=1))
    return [results[folder.name] for folder in folders]


def bench(folder: Path, io: str, arguments: argparse.Namespace) -> dict[str, Any]:
    """Saker's figures, if the outputs of the last timed forward are right."""
    command = [arguments.saker, "bench", folder / "model.onnx", "--json", "--io", io]
    command += ["--input", folder / "input.npy", "--out-dir", folder]
    command += ["--seconds", str(arguments.seconds), "--cache-dir", folder]
    if arguments.cpu:
        command += ["--backend", "cpu"]
    else:
        command += ["--backend", "cuda", "--precision", arguments.precision, "--no-fallback"]
    start = time.perf_counter()
    figures: dict[str, Any] = json.loads(subprocess.check_output(command))
    seconds = time.perf_counter() - start
    expected = load_outputs(folder, "expected")
    error, text = error_of(load_outputs(folder, "output"), expected)
    if not error <= (MAX_MISSED if len(expected) > 1 else MAX_ERROR)[arguments.precision]:
        raise WrongResult(f"Saker's error is {text}")
    return {**figures, "error": text, "start_seconds": seconds - arguments.seconds}


def row_of(
    folder: Path, peers: PeerFigures | str, arguments: argparse.Namespace
) -> report.Row | str:
    if isinstance(peers, str):
        return f"{folder.name} failed: {peers}"
    try:
        ours = bench(folder, "host" if arguments.cpu else "device", arguments)
        row = report.Row(
            case=folder.name,
            ms=ours["median_ms"],
            p99_ms=ours["p99_ms"],
            start_seconds=ours["start_seconds"],
            error=ours["error"],
            peer_ms=peers.ms,
            peer_error=peers.error,
        )
        if not arguments.cpu:
            row.host_ms = bench(folder, "host", arguments)["median_ms"]
            row.mebibytes = ours["device_bytes"] / 2**20
            row.peer_mebibytes = peers.peak_bytes / 2**20
    except (WrongResult, subprocess.CalledProcessError) as error:
        return f"{folder.name} failed: {error}"
    print(report.table_line(row), file=sys.stderr, flush=True)
    return row


def compare(names: list[str], root: Path, arguments: argparse.Namespace) -> list[report.Row | str]:
    folders = [root / name for name in names]
    peers = time_peers(folders, arguments)
    return [row_of(*each, arguments) for each in zip(folders, peers, strict=True)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    known = ", ".join(networks.CASES)
    parser.add_argument("cases", nargs="*", help=f"timm.NAME_bBATCH, or by default all of {known}")
    parser.add_argument("--saker", type=Path, default=BUILT_PROGRAM, help="the program to time")
    parser.add_argument("--precision", choices=list(MAX_ERROR), default="fp16", help="on the GPU")
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--keep", type=Path, help="an empty folder for the exports and tuning")
    parser.add_argument("--seconds", type=float, default=1, help="how long each figure is timed")
    parser.add_argument("--jobs", type=int, default=2, help="cases that compile at once")
    parser.add_argument("--json", type=Path, help="a file for the figures")
    parser.add_argument("--chart", type=Path, help="an .svg or .png file for the ratios")
    arguments = parser.parse_args()
    if arguments.cpu:
        arguments.precision = "fp32"
    if unknown := {
        name for name in arguments.cases if name not in networks.CASES and name[:5] != "timm."
    }:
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
    with tempfile.TemporaryDirectory() as scratch:
        results = compare(names, arguments.keep or Path(scratch), arguments)
    rows = [each for each in results if isinstance(each, report.Row)]

    title = f"CPU, float32, PyTorch {torch.__version__}"
    if not arguments.cpu:
        precision = arguments.precision.upper()
        title = f"{torch.cuda.get_device_name()}, {precision}, PyTorch {torch.__version__}"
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
