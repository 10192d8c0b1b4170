// Writes the models node by node.
#include "fixtures.hpp"

#include <opencv2/imgproc.hpp>

#include "support/harness.hpp"

namespace saker::test {
namespace {

constexpr double kScoreSlack = 1e-4;

double distanceOf(const cv::Rect2f& one, const cv::Rect2f& other) {
  return cv::norm(one.tl() - other.tl()) + cv::norm(one.br() - other.br());
}

// The first, or a nearer one with its score: in a flat image, rounding decides the order of those.
Object takeTwinOf(const Object& object, std::vector<Object>& rest) {
  const auto isTied = [&](const Object& each) {
    return std::abs(each.score - object.score) <= kScoreSlack;
  };
  const auto twin = std::ranges::min_element(
      rest.begin(), std::find_if_not(rest.begin() + 1, rest.end(), isTied), {},
      [&](const Object& each) {
        return std::pair(each.classId != object.classId, distanceOf(each.box, object.box));
      });
  Object taken = *twin;
  rest.erase(twin);
  return taken;
}

}  // namespace

cv::Mat3b sceneOf(cv::Size size, int seed) {
  cv::Mat3b blotches(9, 9);
  cv::RNG(seed).fill(blotches, cv::RNG::UNIFORM, 0, 256);
  cv::Mat3b scene;
  cv::resize(blotches, scene, size, 0, 0, cv::INTER_CUBIC);
  return scene;
}

Engine engineOf(const OnnxWriter& model, const Options& options) {
  const std::vector<unsigned char> bytes = model.bytes();
  return Engine::fromMemory("onnx", std::string(bytes.begin(), bytes.end()), options);
}

OnnxWriter smallYolo(Task task, int64_t images, bool declaresTable) {
  using Writer = OnnxWriter;
  Writer model;
  model.input("images", {images, 3, kYoloSide, kYoloSide});
  model.constant("half", {}, {0.5F}).node("centre", "Sub", {"images", "half"}, {"centred"});
  const auto convolve = [&](const std::string& name, int64_t channels, int64_t stride, float gain) {
    std::string each = text(name, stride);
    const float bound = gain / static_cast<float>(stride);
    model.seeded(each + " weights", {channels, 3, stride, stride}, -bound, bound)
        .node(each, "Conv", {"centred", each + " weights"}, {each},
              Writer::integers("strides", {stride, stride}));
    return each;
  };
  // A column for each cell: gain * sigmoid(sums) + the cell's own shift.
  const auto branch = [&](const std::string& name, int64_t channels, std::optional<float> gain,
                          const std::function<float(int, cv::Point2f)>& shift = {}) {
    Writer::Names levels;
    std::vector<cv::Point2f> centres;
    model.integerConstant(name + " shape", {images, channels, -1});
    for (const int stride : {8, 16, 32}) {
      const std::string map = convolve(name, channels, stride, 6);
      model.node(map + " row", "Reshape", {map, name + " shape"},
                 {levels.emplace_back(map + " row")});
      for (int y = stride / 2; y < kYoloSide; y += stride) {
        for (int x = stride / 2; x < kYoloSide; x += stride) centres.emplace_back(x, y);
      }
    }
    model.node(name + " sums", "Concat", levels, {name + " sums"}, Writer::integer("axis", 2));
    if (!gain) return name + " sums";
    model.node(name + " share", "Sigmoid", {name + " sums"}, {name + " share"});
    if (!shift) return name + " share";
    std::vector<float> shifts;
    for (int channel = 0; channel < channels; ++channel) {
      for (const cv::Point2f& centre : centres) shifts.push_back(shift(channel, centre));
    }
    model.constant(name + " gain", {}, {*gain})
        .constant(name + " shift", {1, channels, kYoloCells}, shifts)
        .node(name + " scaled", "Mul", {name + " share", name + " gain"}, {name + " scaled"})
        .node(name, "Add", {name + " scaled", name + " shift"}, {name});
    return name;
  };
  const auto nearCell = [](int axis, cv::Point2f centre) {
    return (axis == 0 ? centre.x : centre.y) - 4;
  };
  const auto atLeast = [](float least) {
    return [least](int /*channel*/, cv::Point2f /*centre*/) { return least; };
  };
  Writer::Names parts{branch("centres", 2, 8, nearCell), branch("sides", 2, 16, atLeast(20)),
                      branch("scores", kYoloClasses, 1)};
  if (task == Task::Segment) parts.push_back(branch("coefficients", kYoloPrototypes, {}));
  if (task == Task::Obb) parts.push_back(branch("angle", 1, 3, atLeast(-0.75F)));
  for (int point = 0; task == Task::Pose && point < kYoloPoints; ++point) {
    parts.push_back(branch(text("point", point), 2, 30, nearCell));
    parts.push_back(branch(text("visible", point), 1, 1));
  }
  model.node("table", "Concat", parts, {"table"}, Writer::integer("axis", 1));
  if (declaresTable) model.output("table", {images, -1, kYoloCells});
  if (task == Task::Segment) {
    model.node("prototypes", "Identity", {convolve("maps", kYoloPrototypes, 4, 6)}, {"prototypes"})
        .output("prototypes", {images, kYoloPrototypes, 16, 16});
  }
  if (task == Task::Pose) model.metadata("kpt_shape", "[2, 3]");
  return model.metadata("task", toString(task))
      .metadata("imgsz", "[64, 64]")
      .metadata("names", R"({0: 'cat', 1: "dog's bed", 2: 'a\\b: \'c\' "d"'})");
}

void OnDevice::SetUp() {
  const std::string reason =
      GetParam() == Device::Cuda ? whyUnavailable(configuration("cuda_fp32")) : "";
  if (!reason.empty()) GTEST_SKIP() << reason;
}

INSTANTIATE_TEST_SUITE_P(, OnDevice, testing::Values(Device::Cpu, Device::Cuda),
                         [](const auto& info) { return toString(info.param); });

void expectTheSame(const Prediction& found, const Prediction& expected) {
  const cv::Size size = expected.imageSize;
  const double slack = 1e-4 * std::max({size.width, size.height, 100});
  ASSERT_EQ(found.imageSize, size);
  ASSERT_EQ(found.objects.size(), expected.objects.size());
  std::vector<Object> rest = expected.objects;
  for (size_t i = 0; i < found.objects.size(); ++i) {
    SCOPED_TRACE(text("object ", i, " in ", size.width, "x", size.height));
    const Object& one = found.objects[i];
    const Object other = takeTwinOf(one, rest);
    ASSERT_NEAR(one.score, expected.objects[i].score, kScoreSlack);
    ASSERT_EQ(one.classId, other.classId);
    ASSERT_LE(distanceOf(one.box, other.box), slack);
    ASSERT_EQ(one.corners.size(), other.corners.size());
    for (size_t k = 0; k < one.corners.size(); ++k)
      EXPECT_LE(cv::norm(one.corners[k] - other.corners[k]), slack);
    ASSERT_EQ(one.points.size(), other.points.size());
    for (size_t k = 0; k < one.points.size(); ++k) {
      EXPECT_LE(
          std::hypot(one.points[k].x - other.points[k].x, one.points[k].y - other.points[k].y),
          slack);
      EXPECT_NEAR(one.points[k].score, other.points[k].score, 1e-4);
    }
    const cv::Mat mask = other.mask.toMat(size);
    EXPECT_LE(cv::countNonZero(one.mask.toMat(size) != mask), 0.01 * cv::countNonZero(mask) + 1);
  }
}

}  // namespace saker::test
