// The public tensor, alone and as a Net's input and output.
#include "fixtures.hpp"

namespace saker::dnn {
namespace {

using test::identityModel;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

#if CV_VERSION_MAJOR >= 5
TEST(PublicTensor, TakesTheRanksAndDepthsOfOpenCV5) {
  const cv::Mat list(std::vector<int64_t>{4, -5, 6}, true);
  EXPECT_EQ(Tensor(list).type(), ElementType::Int64);
  EXPECT_THAT(Tensor(list).shape(), ElementsAre(3));
  const Tensor scalar(cv::Mat(0, nullptr, CV_32F, cv::Scalar(7)));
  EXPECT_THAT(scalar.shape(), ElementsAre());
  EXPECT_THAT(valuesOf(scalar.toMat()), ElementsAre(7));

  Net net = readNetFromONNX(
      OnnxWriter().input("x", {3}).node("relu", "Relu", {"x"}, {"y"}).output("y", {3}).bytes());
  net.setInput(list, "", 2, 1);
  EXPECT_THAT(valuesOf(net.forward()), ElementsAre(6, 0, 10));
}
#endif

TEST(PublicTensor, DescribesItself) {
  EXPECT_TRUE(Tensor().empty());
  EXPECT_TRUE(Tensor(ElementType::Bool, {2, 0}).empty());
  EXPECT_EQ(Tensor(ElementType::Int64, {}).bytes(), 8);
  EXPECT_THAT(errorOf([] { Tensor(ElementType::Int8, {2, -1}); }), HasSubstr("-1"));

  const Tensor pixels(cv::Mat3b(1, 2, cv::Vec3b(1, 2, 3)));
  EXPECT_EQ(pixels.type(), ElementType::UInt8);
  EXPECT_THAT(pixels.shape(), ElementsAre(1, 2, 3));
  EXPECT_THAT(valuesOf(pixels.toMat()), ElementsAre(1, 2, 3, 1, 2, 3));
}

TEST(PublicTensor, MustHaveTheInputsType) {
  Net net = readNetFromONNX(identityModel({1}, OnnxWriter::kInt64).bytes());
  EXPECT_THAT(errorOf([&] { net.setInput(Tensor(ElementType::Float32, {1})); }),
              AllOf(HasSubstr("'x'"), HasSubstr("int64"), HasSubstr("float32")));
  EXPECT_THAT(errorOf([&] { net.setInput(Tensor()); }), HasSubstr("undefined"));
}

TEST_P(OnTarget, KeepsIntegersExactInTensors) {
  Net net = read(OnnxWriter()
                     .input("x", {}, OnnxWriter::kInt64)
                     .node("twice", "Add", {"x", "x"}, {"y"})
                     .output("y", {}, OnnxWriter::kInt64));
  const Tensor input(ElementType::Int64, {});
  *static_cast<int64_t*>(input.data()) = (int64_t{1} << 60) + 1;
  net.setInput(input.to(device()));
  std::vector<Tensor> outputs;
  net.forward(outputs);
  ASSERT_EQ(outputs.at(0).type(), ElementType::Int64);
  EXPECT_TRUE(outputs[0].shape().empty());
  EXPECT_EQ(*static_cast<int64_t*>(outputs[0].data()), (int64_t{1} << 61) + 2);
}

TEST_P(OnTarget, ReadsAndWritesTensorsInPlace) {
  Net net = read(test::convolutionalModel());
  Tensor input(ElementType::Float32, {1, 3, 8, 8}, device());
  net.setInput(input);
  std::vector<Tensor> outputs;
  Tensor firstFeatures;
  for (int frame = 0; frame < 3; ++frame) {
    const cv::Mat image = randomMat({1, 3, 8, 8}, frame);
    Tensor(image).copyTo(input);
    net.forward(outputs, {}, device());
    ASSERT_EQ(outputs.size(), 2);
    if (frame == 0) firstFeatures = outputs[1];
    EXPECT_EQ(outputs[1].device(), device());
    EXPECT_EQ(outputs[1].data(), firstFeatures.data());
    EXPECT_TRUE(agrees(outputs[1].toMat(), referenceFor(test::convolutionalModel(), image)));
  }
}

TEST_P(OnTarget, LeavesTensorsAloneThatAreNotPassedBack) {
  Net net = read(identityModel({1, 2}));
  std::vector<Tensor> first;
  std::vector<Tensor> second;
  net.setInput(cv::Matx12f(1, 2));
  net.forward(first, {}, device());
  net.setInput(cv::Matx12f(3, 4));
  std::vector<double> ticks;
  net.getPerfProfile(ticks);  // runs the plan again
  net.forward(second, {}, device());
  EXPECT_THAT(valuesOf(first.at(0).toMat()), ElementsAre(1, 2));
  EXPECT_THAT(valuesOf(second.at(0).toMat()), ElementsAre(3, 4));
}

TEST_P(OnTarget, FeedsAnOutputBackAsItsInput) {
  Net net = read(
      OnnxWriter().input("x", {2, 2}).node("flip", "Transpose", {"x"}, {"y"}).output("y", {2, 2}));
  std::vector<Tensor> state{Tensor(cv::Mat(cv::Matx22f(1, 2, 3, 4)), device())};
  for (int frame = 0; frame < 3; ++frame) {
    net.setInput(state[0]);
    net.forward(state, {}, device());
  }
  EXPECT_THAT(valuesOf(state[0].toMat()), ElementsAre(1, 3, 2, 4));
}

TEST_P(OnTarget, GivesOutputsOfNoElements) {
  Net net = read(OnnxWriter()
                     .input("x", {1, 2})
                     .node("find", "NonZero", {"x"}, {"y"})
                     .output("y", {2, -1}, OnnxWriter::kInt64));
  net.setInput(cv::Matx12f(0, 5));
  EXPECT_THAT(valuesOf(net.forward()), ElementsAre(0, 1));
  net.setInput(cv::Matx12f(0, 0));
  EXPECT_TRUE(net.forward().empty());
  std::vector<Tensor> outputs;
  net.forward(outputs, {}, device());
  EXPECT_THAT(outputs.at(0).shape(), ElementsAre(2, 0));
}

TEST_P(OnGpu, RefusesGpuTensorsOnTheCpu) {
  Net net = readNetFromONNX(identityModel({1, 2}).bytes());
  net.setInput(Tensor(ElementType::Float32, {1, 2}, Device::Cuda));
  EXPECT_THAT(errorOf([&] { net.forward(); }), HasSubstr("'x' is on the GPU"));
}

}  // namespace
}  // namespace saker::dnn
