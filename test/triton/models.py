"""Small ONNX models, and what ONNX Runtime makes of them."""

import os

import numpy as np
import onnx

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime  # noqa: E402


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def parsed(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> model {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


def reference(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in model.graph.output]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def classifier(seed=0, batch="N", side=16):
    return parsed(
        f"""(float[{batch},3,{side},{side}] x) => (float[{batch},8,{side},{side}] maps,
                                                   float[{batch},5] scores) {{
            sums = Conv<pads = [1, 1, 1, 1]>(x, filters)
            maps = Relu(sums)
            means = GlobalAveragePool(maps)
            features = Flatten(means)
            scores = Gemm(features, matrix)
        }}""",
        filters=noise(seed, 8, 3, 3, 3) / 4,
        matrix=noise(seed + 1, 8, 5),
    )


def look_up():
    """Fails for an index from 10 on, which nothing shows before the run."""
    return parsed(
        "(int64[N,2] index) => (float[N,2,4] rows) { rows = Gather(table, index) }",
        table=noise(0, 10, 4),
    )
