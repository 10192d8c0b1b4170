"""Small ONNX models with seeded weights, and ONNX Runtime as their reference."""

import numpy as np
from onnx import helper, numpy_helper


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def model(nodes, inputs, outputs, constants=None, metadata=None, dtype=np.float32):
    """`inputs` and `outputs` have the shape for each name."""
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    ports = (
        [helper.make_tensor_value_info(name, kind, shape) for name, shape in shapes.items()]
        for shapes in (inputs, outputs)
    )
    weights = [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()]
    made = helper.make_model(
        helper.make_graph(nodes, "small", *ports, weights),
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=8,
    )
    helper.set_model_props(made, metadata or {})
    return made.SerializeToString()


def convolutional():
    nodes = [
        helper.make_node("Conv", ["image", "w1"], ["wide"], "conv1", pads=[1] * 4),
        helper.make_node("Relu", ["wide"], ["positive"], "relu"),
        helper.make_node("Conv", ["positive", "w2"], ["features"], "conv2", pads=[1] * 4),
        helper.make_node("GlobalAveragePool", ["features"], ["averages"], "pool"),
    ]
    return model(
        nodes,
        {"image": ["n", 3, "h", "w"]},
        {"features": ["n", 16, "h", "w"], "averages": ["n", 16, 1, 1]},
        {"w1": noise(32, 3, 3, 3, seed=1) / 5, "w2": noise(16, 32, 3, 3, seed=2) / 17},
        {"author": "nobody"},
    )


def difference():
    nodes = [helper.make_node("Sub", ["a", "b"], ["y"])]
    return model(nodes, {"a": ["n", 4], "b": ["n", 4]}, {"y": ["n", 4]})


def identity(dtype=np.float32, shape=("n", "m")):
    nodes = [helper.make_node("Identity", ["x"], ["y"])]
    return model(nodes, {"x": shape}, {"y": shape}, dtype=dtype)


def reference(path, image):
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {"image": np.ascontiguousarray(image)})


def assert_close(found, expected, tolerance=1e-4):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance, strict=True)
