"""Times Saker on the CPU beside cv::dnn and ONNX Runtime, and prints a Markdown table.

A case is an ONNX file, or a folder with model.onnx, .pb, .weights or .caffemodel and its
configuration, input.npy and, if not the declared outputs are meant, outputs.txt. The contenders
take turns, each with the same threads. Each turn gives a median, and the lowest of those counts,
since other work on the machine only ever adds time.

Needs Python with opencv-python-headless 4 and onnxruntime.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray

BUILT_PROGRAM = Path(__file__).resolve().parent.parent / "build/release/bin/saker"
MAX_ERROR = 1e-3
MIN_FORWARDS = 5  # in a turn, as in `saker bench`

Array = NDArray[Any]
Turn = Callable[[], float]  # gives milliseconds


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    config: Path | None
    input: Array
    outputs: list[str]


def open_session(model: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Else its threads would spin on into the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def read_case(path: Path) -> Case:
    def find(*suffixes: str) -> Path | None:
        return next((file for file in path.glob("model.*") if file.suffix in suffixes), None)

    if path.suffix == ".onnx" and path.is_file():
        batch, *sizes = open_session(path, 1).get_inputs()[0].shape
        if not all(isinstance(size, int) for size in sizes):
            sys.exit(f"{path} leaves the input's sizes open: put it in a folder with input.npy")
        shape = [batch if isinstance(batch, int) else 1, *sizes]
        return Case(path.stem, path, None, np.random.default_rng(0).random(shape, np.float32), [])

    model = find(".onnx", ".pb", ".weights", ".caffemodel")
    if model is None or not (path / "input.npy").is_file():
        sys.exit(f"{path} is neither an ONNX file nor a folder with a model and input.npy")
    names = path / "outputs.txt"
    outputs = names.read_text().split() if names.exists() else []
    config = find(".pbtxt", ".cfg", ".prototxt")
    return Case(path.name, model, config, np.load(path / "input.npy"), outputs)


def turn_of(forward: Callable[[], object], seconds: float) -> Turn:
    def turn() -> float:
        forward()  # the caches are another contender's
        times: list[float] = []
        while len(times) < MIN_FORWARDS or sum(times) < seconds:
            start = time.perf_counter()
            forward()
            times.append(time.perf_counter() - start)
        return 1000 * statistics.median(times)

    return turn


def saker_turn(case: Case, arguments: argparse.Namespace, folder: Path) -> Turn:
    """Each turn leaves its last outputs in the folder."""
    np.save(folder / "input.npy", case.input)
    command = [arguments.saker, "bench", case.model, "--backend", "cpu", "--json"]
    command += ["--input", folder / "input.npy", "--out-dir", folder]
    command += ["--seconds", str(arguments.seconds)]
    command += ["--config", case.config] if case.config else []
    command += [word for name in case.outputs for word in ("--output", name)]
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), str(arguments.threads))

    def turn() -> float:
        report = subprocess.check_output(command, env=os.environ | threads)
        return float(json.loads(report)["median_ms"])

    return turn


def relative_error(found: Array, expected: Array) -> float:
    if found.size != expected.size:
        return float("inf")
    if expected.shape[:2] == (1, 1) and expected.shape[-1] == 7:
        # Detections with nearly equal scores may swap places.
        found, expected = (np.sort(rows.reshape(-1, 7), axis=0) for rows in (found, expected))
    difference = np.linalg.norm(found.ravel() - expected.ravel())
    return float(difference / max(float(np.linalg.norm(expected)), 1e-6))


def compare(case: Case, arguments: argparse.Namespace, folder: Path) -> bool:
    """Prints the case's row, and tells whether Saker's outputs were those of cv::dnn."""
    net = cv2.dnn.readNet(str(case.model), str(case.config or ""))
    net.setInput(case.input)
    session = open_session(case.model, arguments.threads) if case.model.suffix == ".onnx" else None
    declared = [port.name for port in session.get_outputs()] if session else []
    names = case.outputs or declared or list(net.getUnconnectedOutLayersNames())
    expected = [output.copy() for output in net.forward(names)]

    turns = {
        "saker": saker_turn(case, arguments, folder),
        "opencv": turn_of(lambda: net.forward(names), arguments.seconds),
    }
    if session:
        feed = {session.get_inputs()[0].name: case.input}
        turns["runtime"] = turn_of(lambda: session.run(names, feed), arguments.seconds)
    rounds = [{name: turn() for name, turn in turns.items()} for _ in range(arguments.rounds)]
    best = {name: min(times[name] for times in rounds) for name in turns}

    found = [np.load(folder / f"output_{i}.npy") for i in range(len(expected))]
    error = float(np.max([relative_error(*pair) for pair in zip(found, expected, strict=True)]))
    is_right = error <= MAX_ERROR
    ours = f"{best['saker']:.1f}" if is_right else "wrong"
    ratio = f"{best['opencv'] / best['saker']:.2f}" if is_right else ""
    runtime = f"{best['runtime']:.1f}" if session else ""
    cells = [case.name, ours, f"{best['opencv']:.1f}", ratio, runtime, f"{error:.0e}"]
    print(f"| {' | '.join(cells)} |", flush=True)
    return is_right


def add_timing_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--saker", type=Path, default=BUILT_PROGRAM, help="the program to time")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="turns of each contender")
    parser.add_argument("--seconds", type=float, default=0.5, help="the least length of a turn")


def checked_arguments(parser: argparse.ArgumentParser) -> argparse.Namespace:
    arguments = parser.parse_args()
    if not arguments.saker.is_file():
        parser.error(f"{arguments.saker} is not there: build it, or name it with --saker")
    if min(arguments.threads, arguments.rounds, arguments.seconds) <= 0:
        parser.error("--threads, --rounds and --seconds must be positive")
    return arguments


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="+", type=Path)
    add_timing_flags(parser)
    arguments = checked_arguments(parser)
    cases = [read_case(path) for path in arguments.cases]

    cv2.setNumThreads(arguments.threads)
    versions = f"OpenCV {cv2.__version__}, ONNX Runtime {onnxruntime.__version__}"
    print(f"Threads: {arguments.threads}. {versions}\n")
    print("| case | Saker ms | cv::dnn ms | ratio | ONNX Runtime ms | error against cv::dnn |")
    print("|---|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        verdicts = [compare(case, arguments, Path(folder)) for case in cases]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
