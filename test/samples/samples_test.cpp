// The samples' flags and defaults.
#include <gmock/gmock.h>

#include "common/command_line.hpp"
#include "support/files.hpp"
#include "support/harness.hpp"

namespace samples {
namespace {

TEST(CommandLine, TakesFlagsAnywhere) {
  const CommandLine line(
      {"--mean", "-1,2,3", "--size", "64x48", "model", "--out", "", "--label", "7", "one",
       "--label", "-1", "two"},
      {"",
       {{"out", "a.png"}, {"name", "usual"}, {"label", "0", "", /*isNumber=*/true}},
       /*takesSeveralInputs=*/true});
  EXPECT_THAT(line.inputs(), testing::ElementsAre("one", "two"));
  EXPECT_FALSE(line.has("out"));
  EXPECT_EQ(line.text("name"), "usual");
  EXPECT_EQ(line.number("label"), -1);
}

TEST(CommandLine, NamesTheFlagThatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"--size", "64"},      {"--size", "0x8"},     {"--size", "4x5x6"},
      {"--mean", "1,2"},     {"--scale", "much"},   {"--device", "tpu"},
      {"--channels", "grb"}, {"--threshold", "1z"}, {"--colour", "red"}};
  for (const auto& mistake : mistakes) {
    EXPECT_THAT(
        [&] {
          CommandLine({"model", "photo", mistake.first, mistake.second}, {});
        },
        testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr(mistake.first)))
        << mistake.second;
  }
  EXPECT_THROW(CommandLine({"model", "photo", "another"}, {}), std::runtime_error);
}

TEST(CommandLine, RefusesToWriteOverAnInput) {
  const saker::test::TemporaryFolder folder;
  const std::string photo = folder.write("photo.png", {1});
  const Sample sample{"", {{"out", photo, ""}}};
  EXPECT_THROW(CommandLine({"model.onnx", folder.path("./photo.png")}, sample), std::runtime_error);
  EXPECT_NO_THROW(CommandLine({"model.onnx", "other.png"}, sample));
}

TEST(CommandLine, GivesTrainedModelsTheUsualSettingsAndNames) {
  const std::string folder = saker::test::trainedModelsFolder();
  if (folder.empty()) GTEST_SKIP() << "no trained models";
  const auto best = [&](std::vector<std::string> words) {
    words.insert(words.end(), {"photo", "--device", "cpu"});
    return CommandLine(words, {})
        .predictor({})
        .predict(saker::readImage(folder + "/photos/astronaut.png"))
        .objects.at(0);
  };
  EXPECT_EQ(best({folder + "/yolox_nano/yolox_nano.onnx"}).name, "person");
  const std::string faces = folder + "/opencv_face_detector/opencv_face_detector";
  const saker::Object face = best({faces + "_uint8.pb", "--config", faces + ".pbtxt", "--channels",
                                   "bgr", "--mean", "104,177,123"});
  EXPECT_EQ(nameOf(face), "class 1") << "COCO's names are too many for it";
  EXPECT_LT(cv::jaccardDistance(face.box, {180, 62, 88, 112}), 0.3);
}

}  // namespace
}  // namespace samples
