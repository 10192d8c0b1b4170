"""TFLite models that Saker must refuse, each with the words that its error must have."""

import numpy as np
from flatbuffers import flexbuffers
from tflite_cases import convolved, sparse
from tflite_custom import detector, packed
from tflite_model import Model, Tensor, conv, filled, options, schema


class Refused(Model):
    def __init__(self, name, words):
        super().__init__(name)
        self.words = words
        self.x = self.input(1, 4, 4, 2)

    def files(self):
        self.graph.outputs = self.graph.operators[-1].outputs
        return {"model.tflite": self.packed(), "error.txt": self.words}


def unsupported():
    m = Refused("ops", "unsupported ops: LSTM (layer 't1'), Twice (a custom op, layer 't2')")
    m.op("Twice", m.LSTM(m.x))
    yield m

    m = Refused("custom_op", "Scaled (a custom op, layer 't1')")
    m.op("Scaled", m.x, custom=flexbuffers.Dumps({"factor": 2.5}))
    yield m

    m = Refused("activation", "layer 't3' (CONV_2D): expected a fused activation from 0 to 4")
    convolved(m, m.x, 2, 2, activation=5)
    yield m

    m = Refused("newer_option", "it sets option number 5, but only the first 5 are supported")
    chosen = options("FullyConnected", quantSpec=np.uint8([1]))
    m.FULLY_CONNECTED(m.x, m.filters(2, 2), options=chosen)
    yield m

    m = Refused("shuffled_weights", "shuffled weights are unsupported")
    m.FULLY_CONNECTED(m.x, m.filters(2, 2), options=options("FullyConnected", weightsFormat=1))
    yield m

    m = Refused("type", "the tensor 't1' has the unsupported type COMPLEX64")
    m.CAST(m.x, to={"dtype": "COMPLEX64"})
    yield m

    m = Refused("blockwise_scales", "tensor 1 't1': its quantisation is of the unsupported kind 2")
    scheme = filled(schema.QuantizationParametersT(), detailsType=2)
    scheme.details = schema.BlockwiseQuantizationT()
    m.DEQUANTIZE(m.constant(np.int8([1]), quantization=scheme))
    yield m

    m = Refused("soft_suppression", "expected a sigma of 0, found 0.5")
    m.NON_MAX_SUPPRESSION_V5(m.input(3, 4), m.input(3), 2, 0.5, 0.5, 0.5, to=[{}] * 3)
    yield m

    m = Refused("detector_option", "the key 'soft' is unknown")
    detector(m, 3, soft=True)
    yield m

    m = Refused("overlapping_windows", "expected a window as large as its strides [1,1]")
    m.op("MaxPoolingWithArgmax2D", m.x, custom=packed(1, 1, 1, 2, 2, 0), to=[{}, {}])
    yield m


def damaged():
    m = Refused("tensor_index", "op 0: it names tensor 9, but the graph has 2")
    m.RELU(Tensor(9))
    yield m

    m = Refused("unwritten_tensor", "layer 't2' (RELU): the tensor 't1' is read, but")
    m.RELU(m.tensor(shape=[1]))
    yield m

    m = Refused("missing_input", "(CONV_2D): input 1 is missing")
    m.CONV_2D(m.x, None, m.values(2), options=conv())
    yield m

    m = Refused("short_weights", "'t1': a float32 tensor of shape [9] takes 36 bytes, found 8")
    m.ADD(m.x, m.constant(m.values(2), shape=[9]))
    yield m

    m = Refused("weights_past_the_end", "cut short: expected 8 bytes at offset 100000")
    m.ADD(m.x, m.values(2))
    filled(m.file.buffers[-1], data=None, offset=100000, size=8)
    yield m

    m = Refused("too_few_scales", "expected a scale for each index of axis 0 of [3,1], found 2")
    m.DEQUANTIZE(m.constant(np.int8([[1], [2], [3]]), scale=[1, 2]))
    yield m

    m = Refused("sparse_index", "expected a sparse index under 8, found 8")
    sparse(m, m.values(2, 8), 1)
    m.graph.tensors[1].sparsity.dimMetadata[1].arrayIndices.values[0] = 8
    yield m

    m = Refused("huge_sparse_weights", "the limit for files of its size")
    sparse(m, m.values(2, 8), 1)
    m.graph.tensors[1].shape = [2, 2**30]
    yield m

    m = Refused("damaged_options", "its options are damaged")
    detector(m, 3)
    m.graph.operators[-1].customOptions = m.graph.operators[-1].customOptions[40:]
    yield m

    m = Refused("endless_composite", "composite ops are nested more than 64 deep")
    chosen = options("StableHLOComposite", decompositionSubgraphIndex=1)
    m.STABLEHLO_COMPOSITE(m.x, options=chosen)
    m.file.subgraphs.append(m.graph)
    yield m


def cases():
    yield from unsupported()
    yield from damaged()
