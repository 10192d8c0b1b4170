// Maps, the lists of SSDs and R-CNNs, trained models, and a prediction's other forms.
#include <nlohmann/json.hpp>
#include <opencv2/imgproc.hpp>

#include "fixtures.hpp"
#include "support/harness.hpp"

namespace saker::test {
namespace {

using testing::ElementsAre;

double overlapOf(const cv::Rect2f& first, const cv::Rect2f& second) {
  return 1 - cv::jaccardDistance(first, second);
}

// Each output is its constant, whatever the image.
struct FixedOutputs {
  OnnxWriter model;

  explicit FixedOutputs(const OnnxWriter::Sizes& input) {
    model.input("image", input)
        .constant("zero", {}, {0})
        .node("peak", "ReduceMax", {"image"}, {"peak"}, OnnxWriter::integer("keepdims", 0))
        .node("nothing", "Mul", {"peak", "zero"}, {"nothing"});
  }
  void add(const std::string& name, const OnnxWriter::Sizes& shape,
           const std::vector<float>& values, OnnxWriter::Type type = OnnxWriter::kFloat) {
    model.constant(name + " values", shape, values)
        .node(name + " sum", "Add", {name + " values", "nothing"}, {name + " sum"})
        .node(name, "Cast", {name + " sum"}, {name}, OnnxWriter::integer("to", type))
        .output(name, shape, type);
  }
};

TEST_P(OnDevice, SemanticMasksAndDepthCoverTheImage) {
  // The brightest channel is the class, and the scores are coarser than the input.
  OnnxWriter model;
  model.input("x", {1, 3, 32, 32})
      .constant("weights", {4, 3, 1, 1}, {1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0})
      .node("pool", "AveragePool", {"x"}, {"pooled"},
            OnnxWriter::integers("kernel_shape", {4, 4}) + OnnxWriter::integers("strides", {4, 4}))
      .node("scores", "Conv", {"pooled", "weights"}, {"scores"})
      .output("scores", {1, 4, 8, 8})
      .node("mean", "ReduceMean", {"x"}, {"mean"}, OnnxWriter::integers("axes", {1}));
  cv::Mat3b image(64, 128, cv::Vec3b(0, 0, 240));
  image.colRange(96, 128) = cv::Vec3b(240, 120, 0);
  const Predictor predictor = open(
      model, {.classNames = {"red", "green", "blue", "none"}, .fit = Fit::Letterbox, .scale = 1});
  const Prediction found = predictor({sceneOf({7, 9}, 1), image})[1];
  ASSERT_EQ(found.classMap.size(), image.size());
  EXPECT_EQ(cv::countNonZero(found.classMap.colRange(0, 96)), 0);
  EXPECT_EQ(cv::countNonZero(found.classMap.colRange(96, 128) != 2), 0);
  ASSERT_EQ(found.objects.size(), 2);
  EXPECT_EQ(found.objects[1].name, "blue");
  EXPECT_EQ(found.objects[1].score, 0.25F);
  EXPECT_EQ(found.objects[1].box, cv::Rect2f(96, 0, 32, 64));
  EXPECT_EQ(cv::countNonZero(found.objects[1].mask.toMat(image.size()) != (found.classMap == 2)),
            0);

  PredictorOptions depth{
      .task = Task::Depth, .outputs = {"mean"}, .fit = Fit::Letterbox, .scale = 1};
  const cv::Mat1f all = open(model, depth).predict(image).depth;
  EXPECT_NEAR(all(0, 0), 80, 1e-3);
  EXPECT_NEAR(all(63, 127), 120, 1e-3);
  depth.fit = Fit::Crop;
  const cv::Mat1f middle = open(model, depth).predict(image).depth;
  EXPECT_TRUE(std::isnan(middle(0, 31)) && std::isnan(middle(0, 96)));
  EXPECT_NEAR(middle(0, 32), 80, 1e-3);
}

TEST_P(OnDevice, TorchvisionsMaskRcnnGivesItsLists) {
  FixedOutputs outputs({3, 8, 8});
  outputs.add("a", {3, 4}, {0, 0, 4, 4, 2, 4, 6, 8, 0, 0, 8, 8});
  outputs.add("b", {3}, {1, 2, 1}, OnnxWriter::kInt64);
  outputs.add("c", {3}, {0.7F, 0.9F, 0.1F});
  cv::Mat1f masks(3 * 8, 8, 0.0F);
  masks({0, 0, 4, 4}) = 1;
  masks({2, 8 + 4, 2, 4}) = 1;
  outputs.add("d", {3, 1, 8, 8}, {masks.begin(), masks.end()});
  const Prediction found = open(outputs.model)({sceneOf({5, 5}, 1), sceneOf({160, 80}, 1)})[1];
  ASSERT_EQ(found.objects.size(), 2);
  EXPECT_EQ(found.objects[0].classId, 2);
  EXPECT_EQ(found.objects[0].box, cv::Rect2f(40, 40, 80, 40));
  EXPECT_EQ(cv::boundingRect(found.objects[0].mask.toMat({160, 80})), cv::Rect(40, 40, 40, 40));
  EXPECT_THAT(errorOf([&] {
                open(outputs.model, {.classNames = {"a", "b"}}).predict(sceneOf({5, 5}, 1));
              }),
              testing::HasSubstr("has 2 names, but the model has found an object of class 2"));
}

TEST_P(OnDevice, TensorFlowsMaskRcnnHasAMaskForEachClass) {
  FixedOutputs outputs({1, 3, 8, 8});
  outputs.add("detection_out_final", {1, 1, 2, 7},
              {0, 1, 0.9F, -0.5F, 0.25F, 0.5F, 0.75F, 0, 0, 0, 0, 0, 0, 0});
  outputs.add("detection_masks", {2, 2, 1, 4}, {1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1});
  const Prediction found = open(outputs.model).predict(sceneOf({200, 100}, 1));
  ASSERT_EQ(found.objects.size(), 1);
  EXPECT_EQ(found.objects[0].box, cv::Rect2f(0, 25, 100, 50));
  EXPECT_EQ(cv::boundingRect(found.objects[0].mask.toMat({200, 100})), cv::Rect(0, 25, 50, 50));
}

// The scores and boxes are ONNX Runtime's, after Pillow's resizing.
TEST_P(OnDevice, TrainedModelsFindWhatIsInThePhotos) {
  const std::string folder = trainedModelsFolder();
  if (folder.empty()) GTEST_SKIP() << "no trained models";
  const std::vector<Image> photos{readImage(folder + "/photos/astronaut.png"),
                                  readImage(folder + "/photos/coffee.png"),
                                  readImage(folder + "/photos/rocket.jpg")};
  const auto run = [&](const std::string& model, const std::string& config,
                       const PredictorOptions& settings) {
    Options inHalf = options();
    inHalf.precision = Precision::Fp16;
    return Predictor(Engine(folder + model, config.empty() ? "" : folder + config, inHalf),
                     settings)(photos);
  };
  const auto yolox = run("/yolox_nano/yolox_nano.onnx", "",
                         {.classNames = readClassNames("coco"), .thresholds = {0.45F}});
  EXPECT_EQ(yolox[0].objects.at(0).name, "person");
  EXPECT_NEAR(yolox[0].objects[0].score, 0.93, 0.05);
  EXPECT_GT(overlapOf(yolox[0].objects[0].box, {11, 20, 357, 487}), 0.9);
  EXPECT_EQ(yolox[1].objects.at(0).name, "cup");
  EXPECT_GT(overlapOf(yolox[1].objects[0].box, {162, 15, 260, 278}), 0.9);
  EXPECT_THAT(yolox[2].objects, testing::IsEmpty());

  const auto darknet =
      run("/yolo_fastest/yolo-fastest-1.1.weights", "/yolo_fastest/yolo-fastest-1.1.cfg",
          {.classNames = readClassNames(folder + "/yolo_fastest/coco.names")});
  EXPECT_EQ(darknet[0].objects.at(0).name, "person");
  EXPECT_GT(overlapOf(darknet[0].objects[0].box, {11, 20, 357, 487}), 0.7);

  const auto ssd = run("/opencv_face_detector/opencv_face_detector_uint8.pb",
                       "/opencv_face_detector/opencv_face_detector.pbtxt",
                       {.family = "ssd",
                        .classNames = {"face"},
                        .channelOrder = ChannelOrder::Bgr,
                        .mean = cv::Scalar(104, 177, 123)});
  EXPECT_EQ(ssd[0].objects.at(0).name, "face");
  EXPECT_GT(overlapOf(ssd[0].objects[0].box, {180, 62, 88, 112}), 0.7);

  const auto deeplab = run("/deeplab_v3/deeplab_v3_1_default_1.onnx", "", {.family = "mobilenet"});
  EXPECT_EQ(deeplab[0].classMap.at<int>(120, 225), 15) << "a person's face";
  EXPECT_EQ(deeplab[0].classMap.at<int>(20, 350), 0);
}

TEST(Predictions, HaveAnOutlineAndRunLengthsThatGiveTheMask) {
  // A ring, and a bar beside it.
  Mask mask{{2, 1, 16, 8},
            cv::Mat1b({8, 2}, {0xFF, 0, 0xFF, 0, 0xC3, 0x3C, 0xC3, 0x3C, 0xC3, 0x3C, 0xC3, 0, 0xFF,
                               0, 0xFF, 0})};
  const cv::Mat1b pixels = mask.toMat({20, 10});
  EXPECT_EQ(cv::countNonZero(pixels), 48 + 12);
  cv::Mat1b filled(10, 20, uint8_t{0});
  cv::fillPoly(filled, std::vector<std::vector<cv::Point>>{mask.outline()}, 255);
  EXPECT_EQ(cv::countNonZero(pixels > filled), 0);
  EXPECT_LE(cv::countNonZero(filled > pixels), 3) << "only the line to the bar";

  const Object object{1, "\"caf\xE9\"", 0.5F, {2, 1, 16.25F, 8}, {{3, 4, 0.25F}}, {{1, 2}}, mask};
  const auto json =
      nlohmann::json::parse(toJson({{20, 10}, {object}}, "a\n.png", {.runLengths = true}));
  EXPECT_EQ(json["image"], "a\n.png");
  const nlohmann::json& entry = json["objects"][0];
  EXPECT_EQ(entry["class"], 1);
  EXPECT_EQ(entry["name"], "\"caf\uFFFD\"");
  EXPECT_THAT(entry["box"], ElementsAre(2, 1, 18.25, 9));
  EXPECT_THAT(entry["points"][0], ElementsAre(3, 4, 0.25));
  EXPECT_THAT(entry["corners"][0], ElementsAre(1, 2));
  std::vector<uint8_t> byColumn;
  for (bool isInside = false; const int run : entry["mask"]["counts"]) {
    byColumn.insert(byColumn.end(), run, isInside ? 255 : 0);
    isInside = !isInside;
  }
  EXPECT_EQ(cv::countNonZero(cv::Mat(byColumn).reshape(1, 20).t() != pixels), 0);
}

TEST(Predictions, AreDrawnWhereTheyLie) {
  const Object object{
      .score = 0.9F, .box = {20, 40, 64, 50}, .mask = {{52, 40, 32, 50}, cv::Mat1b(50, 4, 0xFF)}};
  cv::Mat3b image(100, 100, cv::Vec3b());
  draw({image.size(), {object}}, image);
  EXPECT_NE(image(70, 20), cv::Vec3b());
  EXPECT_NE(image(70, 70), cv::Vec3b());
  EXPECT_EQ(image(70, 35), cv::Vec3b());
  EXPECT_THROW(draw({{50, 50}}, image), cv::Exception);
}

}  // namespace
}  // namespace saker::test
