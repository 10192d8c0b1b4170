// Layers of the user's, in each format that cv::dnn takes them in.
#include "layer_helpers.hpp"
#include "toy_models/onnx_writer.hpp"

namespace {

std::string callsMade;  // by the layers below

// Repeats each pixel `tiles` times along the width, and adds the first element of its blob.
class StretchLayer : public Layer {
 public:
  explicit StretchLayer(const LayerParams& params)
      : Layer(params), factor_(params.get<int>("tiles")) {}
  static cv::Ptr<Layer> create(LayerParams& params) { return cv::makePtr<StretchLayer>(params); }

  bool getMemoryShapes(const MatShapes& inputs, int /*requiredOutputs*/, MatShapes& outputs,
                       MatShapes& internals) const override {
    outputs = {inputs[0]};
    outputs[0][3] *= factor_;
    internals = {shape(2, 3)};
    return false;
  }
  void finalize(cv::InputArrayOfArrays /*inputs*/, cv::OutputArrayOfArrays outputs) override {
    callsMade += "finalize" + toString(shape(outputs.getMat(0)));
  }
  void forward(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs,
               cv::OutputArrayOfArrays internals) override {
    callsMade += "forward" + toString(shape(internals.getMat(0)));
    const cv::Mat input = inputs.getMat(0);
    cv::Mat output = outputs.getMat(0);
    const float added = blobs.empty() ? 0 : *blobs[0].ptr<float>();
    for (size_t i = 0; i < output.total(); ++i) {
      output.ptr<float>()[i] = input.ptr<float>()[i / factor_] + added;
    }
  }
  int64 getFLOPS(const MatShapes& /*inputs*/, const MatShapes& outputs) const override {
    return total(outputs[0]);
  }

 private:
  int factor_;
};

// Gives the sum and the difference of two inputs, through the older form of forward.
class ButterflyLayer : public Layer {
 public:
  using Layer::forward;
  using Layer::Layer;
  void forward(std::vector<cv::Mat*>& inputs, std::vector<cv::Mat>& outputs,
               std::vector<cv::Mat>& /*internals*/) override {
    cv::add(*inputs[0], *inputs[1], outputs[0]);
    cv::subtract(*inputs[0], *inputs[1], outputs[1]);
  }
};

CV_DNN_REGISTER_LAYER_FUNC_STATIC(Butterfly, [](LayerParams& params) -> cv::Ptr<Layer> {
  return cv::makePtr<ButterflyLayer>(params);
})

template <int kAdded>
class AddingLayer : public Layer {
 public:
  using Layer::forward;
  using Layer::Layer;
  static cv::Ptr<Layer> create(LayerParams& params) { return cv::makePtr<AddingLayer>(params); }

  void forward(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs,
               cv::OutputArrayOfArrays /*internals*/) override {
    cv::Mat output = outputs.getMat(0);
    cv::add(inputs.getMat(0), kAdded, output);
  }
};

void addOutputOf(Results& results, const std::string& what, Net net) {
  net.setInput(uniform({1, 2, 3, 4}));
  results.add(what, net.forward(), 1e-6);
}

SCENARIO(ACustomLayerByHand) {
  CV_DNN_REGISTER_LAYER_CLASS(Stretch, StretchLayer);
  Net net;
  append(net, "before", "TanH");
  append(net, "stretch", "Stretch", "tiles=3", {uniform({1, 1})});
  append(net, "after", "Pooling", "pool=ave kernel_size=2 stride=2");
  callsMade.clear();
  for (const int width : {4, 4, 6}) {
    net.setInput(uniform({1, 2, 4, width}));
    results.add("output", net.forward(), 1e-6);
  }
  results.addText("calls", callsMade);
  results.addText("own", net.getLayer("stretch").dynamicCast<StretchLayer>() ? "yes" : "no");
  results.addText("operations", std::to_string(net.getFLOPS(2, MatShape{1, 2, 4, 4})));
  net.setParam("stretch", 0, uniform({1, 1}, 5, 6));
  results.add("with another blob", net.forward(), 1e-6);
  LayerFactory::unregisterLayer("Stretch");
  results.addText("known", LayerFactory::isLayerRegistered("Stretch") ? "yes" : "no");
}

SCENARIO(ACustomLayerWithTwoOutputs) {
  Net net;
  const int sigmoid = append(net, "sigmoid", "Sigmoid");
  const int both = append(net, "both", "Butterfly", "", {}, {{0, 0}, {sigmoid, 0}});
  append(net, "joined", "Concat", "", {}, {{both, 1}, {both, 0}});
  addOutputOf(results, "output", net);
}

SCENARIO(CustomLayersInFiles) {
  CV_DNN_REGISTER_LAYER_CLASS(Stretch, StretchLayer);
  saker::test::OnnxWriter model;
  model.input("x", {1, 2, 3, 4})
      .constant("added", {1}, {0.5F})
      .node("stretch", "Stretch", {"x", "added"}, {"wide"}, model.integer("tiles", 2))
      .node("flat", "Flatten", {"wide"}, {"y"})
      .output("y", {1, 48});
  addOutputOf(results, "ONNX", readNetFromONNX(model.bytes()));
  addOutputOf(results, "Caffe", readNetFromCaffe(bufferOf(R"(input: "x"
    layer { name: "stretch" type: "Stretch" bottom: "x" top: "wide" tile_param { tiles: 2 } }
    layer { name: "flat" type: "Flatten" bottom: "wide" top: "y" })")));
  addOutputOf(results, "TensorFlow", readNetFromTensorflow(std::vector<uchar>(), bufferOf(R"(
    node { name: "x" op: "Placeholder" }
    node { name: "added" op: "Const" attr { key: "value"
      value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 1 } } float_val: 0.5 } } } }
    node { name: "stretch" op: "Stretch" input: "x" input: "added"
      attr { key: "tiles" value { i: 2 } } }
    node { name: "pool" op: "MaxPool" input: "stretch"
      attr { key: "ksize" value { list { i: [1, 1, 3, 1] } } }
      attr { key: "strides" value { list { i: [1, 1, 1, 1] } } }
      attr { key: "padding" value { s: "VALID" } } })")));
  LayerFactory::unregisterLayer("Stretch");
}

SCENARIO(ReplacingABuiltInTypeAndUndoingThat) {
  const auto runEachFormat = [&] {
    Net byHand;
    append(byHand, "relu", "ReLU");
    addOutputOf(results, "by hand", byHand);
    saker::test::OnnxWriter model;
    model.input("x", {1, 2, 3, 4}).node("relu", "Relu", {"x"}, {"y"}).output("y", {1, 2, 3, 4});
    addOutputOf(results, "ONNX", readNetFromONNX(model.bytes()));
    addOutputOf(results, "Caffe", readNetFromCaffe(bufferOf(R"(input: "x"
      layer { name: "relu" type: "ReLU" bottom: "x" top: "y" })")));
    addOutputOf(results, "TensorFlow", readNetFromTensorflow(std::vector<uchar>(), bufferOf(R"(
      node { name: "x" op: "Placeholder" } node { name: "relu" op: "Relu" input: "x" })")));
    const std::string config =
        "[net]\nwidth=4\nheight=3\nchannels=2\n[maxpool]\nsize=1\nstride=1\nactivation=leaky\n";
    std::vector<uchar> header(20);
    header[4] = 2;
    addOutputOf(results, "Darknet", readNetFromDarknet(bufferOf(config), header));
  };
  CV_DNN_REGISTER_LAYER_CLASS(ReLU, AddingLayer<1>);
  CV_DNN_REGISTER_LAYER_CLASS(ReLU, AddingLayer<2>);
  for (int undone = 0; undone < 2; ++undone) {
    runEachFormat();
    LayerFactory::unregisterLayer("ReLU");
  }
  runEachFormat();
}

}  // namespace
