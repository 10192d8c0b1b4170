"""saker.InferenceSession beside ONNX Runtime's, and saker.onnx_backend under ONNX's runner."""

import io
import re
import unittest
import warnings

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from small_models import assert_close, difference, identity, noise

import saker
import saker.onnx_backend

CPU = ["CPUExecutionProvider"]


def both(model):
    return [module.InferenceSession(model, providers=CPU) for module in (saker, onnxruntime)]


def test_answers_as_onnx_runtime_does(convolutional):
    def answers(module):
        options = module.SessionOptions()
        options.graph_optimization_level = module.GraphOptimizationLevel.ORT_ENABLE_ALL
        session = module.InferenceSession(str(convolutional), sess_options=options, providers=CPU)
        ports = [
            (port.name, port.type, [str if isinstance(x, str) else x for x in port.shape])
            for port in session.get_inputs() + session.get_outputs()
        ]
        feed = {"image": noise(1, 3, 5, 7)}
        results = session.run(None, feed) + session.run(["averages", "features"], feed)
        return (
            ports,
            session.get_modelmeta().custom_metadata_map,
            session.get_providers(),
        ), results

    (facts, results), (their_facts, their_results) = answers(saker), answers(onnxruntime)
    assert facts == their_facts
    assert_close(results, their_results)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64"])
def test_names_types_as_it_does(dtype):
    ours, theirs = both(identity(dtype))
    assert ours.get_inputs()[0].type == theirs.get_inputs()[0].type


def test_takes_lists():
    feed = {"a": [[1, 2, 3, 4]], "b": [[0.5] * 4]}
    assert_close(*(session.run(None, feed) for session in both(difference())))


def test_binds_memory():
    a, b = noise(2, 4), noise(2, 4, seed=1)
    for session in both(difference()):
        out, binding = np.zeros_like(a), session.io_binding()
        binding.bind_cpu_input("a", a)
        binding.bind_input("b", "cpu", 0, np.float32, b.shape, b.ctypes.data)
        binding.bind_output("y", "cpu", 0, np.float32, out.shape, out.ctypes.data)
        session.run_with_iobinding(binding)
        assert_close([out, *binding.copy_outputs_to_cpu()], [a - b] * 2)


def test_takes_the_first_provider_that_is_there(caplog):
    wishes = ["CoreMLExecutionProvider", ("CUDAExecutionProvider", {"device_id": 0}), *CPU]
    session = saker.InferenceSession(difference(), providers=wishes)
    assert session.get_providers() == saker.get_available_providers()
    assert "CoreMLExecutionProvider is not available" in caplog.text
    session.set_providers(CPU)
    assert session.get_providers() == CPU


def test_the_default_severity_silences_warnings(caplog):
    caplog.set_level("DEBUG", "saker")  # and restores it afterwards
    for severity, warns in (3, False), (2, True):
        saker.set_default_logger_severity(severity)
        saker.InferenceSession(difference(), providers=["CoreMLExecutionProvider"])
        assert ("is not available" in caplog.text) == warns
    with pytest.raises(ValueError, match="from 0 to 4; found -1"):
        saker.set_default_logger_severity(-1)


def test_the_backend_runs_a_node():
    node = helper.make_node("Clip", ["x", "", "most"], ["y"])
    outputs = saker.onnx_backend.run_node(node, [noise(5), np.float32(0.25)])
    assert_close([outputs["y"]], [np.minimum(noise(5), 0.25)])


def test_onnxs_own_runner_passes():
    """A sample; test/conformance has all the node cases."""
    with warnings.catch_warnings(action="ignore"):
        import onnx.backend.test

        runner = onnx.backend.test.BackendTest(saker.onnx_backend)
    wanted = re.compile(r"test_(add|conv_with|gemm|maxpool_2d|softmax|top_k|Conv2d|where|clip).*")
    devices = ("_cpu", "_cuda") if saker.get_device() == "GPU" else "_cpu"
    cases = [
        case(name)
        for case in runner.test_cases.values()
        for name in dir(case)
        if wanted.fullmatch(name) and name.endswith(devices)
    ]
    report = io.StringIO()
    result = unittest.TextTestRunner(report).run(unittest.TestSuite(cases))
    assert result.wasSuccessful(), report.getvalue()
    assert result.testsRun - len(result.skipped) > 80
