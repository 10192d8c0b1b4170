// What the Caffe, Darknet and TensorFlow importers tolerate, how they name things, and what they
// refuse.
#include <gmock/gmock.h>

#include <algorithm>
#include <cctype>
#include <clocale>
#include <cstdlib>
#include <numbers>
#include <random>
#include <saker/dnn.hpp>

#include "cases/case_folder.hpp"
#include "cpu/cpu.hpp"
#include "import/import.hpp"
#include "small_models.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/harness.hpp"

namespace saker::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using Path = std::filesystem::path;

// Each of these multiplies by 1.5 and then drops what is negative.
Model darknet() {
  return {ModelFormat::Darknet,
          "[net]\nchannels=1\n[convolutional]\nfilters=1\nsize=1\nactivation=linear\n"
          "[upsample]\nstride=1\nscale=1.5\nactivation=relu\n",
          darknetWeights({0, 1})};
}
Model caffe() {
  return {ModelFormat::Caffe,
          "input: \"x\"\n"
          "layer { name: \"a\" type: \"Power\" bottom: \"x\" top: \"y\"\n"
          "  power_param { scale: 1.5 } }\n"
          "layer { name: \"b\" type: \"ReLU\" bottom: \"y\" top: \"y\" }\n"};
}
Model tensorFlow() {
  return {ModelFormat::TensorFlow,
          "node { name: \"b\" op: \"Relu\" input: \"a:0\" input: \"^gone\" }\n"
          "node { name: \"a\" op: \"Mul\" input: \"x\" input: \"k\" }\n"
          "node { name: \"k\" op: \"Const\" attr { key: \"value\"\n"
          "  value { tensor { dtype: DT_FLOAT float_val: 1.5 } } } }\n"
          "node { name: \"x\" op: \"Placeholder\" }\n"};
}
std::vector<Model> models() { return {darknet(), caffe(), tensorFlow()}; }

std::vector<double> resultOf(Graph graph, const std::string& tensor = "") {
  if (!tensor.empty()) graph.outputs = {graph.findTensor(tensor)};
  std::vector inputs(graph.inputs.size(), HostTensor::of<float>({1, 1, 1, 2}, {2, -2}));
  const std::vector<HostTensor> outputs = *evaluateNodeByNode(graph, inputs, cpu::evaluate);
  EXPECT_EQ(outputs.size(), 1);
  return outputs.at(0).toDoubles();
}

void expectRight(const Model& model) {
  EXPECT_THAT(resultOf(model.read()), ElementsAre(3, 0)) << model.config;
}

TEST(TextFiles, MayBeSavedInAnyUsualWay) {
  for (const Model& model : models()) {
    expectRight(model);
    for (const char* end : {"\r\n", "\r", " \t# 1,5 \xC3\xA9 \"{\n\n"}) {
      expectRight(model.replaced("\n", end));
    }
    expectRight(model.replaced(model.format == ModelFormat::Darknet ? "=" : ": ",
                               model.format == ModelFormat::Darknet ? "\t=\t" : ":\t"));
    Model unended = model;
    unended.config.pop_back();
    expectRight(unended);
    Model marked = model;
    marked.config.insert(0, "\xEF\xBB\xBF");
    expectRight(marked);
    marked.config = "\xFF\xFE";
    for (const char letter : model.config) marked.config += {letter, '\0'};
    expectRight(marked);
  }
}

TEST(TextFiles, MayHaveFieldsWithNoEffect) {
  expectRight(darknet().replaced("size=1", "size = 1\nstopbackward = 800"));
  expectRight(darknet().replaced("[net]", "[net]\nmomentum=.9"));
  expectRight(darknet().replaced("[net]", "[net]\nwidth=2\nheight=1\nlater_idea=a,b"));
  expectRight(caffe().replaced("name:", "param { lr_mult: [1, -2.5e3] } loss_weight: 0 name:"));
  expectRight(caffe().replaced("scale:", "engine: CUDNN filler { type: 'xavier' } scale:"));
  const std::string unknown = "later { idea: [1, -2.5e3] kind: NEW } note: 'x' name:";
  expectRight(tensorFlow().replaced("name:", unknown));
}

TEST(UnknownKeys, AreRefusedInFiles) {
  const std::pair<Model, std::string> refusals[] = {
      {darknet().replaced("size=1", "size=1\nStride=2"), "at line 3: the key 'Stride' is unknown"},
      {darknet().replaced("size=1", "size=1\ngroup=1"), "the key 'group'"},
      {darknet().replaced("[net]", "[net]\nwidht=608"), "[net] at line 1: the key 'widht'"},
      {darknet().replaced("size=1", "size=1\ncoordconv=1"), "coordconv=1 is unsupported"},
      {caffe().replaced("scale:", "Scale:"), "layer 'a' (Power): the key 'Scale'"},
      {caffe().replaced("power_param", "power_params"), "the key 'power_params'"},
      {caffe().replaced("power_param { scale: 1.5 }", "scale: 1.5"), "the key 'scale'"},
      {caffe().replaced("layer { name: \"b\"", "Layer { name: \"b\""), "the key 'Layer'"},
      {caffe().replaced("name: \"b\"", "include { Phase: TRAIN }"), "the key 'Phase'"},
      {caffe().replaced("\"ReLU\"", "'LRN' lrn_param { norm_region: WITHIN }"), "found WITHIN"},
  };
  for (const auto& refusal : refusals) {
    EXPECT_THAT(errorOf([&] { refusal.first.read(); }), HasSubstr(refusal.second));
  }
}

TEST(UnknownKeys, AreRefusedInLayersMadeByHand) {
  const auto forwardWith = [](const char* key) {
    dnn::LayerParams params;
    params.set(key, 2);
    dnn::Net net;
    net.addLayerToPrev("leaky", "ReLU", params);
    net.setInput(cv::Matx12f(-1, 1));
    return net.forward().at<float>(0);
  };
  EXPECT_EQ(forwardWith("negative_slope"), -2);
  EXPECT_EQ(forwardWith("kernel_size"), 0);
  EXPECT_THAT(errorOf([&] { forwardWith("alpha"); }),
              HasSubstr("layer 'leaky' (ReLU): the key 'alpha' is unknown"));
}

// The values follow from Darknet's parser.c and blas.c.
TEST(Defaults, AreDarknets) {
  const auto result = [](const std::string& section, const std::vector<float>& weights = {}) {
    const Model model{ModelFormat::Darknet, "[net]\nchannels=1\n" + section,
                      darknetWeights(weights)};
    return resultFor(model, {HostTensor::of<float>({1, 1, 1, 4}, {0, 1, 3, 2})});
  };
  EXPECT_THAT(result("[maxpool]"), ElementsAre(0, 1, 3, 2));
  EXPECT_THAT(result("[maxpool]\nsize=2"), ElementsAre(1, 3, 3, 2));
  EXPECT_THAT(result("[maxpool]\nstride=4"), ElementsAre(3));
  EXPECT_THAT(result("[maxpool]\nstride=1\nstride=4"), ElementsAre(0, 1, 3, 2));
  EXPECT_THAT(result("[softmax]"), areNear({0.03206, 0.08714, 0.64391, 0.23688}));
  const std::string convolution = "[convolutional]\nfilters=1\nsize=1\n";
  EXPECT_THAT(result(convolution, {0, 1}), areNear({0.5, 0.73106, 0.95257, 0.88080}));
  for (const char* norm : {"batch_normalize=1", "cbn=1"}) {
    EXPECT_THAT(result(convolution + "activation=linear\n" + norm, {0, 0.01F, 0, 9e-5F, 1}),
                areNear({0, 1, 3, 2}));
  }
}

TEST(Defaults, OfAFrozenBatchNormAreTheBatchsStatistics) {
  const auto field = [](char tag, const std::string& bytes) {
    return std::string{tag, static_cast<char>(bytes.size())} + bytes;
  };
  const auto node = [&](const std::string& name, const std::string& op, const std::string& rest) {
    return field('\x0A', field('\x0A', name) + field('\x12', op) + rest);
  };
  const std::string one = "\x08\x01\x12\x04\x12\x02\x08\x01\x2D\x00\x00\x80\x3F"s;
  const std::string value = field('\x0A', "value") + field('\x12', field('\x42', one));
  const std::string inputs = field('\x1A', "x") + field('\x1A', "k") + field('\x1A', "k") +
                             field('\x1A', "k") + field('\x1A', "k");
  const std::string frozen = node("x", "Placeholder", "") +
                             node("k", "Const", field('\x2A', value)) +
                             node("y", "FusedBatchNorm", inputs);
  EXPECT_THAT(resultOf(Model{ModelFormat::TensorFlow, "", frozen}.read()), areNear({2, 0}));
}

TEST(TensorFlowDeconvolution, RefusesDataThatItsStoredSizeIsNotFor) {
  const Model model{ModelFormat::TensorFlow, R"(
      node { name: "x" op: "Placeholder" }
      node { name: "size" op: "Const" attr { key: "value" value { tensor { dtype: DT_INT32
        tensor_shape { dim { size: 4 } } int_val: [1, 1, 4, 1] } } } }
      node { name: "k" op: "Const" attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 1
        tensor_shape { dim { size: 1 } dim { size: 2 } dim { size: 1 } dim { size: 1 } } } } } }
      node { name: "y" op: "Conv2DBackpropInput" input: ["size", "k", "x"]
        attr { key: "padding" value { s: "SAME" } }
        attr { key: "strides" value { list { i: [1, 1, 2, 1] } } } })"};
  EXPECT_THAT(resultOf(model.read()), ElementsAre(2, 2, -2, -2));
  EXPECT_THAT(errorOf([&] {
                resultFor(model, {HostTensor::zeros(DType::Float32, {1, 1, 1, 3})});
              }),
              HasSubstr("cannot reshape [1,1,1,3]"));
}

TEST(CaffeLayers, OfOneNameEachHaveTheirWeights) {
  const auto scaleBy = [](float factor) {
    return "\xA2\x06\x10\x0A\x01\x61\x3A\x0B\x3A\x03\x0A\x01\x01\x2A\x04"s +
           std::string(reinterpret_cast<const char*>(&factor), sizeof(factor));
  };
  std::string layers = "input: 'x'";
  for (const char* type : {"Scale", "ReLU", "Scale"}) {
    layers += text("layer { name: 'a' type: '", type, "' bottom: 'x' top: 'x' }");
  }
  expectRight({ModelFormat::Caffe, layers, scaleBy(3) + scaleBy(0.5F)});
}

TEST(CaffeLayers, MvnAddsEpsToTheDeviation) {
  EXPECT_THAT(resultOf(caffeLayer("MVN", "mvn_param { eps: 2 }", "x").read()),
              ElementsAre(0.5, -0.5));
}

TEST(CaffeLayers, PriorBoxTakesAStatedImageSize) {
  const Model model = caffeLayer("PriorBox", "prior_box_param { min_size: 2 img_size: 8 }", "fi");
  const std::vector inputs{HostTensor::zeros(DType::Float32, {1, 1, 1, 1}),
                           HostTensor::zeros(DType::Float32, {1, 1, 4, 4})};
  EXPECT_THAT(resultFor(model, inputs), areNear({0.375, 0.375, 0.625, 0.625, 0.1, 0.1, 0.1, 0.1}));
}

TEST(CaffeLayers, ProposalDropsBoxesUnderMinSize) {
  const auto leftOfBest = [](int least) {
    const std::string fields = text("proposal_param { ratio: 1 scale: 1 min_size: ", least, " }");
    // Two cells side by side. The better one's box shrinks from 16 pixels to about 6.
    return resultFor(caffeLayer("Proposal", fields, "sdi"),
                     {HostTensor::of<float>({1, 2, 1, 2}, {0, 0, 0.9F, 0.8F}),
                      HostTensor::of<float>({1, 4, 1, 2}, {0, 0, 0, 0, -1, 0, 0, 0}),
                      HostTensor::of<float>({1, 1, 1, 3}, {20, 40, 2})})[1];
  };
  EXPECT_NEAR(leftOfBest(3), 8 - 8 / std::numbers::e, 1e-4);
  EXPECT_EQ(leftOfBest(4), 16);
}

TEST(SecondStage, RefusesABatchWhoseProposalsItWouldMix) {
  const Model model{ModelFormat::Caffe, R"(
      input: 'x'
      layer { type: 'PriorBox' bottom: ['x', 'x'] top: 'priors' prior_box_param { min_size: 1 } }
      layer { type: 'Slice' bottom: 'x' top: ['deltas', 'scores'] slice_param { slice_point: 4 } }
      layer { type: 'DetectionOutput' bottom: ['deltas', 'scores', 'priors'] top: 'rows'
              detection_output_param { num_classes: 2 keep_top_k: 1 } }
      layer { type: 'Slice' bottom: 'rows' top: ['labels', 'boxes']
              slice_param { axis: 3 slice_point: 3 } }
      layer { type: 'Reshape' bottom: 'boxes' top: 'all' reshape_param { shape { dim: [1, 1, -1] } } }
      layer { type: 'Reshape' bottom: 'scores' top: 'classes' reshape_param { shape { dim: [1, -1] } } }
      layer { type: 'DetectionOutput' bottom: ['all', 'classes', 'all'] top: 'last'
              detection_output_param { num_classes: 2 keep_top_k: 1 variance_encoded_in_target: true } })"};
  const auto errorFor = [&](int64_t images) {
    return errorOf([&] {
      run(model.read(), {randomTensor({images, 6, 1, 1}, 1)}, configuration("cpu"));
    });
  };
  EXPECT_EQ(errorFor(1), kNothingThrown);
  EXPECT_THAT(errorFor(2), HasSubstr("layer 'last' (DetectionOutput): it would mix"));
}

TEST(CaffeLayers, OfAnotherStageAreLeftOut) {
  for (const char* rule :
       {"include { stage: 'train' }", "include { min_level: 1 }", "exclude { not_stage: 'val' }"}) {
    Model model = caffe();
    model.config += text("layer { type: 'TanH' bottom: 'y' top: 'y' ", rule, " }");
    expectRight(model);
  }
}

class TurkishLocale : public testing::Test {
 protected:
  void SetUp() override {
    setenv("LOCPATH", SAKER_LOCALES, 1);
    const bool found = std::setlocale(LC_ALL, "tr_TR") != nullptr;
    unsetenv("LOCPATH");
    if (!found) GTEST_SKIP() << "localedef could not make tr_TR; the package `locales` has it";
  }
  void TearDown() override { std::setlocale(LC_ALL, before_.c_str()); }

 private:
  const std::string before_ = std::setlocale(LC_ALL, nullptr);
};

TEST_F(TurkishLocale, LeavesTextFilesTheirDecimalPoint) {
  ASSERT_STREQ(std::localeconv()->decimal_point, ",");
  for (const Model& model : models()) expectRight(model);
}

TEST_F(TurkishLocale, LeavesAHandBuiltLayerItsWordsInEitherCase) {
  ASSERT_NE(std::toupper('i'), 'I');
  dnn::LayerParams params;
  params.set("reduce", "min");
  dnn::Net net;
  net.addLayerToPrev("least", "Reduce", params);
  net.setInput(cv::Matx13f(5, 2, 7));
  EXPECT_EQ(net.forward().at<float>(0), 2);
}

std::vector<std::string> layersOf(const Graph& graph) {
  std::vector<std::string> layers(graph.layers.size());
  std::ranges::transform(graph.layers, layers.begin(),
                         [](const SourceLayer& layer) { return layer.name + " " + layer.type; });
  return layers;
}

TEST(Names, FollowOpenCv) {
  EXPECT_THAT(layersOf(darknet().read()),
              ElementsAre("conv_0 Convolution", "upsample_1 Resize", "relu_2 ReLU"));
  EXPECT_THAT(layersOf(caffe().read()), ElementsAre("a Power", "b ReLU"));
  EXPECT_THAT(layersOf(tensorFlow().read()), ElementsAre("a Scale", "b ReLU"));
}

TEST(Names, GiveALayersOwnValueAndATopsLast) {
  EXPECT_THAT(resultOf(caffe().read(), "a"), ElementsAre(3, -3));
  EXPECT_THAT(resultOf(caffe().read(), "y"), ElementsAre(3, 0));
  EXPECT_THAT(resultOf(caffe().replaced("\"b\"", "\"a\"").read(), "a_1"), ElementsAre(3, 0));
}

TEST(TensorFlowNumbers, FloorModKeepsADividendFarBelowTheDivisor) {
  const Model model = tensorFlow().replaced("Mul", "FloorMod");
  EXPECT_THAT(resultOf(model.replaced("1.5", "1e9").read(), "a"), ElementsAre(2, 1e9));
  EXPECT_THAT(resultOf(model.replaced("1.5", "-1e9").read(), "a"), ElementsAre(-1e9, -2));
  EXPECT_THAT(resultOf(model.replaced("1.5", "-2").read(), "a"), ElementsAre(0, 0));
}

TEST(TensorFlowNumbers, UnsignedConstantsMayBeListed) {
  const Model model = tensorFlow()
                          .replaced("DT_FLOAT float_val: 1.5", "DT_UINT32 uint32_val: 3000000000")
                          .replaced("node { name: \"k\"", R"(
      node { name: "k" op: "Cast" input: "u" attr { key: "DstT" value { type: DT_FLOAT } } }
      node { name: "u")");
  EXPECT_THAT(resultOf(model.read()), ElementsAre(6e9, 0));
}

TEST(Training, IsLeftOut) {
  expectRight(caffe().replaced(
      "input: \"x\"", "input: 'x' layer { type: 'Data' top: 'x' include { phase: TRAIN } }"));
  expectRight(tensorFlow().replaced("node { name: \"x\"", R"(
      node { name: "is_training" op: "Placeholder" }
      node { name: "image" op: "Placeholder" }
      node { name: "switch" op: "Switch" input: "image" input: "is_training" }
      node { name: "noise" op: "RandomShuffle" input: "switch:1" }
      node { name: "x" op: "Merge" input: "noise" input: "switch" }
      node { name: "finite" op: "IsFinite" input: "image" }
      node { name: "check" op: "Assert" input: "finite" }
      node { name: "unused")"));
}

std::string repeated(const std::string& part, int times) {
  std::string whole;
  for (int i = 0; i < times; ++i) whole += part;
  return whole;
}

TEST(Refusals, SayWhatIsWrong) {
  const std::pair<Model, std::string> refusals[] = {
      {darknet().withWeights(darknetWeights({0})), "line 3: the weights are cut short"},
      {darknet().withWeights(darknetWeights({0, 1, 2})), "4 bytes are left"},
      {darknet().withWeights(std::string(9, '\0')), "inside their header"},
      {darknet().withWeights(""), "needs its .weights"},
      {{ModelFormat::Darknet, "", darknet().weights}, "needs its .cfg"},
      {darknet().replaced("[upsample]", "[lstm]\n[gru]\n[lstm]").replaced("linear", "step"),
       "activation=step (line 3), [lstm] (line 7), [gru] (line 8)"},
      {darknet().replaced("1.5", "1,5"), "one value for 'scale', found 2"},
      {darknet().replaced("filters=1", "filters=one"), "a number for 'filters', found 'one'"},
      {darknet().replaced("scale=1.5", "scale="), "a number for 'scale', found ''"},
      {darknet().replaced("filters=1", "filters=2000000000"), "cut short"},
      {darknet().replaced("size=1", "size=1\ngroups=0"), "expected 'groups' from 1"},
      {darknet().replaced("size=1", "size=1\nxnor=1"), "xnor=1 is unsupported"},
      {darknet().replaced("[upsample]", "[route]\nlayers=1"), "an earlier layer, found 1"},
      {darknet().replaced("[upsample]", "[yolo]\nclasses=2\nnum=1\nanchors=3,4"), "7 channels"},
      {darknet().replaced("[net]\n", ""), "line 1: expected a [section]"},

      {caffe().replaced("Power", "Python").replaced("ReLU", "LSTM"),
       "Python (layer 'a'), LSTM (layer 'b')"},
      {caffe().replaced("Power", "PReLU"), "layer 'a' (PReLU): expected 1 blobs of weights"},
      {caffe().replaced("bottom: \"x\"", "bottom: \"z\""), "writes the bottom 'z'"},
      {caffe().replaced("1.5", "1,5"), "line 3: expected the name of a field, found '5'"},
      {caffe().replaced("} }", "}"), "found the end of the file"},
      {caffe().withWeights("\xA2\x06\x7F"), "not a .caffemodel"},
      {caffe()
           .replaced("Power", "Scale")
           .withWeights("\xA2\x06\x07\x0A\x01"
                        "a\x3A\x00\x3A\x00"s),
       "expected 1 blobs of weights under this name in the .caffemodel, found 2"},
      {caffe().replaced("power_param {", repeated("a {", 70)), "fewer levels of braces"},
      {{ModelFormat::Caffe, "", "\x0A"}, "needs its .prototxt"},

      {tensorFlow().replaced("Relu", "FFT").replaced("Mul", "Qr"), "Qr (node 'a'), FFT (node 'b')"},
      {tensorFlow().replaced("Const", "VariableV2"), "not frozen"},
      {tensorFlow().replaced("input: \"k\"", "input: \"w\""), "reads 'w', which is not in"},
      {tensorFlow().replaced("input: \"k\"", "input: \"b\""), "a cycle"},
      {tensorFlow().replaced("a:0", "a:1"), "output 1 of 'a'"},
      {tensorFlow().replaced("name: \"b\"", "name: \"a\""), "two nodes are named 'a'"},
      {tensorFlow().replaced("1.5", "1,5"), "line 4"},
      {tensorFlow().replaced("float_val: 1.5", "tensor_content: 'abc'"), "4 bytes, found 3"},
      {tensorFlow().withWeights("\x0A\x7F"), "at byte 0 ends at byte 129, but the file has 2"},
      {{ModelFormat::TensorFlow, "",
        "\x0A\x0A\x0A\x01w\x12\x05"
        "Const"},
       "cut short: it ends with node 'w'"},
      {tensorFlow().replaced("float_val", "tensor_shape { dim { size: 3000000000 } } float_val"),
       "node 'k' (Const): reading the model takes 12000000"},
      {tensorFlow().withWeights("<?xml version='1.0'?><Error>"), "it begins with '<?xml"},
      {darknet().withWeights("<!DOCTYPE html><html></html>"), "it begins with '<!DOCTYPE html>"},
      {caffe().replaced("input:", "<html>"), "it begins with '<html>"},
      {tensorFlow().replaced("node {", "<html>"), "it begins with '<html>"},
      {tensorFlow().withWeights("\x08\x01\x12\x01"), "SavedModel"},
      {tensorFlow().withWeights("\x89HDF\r\n"), "Keras"},
  };
  for (const auto& refusal : refusals) {
    EXPECT_THAT(errorOf([&] { refusal.first.read(); }), HasSubstr(refusal.second));
  }
}

class Files : public testing::Test {
 protected:
  Path write(const std::string& name, const std::string& contents) const {
    return folder_.write(name, bytesOf(contents));
  }

  const TemporaryFolder folder_;
};

TEST_F(Files, ComeInEitherOrderAndAnyCase) {
  const Path config = write("A.CFG", darknet().config);
  const Path weights = write("A.Weights", darknet().weights);
  EXPECT_THAT(resultOf(importModelFiles(config, weights)), ElementsAre(3, 0));
  EXPECT_THAT(resultOf(importModelFiles(weights, config)), ElementsAre(3, 0));
  EXPECT_THAT(resultOf(importModelFiles(write("a.PBTXT", tensorFlow().config))), ElementsAre(3, 0));
}

TEST_F(Files, KeepTheSizesThatAreBakedIn) {
  Model model = caffeLayer("Reshape", "reshape_param { shape { dim: [1, -1, 4] } }", "x");
  model.config += " input_dim: [1, 4, 8, 8]";
  dnn::Net source = dnn::readNet(write("a.prototxt", model.config));
  source.save(folder_.path("a.saker"));
  dnn::Net opened = dnn::readNet(write("a.prototxt", model.config));
  opened.setInputShape("x", {-1, 4, 8, 8});
  for (dnn::Net net : {source, dnn::readNet(folder_.path("a.saker")), opened}) {
    net.setInput(cv::Mat(std::vector{1, 4, 4, 12}, CV_32F, 1.0));
    EXPECT_EQ(net.forward().size[1], 48);
    net.setInput(cv::Mat(std::vector{2, 4, 8, 8}, CV_32F, 1.0));
    EXPECT_THAT(errorOf([&] { net.forward(); }), HasSubstr("layer 'y' (Reshape)"));
    EXPECT_THAT(errorOf([&] { net.setInputShape("x", {2, 4, 8, 8}); }), HasSubstr("layer 'y'"));
  }
}

TEST_F(Files, OfTrainingFormatsAreRefusedWithHowToConvertThem) {
  for (const Path& model : {write("saved_model.pb", "x"), Path(folder_.path())}) {
    EXPECT_THAT(errorOf([&] { importModelFiles(model); }),
                AllOf(HasSubstr(model.string()), HasSubstr("is a TensorFlow SavedModel"),
                      HasSubstr("tf2onnx")));
  }
  for (const char* name : {"net.H5", "net.keras"}) {
    EXPECT_THAT(errorOf([&] { importModelFiles(write(name, "x")); }),
                AllOf(HasSubstr("is a Keras model"), HasSubstr("model.export")));
  }
}

// A flipped bit mostly turns a digit, a size or an index into another one.
TEST(DamagedFiles, GiveAnErrorOrASoundGraph) {
  const std::tuple<const char*, ModelFormat, const char*, const char*> families[] = {
      {"caffe", ModelFormat::Caffe, "model.prototxt", "model.caffemodel"},
      {"caffe_forks", ModelFormat::Caffe, "model.prototxt", "model.caffemodel"},
      {"darknet_forks", ModelFormat::Darknet, "model.cfg", "model.weights"},
      {"tensorflow_tools", ModelFormat::TensorFlow, "model.pbtxt", "model.pb"},
      {"darknet", ModelFormat::Darknet, "model.cfg", "model.weights"},
      {"tensorflow", ModelFormat::TensorFlow, "model.pbtxt", "model.pb"},
      {"text_graph", ModelFormat::TensorFlow, "model.pbtxt", "model.pb"},
  };
  std::mt19937 random(1);
  int refused = 0;
  for (const auto& [family, format, config, weights] : families) {
    for (const Path& folder : caseFolders(Path(SAKER_RECORDED_CASES) / family)) {
      const Model whole{format, contentsOf(folder / config), contentsOf(folder / weights)};
      for (int round = 0; round < 40; ++round) {
        Model model = whole;
        std::string& bytes = model.config.empty() || round % 4 == 0 ? model.weights : model.config;
        char& chosen = bytes[random() % bytes.size()];
        chosen = static_cast<char>(chosen ^ 1 << random() % 4);
        std::optional<Graph> graph;
        errorOf([&] { graph = model.read(); });
        refused += graph ? 0 : 1;
        EXPECT_NO_THROW(graph.value_or(Graph()).verify()) << folder << " in round " << round;
      }
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace saker::test
