// Detectors' heads as exporters write them, each held against every layout.
#include "fixtures.hpp"

namespace saker::dnn {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// Over an image of 32x32, with 21 cells. A part is [1,values,boxes].
class HeadWriter {
 public:
  explicit HeadWriter(int boxes) : boxes_(boxes) { model_.input("image", {1, 3, 32, 32}); }

  std::string op(const std::string& type, const Strings& inputs, const std::string& with = "") {
    std::string name = type + std::to_string(++count_);
    model_.node(name + "_node", type, inputs, {name}, with);
    return name;
  }
  std::string number(float value) { return constant({}, {value}); }
  std::string cast(const std::string& value, int type) {
    return op("Cast", {value}, OnnxWriter::integer("to", type));
  }
  std::string ints(const std::vector<float>& values) {
    return cast(constant({std::ssize(values)}, values), OnnxWriter::kInt64);
  }
  std::string layer(int values) {
    const std::string weights = "weights" + std::to_string(++count_);
    model_.seeded(weights, {int64_t{values} * boxes_, 3, 32, 32}, -0.01F, 0.01F);
    return op("Reshape",
              {op("Conv", {"image", weights}), ints({1, static_cast<float>(values), -1})});
  }
  std::string part(const std::string& whole, float first, float end) {
    return op("Slice", {whole, ints({first}), ints({end}), ints({1})});
  }
  std::string sigmoid(const std::string& logits) { return op("Sigmoid", {logits}); }
  std::string scores(int values) { return sigmoid(layer(values)); }
  std::string pixels(const std::string& raw) { return op("Mul", {raw, number(8)}); }
  std::string boxes() { return pixels(layer(4)); }
  std::string labels() {
    return cast(op("ArgMax", {layer(3)}, OnnxWriter::integer("axis", 1)), OnnxWriter::kFloat);
  }
  std::string rounded(const std::string& value) {
    const std::string scale = number(1 / 255.F);
    return op("DequantizeLinear", {op("QuantizeLinear", {value, scale}), scale});
  }
  std::string columns(const Strings& parts) {
    return op("Concat", parts, OnnxWriter::integer("axis", 1));
  }
  std::string rows(const Strings& parts) {
    return op("Transpose", {columns(parts)}, OnnxWriter::integers("perm", {0, 2, 1}));
  }

  // The layouts that `detect` takes these outputs in. The others' errors must name them.
  Strings layoutsOf(const Strings& outputs) const {
    OnnxWriter whole = model_;
    for (const std::string& name : outputs) whole.output(name, {1, -1, -1});
    const Net net = readNetFromONNX(whole.bytes());
    Strings taken;
    for (const char* layout : {"detection-output", "region", "yolov5", "yolo11", "yolov10", "yolox",
                               "detr", "rt-detr"}) {
      DetectionModel model(net);
      model.setOutputLayout(layout);
      const std::string error = errorOf([&] {
        std::vector<int> classes;
        std::vector<float> found;
        std::vector<cv::Rect> places;
        model.detect(cv::Mat3b(32, 32, cv::Vec3b()), classes, found, places);
      });
      if (error == errorOf([] {})) {
        taken.emplace_back(layout);
      } else if (error.find("32x32 pixels") == std::string::npos) {  // YOLOX's count of cells
        EXPECT_THAT(error, AllOf(HasSubstr("the layout "), HasSubstr(layout)));
      }
    }
    return taken;
  }

 private:
  std::string constant(const OnnxWriter::Sizes& shape, const std::vector<float>& values) {
    std::string name = "constant" + std::to_string(++count_);
    model_.constant(name, shape, values);
    return name;
  }

  OnnxWriter model_;
  int boxes_;
  int count_ = 0;
};

constexpr int kHeadCells = 16 + 4 + 1;

TEST(Heads, WithABoxForEachCellFitOneLayout) {
  HeadWriter h(kHeadCells);
  for (const int classes : {1, 2, 3}) {
    SCOPED_TRACE(classes);
    const Strings v8{h.boxes(), h.scores(classes)};
    EXPECT_THAT(h.layoutsOf({h.columns(v8)}), ElementsAre("yolo11"));
    EXPECT_THAT(h.layoutsOf({h.rows(v8)}), ElementsAre("yolo11"));
    EXPECT_THAT(h.layoutsOf({h.rows({h.layer(4), h.scores(1), h.scores(classes)})}),
                ElementsAre("yolox"));
    EXPECT_THAT(h.layoutsOf({h.rows({h.boxes(), h.scores(1), h.scores(classes)})}),
                ElementsAre("yolov5"));
  }
  EXPECT_THAT(h.layoutsOf({h.columns({h.boxes(), h.rounded(h.scores(3))})}), ElementsAre("yolo11"));
}

TEST(Heads, WithAnchorsOrOtherStridesFitOneLayout) {
  HeadWriter v5(3 * kHeadCells);
  const std::string all = v5.scores(8);
  const std::string boxes = v5.pixels(v5.part(all, 0, 4));
  EXPECT_THAT(v5.layoutsOf({v5.rows({boxes, v5.part(all, 4, 8)})}), ElementsAre("yolov5"));
  EXPECT_THAT(v5.layoutsOf({v5.rows({boxes, v5.part(all, 4, 6)})}), ElementsAre("yolov5"));
  EXPECT_THAT(v5.layoutsOf({v5.columns({boxes, v5.part(all, 4, 8)})}), ElementsAre());

  HeadWriter fine(64 + kHeadCells);
  const Strings v8{fine.boxes(), fine.scores(3)};
  EXPECT_THAT(fine.layoutsOf({fine.columns(v8)}), ElementsAre("yolo11"));
  // Of an unknown number of cells, the first score could be an objectness.
  EXPECT_THAT(fine.layoutsOf({fine.rows(v8)}), ElementsAre("yolov5", "yolo11"));
}

TEST(Heads, ThatAreEndToEndFitOneLayout) {
  HeadWriter h(30);
  EXPECT_THAT(h.layoutsOf({h.rows({h.boxes(), h.scores(1), h.labels()})}), ElementsAre("yolov10"));
  EXPECT_THAT(h.layoutsOf({h.rows({h.scores(4), h.scores(1), h.labels()})}),
              ElementsAre("rt-detr"));
  EXPECT_THAT(h.layoutsOf({h.rows({h.scores(4), h.scores(2)})}), ElementsAre("rt-detr"));
  // As after a suppression inside the graph, which hides what the columns are.
  const std::string hidden = h.op("CumSum", {h.layer(6), h.ints({1})});
  EXPECT_THAT(h.layoutsOf({h.rows({hidden})}), ElementsAre("yolov10"));
}

TEST(Heads, AreFollowedThroughAssignments) {
  HeadWriter h(3 * kHeadCells);
  const std::string all = h.layer(8);
  const auto assigned = [&](const std::string& whole, float row) {
    const std::string place = h.op("Reshape", {h.ints({0, row}), h.ints({1, 1, 2})});
    return h.op("ScatterND", {whole, place, h.pixels(h.part(all, row, row + 1))});
  };
  const std::string plain = assigned(h.sigmoid(all), 0);
  EXPECT_THAT(h.layoutsOf({h.rows({plain})}), ElementsAre("yolov5"));
  EXPECT_THAT(h.layoutsOf({h.rows({assigned(plain, 5)})}), ElementsAre());
}

TEST(Heads, WithOtherValuesFitNoLayout) {
  HeadWriter v5(3 * kHeadCells);
  const std::string all = v5.layer(16);
  const std::string objectness = v5.sigmoid(v5.part(all, 4, 5));
  const std::string face = v5.sigmoid(v5.part(all, 15, 16));
  const std::string extra = v5.part(all, 5, 15);
  EXPECT_THAT(v5.layoutsOf({v5.rows({v5.boxes(), objectness, v5.pixels(extra), face})}),
              ElementsAre());
  EXPECT_THAT(v5.layoutsOf({v5.rows({v5.boxes(), objectness, face, extra})}), ElementsAre());

  HeadWriter h(kHeadCells);
  const std::string angle = h.op("Mul", {h.scores(1), h.number(3.14F)});
  for (const Strings& parts : {Strings{h.boxes(), h.rounded(h.scores(3)), h.rounded(h.layer(8))},
                               Strings{h.boxes(), h.scores(1), angle},
                               Strings{h.boxes(), h.layer(3)}, Strings{h.layer(9)}}) {
    EXPECT_THAT(h.layoutsOf({h.columns(parts)}), ElementsAre());
    EXPECT_THAT(h.layoutsOf({h.rows(parts)}), ElementsAre());
  }
  EXPECT_THAT(h.layoutsOf({h.rows({h.scores(3)}), h.rows({h.boxes()})}), ElementsAre());

  HeadWriter few(30);
  EXPECT_THAT(few.layoutsOf({few.rows({few.boxes(), few.scores(1), few.labels(), few.layer(1)})}),
              ElementsAre());
  EXPECT_THAT(few.layoutsOf({few.rows({few.scores(3)}), few.rows({few.scores(4)})}), ElementsAre());
}

}  // namespace
}  // namespace saker::dnn
