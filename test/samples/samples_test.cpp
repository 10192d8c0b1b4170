// The samples' presets and drawing, alone and with trained detectors.
#include <gmock/gmock.h>
#include <png.h>

#include "common/class_names.hpp"
#include "common/detector.hpp"
#include "common/drawing.hpp"
#include "common/preprocessing.hpp"
#include "support/files.hpp"
#include "support/harness.hpp"

namespace samples {
namespace {

cv::Mat tensor(const std::vector<int>& sizes, const std::vector<float>& values) {
  return cv::Mat(values, true).reshape(1, sizes);
}

double overlap(const cv::Rect2d& first, const cv::Rect2d& second) {
  return 1 - cv::jaccardDistance(first, second);
}

TEST(CommandLine, TakesFlagsAnywhere) {
  const CommandLine line(
      {"--mean", "-1,2,3", "--scale", "0.5", "--size", "64x48", "model", "--out", "", "--label",
       "7", "photo", "--label", "-1", "--channels", "rgb"},
      {{"out", "a.png"}, {"name", "usual"}, {"label", "0", "", /*isNumber=*/true}});
  EXPECT_EQ(line.model(), "model");
  EXPECT_EQ(line.input(), "photo");
  EXPECT_FALSE(line.has("out"));
  EXPECT_EQ(line.text("name"), "usual");
  EXPECT_EQ(line.number("label"), -1);
  saker::dnn::Model model;
  line.configure(model, {});
  EXPECT_EQ(model.getInputParams().mean, cv::Scalar(-1, 2, 3));
  EXPECT_EQ(model.getInputParams().scalefactor, cv::Scalar::all(0.5));
  EXPECT_EQ(model.getInputParams().size, cv::Size(64, 48));
  EXPECT_TRUE(model.getInputParams().swapRB);
}

TEST(CommandLine, NamesTheFlagThatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"--size", "64"},      {"--size", "0x8"},     {"--size", "4x5x6"},
      {"--mean", "1,2"},     {"--scale", "much"},   {"--device", "tpu"},
      {"--channels", "grb"}, {"--threshold", "1z"}, {"--colour", "red"}};
  for (const auto& mistake : mistakes) {
    EXPECT_THAT(
        [&] {
          CommandLine({"model", "photo", mistake.first, mistake.second}, Detector::flags());
        },
        testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr(mistake.first)))
        << mistake.second;
  }
}

TEST(Preprocessing, CoversWithinBounds) {
  EXPECT_EQ(coveringSize({30, 20}, {60, 60}), cv::Size(90, 60));
  EXPECT_EQ(coveringSize({1000, 100}, {60, 60}), cv::Size(100, 10));
}

TEST(Drawing, PaintsTheVisiblePartOfAMask) {
  cv::Mat3b image(100, 100, cv::Vec3b());
  const cv::Mat rightHalf = tensor({1, 2}, {0, 1});
  drawDetections(image, {{0, 0.9F, {-20, 30, 100, 1e6}, rightHalf}, {1, 0.9F, {200, 0, 5, 5}}}, {});
  EXPECT_NE(image(70, 50), cv::Vec3b());
  EXPECT_EQ(image(70, 15), cv::Vec3b());
  EXPECT_EQ(image(70, 90), cv::Vec3b());
}

TEST(Flags, RefuseToWriteOverAnInput) {
  const saker::test::TemporaryFolder folder;
  const std::string photo = folder.write("photo.png", {1});
  const std::vector<Flag> flags{{"out", photo, ""}};
  EXPECT_THROW(CommandLine({"model.onnx", folder.path("./photo.png")}, flags), std::runtime_error);
  EXPECT_NO_THROW(CommandLine({"model.onnx", "other.png"}, flags));
}

TEST(ClassNames, FollowEachNumbering) {
  EXPECT_EQ(cocoClasses().size(), 80);
  EXPECT_EQ(nameOfLabel(41, cocoClasses()), "cup");
  EXPECT_EQ(nameOfLabel(47, cocoCategories(1)), "cup");
  EXPECT_EQ(nameOfLabel(90, cocoCategories(1)), "toothbrush");
  EXPECT_EQ(nameOfLabel(15, vocClasses()), "person");
  EXPECT_EQ(nameOfLabel(12, cocoCategories(1)), "class 12");
}

TEST(ClassNames, ComeFromAnyPlainList) {
  const saker::test::TemporaryFolder folder;
  const auto read = [&](const std::string& text) {
    return readClassNames(folder.write("names.txt", saker::test::bytesOf(text)));
  };
  for (const char* text : {"cat\n\nC# book", "\xEF\xBB\xBF\tcat \r\n\r\nC# book\r\n",
                           "cat\r\rC# book\r", "# pets\n\ncat\n\n  # others\nC# book\n"}) {
    EXPECT_THAT(read(text), testing::ElementsAre("cat", "", "C# book")) << text;
  }
  // A character beyond 16 bits, in both byte orders of UTF-16.
  for (const char* text : {"\xFF\xFE\x3E\xD8\x85\xDD", "\xFE\xFF\xD8\x3E\xDD\x85"}) {
    EXPECT_THAT(read(text), testing::ElementsAre("\U0001F985"));
  }
  const std::vector<std::pair<std::string, std::string>> others{
      {" \n", "empty"}, {{'a', '\0'}, "binary"}, {{'\xFF', '\xFE', 'a'}, "binary"}};
  for (const auto& other : others) {
    EXPECT_THAT([&] { read(other.first); },
                testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr(other.second)));
  }
  EXPECT_THROW(readClassNames(folder.path("")), std::runtime_error);
}

class TrainedDetector : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (folder_.empty()) GTEST_SKIP() << "no trained models";
    const std::string reason = saker::test::whyUnavailable(saker::test::configuration(GetParam()));
    if (!reason.empty()) GTEST_SKIP() << reason;
  }

  // As object_detection does with these words after the model's and the photo's names.
  void load(const std::string& model, std::vector<std::string> words = {}) {
    const std::string device = GetParam() == "cpu" ? "cpu" : "fp16";
    words.insert(words.begin(), {folder_ + "/" + model, "photo", "--device", device});
    detector_.emplace(CommandLine(words, Detector::flags()));
    detector_->net().enableFallback(false);
  }

  cv::Mat readPhoto(const std::string& name) const {
    png_image png{.version = PNG_IMAGE_VERSION};
    EXPECT_TRUE(png_image_begin_read_from_file(&png, (folder_ + "/photos/" + name).c_str()));
    png.format = PNG_FORMAT_BGR;
    cv::Mat3b image(static_cast<int>(png.height), static_cast<int>(png.width));
    EXPECT_TRUE(png_image_finish_read(&png, nullptr, image.data, 0, nullptr));
    return image;
  }

  // The best box of that class.
  Detection find(const std::string& name, const std::string& photo) {
    for (const Detection& detection : detector_->detect(readPhoto(photo))) {
      if (nameOfLabel(detection.label, detector_->classNames()) == name) return detection;
    }
    ADD_FAILURE() << "no " << name << " in " << photo;
    return {};
  }

  const std::string folder_ = saker::test::trainedModelsFolder().string();
  std::optional<Detector> detector_;
};

// The scores and boxes are ONNX Runtime's, after Pillow's resizing.
TEST_P(TrainedDetector, YoloxFindsThePersonTheCatAndTheCup) {
  load("yolox_nano/yolox_nano.onnx");
  const Detection person = find("person", "astronaut.png");
  EXPECT_NEAR(person.score, 0.93, 0.05);
  EXPECT_GT(overlap(person.box, {cv::Point2d(11, 20), cv::Point2d(368, 507)}), 0.9);
  EXPECT_NEAR(find("cat", "chelsea.png").score, 0.62, 0.1);
  const Detection cup = find("cup", "coffee.png");
  EXPECT_NEAR(cup.score, 0.90, 0.05);
  EXPECT_GT(overlap(cup.box, {cv::Point2d(162, 15), cv::Point2d(422, 293)}), 0.9);
  EXPECT_NEAR(find("dining table", "coffee.png").score, 0.73, 0.1);
  EXPECT_EQ(detector_->net().getPlansBuilt(), 1) << "for photos of three sizes";
}

TEST_P(TrainedDetector, DarknetFindsThePerson) {
  load("yolo_fastest/yolo-fastest-1.1.weights",
       {"--config", folder_ + "/yolo_fastest/yolo-fastest-1.1.cfg"});
  EXPECT_GT(overlap(find("person", "astronaut.png").box, {11, 20, 357, 487}), 0.7);
}

TEST_P(TrainedDetector, SsdFindsTheFace) {
  load("opencv_face_detector/opencv_face_detector_uint8.pb",
       {"--config", folder_ + "/opencv_face_detector/opencv_face_detector.pbtxt", "--channels",
        "bgr", "--mean", "104,177,123"});
  // The face's label is that of a person in COCO.
  EXPECT_GT(overlap(find("person", "astronaut.png").box, {180, 62, 88, 112}), 0.7);
}

INSTANTIATE_TEST_SUITE_P(, TrainedDetector, testing::Values("cpu", "cuda_fp16"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace samples
