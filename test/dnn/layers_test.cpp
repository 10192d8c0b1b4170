// What Saker adds to cv::dnn's building, weights and custom layers, and their errors. The
// scenarios of test/dnn_reference hold the rest to cv::dnn.
#include <saker/dnn/all_layers.hpp>
#include <saker/dnn/layer.details.hpp>

#include "fixtures.hpp"

namespace saker::dnn {
namespace {

using test::bytesOf;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

cv::Mat rowOf(std::vector<float> values) {
  return cv::Mat(1, static_cast<int>(values.size()), CV_32F, values.data()).clone();
}

std::vector<float> forwardValues(Net& net, const cv::Mat& input, const std::string& name = "") {
  net.setInput(input);
  return valuesOf(net.forward(name));
}

LayerParams holding(const std::vector<cv::Mat>& blobs) {
  LayerParams params;
  params.blobs = blobs;
  return params;
}

// Multiplies by `factor`, then adds its blob's first element. It works on its input, as OpenCV lets
// a layer that can run in place do.
class AffineLayer : public Layer {
 public:
  explicit AffineLayer(const LayerParams& params)
      : Layer(params), factor_(params.get<float>("factor", 2)) {}
  using Layer::forward;

  bool getMemoryShapes(const std::vector<MatShape>& inputs, int /*requiredOutputs*/,
                       std::vector<MatShape>& outputs,
                       std::vector<MatShape>& /*internals*/) const override {
    outputs = inputs;
    return true;
  }
  void forward(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays /*outputs*/,
               cv::OutputArrayOfArrays /*internals*/) override {
    cv::Mat data = inputs.getMat(0);
    data.convertTo(data, CV_32F, factor_, blobs.empty() ? 0 : *blobs[0].ptr<float>());
  }

 private:
  float factor_;
};

TEST_P(OnTarget, LayersAddedToAModelRunWithIt) {
  Net net = read(test::convolutionalModel());
  LayerParams params;
  params.set("scale", -2);
  net.addLayer("doubled", "Power", params);
  net.connect("features", "doubled");
  EXPECT_THAT(net.getUnconnectedOutLayersNames(), ElementsAre("averages", "doubled"));
  const cv::Mat input = randomMat({1, 3, 8, 8}, 1);
  net.setInput(input);
  EXPECT_TRUE(agrees(net.forward(), referenceFor(test::convolutionalModel(), input) * -2));
}

TEST_P(OnTarget, SetParamDropsThePlansAndSparesOthers) {
  OnnxWriter model;
  model.input("x", {1, 2}).constant("w", {2, 2}, {1, 2, 3, 4});
  model.node("first", "MatMul", {"x", "w"}, {"a"}).node("second", "MatMul", {"x", "w"}, {"b"});
  Net net = read(model.output("a", {1, 2}).output("b", {1, 2}));
  const cv::Mat input = rowOf({1, 1});
  EXPECT_THAT(forwardValues(net, input, "a"), ElementsAre(4, 6));
  Net other = net.share();

  const cv::Mat before = net.getParam("first");
  cv::Mat weights = rowOf({1, 0, 0, 2});
  net.setParam("first", 0, weights);
  weights = 9;
  EXPECT_THAT(valuesOf(net.forward("a")), ElementsAre(1, 2));
  EXPECT_THAT(valuesOf(net.forward("b")), ElementsAre(4, 6));
  EXPECT_THAT(forwardValues(other, input, "a"), ElementsAre(4, 6));
  EXPECT_THAT(valuesOf(before), ElementsAre(1, 2, 3, 4));

  // Looking costs no plan.
  const int64_t built = net.getPlansBuilt();
  EXPECT_THAT(sizesOf(net.getParam("first")), ElementsAre(2, 2));
  net.forward("a");
  EXPECT_EQ(net.getPlansBuilt(), built);
}

TEST(Weights, OneConstantInTwoRolesIsTwoBlobs) {
  OnnxWriter model;
  model.input("x", {1, 2}).constant("ones", {2}, {1, 1}).constant("zeros", {2}, {0, 0});
  model.node("norm", "BatchNormalization", {"x", "ones", "zeros", "zeros", "ones"}, {"y"});
  Net net = readNetFromONNX(model.output("y", {1, 2}).bytes());
  net.setParam("norm", 0, rowOf({1, 2}));  // the mean, and not the bias
  EXPECT_THAT(forwardValues(net, rowOf({4, 4})),
              ElementsAre(testing::FloatNear(3, 1e-4), testing::FloatNear(2, 1e-4)));
  EXPECT_THAT(errorOf([&] {
                net.setParam("norm", 0, rowOf({1, 2, 3}));
              }),
              AllOf(HasSubstr("layer 'norm'"), HasSubstr("expected 2 elements")));
  EXPECT_THAT(errorOf([&] { net.getParam("norm", 4); }), HasSubstr("has 4 blobs"));
}

TEST(HandBuilt, TakesInputsOfAnyRankUnlessOneIsDeclared) {
  Net net;
  net.addLayerToPrev("scale", "Scale", holding({rowOf({2, 3})}));
  EXPECT_THAT(forwardValues(net, rowOf({1, 1})), ElementsAre(2, 3));
  const cv::Mat images(std::vector{1, 2, 1, 2}, CV_32F, cv::Scalar(1));
  for (int frame = 0; frame < 2; ++frame) {
    EXPECT_THAT(forwardValues(net, images), ElementsAre(2, 2, 3, 3));
  }
  EXPECT_EQ(net.getPlansBuilt(), 2);
  net.setInputShape("", {1, 2});
  EXPECT_THAT(errorOf([&] { net.forward(); }), HasSubstr("expected [1,2]"));
  EXPECT_EQ(net.getFLOPS(std::vector<MatShape>{{5, 2}}), 20);
}

TEST(HandBuilt, ALayerMayBearAnInputsName) {
  Net net;
  net.setInputsNames({"data"});
  net.addLayerToPrev("data", "AbsVal", {});
  net.addLayerToPrev("sum", "Eltwise", {});
  net.connect("_input.0", "sum.1");
  EXPECT_THAT(forwardValues(net, rowOf({-1, 2})), ElementsAre(0, 4));
  EXPECT_THAT(valuesOf(net.forward("data")), ElementsAre(1, 2));
}

TEST(HandBuilt, ErrorsNameTheLayerAndCanBeMended) {
  Net net;
  net.addLayerToPrev("mine", "Affine", {});
  net.setInput(rowOf({1, 2}));
  const auto error = [&] { return errorOf([&] { net.forward(); }); };
  EXPECT_THAT(error(), AllOf(HasSubstr("layer 'mine' (Affine)"), HasSubstr("LayerFactory")));
  const ScopedLayerRegistration affine("Affine", constructLayer<AffineLayer>);
  const int scale = net.addLayer("scale", "Scale", {});
  EXPECT_THAT(error(), HasSubstr("layer 'scale' (Scale): nothing is connected"));
  net.connect("mine", "scale");
  EXPECT_THAT(error(), HasSubstr("expected a second input or a blob"));
  net.getLayer(scale)->blobs.push_back(rowOf({10, 100}));
  EXPECT_THAT(valuesOf(net.forward()), ElementsAre(20, 400));

  net.connect(scale, 1, net.addLayer("last", "ReLU", {}), 0);
  EXPECT_THAT(error(), HasSubstr("it reads output 1 of layer 'scale', which has 1"));
  EXPECT_THAT(errorOf([&] { net.addLayer("small", "ReLU", CV_8S, {}); }), HasSubstr("CV_32F"));
  EXPECT_THAT(errorOf([&] { net.connect("scale.x", "none"); }), HasSubstr("'none'"));
}

TEST(HandBuilt, RefusesParametersThatWouldChangeTheResult) {
  for (const auto& [type, key, value] : {std::tuple{"Scale", "mode", "less"},
                                         {"LSTM", "layout", "1"},
                                         {"Region", "softmax_tree", "9k.tree"}}) {
    LayerParams params = holding({rowOf({1, 2})});
    params.set(key, value);
    Net net;
    net.addLayerToPrev("layer", type, params);
    EXPECT_THAT(errorOf([&] {
                  forwardValues(net, rowOf({1, 2}));
                }),
                AllOf(HasSubstr(key), HasSubstr("is unsupported")));
  }
}

TEST(HandBuilt, ComesBackFromAnEngineFileWithItsCustomLayers) {
  const test::TemporaryFolder folder;
  const std::string path = folder.path("net.saker");
  {
    const ScopedLayerRegistration affine("Affine", constructLayer<AffineLayer>);
    Net net;
    LayerParams params = holding({rowOf({5}), cv::Mat()});
    params.set("factor", 0.5);
    net.addLayerToPrev("mine", "Affine", params);
    net.addLayerToPrev("scale", "Scale", holding({rowOf({2, 3})}));
    net.setInputShape("", {1, 2});
    net.setParam("mine", 0, rowOf({1}));
    net.save(path);

    Net opened = readNet(path);
    EXPECT_THAT(forwardValues(opened, rowOf({2, 4})), ElementsAre(4, 9));
    opened.setParam("scale", 0, rowOf({1, -1}));
    EXPECT_THAT(valuesOf(opened.forward()), ElementsAre(2, -3));
    EXPECT_TRUE(opened.getLayerInputs(2).at(0).dynamicCast<AffineLayer>());
  }
  EXPECT_THAT(errorOf([&] { readNet(path); }),
              AllOf(HasSubstr("net.saker"), HasSubstr("'Affine' is not registered")));
}

TEST(CustomLayers, AnInPlaceLayerSparesWhatOthersRead) {
  const ScopedLayerRegistration affine("Affine", constructLayer<AffineLayer>);
  Net net;
  net.addLayerToPrev("mine", "Affine", {});
  net.connect(0, 0, net.addLayerToPrev("sum", "Eltwise", {}), 1);
  EXPECT_THAT(forwardValues(net, rowOf({1, 2})), ElementsAre(3, 6));
  EXPECT_THAT(valuesOf(net.forward()), ElementsAre(3, 6));
}

TEST(CustomLayers, TakeDarknetSectionsAndActivations) {
  const ScopedLayerRegistration section("affine", constructLayer<AffineLayer>);
  const ScopedLayerRegistration activation("twice", constructLayer<AffineLayer>);
  std::string weights(20, '\0');
  weights[4] = 2;
  const float numbers[] = {1, 10, 100};  // the bias, and a weight for each of two channels
  weights.append(reinterpret_cast<const char*>(numbers), sizeof numbers);
  Net net = readNetFromDarknet(bytesOf("[net]\nchannels=2\n[affine]\nfactor=3\n"
                                       "[convolutional]\nfilters=1\nsize=1\nactivation=twice\n"),
                               bytesOf(weights));
  EXPECT_THAT(net.getLayerNames(), ElementsAre("affine_0", "conv_1", "twice_2"));
  EXPECT_THAT(forwardValues(net, rowOf({1, 2}).reshape(1, {1, 2, 1, 1})), ElementsAre(1262));
}

TEST(CustomLayers, OneThatReplacesATypeCanCallIt) {
  struct NegatedRelu : Layer {
    explicit NegatedRelu(const LayerParams& params) : relu(ReLULayer::create(params)) {}
    using Layer::forward;
    void forward(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs,
                 cv::OutputArrayOfArrays internals) override {
      relu->forward(inputs, outputs, internals);
      outputs.getMatRef(0) = -outputs.getMat(0).clone();
    }
    cv::Ptr<Layer> relu;
  };
  const ScopedLayerRegistration relu("ReLU", constructLayer<NegatedRelu>);
  Net net;
  net.addLayerToPrev("relu", "ReLU", {});
  const auto check = [&] { EXPECT_THAT(forwardValues(net, rowOf({-1, 2})), ElementsAre(0, -2)); };
  EXPECT_EQ(occurrences("does not replace", logOf(check)), 0);
}

TEST(CustomLayers, ARegistrationThatMissesAFilesLayersWarns) {
  const ScopedLayerRegistration convolution("Convolution", constructLayer<AffineLayer>);
  const std::string log = logOf([] { readNetFromONNX(test::convolutionalModel().bytes()); });
  EXPECT_EQ(occurrences("'Convolution' does not replace layer 'conv1'", log), 1) << log;
}

TEST(CustomLayers, ARankThatChangesWithTheSizesIsAnError) {
  struct Squeezing : Layer {
    using Layer::Layer;
    bool getMemoryShapes(const std::vector<MatShape>& inputs, int /*requiredOutputs*/,
                         std::vector<MatShape>& outputs,
                         std::vector<MatShape>& /*internals*/) const override {
      outputs = inputs;
      std::erase(outputs[0], 1);
      return false;
    }
  };
  const ScopedLayerRegistration squeezing("Squeezing", constructLayer<Squeezing>);
  OnnxWriter model;
  model.input("x", {1, 2, 3}).node("mine", "Squeezing", {"x"}, {"y"}).output("y", {2, 3});
  Net net = readNetFromONNX(model.bytes());
  EXPECT_THAT(errorOf([&] {
                forwardValues(net, randomMat({2, 2, 3}, 1));
              }),
              AllOf(HasSubstr("layer 'mine'"), HasSubstr("shape [2,2,3], expected 2 axes")));
  EXPECT_THAT(errorOf([&] {
                forwardValues(net, randomMat({1, 2, 3}, 1));
              }),
              HasSubstr("does not override forward"));
}

TEST(Queries, FollowComputedShapesAndMarkThoseThatDependOnData) {
  OnnxWriter model;
  model.input("x", {-1, 6}).input("like", {-1, -1, -1});
  model.node("sizes", "Shape", {"like"}, {"s"}).node("fit", "Reshape", {"x", "s"}, {"y"});
  model.node("find", "NonZero", {"y"}, {"z"}).output("z", {3, -1}, OnnxWriter::kInt64);
  const Net net = readNetFromONNX(model.bytes());
  std::vector<MatShape> inputs;
  std::vector<MatShape> outputs;
  net.getLayerShapes({{2, 6}, {3, 2, 2}}, net.getLayerId("find"), inputs, outputs);
  EXPECT_THAT(inputs, ElementsAre(ElementsAre(3, 2, 2)));
  EXPECT_THAT(outputs, ElementsAre(ElementsAre(3, -1)));
  EXPECT_THAT(errorOf([&] { net.getFLOPS({{2, 6}, {5, 2, 2}}); }), HasSubstr("layer 'fit'"));
}

TEST(Queries, DumpToPbtxtListsTheConnections) {
  const test::TemporaryFolder folder;
  readNetFromONNX(test::convolutionalModel().bytes()).dumpToPbtxt(folder.path("net.pbtxt"));
  EXPECT_THAT(folder.read("net.pbtxt"),
              HasSubstr("name: \"norm\"\n    op_type: \"BatchNorm\"\n    input: \"conv1\"\n"));
}

TEST(Backends, AnotherMakersGpuTargetMeansCuda) {
  const bool hasGpu = !getAvailableTargets(DNN_BACKEND_CUDA).empty();
  EXPECT_EQ(getAvailableBackends().size(), hasGpu ? 3 : 1);
  EXPECT_TRUE(getAvailableTargets(DNN_BACKEND_HALIDE).empty());
  Net net = readNetFromONNX(test::identityModel({1, 2}).bytes());
  net.enableFallback(false);
  net.setInput(rowOf({1, 2}));
  net.setPreferableBackend(DNN_BACKEND_OPENCV);
  EXPECT_THAT(logOf([&] { net.setPreferableTarget(DNN_TARGET_OPENCL); }), HasSubstr("uses CUDA"));
  std::vector<Tensor> outputs;
  EXPECT_THAT(errorOf([&] { net.forward(outputs, {}, Device::Cuda); }),
              HasSubstr(hasGpu ? "nothing was thrown" : "CUDA is unavailable"));
  EXPECT_THAT(logOf([&] { net.setPreferableTarget(DNN_TARGET_MYRIAD); }), HasSubstr("the CPU"));
  EXPECT_THAT(valuesOf(net.forward()), ElementsAre(1, 2));
}

TEST(Reading, AnOnnxTensorAndFormatsThatAreRefused) {
  const test::TemporaryFolder folder;
  // Two int64 values: 7 and 9, then 7 and 2 to the power of 35.
  const cv::Mat read = readTensorFromONNX(folder.write("small.pb", {8, 2, 16, 7, 58, 2, 7, 9}));
  ASSERT_EQ(read.type(), CV_32S);
  EXPECT_THAT(std::vector<int>(read), ElementsAre(7, 9));
  const std::string large =
      folder.write("large.pb", {8, 2, 16, 7, 58, 7, 7, 128, 128, 128, 128, 128, 1});
  EXPECT_THAT(errorOf([&] { readTensorFromONNX(large); }), HasSubstr("element 1 is 34359738368"));
  EXPECT_THAT(errorOf([] { readNetFromTorch("model.t7"); }), HasSubstr("export the model to ONNX"));
}

}  // namespace
}  // namespace saker::dnn
