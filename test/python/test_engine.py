"""saker.Engine on NumPy's arrays."""

import dataclasses
import gc
import json
import logging
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from small_models import assert_close, difference, identity, noise, reference

import saker

IMAGE = noise(2, 3, 12, 10)


def engine_of(model, device="cpu"):
    return saker.Engine.from_bytes("onnx", model, device=device)


def test_describes_itself(convolutional):
    engine = saker.Engine(convolutional, device="cpu", precision="fp16")
    assert engine.inputs == (saker.Port("image", "float32", (-1, 3, -1, -1)),)
    assert [port.name for port in engine.outputs] == ["features", "averages"]
    assert (engine.device, engine.precision) == ("cpu", "fp32")
    assert engine.metadata == {"author": "nobody"}


def unaligned(array):
    shifted = np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    assert not shifted.flags.aligned
    return shifted


VIEWS = {
    "dense": lambda x: x,
    "channels_last": lambda x: x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2),
    "fortran": np.asfortranarray,
    "gaps": lambda x: x[:, :, 1::2, 2:7],
    "reversed": lambda x: x[::-1, ::-1, :, ::-2],
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "big_endian": lambda x: x.astype(">f4"),
    "unaligned": unaligned,
    "half": lambda x: x.astype(np.float16),
    "bfloat16": lambda x: x.astype(ml_dtypes.bfloat16),
}


@pytest.mark.parametrize("view", VIEWS)
def test_takes_any_strides(convolutional, device, view):
    image = VIEWS[view](IMAGE)
    found = saker.Engine(convolutional, device=device).run(image)
    assert_close(found, reference(convolutional, image.astype(np.float32)))


@pytest.mark.parametrize("dtype", "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split())
def test_keeps_types(device, dtype):
    values = np.arange(6).reshape(2, 3).astype(dtype)
    [found] = engine_of(identity(dtype), device).run(values)
    np.testing.assert_array_equal(found, values, strict=True)


def test_takes_scalars_and_empty_arrays():
    assert engine_of(identity(shape=())).run(np.float32(3))[0].tolist() == 3
    assert engine_of(identity()).run(np.ones((0, 3), np.float32))[0].shape == (0, 3)


def test_takes_inputs_by_position_or_name():
    engine, a, b = engine_of(difference()), noise(2, 4), noise(2, 4, seed=1)
    assert_close(engine.run([a, b]), [a - b])
    assert_close(engine.run({"b": b, "a": a}), [a - b])


def test_computes_any_tensor(convolutional):
    wide, positive = saker.Engine(convolutional).run(IMAGE, ["wide", "positive"])
    assert_close([positive], [np.maximum(wide, 0)])


def test_results_outlast_later_calls_the_inputs_and_the_engine(device):
    engine = engine_of(identity(), device)
    inputs = [np.full((4, 64), i, np.float32) for i in range(20)]
    results = [engine.run(x)[0] for x in inputs]
    for x in inputs:
        x[:] = -1
    del engine, inputs
    gc.collect()
    assert [result.tolist() for result in results] == [[[i] * 64] * 4 for i in range(20)]
    assert results[0].flags.writeable


@pytest.mark.parametrize(
    ("inputs", "error", "words"),
    [
        (IMAGE.astype(np.float64), saker.Error, "takes float32, but the tensor holds float64"),
        (IMAGE[0], saker.Error, "image"),
        (IMAGE[:, :2], saker.Error, "image"),
        ([IMAGE, IMAGE], saker.Error, "has 1 input, found 2"),
        ({"picture": IMAGE}, saker.Error, "no input is named 'picture'"),
        ({}, saker.Error, "image"),
        (None, saker.Error, "image"),
        ("photo.jpg", TypeError, "found str"),
        (IMAGE.tolist(), TypeError, "found list"),
        (IMAGE.astype(np.complex64), TypeError, "complex64"),
        (IMAGE.astype(object), TypeError, "object"),
        (np.ma.masked_less(IMAGE, 0), TypeError, "masked"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_says_what_is_wrong_with_inputs_and_goes_on(convolutional, device, inputs, error, words):
    engine = saker.Engine(convolutional, device=device)
    with pytest.raises(error, match=words):
        engine.run(inputs)
    assert_close(engine.run(IMAGE), reference(convolutional, IMAGE))


def test_says_that_several_inputs_go_in_a_list():
    engine, a = engine_of(difference(), "cpu"), noise(2, 4)
    for run in engine.run, engine.profile, saker.ExecutionContext(engine).enqueue:
        for second in a, [a], a[:0], 1:
            with pytest.raises(TypeError, match=r"as in run\(\[x, y\]\)"):
                run(a, second)


@pytest.mark.parametrize("rows", [9_001, 140_001, 1_200_003])
def test_large_arrays_arrive_whole_in_every_thread(device, rows):
    """On a GPU they go through pinned memory, which the largest fill several times."""
    engine = engine_of(difference(), device)

    def check(seed):
        a, b = noise(rows, 4, seed=seed), noise(rows + 1, 4, seed=seed + 3)[1:]
        for _ in range(4):
            a += 1
            assert np.array_equal(engine.run([a, b])[0], a - b)

    check(0)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, range(3)))


def test_says_what_is_wrong_with_files_and_options(convolutional, tmp_path):
    with pytest.raises(saker.Error, match="absent.onnx"):
        saker.Engine(tmp_path / "absent.onnx")
    with pytest.raises(ValueError, match="fp32, tf32, fp16, int8, fp8, bf16; found 'half'"):
        saker.Engine(convolutional, precision="half")
    with pytest.raises(ValueError, match="cpu, cuda; found 'gpu'"):
        saker.Engine(convolutional, device="gpu")
    with pytest.raises(TypeError, match="no option 'precison'"):
        saker.Engine(convolutional, precison="fp16")
    with pytest.raises(saker.Error, match="GPU|CUDA"):
        saker.Engine(convolutional, device="cuda:99")


def test_a_context_writes_into_given_arrays(device):
    context = saker.ExecutionContext(engine_of(difference(), device))
    a, b, out = context.engine.empty((2, 4)), noise(2, 4), np.zeros((2, 8), np.float32)
    a[:] = 1
    half = out[:, ::2]
    assert context.run([a, b], out=[half])[0] is half
    assert_close([half, out[:, 1::2]], [1 - b, 0 * b])
    with pytest.raises(saker.Error, match=r"must be float32 \[2, 4\]"):
        context.run([a, b], out=[out])
    with pytest.raises(saker.Error, match="negative stride"):
        context.run([a, b], out=[half[::-1]])
    with pytest.raises(ValueError, match="in place"):
        context.run([a, b], out=[half.astype(">f4")])
    assert_close(context.enqueue([a, b]), [1 - b])


def test_serves_threads(convolutional, device):
    engine = saker.Engine(convolutional, device=device)
    images = [noise(1, 3, 8, 8, seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(engine.run, images * 20))
    expected = [reference(convolutional, image) for image in images]
    for found, wanted in zip(results, expected * 20, strict=True):
        assert_close(found, wanted)


def test_goes_to_files_and_worker_processes(convolutional, device, tmp_path):
    ranges = {"image": ((1, 3, 4, 4), IMAGE.shape, (2, 3, 16, 16))}
    engine = saker.Engine(convolutional, device=device, shape_ranges=ranges)
    engine.prepare()
    engine.save(tmp_path / "model.saker")
    expected = reference(convolutional, IMAGE)
    for copy in saker.Engine(tmp_path / "model.saker"), pickle.loads(pickle.dumps(engine)):
        assert_close(copy.run(IMAGE), expected)
        assert copy.metadata == engine.metadata
        with pytest.raises(saker.Error, match="outside its range"):
            copy.run(noise(3, 3, 8, 8))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_close(pool.submit(engine.run, IMAGE).result(), expected)
        assert isinstance(pool.submit(engine.run, []).exception(), saker.Error)


def test_gives_its_plan_and_profile_as_data(convolutional, device):
    engine = saker.Engine(convolutional, device=device)
    plan = engine.plan(IMAGE.shape, device="cuda")
    assert plan.device == "cuda"
    assert {"conv1", "relu"} <= {layer for step in plan.steps for layer in step.layers}
    rows = json.loads(json.dumps([dataclasses.asdict(row) for row in engine.profile(IMAGE)]))
    [second] = (row for row in rows if "conv2" in row["layers"])
    assert second["milliseconds"] > 0
    assert second["operations"] >= 2 * 2 * 12 * 10 * 16 * 32 * 9


def test_calibrates_from_an_iterable(convolutional, device):
    engine = saker.Engine(convolutional, device=device, layer_precisions={"conv2": "int8"})
    reused = np.empty_like(IMAGE)

    def samples():
        for seed in range(8):
            reused[:] = noise(*IMAGE.shape, seed=seed)
            yield reused

    int8 = engine.calibrated(samples(), measure_layers=True)
    assert int8.calibration.samples + int8.calibration.samples_set_aside >= 8
    assert "conv2" in [layer.layer for layer in int8.calibration.layers]
    expected = reference(convolutional, IMAGE)[0]
    for each in int8, pickle.loads(pickle.dumps(int8)):
        assert each.precision == "int8"
        assert (
            1e-3 < np.linalg.norm(each.run(IMAGE)[0] - expected) / np.linalg.norm(expected) < 0.05
        )


def test_calibrates_for_fp8_and_keeps_that_in_an_engine_file(convolutional):
    engine = saker.Engine(convolutional, device="cpu").calibrated([IMAGE], precision="fp8")
    assert engine.precision == pickle.loads(pickle.dumps(engine)).precision == "fp8"


def test_calibration_raises_what_its_samples_and_its_progress_raise(convolutional):
    engine = saker.Engine(convolutional, device="cpu")
    with pytest.raises(ZeroDivisionError):
        engine.calibrated(IMAGE * (1 / i) for i in (1, 0))

    def interrupt(task, share):
        raise KeyboardInterrupt

    saker.set_progress(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            engine.calibrated([IMAGE] * 4, measure_layers=True)
    finally:
        saker.set_progress(None)


def test_logs_to_logging(convolutional, caplog, capfd):
    with caplog.at_level(logging.INFO, "saker"):
        saker.Engine(convolutional, layers_on_cpu=["pool"]).plan(IMAGE.shape, device="cuda")
        saker.dnn.Net().setPreferableTarget(saker.dnn.DNN_TARGET_NPU)
    logged = [(record.levelname, record.getMessage()) for record in caplog.records]
    assert any(level == "INFO" and "'pool'" in text for level, text in logged)
    assert ("WARNING", "Saker has no target 9, so it uses the CPU") in logged
    assert capfd.readouterr() == ("", "")
