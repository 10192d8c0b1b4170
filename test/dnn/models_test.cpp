// The Model classes on each device. Known boxes are written in each detector's layout, and must
// come back as the host's suppression leaves them.
#include "fixtures.hpp"

namespace saker::dnn {
namespace {

using testing::HasSubstr;

// A frame of 512x256 in a letterbox of 256x256, which has 1344 cells.
constexpr int kBlobSide = 256;
constexpr int kCellCount = 32 * 32 + 16 * 16 + 8 * 8;
constexpr int kClassCount = 11;

struct Found {
  std::vector<int> classes;
  std::vector<float> scores;
  std::vector<cv::Rect> boxes;
};

// No two scores are close, and all are in (0.1, 0.9).
Found scatteredObjects(int count) {
  cv::RNG random(count);
  Found objects;
  for (int i = 0; i < count; ++i) {
    objects.classes.push_back(random.uniform(0, kClassCount));
    objects.scores.push_back(0.1F +
                             0.8F * (static_cast<float>(i) + 0.5F) / static_cast<float>(count));
    objects.boxes.push_back({random.uniform(0, 400), random.uniform(0, 150),
                             random.uniform(20, 100), random.uniform(20, 100)});
  }
  cv::randShuffle(objects.scores, 1, &random);
  return objects;
}

cv::Vec4f centreInBlob(const cv::Rect2f& box) {
  return {(box.x + box.width / 2) / 2, (box.y + box.height / 2) / 2 + 64, box.width / 2,
          box.height / 2};
}

cv::Vec4f cornersInBlob(const cv::Rect2f& box) {
  return {box.x / 2, box.y / 2 + 64, box.br().x / 2, box.br().y / 2 + 64};
}

cv::Vec4f inCells(const cv::Vec4f& box, int cell) {
  int stride = 8;
  for (; cell >= kBlobSide / stride * (kBlobSide / stride); stride *= 2) {
    cell -= kBlobSide / stride * (kBlobSide / stride);
  }
  const cv::Vec4f cells = box / stride;
  const auto [row, column] = std::div(cell, kBlobSide / stride);
  return {cells[0] - column, cells[1] - row, std::log(cells[2]), std::log(cells[3])};
}

// cv::Mat(vector) is a column in OpenCV 4 alone.
template <class T>
cv::Mat1f columnOfFloats(const std::vector<T>& values) {
  cv::Mat1f column(static_cast<int>(values.size()), 1);
  std::copy(values.begin(), values.end(), column.begin());
  return column;
}

cv::Mat sideBySide(const std::vector<cv::Mat>& parts) {
  cv::Mat table;
  cv::hconcat(parts, table);
  return table;
}

// A detector whose outputs are given tables. They depend on the image, so that nothing is folded.
class TableDetector {
 public:
  explicit TableDetector(int count, bool samplesAGrid = false) : objects_(scatteredObjects(count)) {
    model_.input("image", {1, 3, kBlobSide, kBlobSide});
    if (samplesAGrid) {
      model_.constant("grid", {1, 1, 1, 2}, {0, 0})
          .node("sample", "GridSample", {"image", "grid"}, {"sampled"});
    }
    model_.node("least", "ReduceMin", {samplesAGrid ? "sampled" : "image"}, {"zero"},
                OnnxWriter::integer("keepdims", 0));
  }

  const Found& objects() const { return objects_; }
  OnnxWriter& model() { return model_; }

  template <class Encode>
  cv::Mat boxes(Encode encode) const {
    cv::Mat4f table;
    for (const cv::Rect& box : objects_.boxes) table.push_back(encode(box, table.rows));
    return table.reshape(1);
  }
  cv::Mat centres() const {
    return boxes([](const cv::Rect& box, int) { return centreInBlob(box); });
  }
  cv::Mat corners() const {
    return boxes([](const cv::Rect& box, int) { return cornersInBlob(box); });
  }
  cv::Mat column(float value) const {
    return cv::Mat1f(static_cast<int>(objects_.boxes.size()), 1, value);
  }
  cv::Mat bestScores() const { return columnOfFloats(objects_.scores); }
  cv::Mat classes() const { return columnOfFloats(objects_.classes); }
  cv::Mat1f scores() const {
    cv::Mat1f table(static_cast<int>(objects_.boxes.size()), kClassCount, 0.005F);
    for (int i = 0; i < table.rows; ++i) table(i, objects_.classes[i]) = objects_.scores[i];
    return table;
  }

  OnnxWriter& compute(const std::string& name, const cv::Mat1f& table) {
    return model_
        .constant(name + "_table", {1, table.rows, table.cols}, {table.begin(), table.end()})
        .node("add_" + name, "Add", {name + "_table", "zero"}, {name});
  }
  void give(const std::string& name, const cv::Mat1f& table) {
    compute(name, table).output(name, {1, table.rows, table.cols});
  }
  void giveWithScoreAndClass(const cv::Mat& coordinates) {
    compute("front", sideBySide({coordinates, bestScores()}));
    compute("classes", classes())
        .node("toInteger", "Cast", {"classes"}, {"labels"},
              OnnxWriter::integer("to", OnnxWriter::kInt64))
        .node("toFloat", "Cast", {"labels"}, {"back"},
              OnnxWriter::integer("to", OnnxWriter::kFloat))
        .node("join", "Concat", {"front", "back"}, {"out"}, OnnxWriter::integer("axis", 2))
        .output("out", {1, coordinates.rows, 6});
  }

 private:
  Found objects_;
  OnnxWriter model_;
};

cv::Mat logarithmOf(const cv::Mat& values) {
  cv::Mat result;
  cv::log(values, result);
  return result;
}

DetectionModel letterboxing(const Net& net) {
  DetectionModel model(net);
  Image2BlobParams params;
  params.paddingmode = DNN_PMODE_LETTERBOX;
  model.setInputParams(params);
  return model;
}

void expectToFind(DetectionModel& model, const Found& objects, float threshold, float overlap) {
  SCOPED_TRACE(testing::Message() << "score " << threshold << ", overlap " << overlap);
  std::vector<int> kept;
  const std::vector<int> oneClass(objects.classes.size());
  NMSBoxesBatched(objects.boxes, objects.scores,
                  model.getNmsAcrossClasses() ? oneClass : objects.classes, threshold,
                  overlap > 0 ? overlap : 1, kept);
  Found found;
  model.detect(cv::Mat3b(256, 512, cv::Vec3b()), found.classes, found.scores, found.boxes,
               threshold, overlap);
  ASSERT_EQ(found.boxes.size(), kept.size());
  for (size_t i = 0; i < kept.size(); ++i) {
    ASSERT_EQ(found.boxes[i], objects.boxes[kept[i]]) << i;
    ASSERT_EQ(found.classes[i], objects.classes[kept[i]]) << i;
    ASSERT_NEAR(found.scores[i], objects.scores[kept[i]], 1e-5) << i;
  }
}

// `named` is empty where the network must tell.
void expectLayout(const Net& net, const TableDetector& detector, const std::string& layout,
                  const std::string& named = "") {
  SCOPED_TRACE(layout);
  DetectionModel model = letterboxing(net);
  if (!named.empty()) {
    EXPECT_THAT(errorOf([&] { model.getOutputLayout(); }), HasSubstr("setOutputLayout"));
    model.setOutputLayout(named);
  }
  EXPECT_EQ(model.getOutputLayout(), layout);
  expectToFind(model, detector.objects(), 0.5F, 0.4567F);
}

TEST_P(OnTarget, DetectionReadsEachYolo) {
  TableDetector v5(3 * kCellCount);
  v5.give("out", sideBySide({v5.centres(), v5.column(0.5F), v5.scores() * 2}));
  expectLayout(read(v5.model()), v5, "yolov5");

  TableDetector v8(kCellCount);
  v8.give("out", sideBySide({v8.centres(), v8.scores()}).t());
  expectLayout(read(v8.model()), v8, "yolov8");

  TableDetector inRows(kCellCount);
  inRows.give("out", sideBySide({inRows.centres(), inRows.scores()}));
  expectLayout(read(inRows.model()), inRows, "yolov8", "yolo11");

  TableDetector x(kCellCount);
  const cv::Mat raw =
      x.boxes([](const cv::Rect& box, int cell) { return inCells(centreInBlob(box), cell); });
  x.give("out", sideBySide({raw, x.column(0.5F), x.scores() * 2}));
  expectLayout(read(x.model()), x, "yolox", "yolox");

  TableDetector v10(300);
  v10.giveWithScoreAndClass(v10.corners());
  expectLayout(read(v10.model()), v10, "yolov10");
}

// YOLOv8's head as it is exported: `name` joins the boxes of these cells and the sigmoid of their
// logits, with a column for each cell.
OnnxWriter& joinBoxesAndScores(TableDetector& detector, const std::string& name, cv::Range cells) {
  const cv::Mat logits = logarithmOf(detector.scores() / (1 - detector.scores()));
  detector.compute(name + "_boxes", detector.centres().rowRange(cells).t());
  return detector.compute(name + "_logits", logits.rowRange(cells).t())
      .node(name + "_sigmoid", "Sigmoid", {name + "_logits"}, {name + "_scores"})
      .node(name + "_join", "Concat", {name + "_boxes", name + "_scores"}, {name},
            OnnxWriter::integer("axis", 1));
}

TEST_P(OnTarget, DetectionReadsYolosScoresFromASigmoid) {
  TableDetector whole(kCellCount);
  joinBoxesAndScores(whole, "out", cv::Range::all()).output("out", {1, -1, kCellCount});
  expectLayout(read(whole.model()), whole, "yolov8");

  TableDetector byLevel(kCellCount);
  joinBoxesAndScores(byLevel, "fine", {0, 32 * 32});
  joinBoxesAndScores(byLevel, "coarse", {32 * 32, kCellCount})
      .node("levels", "Concat", {"fine", "coarse"}, {"out"}, OnnxWriter::integer("axis", 2))
      .output("out", {1, -1, kCellCount});
  expectLayout(read(byLevel.model()), byLevel, "yolov8");
}

TEST(Models, DetectionRefusesYolosKeypointsAndAngles) {
  TableDetector detector(kCellCount);
  joinBoxesAndScores(detector, "front", cv::Range::all());
  detector.compute("angle", cv::Mat1f(1, kCellCount, 0.5F));
  detector.compute("place", cv::Mat1f(2, kCellCount, 99.F))
      .node("see", "Sigmoid", {"angle"}, {"visible"})
      .node("point", "Concat", {"place", "visible"}, {"keypoint"}, OnnxWriter::integer("axis", 1));
  const cv::Mat3b frame(256, 512, cv::Vec3b());
  // Some exporters merge the concats.
  for (const Strings& parts : {Strings{"front", "keypoint"}, Strings{"front", "angle"},
                               Strings{"front_boxes", "front_scores", "keypoint"}}) {
    for (const std::string output : {"columns", "rows"}) {
      OnnxWriter whole = detector.model();
      whole.node("append", "Concat", parts, {"columns"}, OnnxWriter::integer("axis", -2))
          .node("turn", "Transpose", {"columns"}, {"rows"}, OnnxWriter::integers("perm", {0, 2, 1}))
          .output(output, {1, -1, -1});
      DetectionModel model = letterboxing(readNetFromONNX(whole.bytes()));
      if (output == "rows") model.setOutputLayout("yolov8");
      Found found;
      EXPECT_THAT(errorOf([&] { model.detect(frame, found.classes, found.scores, found.boxes); }),
                  HasSubstr("poses, oriented boxes or masks"))
          << testing::PrintToString(parts) << " in " << output;
      std::vector<cv::Mat> outputs;
      model.predict(frame, outputs);
      EXPECT_EQ(outputs.size(), 1);
    }
  }
}

TEST_P(OnTarget, DetectionReadsEachDetr) {
  TableDetector detr(100);
  const cv::Mat noObject = 1 - (kClassCount - 1) * 0.005 - detr.bestScores();
  detr.give("logits", logarithmOf(sideBySide({detr.scores(), noObject})) + 3);
  detr.give("pred_boxes", detr.centres() / kBlobSide);
  expectLayout(read(detr.model()), detr, "detr");

  TableDetector joined(300);
  joined.give("out", sideBySide({joined.centres() / kBlobSide, joined.scores()}));
  expectLayout(read(joined.model()), joined, "rt-detr", "rt-detr");

  TableDetector ranked(300, /*samplesAGrid=*/true);
  ranked.giveWithScoreAndClass(ranked.centres() / kBlobSide);
  expectLayout(read(ranked.model()), ranked, "rt-detr");

  TableDetector apart(300, /*samplesAGrid=*/true);
  apart.give("a", apart.centres() / kBlobSide);
  apart.give("b", logarithmOf(apart.scores() / (1 - apart.scores())));
  expectLayout(read(apart.model()), apart, "rt-detr");

  TableDetector finished(300);
  finished.give("scores", finished.bestScores());
  finished.compute("classes", finished.classes())
      .node("cast", "Cast", {"classes"}, {"labels"}, OnnxWriter::integer("to", OnnxWriter::kInt64))
      .output("labels", {1, 300, 1}, OnnxWriter::kInt64);
  // Its boxes are scaled by a second input: the sizes, here equal, that they are wanted in.
  finished.compute("fractions", finished.corners() / kBlobSide)
      .input("orig_target_sizes", {1, 2}, OnnxWriter::kInt64)
      .node("sizes", "Cast", {"orig_target_sizes"}, {"two"},
            OnnxWriter::integer("to", OnnxWriter::kFloat))
      .node("twice", "Concat", {"two", "two"}, {"four"}, OnnxWriter::integer("axis", 1))
      .node("scale", "Mul", {"fractions", "four"}, {"boxes"})
      .output("boxes", {1, 300, 4});
  expectLayout(read(finished.model()), finished, "rt-detr", "rt-detr");
}

TEST_P(OnTarget, DetectionChangesThresholdsFreelyAndHasNoLimit) {
  TableDetector detector(kCellCount);
  detector.give("out", sideBySide({detector.centres(), detector.scores()}).t());
  Net net = read(detector.model());
  DetectionModel model = letterboxing(net);
  for (const bool acrossClasses : {false, true}) {
    model.setNmsAcrossClasses(acrossClasses);
    for (const float threshold : {0.95F, 0.7F, 0.4F}) {
      for (const float overlap : {0.F, 0.2345F})
        expectToFind(model, detector.objects(), threshold, overlap);
    }
  }
  DetectionModel ofAnotherThread = letterboxing(net.share());
  expectToFind(ofAnotherThread, detector.objects(), 0.5F, 0.2345F);
  EXPECT_EQ(net.getPlansBuilt(), 1);
  std::vector<double> timings;
  EXPECT_GT(net.getPerfProfile(timings), 0);
  EXPECT_THAT(net.dump(), testing::HasSubstr("SelectBoxes"));  // the plan that ran

  for (const float threshold : {0.F, 0.05F, 0.8F})
    expectToFind(model, detector.objects(), threshold, 0);
  net.enableFusion(false);
  expectToFind(model, detector.objects(), 0.5F, 0.2345F);
}

TEST_P(OnTarget, DetectionKeepsOddBoxesInsideTheFrame) {
  TableDetector detector(1);
  detector.give("out", cv::Mat1f({4, 6}, {-50, -50, 1e30F, INFINITY, 0.9F, 2,    //
                                          NAN, NAN, NAN,   NAN,      0.8F, NAN,  //
                                          10,  74,  5,     70,       0.7F, 1,    //
                                          10,  74,  20,    84,       NAN,  1}));
  DetectionModel model = letterboxing(read(detector.model())).setOutputLayout("yolov10");
  expectToFind(model,
               {{2, 0, 1}, {0.9F, 0.8F, 0.7F}, {{0, 0, 512, 256}, {0, 0, 1, 1}, {20, 20, 1, 1}}}, 0,
               0);
}

TEST_P(OnTarget, DetectionGivesOneBoxForAnObjectByDefault) {
  TableDetector detector(kCellCount);
  cv::Mat1f table(kCellCount, 4 + kClassCount, 0.F);
  for (int i = 0; i < 9; ++i) {
    const auto shift = static_cast<float>(i);
    cv::Mat1f({1, 5}, {100 + shift, 128, 60, 60, 0.9F - shift / 100})
        .copyTo(table(cv::Rect(0, i, 5, 1)));
  }
  detector.give("out", table.t());
  DetectionModel model(read(detector.model()));
  const cv::Mat3b frame(256, 256, cv::Vec3b());
  Found found;
  model.detect(frame, found.classes, found.scores, found.boxes);
  EXPECT_THAT(found.boxes, testing::ElementsAre(cv::Rect(70, 98, 60, 60)));
  model.detect(frame, found.classes, found.scores, found.boxes, 0.25F);
  EXPECT_EQ(found.boxes.size(), 1);
  model.detect(frame, found.classes, found.scores, found.boxes, 0.25F, 0);
  EXPECT_EQ(found.boxes.size(), 9);
}

TEST_P(OnTarget, DetectionRefusesScoresOverOne) {
  TableDetector landmarks(3 * kCellCount);
  landmarks.give("out", sideBySide({landmarks.centres(), landmarks.column(0.5F),
                                    landmarks.corners(), landmarks.bestScores()}));
  DetectionModel model = letterboxing(read(landmarks.model()));
  Found found;
  const auto detect = [&] {
    model.detect(cv::Mat3b(256, 256, cv::Vec3b()), found.classes, found.scores, found.boxes);
  };
  EXPECT_THAT(errorOf(detect), HasSubstr("the layout yolov5 does not fit 'out'"));

  TableDetector rows(1);
  rows.compute("table", cv::Mat1f({1, 7}, {0, 10, 20, 30, 40, 2, 0.9F}))
      .constant("zeros", {1, 1, 1, 1}, {0})
      .node("widen", "Add", {"table", "zeros"}, {"out"})
      .output("out", {1, 1, 1, 7});
  model = letterboxing(read(rows.model()));
  EXPECT_THAT(errorOf(detect), HasSubstr("the layout detection-output does not fit 'out'"));
}

TEST_P(OnTarget, DetectionKeepsATinyBoxInPixels) {
  TableDetector rows(1);
  rows.compute("table", cv::Mat1f({1, 7}, {0, 3, 0.9F, 100, 50, 101, 70}))
      .constant("zeros", {1, 1, 1, 1}, {0})
      .node("widen", "Add", {"table", "zeros"}, {"out"})
      .output("out", {1, 1, 1, 7});
  DetectionModel model(read(rows.model()));
  Found found;
  model.detect(cv::Mat3b(256, 256, cv::Vec3b()), found.classes, found.scores, found.boxes);
  EXPECT_THAT(found.boxes, testing::ElementsAre(cv::Rect(100, 50, 2, 21)));
}

// Neither has weights: the channels of a frame of one pixel are the head's values.
TEST_P(OnTarget, DetectionGoesBelowTheFilesThreshold) {
  const auto scoresOver = [&](float threshold, Net net, const cv::Mat& frame) {
    if (device() == Device::Cuda) net.setPreferableBackend(DNN_BACKEND_CUDA);
    Found found;
    DetectionModel(net).detect(frame, found.classes, found.scores, found.boxes, threshold);
    return found.scores;
  };
  const auto isOnly = [](float score) {
    return testing::ElementsAre(testing::FloatNear(score, 1e-3));
  };
  const std::string config =
      "[net]\nwidth=1\nheight=1\nchannels=3\n[maxpool]\nsize=1\nstride=1\n[route]\nlayers=0,0\n"
      "[yolo]\nanchors=1,1\nclasses=1\nnum=1\nmask=0\n";
  const std::array<int32_t, 5> header{0, 2};
  const Net darknet = readNetFromDarknet(
      config.data(), config.size(), reinterpret_cast<const char*>(header.data()), sizeof header);
  const cv::Mat3f logits(1, 1, cv::Vec3f(0, 0, std::log(0.25F)));  // 0.5 times 0.2
  EXPECT_THAT(scoresOver(0.05F, darknet, logits), isOnly(0.1F));
  EXPECT_THAT(scoresOver(0.15F, darknet, logits), testing::IsEmpty());

  const std::string text = R"(
    input: "data" input_shape { dim: 1 dim: 4 dim: 1 dim: 1 }
    layer { name: "flat" type: "Flatten" bottom: "data" top: "flat" }
    layer { name: "priors" type: "PriorBox" bottom: "data" bottom: "data" top: "priors"
            prior_box_param { min_size: 1 variance: 0.1 } }
    layer { name: "out" type: "DetectionOutput" bottom: "flat" bottom: "flat" bottom: "priors"
            top: "out" detection_output_param {
              num_classes: 4 background_label_id: 0 code_type: CENTER_SIZE keep_top_k: 5
              confidence_threshold: 0.3 nms_param { nms_threshold: 0.3 top_k: 10 } } })";
  const Net ssd = readNetFromCaffe(text.data(), text.size());
  const cv::Mat4f scores(1, 1, cv::Vec4f(0.9F, 0, 0.1F, 0));
  for (const float threshold : {0.05F, 0.F})
    EXPECT_THAT(scoresOver(threshold, ssd, scores), isOnly(0.1F));
  for (const float threshold : {0.15F, 0.5F})
    EXPECT_THAT(scoresOver(threshold, ssd, scores), testing::IsEmpty());
}

TEST_P(OnTarget, SegmentsAndKeypointsOfAChannelsLastModel) {
  const Net net = read(test::identityModel({1, 2, 5, 3}));
  cv::Mat3b frame(2, 5, cv::Vec3b(0, 0, 9));
  frame(0, 1) = {20, 0, 0};
  frame(1, 4) = {0, 30, 30};
  cv::Mat1b mask;
  SegmentationModel(net).segment(frame, mask);
  EXPECT_THAT(std::vector(mask.begin(), mask.end()),
              testing::ElementsAre(2, 0, 2, 2, 2, 2, 2, 2, 2, 1));
  EXPECT_THAT(KeypointsModel(net).estimate(frame, 25),
              testing::ElementsAre(cv::Point2f(-1, -1), cv::Point2f(4, 1)));
}

TEST_P(OnTarget, ClassificationAppliesOneSoftmax) {
  OnnxWriter network;
  network.input("image", {1, 3, 1, 1})
      .node("flatten", "Flatten", {"image"}, {"logits"})
      .node("softmax", "Softmax", {"logits"}, {"probabilities"});
  for (const char* output : {"logits", "probabilities"}) {
    ClassificationModel model(read(OnnxWriter(network).output(output, {1, 3})));
    model.setEnableSoftmaxPostProcessing(true);
    EXPECT_THAT(model.classify(cv::Mat3b(1, 1, cv::Vec3b(0, 2, 0))),
                testing::Pair(1, testing::FloatNear(0.787F, 1e-3F)))  // e^2 / (e^2 + 2)
        << output;
  }
}

TEST_P(OnTarget, NoTaskTurnsANanIntoAnAnswer) {
  cv::Mat3f frame(2, 5, cv::Vec3f(0, 0, 1));
  frame(1, 3)[1] = NAN;
  const Net maps = read(test::identityModel({1, 3, 2, 5}));
  cv::Mat mask;
  EXPECT_THAT(errorOf([&] { SegmentationModel(maps).segment(frame, mask); }), HasSubstr("a NaN"));
  EXPECT_THAT(errorOf([&] { KeypointsModel(maps).estimate(frame); }), HasSubstr("a NaN"));
  ClassificationModel classifier(read(test::identityModel({1, 3, 1, 1})));
  EXPECT_THAT(errorOf([&] { classifier.classify(frame(cv::Rect(3, 1, 1, 1))); }),
              HasSubstr("a NaN"));

  TableDetector table(10);
  table.give("out", sideBySide({table.centres(), table.scores()}));
  DetectionModel detector = DetectionModel(read(table.model())).setOutputLayout("yolov8");
  Found found;
  const auto detect = [&](const cv::Mat& image, float threshold) {
    return errorOf(
        [&] { detector.detect(image, found.classes, found.scores, found.boxes, threshold, 0.5F); });
  };
  EXPECT_THAT(detect(frame, 0.5F), HasSubstr("a NaN"));
  EXPECT_THAT(detect(cv::Mat3b(8, 8, cv::Vec3b()), 50), HasSubstr("at most 1, found 50"));
}

TEST(Models, SayWhatIsWrong) {
  const cv::Mat3b frame(8, 8, cv::Vec3b());
  Found found;
  DetectionModel model(readNetFromONNX(test::convolutionalModel().bytes()));
  const auto detect = [&] { model.detect(frame, found.classes, found.scores, found.boxes); };
  EXPECT_THAT(errorOf(detect), HasSubstr("'features' [1,8,8,8]: name their layout"));
  EXPECT_THAT(errorOf([&] { model.setOutputLayout("yolov2000"); }), HasSubstr("yolov5, yolov8"));
  for (const char* layout :
       {"detection-output", "region", "yolov5", "yolov8", "yolov10", "yolox", "detr", "rt-detr"}) {
    model.setOutputLayout(layout);
    EXPECT_THAT(errorOf(detect), HasSubstr("; found 'averages' [1,8,1,1]")) << layout;
  }
  EXPECT_THAT(errorOf([&] { model.setOutputNames({"nothing"}); }), HasSubstr("nothing"));
  EXPECT_THAT(errorOf([&] { ClassificationModel(model.getNetwork_()).classify(frame); }),
              HasSubstr("setOutputNames"));
  EXPECT_THAT(errorOf([&] { ClassificationModel().classify(frame); }), HasSubstr("empty"));
  const Net anySize = readNetFromONNX(test::identityModel({1, 3, -1, -1}).bytes());
  EXPECT_THAT(errorOf([&] { ClassificationModel(anySize).classify(frame); }),
              HasSubstr("setInputSize"));

  TableDetector tooFew(10);
  tooFew.give("out", sideBySide({tooFew.centres(), tooFew.scores()}));
  model = DetectionModel(readNetFromONNX(tooFew.model().bytes())).setOutputLayout("yolox");
  EXPECT_THAT(errorOf(detect), HasSubstr("256x256 pixels, found 10 boxes"));
}

TEST_P(OnTarget, AModelHoldsItsWeightsOnceForItsTaskAndForPredict) {
  OnnxWriter model;
  model.input("image", {1, 3, 8, 8}).seeded("weights", {64, 3, 7, 7}, -1, 1);
  model.node("conv", "Conv", {"image", "weights"}, {"inner"}).seeded("mix", {4, 64, 1, 1}, -1, 1);
  model.node("head", "Conv", {"inner", "mix"}, {"scores"}).output("scores", {1, 4, 2, 2});
  const Net net = read(model);
  SegmentationModel segmenter(net);
  const cv::Mat frame = randomMat({8, 8}, 0, CV_8UC3);
  cv::Mat mask;
  segmenter.segment(frame, mask);
  const size_t once = net.getPlanCacheStats().weightBytes;
  std::vector<cv::Mat> scores;
  segmenter.predict(frame, scores);
  EXPECT_GT(once, 0);
  EXPECT_LT(net.getPlanCacheStats().weightBytes, once * 5 / 4);
}

}  // namespace
}  // namespace saker::dnn
