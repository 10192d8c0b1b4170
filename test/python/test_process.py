"""Saker as a guest in Python's process: memory, the GIL, Ctrl-C, the exit and other packages."""

import importlib.util
import os
import pty
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from small_models import difference, noise

import saker


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def test_100_000_calls_leave_memory_flat(device):
    engine = saker.Engine.from_bytes("onnx", difference(), device=device)
    a = noise(64, 4)

    def state_after(calls):
        for _ in range(calls):
            engine.run([a, a[::-1]])
        for _ in range(calls // 100):
            with pytest.raises(saker.Error):
                engine.run([a])
        return resident_bytes(), engine.cache_stats().allocations, sys.getrefcount(a)

    before, after = state_after(2000), state_after(100_000)
    assert after[0] - before[0] < 1 << 20
    assert after[1:] == before[1:]


def test_other_threads_run_meanwhile(convolutional):
    engine, image = saker.Engine(convolutional, device="cpu"), noise(4, 3, 256, 256)
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and ran.append(True))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # the GIL now changes hands only where it is given up
    try:
        go.set()
        assert not ran
        for _ in range(50):
            ran or engine.run(image)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_exits_while_threads_are_running_models(python, convolutional, device):
    ended = python(
        """
        import sys, threading
        import numpy as np
        import saker

        class Slow:
            def __init__(self, params, blobs): pass
            def getMemoryShapes(self, inputs): return inputs
            def forward(self, inputs): return [inputs[0] + sum(range(10000))]

        saker.dnn.registerLayer("Slow", Slow)
        engine, image = saker.Engine(sys.argv[1], device=sys.argv[2]), np.ones((1, 3, 32, 32), "f")
        net = saker.dnn.Net()
        net.addLayerToPrev("slow", "Slow", 5, {})
        net.setInput(image)
        queued = net.share()
        queued.setInput(image)
        started = threading.Barrier(4)

        def serve(work):
            work()
            started.wait()
            try:
                while True:
                    work()
            except saker.Error as error:
                assert "Python is exiting" in str(error)

        for work in [lambda: engine.run(image)] * 2 + [net.forward]:
            threading.Thread(target=serve, args=[work], daemon=True).start()
        started.wait()
        results = [queued.forwardAsync() for _ in range(3)]
        """,
        convolutional,
        device,
    )
    assert ended.stderr == ""


def test_exits_with_frames_queued_on_the_gpu(python, gpu, convolutional):
    pytest.importorskip("torch")
    program = """
        import sys, saker, torch
        context = saker.ExecutionContext(saker.Engine(sys.argv[1], device="cuda"))
        image = torch.ones(1, 3, 32, 32, device="cuda")
        for _ in range(3):
            context.enqueue(image)
        torch.cuda._sleep(1_000_000_000)
        results = [context.enqueue(image) for _ in range(3)]
        """
    assert python(program, convolutional).stderr == ""


def test_ctrl_c_stops_tuning(python, gpu, tmp_path):
    program = """
        import os, signal, sys, threading
        sys.path.append(sys.argv[2])
        import saker
        from onnx import helper
        from small_models import model, noise

        # Tuning these takes far longer than the second after which it first looks for a signal.
        widths, size = [8 + 4 * i for i in range(79)], [8, 8, 192, 192]
        links = [([f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(78)]
        nodes = [helper.make_node("Conv", *link, pads=[1] * 4) for link in links]
        weights = {f"w{i}": noise(widths[i + 1], widths[i], 3, 3) for i in range(78)}
        data = model(nodes, {"x0": size}, {"x78": None}, weights)
        engine = saker.Engine.from_bytes("onnx", data, cache_dir=sys.argv[1])
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            engine.prepare()
        except KeyboardInterrupt:
            print("plans:", engine.cache_stats().plans_built)
        print(engine.run(noise(*size), "x1")[0].shape)
        """
    ended = python(program, tmp_path, Path(__file__).parent)
    assert ended.stdout == "plans: 0\n(8, 12, 192, 192)\n"


def test_shows_a_bar_on_a_terminal_and_wipes_it(convolutional, monkeypatch):
    screen, keyboard = pty.openpty()
    with open(keyboard, "w") as terminal, open(screen, "rb", buffering=0) as shown:
        monkeypatch.setattr(sys, "stderr", terminal)
        saker.Engine(convolutional).calibrated([noise(1, 3, 8, 8)] * 4, measure_layers=True)
        print("end", file=terminal, flush=True)
        text = b""
        while b"end" not in text:
            text += shown.read(4096)
    assert b"Measuring layers [###############               ]  50%" in text
    assert b"\r\x1b[Kend" in text


@pytest.mark.parametrize("first", ["saker", "others"])
def test_shares_a_process_in_any_order_of_import(python, convolutional, first):
    others = [name for name in ("torch", "cv2", "onnxruntime") if importlib.util.find_spec(name)]
    order = ["saker", *others] if first == "saker" else [*others, "saker"]
    program = """
        import sys
        for name in sys.argv[2:]:
            globals()[name] = __import__(name)
        import numpy as np
        image = np.random.default_rng(0).integers(0, 256, (40, 30, 3), np.uint8)
        blob = saker.dnn.blobFromImage(image, 1 / 255, (16, 16))
        np.testing.assert_allclose(blob, cv2.dnn.blobFromImage(image, 1 / 255, (16, 16)), atol=0.01)
        expected = onnxruntime.InferenceSession(sys.argv[1]).run(None, {"image": blob})[0]
        np.testing.assert_allclose(saker.Engine(sys.argv[1]).run(blob)[0], expected, atol=1e-4)
        if "torch" in sys.argv:
            ones = torch.ones(1, 8, 9, 9, device="cuda" if torch.cuda.is_available() else "cpu")
            assert torch.conv2d(ones, ones).item() == 8 * 9 * 9
        """
    python(program, convolutional, *order)


def test_a_forked_child_runs_its_parents_engine(python, convolutional):
    program = """
        import multiprocessing, sys
        import numpy as np, saker
        engine, image = saker.Engine(sys.argv[1], device="cpu"), np.ones((1, 3, 64, 64), "f")
        def total(_): return float(engine.run(image)[0].sum())
        expected = total(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(total, range(4)) == [expected] * 4
        """
    python(program, convolutional)


def test_the_stubs_are_those_of_the_extension(tmp_path, python):
    """To renew them: python -m nanobind.stubgen -m saker._core -r -P -O modules/python/saker"""
    pytest.importorskip("nanobind")
    program = "import sys, nanobind.stubgen as stubs; stubs.main(sys.argv[1:])"
    python(program, "-m", "saker._core", "-r", "-P", "-O", tmp_path)
    kept = Path(saker.__file__).resolve().parent / "_core"

    def texts(folder):
        # One number differs from build to build.
        lines = {file.name: file.read_text().splitlines() for file in folder.rglob("*.pyi")}
        return {name: [x for x in text if "CUDA_MAJOR" not in x] for name, text in lines.items()}

    assert texts(kept) == texts(tmp_path) != {}


def test_names_with_any_bytes_make_the_round_trip():
    engine = saker.Engine.from_bytes("onnx", difference().replace(b"\x01y", b"\x01\xff"))
    ones = np.ones((1, 4), np.float32)
    assert engine.run([ones, ones], engine.outputs[0].name)[0].tolist() == [[0] * 4]
