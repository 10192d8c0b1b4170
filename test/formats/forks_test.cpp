// What the recorded cases of forks and tools cannot show: files that stand alone, the order of
// inputs, and refusals.
#include <saker/dnn.hpp>
#include <saker/inference.hpp>

#include "small_models.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace saker::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Model sectionsOf(const std::string& sections, const std::string& weights = {}) {
  return {ModelFormat::Darknet, "[net]\nchannels=1\nheight=1\nwidth=4\n" + sections, weights};
}

HostTensor fourNumbers() { return HostTensor::of<float>({1, 1, 1, 4}, {0, 1, 3, -2}); }

TEST(DarknetConfig, StandsAloneWhereNoLayerHasWeights) {
  const TemporaryFolder folder;
  const std::string config = sectionsOf("[maxpool]\nsize=2\nstride=2").config;
  const std::string file = folder.write("pool.cfg", bytesOf(config));
  for (dnn::Net net : {dnn::readNet(file), dnn::readNetFromDarknet(file),
                       dnn::readNetFromDarknet(config.data(), config.size())}) {
    net.setInput(cv::Mat(std::vector{1, 1, 1, 4}, CV_32F, fourNumbers().data()).clone());
    EXPECT_THAT(std::vector<float>(net.forward().reshape(1, 1)), ElementsAre(1, 3));
  }
  EXPECT_EQ(Engine(file, "", {.device = Device::Cpu}).outputs().at(0).name, "pool_0");
  const std::string needy =
      folder.write("conv.cfg", bytesOf(config + "\n[conv]\nfilters=1\nsize=1"));
  EXPECT_THAT(
      errorOf([&] { dnn::readNet(needy); }),
      HasSubstr("[conv] at line 8: this layer has weights, so the model needs its .weights"));
}

TEST(DarknetConfig, HasNoOutputForAContrastiveBranch) {
  const Graph graph =
      sectionsOf("[maxpool]\n[softmax]\n[route]\nlayers=0\n[contrastive]\nclasses=2").read();
  ASSERT_EQ(graph.outputs.size(), 1);
  EXPECT_EQ(graph.outputs[0].name, "softmax_1");
}

TEST(DarknetSections, RefuseMapsThatDoNotFit) {
  for (const char* sections : {"[crop]\ncrop_height=1\ncrop_width=5",
                               "[avgpool]\n[route]\nlayers=-2\n[shortcut]\nfrom=0"}) {
    EXPECT_THAT(errorOf([&] { resultFor(sectionsOf(sections), {fourNumbers()}); }),
                HasSubstr("cannot reshape"));
  }
}

std::string constantNode(const std::string& name, float value) {
  return text("node { name: '", name, "' op: 'Const' attr { key: 'value' value { tensor { ",
              "dtype: DT_FLOAT float_val: ", value, " } } } }\n");
}

// Its mask keeps half of the elements.
Model maskedGraph(float divisor) {
  return {ModelFormat::TensorFlow,
          constantNode("keep", 0.5F) + constantNode("divisor", divisor) + R"(
      node { name: "x" op: "Placeholder" }
      node { name: "shape" op: "Shape" input: "x" }
      node { name: "noise" op: "RandomUniform" input: "shape" }
      node { name: "sum" op: "Add" input: ["keep", "noise"] }
      node { name: "mask" op: "Floor" input: "sum" }
      node { name: "scaled" op: "Div" input: ["x", "divisor"] }
      node { name: "y" op: "Mul" input: ["scaled", "mask"] })"};
}

TEST(TensorFlowDropout, IsOnlyAMaskWhoseScalingMakesUpForIt) {
  EXPECT_THAT(resultFor(maskedGraph(0.5F), {fourNumbers()}), ElementsAre(0, 1, 3, -2));
  EXPECT_THAT(errorOf([] { maskedGraph(0.6F).read(); }), HasSubstr("RandomUniform (node 'noise')"));
}

TEST(TensorFlowDropout, NeedsNoFunctionAndNoValueForItsFlag) {
  const std::string graph = R"(
      node { name: "isTraining" op: "Placeholder" attr { key: "dtype" value { type: DT_BOOL } } }
      node { name: "x" op: "Placeholder" }
      node { name: "dropped" op: "Dropout" input: ["x", "isTraining"] }
      node { name: "y" op: "Relu" input: "dropped" })";
  dnn::Net net = dnn::readNetFromTensorflow(nullptr, 0, graph.data(), graph.size());
  net.setInput(cv::Matx12f(-1, 2));
  EXPECT_THAT(std::vector<float>(net.forward().reshape(1, 1)), ElementsAre(0, 2));
}

TEST(TensorFlowTextGraph, TakesAnLstmsFirstOutputForItsHiddenStates) {
  const auto filled = [](const char* name, float value, const std::string& sizes) {
    return text("node { name: '", name, "' op: 'Const' attr { key: 'value' value { tensor { ",
                "dtype: DT_FLOAT float_val: ", value, " tensor_shape { ", sizes, " } } } } }\n");
  };
  const Model model{ModelFormat::TensorFlow, filled("state", 0, "dim { size: 1 } dim { size: 1 }") +
                                                 filled("w", 1, "dim { size: 2 } dim { size: 4 }") +
                                                 filled("b", 0, "dim { size: 4 }") + R"(
      node { name: "x" op: "Placeholder" }
      node { name: "steps" op: "Const" attr { key: "value" value { tensor { dtype: DT_INT64 int64_val: 1 } } } }
      node { name: "lstm" op: "BlockLSTM" input: ["steps", "x", "state", "state", "w", "b", "b", "b", "b"] }
      node { name: "y" op: "Identity" input: "lstm" })"};
  dnn::Net net = dnn::readNetFromTensorflow(nullptr, 0, model.config.data(), model.config.size());
  net.setInput(cv::Mat(std::vector{1, 1, 1}, CV_32F, 1.0));
  const double gate = 1 / (1 + std::exp(-1));
  EXPECT_NEAR(net.forward().at<float>(0), gate * std::tanh(gate * std::tanh(1)), 1e-6);
}

Model callOf(const std::string& inputs, const std::string& body) {
  return {ModelFormat::TensorFlow, R"(
      node { name: "x" op: "Placeholder" }
      node { name: "y" op: "F" input: )" +
                                       inputs + R"( }
      library { function {
        signature { name: "F" input_arg { name: "a" } output_arg { name: "b" } }
        ret { key: "b" value: "inner:z:0" }
        node_def { name: "inner" input: "a" op: )" +
                                       body + " } } }"};
}

TEST(TensorFlowFunctions, AreCalledByTheirNames) {
  EXPECT_THAT(resultFor(callOf("'x'", "'Neg'"), {fourNumbers()}), ElementsAre(0, -1, -3, 2));
}

TEST(Refusals, OfForksAndToolsSayWhatIsWrong) {
  const std::pair<Model, std::string> refusals[] = {
      {sectionsOf("[empty]\n[conv]\nfilters=1\nsize=1\nshare_index=0"),
       "expected a convolution at share_index=0"},
      {sectionsOf("[empty]\n[shortcut]\nfrom=0\nweights_type=per_pixel"), "found per_pixel"},
      {sectionsOf("[reorg3d]\nreverse=1"), "reverse=1 is unsupported"},
      {sectionsOf("[Gaussian_yolo]\nyolo_point=left_top"), "expected the yolo_point center"},
      {sectionsOf("[detection]\ncoords=4\nsqrt=1\nclasses=2"), "expected 343 values, found 4"},

      {caffeLayer("Interp", "", "x"), "layer 'y' (Interp): expected a zoom_factor"},
      {caffeLayer("Interp", "interp_param { zoom_factor: 2 pad_beg: 1 }", "x"),
       "0 or less, found 1"},
      {caffeLayer("Resample", "resample_param { type: AREA factor: 2 }", "x"), "found AREA"},
      {caffeLayer("Resample", "resample_param { factor: 2 }", "xz"), "expected the factor 1"},
      {caffeLayer("Correlation", "correlation_param { correlation_type: SUBTRACT }", "xz"),
       "found SUBTRACT"},
      {caffeLayer("DataAugmentation", "augmentation_param { crop_width: 8 }", "x"), "crop_width"},
      {caffeLayer("Mish", "mish_param { beta: 2 }", "x"), "the key 'beta' is unknown"},
      {caffeLayer("NaryEltwise", "", ""), "expected a bottom"},

      {callOf("['x', 'x']", "'Neg'"), "node 'y' (F): expected 1 arguments, found 2"},
      {callOf("'x'", "'F'"), "more than 64 deep"},
      {callOf("'x'", "'FFT'"), "FFT (node 'y/inner')"},
      {callOf("'x'",
              "'_UnaryOpsComposition' attr { key: 'op_names' value { list { s: 'Lgamma' } } }"),
       "the fused op Lgamma is unsupported"},
      {{ModelFormat::TensorFlow, R"(
          node { name: "x" op: "Placeholder" }
          node { name: "flip" op: "Placeholder" }
          node { name: "switch" op: "Switch" input: ["x", "flip"] }
          node { name: "minus" op: "Neg" input: "switch:1" }
          node { name: "y" op: "Merge" input: ["switch", "minus"] })"},
       "Switch (node 'switch')"},
  };
  for (const auto& refusal : refusals) {
    EXPECT_THAT(errorOf([&] { refusal.first.read(); }), HasSubstr(refusal.second));
  }
}

}  // namespace
}  // namespace saker::test
