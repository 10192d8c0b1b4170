// Boxes, masks, points and oriented boxes, against a plain decoding of the network's own outputs.
#include <future>
#include <opencv2/imgproc.hpp>

#include "core/error.hpp"
#include "fixtures.hpp"

namespace saker::test {
namespace {

using testing::HasSubstr;

constexpr float kLeastScore = 0.6F;
constexpr float kMostOverlap = 0.4F;
constexpr std::array kYoloTasks{Task::Detect, Task::Segment, Task::Pose, Task::Obb};

struct Row {
  int label = 0;
  float score = 0;
  cv::Mat1f values;  // a column of the table

  cv::Rect2f box() const {
    return {values(0) - values(2) / 2, values(1) - values(3) / 2, values(2), values(3)};
  }
  float other(int index) const { return values(4 + kYoloClasses + index); }
  cv::Matx22d turning() const {
    const double angle = other(0);
    return {std::cos(angle), -std::sin(angle), std::sin(angle), std::cos(angle)};
  }
  cv::Matx22d covariance() const {
    return turning() * cv::Matx22d::diag({values(2) * values(2) / 12, values(3) * values(3) / 12}) *
           turning().t();
  }
};

double probIou(const Row& a, const Row& b) {
  const cv::Matx22d mean = (a.covariance() + b.covariance()) * 0.5;
  const cv::Vec2d apart(a.values(0) - b.values(0), a.values(1) - b.values(1));
  const double spread =
      std::sqrt(cv::determinant(a.covariance()) * cv::determinant(b.covariance()));
  const double distance =
      apart.dot(mean.inv() * apart) / 8 + std::log(cv::determinant(mean) / spread) / 2;
  return 1 - std::sqrt(1 - std::exp(-distance));
}

std::vector<Row> survivorsOf(const cv::Mat1f& table, bool areTurned) {
  std::vector<Row> rows;
  for (int cell = 0; cell < table.cols; ++cell) {
    double score = 0;
    cv::Point best;
    cv::minMaxLoc(table.col(cell).rowRange(4, 4 + kYoloClasses), nullptr, &score, nullptr, &best);
    if (score > kLeastScore) rows.push_back({best.y, static_cast<float>(score), table.col(cell)});
  }
  std::ranges::stable_sort(rows, std::greater(), &Row::score);
  std::vector<Row> kept;
  std::vector<Row> rivals;
  for (const Row& row : rows) {
    const bool isKept = std::ranges::none_of(rivals, [&](const Row& rival) {
      const double overlap =
          areTurned ? probIou(row, rival) : 1 - cv::jaccardDistance(row.box(), rival.box());
      return rival.label == row.label && overlap > kMostOverlap;
    });
    if (isKept) kept.push_back(row);
    if (isKept || areTurned) rivals.push_back(row);
  }
  return kept;
}

Mask maskOf(const cv::Mat1b& pixels) {
  Mask mask{{{}, pixels.size()}, cv::Mat::zeros(pixels.rows, pixels.cols / 8 + 1, CV_8U)};
  for (int y = 0; y < pixels.rows; ++y) {
    for (int x = 0; x < pixels.cols; ++x) mask.bits.ptr(y)[x / 8] |= (pixels(y, x) & 1) << (x % 8);
  }
  return mask;
}

// The part of a map that shows the image, after the least enlargement that lets it be cut out.
cv::Mat shownPartOf(cv::Mat map, const cv::Rect& area) {
  int cell = kYoloSide / map.cols;
  while ((area.x | area.y | area.width | area.height) % cell != 0) cell /= 2;
  cv::resize(map, map, {kYoloSide / cell, kYoloSide / cell});
  return map({area.tl() / cell, area.size() / cell}).clone();
}

// With OpenCV alone. These images shrink or grow to whole pixels.
Prediction decodedPlainly(Task task, const cv::Mat3b& image) {
  const float factor =
      static_cast<float>(kYoloSide) / static_cast<float>(std::max(image.cols, image.rows));
  const cv::Size size = cv::Size2f(image.size()) * factor;
  const cv::Rect area({(kYoloSide - size.width) / 2, (kYoloSide - size.height) / 2}, size);
  cv::Mat3b boxed(kYoloSide, kYoloSide, cv::Vec3b::all(114));
  cv::resize(image, boxed(area), size);
  cv::Mat1f blob(3 * kYoloSide, kYoloSide);
  for (int channel = 0; channel < 3; ++channel) {
    cv::Mat plane;
    cv::extractChannel(boxed, plane, 2 - channel);
    plane.convertTo(blob.rowRange(channel * kYoloSide, (channel + 1) * kYoloSide), CV_32F,
                    1 / 255.0);
  }
  const std::vector<Tensor> outputs =
      engineOf(smallYolo(task)).run({Tensor(blob.reshape(1, {1, 3, kYoloSide, kYoloSide}))});

  const auto toImage = [&](cv::Point2f point) { return (point - cv::Point2f(area.tl())) / factor; };
  const auto clipped = [&](cv::Point2f point) {
    return cv::Point2f(std::clamp<float>(point.x, 0, image.cols),
                       std::clamp<float>(point.y, 0, image.rows));
  };
  Prediction expected{image.size()};
  for (const Row& row : survivorsOf(
           outputs[0].toMat().reshape(1, {static_cast<int>(outputs[0].shape()[1]), kYoloCells}),
           task == Task::Obb)) {
    Object object{.classId = row.label,
                  .score = row.score,
                  .box = {clipped(toImage(row.box().tl())), clipped(toImage(row.box().br()))}};
    for (int i = 0; task == Task::Pose && i < kYoloPoints; ++i) {
      const cv::Point2f point = clipped(toImage({row.other(3 * i), row.other(3 * i + 1)}));
      object.points.push_back({point.x, point.y, row.other(3 * i + 2)});
    }
    if (task == Task::Obb) {
      cv::Point2f reach;
      for (const cv::Point2d sign : {cv::Point2d(1, 1), {1, -1}, {-1, -1}, {-1, 1}}) {
        const cv::Point2f offset =
            row.turning() * cv::Point2d(sign.x * row.values(2) / 2, sign.y * row.values(3) / 2);
        object.corners.push_back(toImage(offset + cv::Point2f(row.values(0), row.values(1))));
        reach = {std::max(reach.x, offset.x), std::max(reach.y, offset.y)};
      }
      const cv::Point2f centre(row.values(0), row.values(1));
      object.box = {clipped(toImage(centre - reach)), clipped(toImage(centre + reach))};
    }
    if (task == Task::Segment) {
      const cv::Mat coefficients = row.values.rowRange(4 + kYoloClasses, row.values.rows).t();
      cv::Mat logits = coefficients * outputs[1].toMat().reshape(1, {kYoloPrototypes, 16 * 16});
      cv::resize(shownPartOf(logits.reshape(1, 16), area), logits, image.size());
      const auto ceiling = [](cv::Point2f point) {
        return cv::Point(cvCeil(point.x), cvCeil(point.y));
      };
      const cv::Rect inside(ceiling(object.box.tl()), ceiling(object.box.br()));
      cv::Mat1b pixels(image.size(), 0);
      if (!inside.empty()) pixels(inside).setTo(1, logits(inside) > 0);
      if (cv::countNonZero(pixels) == 0) continue;
      object.mask = maskOf(pixels);
    }
    expected.objects.push_back(object);
  }
  return expected;
}

const PredictorOptions kCrowded{.thresholds = {kLeastScore, kMostOverlap}};

TEST_P(OnDevice, HeadsGiveWhatAPlainDecodingDoes) {
  for (const Task task : kYoloTasks) {
    SCOPED_TRACE(toString(task));
    const Predictor predictor = open(smallYolo(task), kCrowded);
    for (const cv::Size size : {cv::Size(64, 64), {320, 240}, {100, 200}, {16, 8}}) {
      const cv::Mat3b image = sceneOf(size, size.width);
      const Prediction expected = decodedPlainly(task, image);
      EXPECT_GE(expected.objects.size(), 4);
      expectTheSame(predictor.predict(image), expected);
    }
  }
}

TEST_P(OnDevice, MasksAreExactWhereABorderEndsWithinACell) {
  const Predictor predictor = open(smallYolo(Task::Segment), kCrowded);
  for (const cv::Size size : {cv::Size(320, 180), {220, 320}, {320, 205}, {63, 64}, {64, 38}}) {
    SCOPED_TRACE(text(size.width, "x", size.height));
    const cv::Mat3b image = sceneOf(size, size.height);
    const std::vector<Object> found = predictor.predict(image).objects;
    const std::vector<Object> expected = decodedPlainly(Task::Segment, image).objects;
    ASSERT_EQ(found.size(), expected.size());
    ASSERT_GE(found.size(), 4);
    for (size_t i = 0; i < found.size(); ++i)
      EXPECT_LE(cv::countNonZero(found[i].mask.toMat(size) != expected[i].mask.toMat(size)), 1);
  }
}

TEST_P(OnDevice, MasksOfALargeImageTakeSeveralRuns) {
  const cv::Mat3b image = sceneOf({3200, 3200}, 1);
  const Prediction found = open(smallYolo(Task::Segment), kCrowded).predict(image);
  int64_t pixels = 0;
  for (const Object& object : found.objects) pixels += object.mask.area.area();
  EXPECT_GT(pixels, 32 << 20);
  expectTheSame(found, decodedPlainly(Task::Segment, image));
}

TEST_P(OnDevice, ABatchGivesWhatItsImagesGiveAlone) {
  std::vector<Image> images;
  for (const cv::Size size :
       {cv::Size(90, 70), {1, 1}, {33, 200}, {640, 360}, {64, 64}, {300, 1}, {71, 72}}) {
    images.emplace_back(sceneOf(size, size.height));
  }
  for (const Task task : kYoloTasks) {
    // Up to 300 masks in each image, which is more than one run draws.
    PredictorOptions settings{.thresholds = {0.3F, 0.8F}, .maxBatch = 5};
    const Predictor single = open(smallYolo(task), settings);
    for (const int64_t exportedFor : {1, 3}) {
      SCOPED_TRACE(text(toString(task), " exported for ", exportedFor));
      const std::vector<Prediction> found = open(smallYolo(task, exportedFor), settings)(images);
      ASSERT_EQ(found.size(), images.size());
      for (size_t i = 0; i < images.size(); ++i) expectTheSame(found[i], single.predict(images[i]));
    }
    EXPECT_TRUE(single({}).empty());
  }
}

TEST(Predictor, PlansABatchAndItsDecodingForOneCudaGraph) {
  for (const Task task : kYoloTasks) {
    const Predictor predictor(
        engineOf(smallYolo(task), {.device = Device::Cpu, .precision = Precision::Fp16}));
    const PlanInfo plan = predictor.plan({1920, 1080}, 16, Device::Cuda);
    for (const PlanStep& step : plan.steps) {
      EXPECT_EQ(step.device, Device::Cuda) << step.op;
      EXPECT_TRUE(isKnown(step.outputs.at(0).shape)) << step.op;
    }
    const auto selection = std::ranges::find(plan.steps, "SelectBoxes", &PlanStep::op);
    ASSERT_NE(selection, plan.steps.end());
    EXPECT_EQ(selection->outputs[0].shape, Shape({16, kYoloCells, 7}));
  }
}

TEST_P(OnDevice, ThresholdsAndLimitsCount) {
  const cv::Mat3b image = sceneOf({64, 64}, 3);
  const Predictor usual = open(smallYolo(Task::Detect));
  const size_t count = usual.predict(image, kCrowded.thresholds).objects.size();
  EXPECT_EQ(usual.predict(image, {0, 1}).objects.size(), kYoloCells);
  EXPECT_THAT(usual.predict(image, {1}).objects, testing::IsEmpty());
  EXPECT_EQ(open(smallYolo(Task::Detect), {.maxObjects = 2}).predict(image).objects.size(), 2);
  const Predictor across = open(smallYolo(Task::Detect), {.suppressAcrossClasses = true});
  EXPECT_LT(across.predict(image, kCrowded.thresholds).objects.size(), count);
  EXPECT_THAT(errorOf([&] { usual.predict(image, {25}); }), HasSubstr("from 0 to 1, found 25"));
  EXPECT_THAT(open(smallYolo(Task::Segment)).predict(image, {1}).objects, testing::IsEmpty());
}

TEST_P(OnDevice, ThreadsShareAPredictor) {
  const Predictor predictor = open(smallYolo(Task::Segment), kCrowded);
  std::vector<std::future<std::vector<Prediction>>> calls;
  for (int seed = 1; seed <= 4; ++seed) {
    calls.push_back(std::async(std::launch::async, [&, seed] {
      return predictor(std::vector<Image>(seed, sceneOf({80, 40}, seed)));
    }));
  }
  for (int seed = 1; seed <= 4; ++seed) {
    expectTheSame(calls[seed - 1].get().back(),
                  decodedPlainly(Task::Segment, sceneOf({80, 40}, seed)));
  }
}

// Takes the table's first four values for corners, as an export with `nms=True` has them.
OnnxWriter withExportedSuppression() {
  using Writer = OnnxWriter;
  Writer model = smallYolo(Task::Detect, 1, /*declaresTable=*/false);
  const auto along = [](int64_t axis) { return Writer::integer("axis", axis); };
  const auto node = [&](const std::string& op, const Writer::Names& inputs,
                        const std::string& output, const std::string& attributes = "") {
    model.node(output, op, inputs, {output}, attributes);
  };
  node("Add", {"centres", "sides"}, "ends");
  node("Concat", {"centres", "ends", "scores share"}, "head", along(1));
  node("Transpose", {"head"}, "rows", Writer::integers("perm", {0, 2, 1}));
  model.integerConstant("widths", {4, kYoloClasses})
      .integerConstant("0", {0})
      .integerConstant("1", {1})
      .integerConstant("2", {2})
      .integerConstant("limit", {12})
      .integerConstant("flat", {-1})
      .integerConstant("list", {1, 1, -1})
      .constant("least", {}, {kLeastScore})
      .constant("overlap", {1}, {kMostOverlap})
      .constant("apart", {}, {128})
      .node("split", "Split", {"rows", "widths"}, {"boxes", "classes"}, along(2));
  node("ReduceMax", {"classes"}, "best", Writer::integers("axes", {2}));
  node("ArgMax", {"classes"}, "index", along(2));
  node("Cast", {"index"}, "label", Writer::integer("to", Writer::kFloat));
  node("Concat", {"boxes", "best", "label"}, "all", along(2));
  node("Greater", {"best", "least"}, "passes");
  node("Reshape", {"passes", "flat"}, "good");
  node("Mul", {"label", "apart"}, "shift");
  node("Add", {"boxes", "shift"}, "shifted");
  for (const std::string name : {"all", "shifted", "best"})
    node("Compress", {name, "good"}, "good " + name, along(1));
  node("Reshape", {"good best", "list"}, "listed");
  node("NonMaxSuppression", {"good shifted", "listed", "limit", "overlap"}, "triples");
  node("Gather", {"triples", "2"}, "column", along(1));
  node("Reshape", {"column", "flat"}, "kept");
  node("Gather", {"good all", "kept"}, "objects", along(1));
  return model.output("objects", {1, 12, 6})
      .metadata("args", "{'batch': 1, 'nms': True, 'opset': None}");
}

TEST_P(OnDevice, AnExportsOwnSuppressionBecomesOneStep) {
  const Engine engine = engineOf(withExportedSuppression(), {.device = GetParam()});
  const Predictor predictor(engine);
  const cv::Mat3b image = sceneOf({64, 64}, 5);
  const cv::Mat1f rows = engine.run(Preprocessor(engine)(image))[0].toMat().reshape(1, {12, 6});
  Prediction expected{image.size()};
  for (int i = 0; i < rows.rows; ++i) {
    const cv::Rect2f box(cv::Point2f(rows(i, 0), rows(i, 1)), cv::Point2f(rows(i, 2), rows(i, 3)));
    expected.objects.push_back({.classId = cvRound(rows(i, 5)),
                                .score = rows(i, 4),
                                .box = box & cv::Rect2f(0, 0, 64, 64)});
  }
  expectTheSame(predictor({sceneOf({9, 9}, 1), image})[1], expected);
  for (const PlanStep& step : predictor.plan(image.size(), 2, Device::Cuda).steps) {
    EXPECT_TRUE(isKnown(step.outputs.at(0).shape) && step.op != "NonMaxSuppression") << step.op;
  }
}

}  // namespace
}  // namespace saker::test
