// The small models that the tests of the API and of the program share.
#pragma once

#include "toy_models/onnx_writer.hpp"

namespace saker::test {

// "image" [1,3,8,8] goes through the layers conv1, norm, relu, pool, conv2 and add to "features",
// and on through average to "averages". "features" is declared last. A layer's tensor that is no
// output has the layer's name with "_out".
OnnxWriter convolutionalModel();

// From "a" and "b" [rows,4]: "sum", "difference" and "product", declared in that order. The input
// "unused" feeds nothing.
OnnxWriter arithmeticModel();

// "y" = "x", of the given shape and type.
OnnxWriter identityModel(const OnnxWriter::Sizes& shape,
                         OnnxWriter::Type type = OnnxWriter::kFloat);

}  // namespace saker::test
