"""Times saker.Engine from Python beside the same calls from C++, in FP16 on a GPU.

The model takes one float32 input of a declared shape. It needs PyTorch. The programs take turns,
and each figure is the median of the rounds' medians.
"""

import argparse
import json
import statistics
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch

import saker

Call = Callable[[], object]
WARM_UP_SECONDS = 0.05
SECONDS = 0.2
ROUNDS = 3


def times_of(call: Call, seconds: float, untimed: Call | None = None) -> list[float]:
    times, end = [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        if untimed is not None:
            untimed()
        start = time.perf_counter()
        _ = call()  # held through the next call, as in a program's loop
        times.append(time.perf_counter() - start)
    return times


def median_us(call: Call, untimed: Call | None = None) -> float:
    times_of(call, WARM_UP_SECONDS, untimed)
    return 1e6 * statistics.median(times_of(call, SECONDS, untimed))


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
    frame = array.copy()
    engine.run(array)
    on_gpu, on_host = partial(engine.run, tensor), partial(engine.run, array)
    bench = partial(bench_us, arguments.programs, arguments.model)
    rows: dict[str, Callable[[], float]] = {
        "saker bench --io device": partial(bench, "device"),
        "  run(tensor)": partial(median_us, on_gpu),
        "saker bench --io host": partial(bench, "host"),
        "  run(pinned)": partial(median_us, partial(engine.run, pinned)),
        "  run(array)": partial(median_us, on_host),
        "  the same, just written": partial(median_us, on_host, partial(np.copyto, array, frame)),
        "  the same, after a pause": partial(median_us, on_host, partial(time.sleep, 1e-3)),
    }
    rounds = [{name: measure() for name, measure in rows.items()} for _ in range(ROUNDS)]
    print(f"{engine.device_info().name}, us a call")
    for name in rows:
        times = [each[name] for each in rounds]
        print(f"{name}: {statistics.median(times):.1f} ({min(times):.1f} to {max(times):.1f})")

    for name, call in ("host", on_host), ("GPU", on_gpu):
        one, four = calls_a_second([call]), calls_a_second([call] * 4)
        print(f"On the {name}: {one:.0f}/s in one thread, {four:.0f} in four: {four / one:.2f}x")
    print("C++:", flush=True)
    subprocess.run([arguments.programs / "serving", "threads", arguments.model], check=True)


if __name__ == "__main__":
    main()
