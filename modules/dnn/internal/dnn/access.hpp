// Between the public classes and what stands behind them.
#pragma once

#include "dnn/network.hpp"
#include "import/files_read.hpp"
#include "saker/dnn/net.hpp"

namespace saker::dnn::detail {

struct ModelFiles {
  InputFiles files;
  bool isEngineFile = false;  // which holds all that the net does, so saving over it loses nothing
};

struct Access {
  // `precision` holds on the GPU until the user chooses one.
  static Net makeNet(Graph graph, Precision precision = Precision::Fp32);
  static Network& networkOf(Net& net);
  [[nodiscard]] static Turns::Turn takeTurn(const Net& net);
  // What the net was read from.
  static ModelFiles& filesOf(const Net& net);

  static Tensor makeTensor(Array array, int deviceIndex = 0);
  static const Array& arrayOf(const Tensor& tensor);
};

}  // namespace saker::dnn::detail
