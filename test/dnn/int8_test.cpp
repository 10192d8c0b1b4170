// Calibrating, pinning and Net::quantize, through the public API.
#include "fixtures.hpp"

namespace saker::dnn {
namespace {

using testing::AllOf;
using testing::HasSubstr;

const std::vector<int> kInt8Sizes{1, 64, 6, 6};

OnnxWriter twoWideConvolutions() {
  OnnxWriter model;
  model.input("x", {-1, 64, 6, 6}).output("y", {-1, 64, 2, 2});
  model.seeded("w1", {64, 64, 3, 3}, -0.1F, 0.1F).seeded("w2", {64, 64, 3, 3}, -0.1F, 0.1F);
  model.node("first", "Conv", {"x", "w1"}, {"a"}).node("relu", "Relu", {"a"}, {"b"});
  return model.node("second", "Conv", {"b", "w2"}, {"y"});
}

std::vector<cv::Mat> int8Samples() {
  std::vector<cv::Mat> samples(6);
  for (int i = 0; i < 6; ++i) samples[i] = randomMat(kInt8Sizes, i + 1);
  return samples;
}

class Int8 : public OnTarget {
 protected:
  cv::Mat outputOf(Net& net) const {
    net.setInput(input_);
    return net.forward();
  }
  double errorIn(const cv::Mat& output) const {
    return cv::norm(output, expected_, cv::NORM_RELATIVE | cv::NORM_L2);
  }
  // More than FP16's error, but no more than INT8's should be.
  static auto isQuantized() { return AllOf(testing::Gt(3e-3), testing::Lt(3e-2)); }

  const OnnxWriter model_ = twoWideConvolutions();
  const cv::Mat input_ = randomMat(kInt8Sizes, 99);
  const cv::Mat expected_ = referenceFor(model_, input_);
};

TEST_P(Int8, CalibratesByEveryMethodAndTurnsOff) {
  Net net = read(model_);
  for (const auto method : {CalibrationMethod::MinMax, CalibrationMethod::Percentile,
                            CalibrationMethod::Entropy, CalibrationMethod::SquaredError}) {
    EXPECT_EQ(calibrate(net, int8Samples(), {.method = method}).samples, 6);
    EXPECT_THAT(errorIn(outputOf(net)), isQuantized());
  }
  net.enableInt8(false);
  EXPECT_TRUE(agrees(outputOf(net), expected_));
}

TEST_P(Int8, TakesSamplesOfAnyBatchFromACallbackAndTellsItsProgress) {
  Net net = read(model_);
  int given = 0;
  const auto next = [&](std::vector<cv::Mat>& blobs) {
    blobs.push_back(randomMat({++given, 64, 6, 6}, 1));
    return given <= 3;
  };
  std::map<CalibrationStage, int64_t> reached;
  const CalibrationReport report = calibrate(
      net, next,
      {.errorBudget = 1e-5,
       .progress = [&](CalibrationStage stage, int64_t done, int64_t) { reached[stage] = done; }});
  EXPECT_EQ(reached[CalibrationStage::Ranges], 3);
  EXPECT_EQ(reached[CalibrationStage::Layers], 2);
  ASSERT_EQ(report.layers.size(), 2);
  EXPECT_THAT(report.layers[0].layer, testing::AnyOf("first", "second"));
  EXPECT_NEAR(report.layers[0].share + report.layers[1].share, 1, 1e-9);
  EXPECT_THAT(report.errorWithoutBudget, isQuantized());
  EXPECT_TRUE(agrees(outputOf(net), expected_));
}

TEST_P(Int8, AnEngineFileKeepsTheScalesAndThePins) {
  const test::TemporaryFolder folder;
  Net net = readNetFromONNX(model_.bytes());
  net.setLayerPrecision("relu", LayerPrecision::Float);
  calibrate(net, int8Samples());
  net.save(folder.path("int8.saker"));
  Net opened = readNet(folder.path("int8.saker"));
  EXPECT_EQ(valuesOf(outputOf(opened)), valuesOf(outputOf(net)));

  if (device() == Device::Cuda) opened.setPreferableBackend(DNN_BACKEND_CUDA);
  EXPECT_THAT(errorIn(outputOf(opened)), isQuantized());
  opened.setLayerPrecision("y", LayerPrecision::Float);
  EXPECT_LT(errorIn(outputOf(opened)), 2e-3);
  opened.setLayerPrecision("relu", LayerPrecision::Automatic);
  EXPECT_THAT(errorIn(outputOf(opened)), isQuantized());
}

TEST_P(Int8, QuantizeGivesACopyWithFloatOrInt8Ports) {
  Net net = read(model_);
  Net floats = net.quantize(int8Samples(), CV_32F, CV_32F, false);
  EXPECT_THAT(errorIn(outputOf(floats)), isQuantized());
  EXPECT_TRUE(agrees(outputOf(net), expected_));

  Net bytes = net.quantize(int8Samples(), CV_8S, CV_8S);
  EXPECT_EQ(bytes.getInputPorts()[0].type, ElementType::Int8);
  EXPECT_EQ(bytes.getOutputPorts()[0].type, ElementType::Int8);
  std::vector<float> scales;
  std::vector<int> zeroPoints;
  cv::Mat converted;
  bytes.getInputDetails(scales, zeroPoints);
  input_.convertTo(converted, CV_8S, 1 / scales.at(0), zeroPoints.at(0));
  bytes.setInput(converted);
  bytes.getOutputDetails(scales, zeroPoints);
  const double scale = scales.at(0);
  bytes.forward().convertTo(converted, CV_32F, scale, -scale * zeroPoints.at(0));
  EXPECT_THAT(errorIn(converted), isQuantized());
}

INSTANTIATE_TEST_SUITE_P(On, Int8, testing::Values("cpu", "cuda_fp16"),
                         [](const auto& each) { return each.param; });

TEST(Int8Errors, RefuseSamplesThatTheInputCannotHold) {
  Net net = readNetFromONNX(test::identityModel({1, 2}, OnnxWriter::kUInt8).bytes());
  const std::vector<cv::Mat> samples{cv::Mat1f({1, 2}, {3, 300})};
  EXPECT_THAT(errorOf([&] { calibrate(net, samples); }),
              HasSubstr("sample 0: input 'x': element 1 is 300"));
}

TEST(Int8Errors, SayWhatIsWrongAndLeaveTheNetworkAsItWas) {
  Net net = readNetFromONNX(twoWideConvolutions().bytes());
  const auto errorWith = [&](const cv::Mat& third) {
    std::vector<cv::Mat> samples = int8Samples();
    samples[2] = third;
    return errorOf([&] { calibrate(net, samples); });
  };
  cv::Mat poisoned = randomMat(kInt8Sizes, 1);
  poisoned.ptr<float>()[7] = NAN;
  EXPECT_THAT(errorWith(poisoned), HasSubstr("sample 2: input 'x' has NaN at element 7"));
  EXPECT_THAT(errorWith(randomMat({1, 64, 6, 7}, 1)),
              HasSubstr("sample 2: input 'x' has the shape [1,64,6,7], expected [?,64,6,6]"));
  EXPECT_THAT(errorWith(cv::Mat()), HasSubstr("has the shape [0]"));
  EXPECT_THAT(errorOf([&] { calibrate(net, std::vector<cv::Mat>()); }), HasSubstr("found none"));
  const std::vector<cv::Mat> blank{cv::Mat(kInt8Sizes, CV_32F, cv::Scalar(0))};
  EXPECT_THAT(errorOf([&] { calibrate(net, blank); }), HasSubstr("hold only zeros"));
  const std::vector<std::vector<cv::Mat>> one{{int8Samples()[0]}};
  EXPECT_THAT(errorOf([&] { calibrate(net, one, {.errorBudget = 0.1}); }), HasSubstr("2 samples"));
  EXPECT_THAT(errorOf([&] { net.quantize(one[0], CV_8U, CV_32F); }), HasSubstr("CV_32F or CV_8S"));
  EXPECT_THAT(errorOf([&] { net.setLayerPrecision("relu", LayerPrecision::Int8); }),
              HasSubstr("no convolution or product"));
  EXPECT_THAT(errorOf([&] { net.setLayerPrecision("none", LayerPrecision::Float); }),
              HasSubstr("no layer has that name"));

  net.setInput(one[0][0]);
  EXPECT_EQ(valuesOf(net.forward()), valuesOf(referenceFor(twoWideConvolutions(), one[0][0])));
  net.enableInt8(true);
  EXPECT_THAT(errorOf([&] { net.forward(); }), HasSubstr("INT8 needs scales"));
}

}  // namespace
}  // namespace saker::dnn
