"""Arrays of PyTorch, CuPy and JAX. A test skips where its library is not installed."""

import sys

import numpy as np
import pytest
from small_models import assert_close, difference, identity, noise, reference
from test_process import resident_bytes

import saker

IMAGE = noise(2, 3, 12, 10)
LONG_SLEEP = 200_000_000  # cycles of the GPU


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def subtract(gpu):
    engine = saker.Engine.from_bytes("onnx", difference(), device="cuda")
    engine.prepare({"a": (2, 4), "b": (2, 4)})
    return engine


def test_takes_any_producer(convolutional):
    class Producer:
        __dlpack__ = IMAGE.__dlpack__
        __dlpack_device__ = IMAGE.__dlpack_device__

    found = saker.Engine(convolutional).run(Producer())
    assert_close(map(np.from_dlpack, found), reference(convolutional, IMAGE))


def test_torch_gets_tensors_on_its_device(torch, convolutional, device):
    engine = saker.Engine(convolutional, device=device)
    image = torch.from_numpy(IMAGE).to(device)
    negated = torch.complex(image, image).conj().imag
    for given in (
        image,
        image.to(memory_format=torch.channels_last),
        image[:, :, 1::2],
        image.bfloat16(),
        negated,
        torch.nn.Parameter(image),
        image.cpu(),
        image.cpu().pin_memory() if device == "cuda" else image,
    ):
        found = engine.run(given)
        assert [tensor.device for tensor in found] == [given.device] * 2
        expected = reference(convolutional, given.detach().float().cpu().resolve_neg().numpy())
        assert_close([tensor.cpu().numpy() for tensor in found], expected)


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16"])
def test_a_tensor_gives_the_same_alone_and_in_a_list(torch, device, dtype, shape):
    engine = saker.Engine.from_bytes("onnx", identity(dtype, shape), device=device)
    tensor = torch.tensor(abs(5 * noise(*shape)).astype(dtype), device=device)
    references = sys.getrefcount(tensor)
    found = engine.run(tensor) + engine.run([tensor])
    del engine
    assert sys.getrefcount(tensor) == references
    for result in found:
        torch.testing.assert_close(result, tensor, rtol=0, atol=0)


def test_a_lone_tensor_comes_after_its_streams_work(torch, gpu):
    engine = saker.Engine.from_bytes("onnx", identity(), device="cuda")
    for stream in torch.cuda.current_stream(), torch.cuda.Stream():
        with torch.cuda.stream(stream):
            for i in range(4):
                tensor = torch.zeros(2, 4, device="cuda")
                torch.cuda._sleep(LONG_SLEEP // 10)
                assert engine.run(tensor.add_(i))[0].tolist() == [[i] * 4] * 2


def test_refuses_tensors_that_it_cannot_read(torch, convolutional, device):
    engine = saker.Engine(convolutional, device=device)
    freed = torch.zeros(IMAGE.shape, device=device)
    view = freed[1:]
    freed.untyped_storage().resize_(0)
    for tensor in freed, view:
        with pytest.raises(ValueError, match="freed"):
            engine.run(tensor)
    image = torch.zeros(IMAGE.shape, device=device)
    for tensor in image.to("meta"), image.to_sparse(), image.cfloat(), image.long():
        with pytest.raises((RuntimeError, BufferError, TypeError)):
            engine.run(tensor)


def test_100_000_calls_on_the_gpus_tensors_leave_memory_flat(torch, subtract):
    context, b = saker.ExecutionContext(subtract), torch.ones(2, 4, device="cuda")

    copy = saker.Engine.from_bytes("onnx", identity(), device="cuda")

    def state_after(rounds):
        for _ in range(rounds):
            [result] = context.enqueue([subtract.run([*copy.run(b.clone()), b])[0], b])
        assert result.tolist() == [[-1] * 4] * 2
        on_gpu = subtract.device_info().gpu_bytes_in_use, torch.cuda.memory_allocated()
        allocations = [engine.cache_stats().allocations for engine in (copy, subtract)]
        return resident_bytes(), allocations, on_gpu, sys.getrefcount(b)

    before, after = state_after(1000), state_after(100_000)
    assert after[0] - before[0] < 1 << 20
    assert after[1:] == before[1:]


def test_an_engine_on_the_cpu_refuses_the_gpus_tensors(torch, gpu, convolutional):
    with pytest.raises(saker.Error, match="is on the GPU"):
        saker.Engine(convolutional, device="cpu").run(torch.from_numpy(IMAGE).cuda())


@pytest.mark.parametrize("call", ["run", "enqueue"])
@pytest.mark.parametrize("own_stream", [False, True])
def test_keeps_the_order_of_torchs_stream(torch, subtract, call, own_stream):
    run = subtract.run if call == "run" else saker.ExecutionContext(subtract).enqueue
    stream = torch.cuda.Stream() if own_stream else torch.cuda.current_stream()
    with torch.cuda.stream(stream):
        ones, doubled = torch.ones(2, 4, device="cuda"), []
        for i in range(6):
            a = torch.zeros(2, 4, device="cuda")
            torch.cuda._sleep(LONG_SLEEP // 10)
            a += i
            [result] = run([a, ones])
            del a  # the next one gets its memory
            torch.cuda._sleep(LONG_SLEEP // 10)
            doubled.append(2 * result)
            del result
        assert [tensor[1, 3].item() for tensor in doubled] == [2 * (i - 1) for i in range(6)]


def test_enqueue_does_not_wait_and_writes_in_place(torch, subtract):
    context = saker.ExecutionContext(subtract)
    a, out = torch.ones(2, 4, device="cuda"), torch.zeros(2, 4, device="cuda")
    b = 3 * a
    for _ in range(3):
        context.enqueue([a, b], out=[out])
    torch.cuda._sleep(LONG_SLEEP)
    b += 1
    context.enqueue([a, b], out=[out])
    assert not torch.cuda.current_stream().query()
    assert out.tolist() == [[-3] * 4] * 2


def test_a_result_that_is_let_go_stays_whole_for_its_stream(torch, subtract):
    ones, slow = torch.ones(2, 4, device="cuda"), torch.cuda.Stream()
    fives = 5 * ones
    torch.cuda.synchronize()
    with torch.cuda.stream(slow):
        [result] = subtract.run([fives, ones])
        torch.cuda._sleep(LONG_SLEEP)
        copy = result.clone()
        del result
    subtract.run([ones, ones])
    slow.synchronize()
    assert copy.tolist() == [[4] * 4] * 2


def test_cupy(subtract):
    cupy = pytest.importorskip("cupy")
    spin = cupy.RawKernel(
        'extern "C" __global__ void spin(long long n) {'
        "  for (long long end = clock64() + n; clock64() < end;) {} }",
        "spin",
    )
    a, b = noise(2, 4), noise(2, 4, seed=1)
    for stream in cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True):
        for run in subtract.run, saker.ExecutionContext(subtract).enqueue:
            with stream:
                first, second = cupy.asarray(a), cupy.asarray(b)
                spin((1,), (1,), (np.int64(LONG_SLEEP // 4),))
                first += 1
                [found] = run([first, second[::-1]])
                assert isinstance(found, cupy.ndarray)
                assert_close([found.get()], [a + 1 - b[::-1]])


def test_jax(device):
    jax = pytest.importorskip("jax")
    place = jax.devices("gpu" if device == "cuda" else "cpu")[0]
    a, b = noise(2, 4), noise(2, 4, seed=1)
    engine = saker.Engine.from_bytes("onnx", difference(), device=device)
    [found] = engine.run([jax.device_put(a, place) * 2, b])
    assert isinstance(found, jax.Array)
    assert found.devices() == {place}
    assert_close([np.asarray(found)], [2 * a - b])


def test_mixes_libraries_and_devices(torch, subtract):
    a, b = noise(2, 4), noise(2, 4, seed=1)
    [found] = subtract.run([a, torch.from_numpy(b).cuda()])
    assert found.is_cuda
    assert_close([found.cpu().numpy()], [a - b])


def test_a_session_binds_the_gpus_memory(torch, gpu):
    session = saker.InferenceSession(difference())
    a, out = torch.ones(2, 4, device="cuda"), torch.zeros(2, 4, device="cuda")
    binding = session.io_binding()
    binding.bind_input("a", "cuda", 0, np.float32, (2, 4), a.data_ptr())
    binding.bind_cpu_input("b", np.full((2, 4), 3, np.float32))
    binding.bind_output("y", "cuda", 0, np.float32, (2, 4), out.data_ptr())
    session.run_with_iobinding(binding)
    assert out.tolist() == binding.copy_outputs_to_cpu()[0].tolist() == [[-2] * 4] * 2
