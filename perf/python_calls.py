"""Times saker.Engine from Python beside the same calls from C++, in FP16 on a GPU.

The model takes one float32 input of a declared shape. It needs PyTorch.
"""

import argparse
import json
import statistics
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

import saker

Call = Callable[[], object]
WARM_UP_SECONDS = 0.15
SECONDS = 0.5


def times_of(call: Call, seconds: float) -> list[float]:
    marks = [time.perf_counter()]
    while marks[-1] - marks[0] < seconds:
        _ = call()  # held through the next call, as in a program's loop
        marks.append(time.perf_counter())
    return np.diff(marks).tolist()


def median_us(call: Call) -> float:
    times_of(call, WARM_UP_SECONDS)
    return 1e6 * statistics.median(times_of(call, SECONDS))


def calls_a_second(calls: list[Call]) -> float:
    ready = threading.Barrier(len(calls))

    def rate(call: Call) -> float:
        times_of(call, WARM_UP_SECONDS)
        ready.wait()
        return 1 / statistics.mean(times_of(call, SECONDS))

    with ThreadPoolExecutor(len(calls)) as pool:
        return sum(pool.map(rate, calls))


def bench_us(programs: Path, model: Path, io: str) -> float:
    flags = ["--precision", "fp16", "--io", io, "--seconds", str(SECONDS), "--json"]
    report = subprocess.check_output([programs / "saker", "bench", model, *flags])
    return 1000 * json.loads(report)["median_ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--programs", type=Path, default=Path("build/release/bin"))
    arguments = parser.parse_args()
    engine = saker.Engine(arguments.model, device="cuda", precision="fp16")
    array = np.random.default_rng(0).random(engine.inputs[0].shape, np.float32)
    pinned, tensor = engine.empty(array.shape), torch.from_numpy(array).cuda()
    pinned[:] = array
    context = saker.ExecutionContext(engine)
    engine.run(array)

    def enqueue_and_wait() -> None:
        context.enqueue(tensor)
        torch.cuda.synchronize()

    print(f"{engine.device_info().name}, median us a call")
    calls: dict[str, dict[str, Call]] = {
        "device": {
            "run(tensor)": lambda: engine.run(tensor),
            "the same, with results let go at once": lambda: len(engine.run(tensor)),
            "enqueue and wait": enqueue_and_wait,
        },
        "host": {
            "run(array)": lambda: engine.run(array),
            "run(pinned)": lambda: engine.run(pinned),
        },
    }
    for io, group in calls.items():
        print(f"  saker bench --io {io}: {bench_us(arguments.programs, arguments.model, io):.1f}")
        for name, call in group.items():
            print(f"    {name}: {median_us(call):.1f}", flush=True)

    for name, call in (
        ("host", calls["host"]["run(array)"]),
        ("GPU", calls["device"]["run(tensor)"]),
    ):
        one, four = calls_a_second([call]), calls_a_second([call] * 4)
        print(f"On the {name}: {one:.0f}/s in one thread, {four:.0f} in four: {four / one:.2f}x")
    print("C++:", flush=True)
    subprocess.run([arguments.programs / "serving", "threads", arguments.model], check=True)


if __name__ == "__main__":
    main()
