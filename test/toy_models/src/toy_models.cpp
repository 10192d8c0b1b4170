// The small models that the tests of the API and of the program share.
#include "toy_models/toy_models.hpp"

namespace saker::test {

OnnxWriter convolutionalModel() {
  const std::string window =
      OnnxWriter::integers("kernel_shape", {3, 3}) + OnnxWriter::integers("pads", {1, 1, 1, 1});
  return OnnxWriter()
      .input("image", {1, 3, 8, 8})
      .seeded("weights1", {8, 3, 3, 3}, -0.5F, 0.5F)
      .seeded("weights2", {8, 8, 3, 3}, -0.2F, 0.2F)
      .seeded("scale", {8}, -1, 1)
      .seeded("shift", {8}, -1, 1)
      .seeded("mean", {8}, -1, 1)
      .seeded("variance", {8}, 0.5F, 2)
      .node("conv1", "Conv", {"image", "weights1"}, {"conv1_out"}, window)
      .node("norm", "BatchNormalization", {"conv1_out", "scale", "shift", "mean", "variance"},
            {"norm_out"})
      .node("relu", "Relu", {"norm_out"}, {"relu_out"})
      .node("pool", "MaxPool", {"relu_out"}, {"pool_out"}, window)
      .node("conv2", "Conv", {"pool_out", "weights2"}, {"conv2_out"}, window)
      .node("add", "Add", {"conv2_out", "pool_out"}, {"features"})
      .node("average", "GlobalAveragePool", {"features"}, {"averages"})
      .output("averages", {1, 8, 1, 1})
      .output("features", {1, 8, 8, 8});
}

OnnxWriter arithmeticModel() {
  return OnnxWriter()
      .input("a", {-1, 4})
      .input("b", {-1, 4})
      .input("unused", {1, 1})
      .node("add", "Add", {"a", "b"}, {"sum"})
      .node("subtract", "Sub", {"a", "b"}, {"difference"})
      .node("multiply", "Mul", {"a", "b"}, {"product"})
      .output("sum", {-1, 4})
      .output("difference", {-1, 4})
      .output("product", {-1, 4});
}

OnnxWriter identityModel(const OnnxWriter::Sizes& shape, OnnxWriter::Type type) {
  return OnnxWriter()
      .input("x", shape, type)
      .node("same", "Identity", {"x"}, {"y"})
      .output("y", shape, type);
}

}  // namespace saker::test
