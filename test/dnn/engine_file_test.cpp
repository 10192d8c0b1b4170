// Saving a Net and opening it again.
#include <filesystem>
#include <opencv2/core/utils/logger.hpp>

#include "fixtures.hpp"

namespace saker::dnn {
namespace {

using test::bytesOf;
using test::convolutionalModel;
using test::TemporaryFolder;
using testing::AllOf;
using testing::HasSubstr;

std::ptrdiff_t filesIn(const std::string& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

// The tuner logs each step that it times.
bool tunesDuringForward(Net& net, cv::Mat& output) {
  const std::string log = logOf([&] {
    cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_DEBUG);
    output = net.forward();
  });
  return occurrences("tuning layer", log) > 0;
}

TEST_P(OnTarget, AnEngineFileBuiltAtOneSizeRunsAtAnotherWithoutItsSource) {
  const TemporaryFolder folder;
  {
    Net source = read(convolutionalModel());
    source.setInput(randomMat({1, 3, 8, 8}, 1));
    source.forward();
    source.save(folder.path("model.saker"));
  }
  Net net = readNet(folder.path("model.saker"));
  std::filesystem::remove(folder.path("model.saker"));
  if (device() == Device::Cuda) net.setPreferableBackend(DNN_BACKEND_CUDA);
  const cv::Mat input = randomMat({2, 3, 20, 12}, 2);
  net.setInput(input);
  EXPECT_TRUE(agrees(net.forward(), referenceFor(convolutionalModel(), input)));
  EXPECT_TRUE(agrees(net.forward("relu"), referenceFor(convolutionalModel(), input, "relu")));

  net.setPreferableTarget(DNN_TARGET_CPU);
  EXPECT_TRUE(agrees(net.forward(), referenceFor(convolutionalModel(), input)));
}

TEST_P(OnGpu, AnEngineFileKeepsItsPrecisionAndNeedsNoTuning) {
  const TemporaryFolder folder;
  const cv::Mat input = randomMat({1, 3, 24, 24}, 1);
  cv::Mat first;
  Net source = read(convolutionalModel());
  source.setCacheDir(folder.path("first cache"));
  source.setInput(input);
  EXPECT_TRUE(tunesDuringForward(source, first));
  source.save(folder.path("model.saker"));

  cv::Mat second;
  Net net = readNet(folder.path("model.saker"));
  net.setPreferableBackend(DNN_BACKEND_CUDA);
  net.setCacheDir(folder.path("second cache"));
  net.setInput(input);
  EXPECT_FALSE(tunesDuringForward(net, second));
  EXPECT_EQ(valuesOf(second), valuesOf(first));
}

class EngineFile : public testing::Test {
 protected:
  void SetUp() override { source_.save(path_); }

  const TemporaryFolder folder_;
  const std::string path_ = folder_.path("model.saker");
  Net source_ = readNetFromONNX(convolutionalModel().bytes());
};

TEST_F(EngineFile, OpensFromMemoryAndUnderAnyName) {
  const std::vector<uchar> bytes = bytesOf(folder_.read("model.saker"));
  for (const Net& net : {readNet("saker", bytes), readNet(folder_.write("model.bin", bytes))}) {
    EXPECT_EQ(net.getLayerNames(), source_.getLayerNames());
    EXPECT_EQ(net.getUnconnectedOutLayersNames(), source_.getUnconnectedOutLayersNames());
    EXPECT_EQ(net.getInputPorts().at(0).shape, source_.getInputPorts().at(0).shape);
  }
}

TEST_F(EngineFile, IsRefusedWithItsNameAndTheCause) {
  std::vector<uchar> bytes = bytesOf(folder_.read("model.saker"));
  EXPECT_THAT(errorOf([&] { readNet(path_, "model.cfg"); }), HasSubstr("stands alone"));
  ++bytes[bytes.size() / 2];
  EXPECT_THAT(errorOf([&] { readNet(folder_.write("a.saker", bytes)); }),
              AllOf(HasSubstr("a.saker"), HasSubstr("altered")));
  bytes.pop_back();
  EXPECT_THAT(errorOf([&] { readNet(folder_.write("b.saker", bytes)); }),
              AllOf(HasSubstr("b.saker"), HasSubstr("cut short")));
}

TEST_F(EngineFile, IsReplacedWholeAndLeavesNoDraft) {
  const std::string before = folder_.read("model.saker");
  std::filesystem::create_hard_link(path_, folder_.path("still open"));
  readNetFromONNX(test::arithmeticModel().bytes()).save(path_);
  EXPECT_EQ(readNet(path_).getInputPorts().size(), 3);
  EXPECT_EQ(folder_.read("still open"), before);
  EXPECT_EQ(filesIn(folder_.path("")), 2);
}

TEST_F(EngineFile, KeepsTheModeAndTheLinkOfWhatItReplaces) {
  namespace fs = std::filesystem;
  constexpr fs::perms kMode =
      fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_read;
  fs::permissions(path_, kMode);
  fs::create_symlink("model.saker", folder_.path("current"));
  fs::create_symlink("next.saker", folder_.path("next"));
  Net other = readNetFromONNX(test::arithmeticModel().bytes());
  for (const char* link : {"current", "next"}) {
    other.save(folder_.path(link));
    EXPECT_TRUE(fs::is_symlink(folder_.path(link)));
  }
  EXPECT_EQ(readNet(path_).getInputPorts().size(), 3);
  EXPECT_EQ(folder_.read("next.saker"), folder_.read("model.saker"));
  EXPECT_EQ(fs::status(path_).permissions(), kMode);
  EXPECT_EQ(filesIn(folder_.path("")), 4);
}

TEST_F(EngineFile, NeitherItNorADumpReplacesTheModel) {
  const std::string model = folder_.write("model.onnx", convolutionalModel().bytes());
  std::filesystem::create_symlink(model, folder_.path("link.saker"));
  Net net = readNet(model);
  Net quantized = net.quantize(randomMat({1, 3, 8, 8}, 1), CV_8S, CV_8S);
  for (const std::string& path : {model, folder_.path("link.saker")}) {
    for (const auto write : {&Net::save, &Net::dumpToFile, &Net::dumpToPbtxt}) {
      for (Net each : {net, net.share(), quantized}) {
        EXPECT_THAT(errorOf([&] { (each.*write)(path); }),
                    AllOf(HasSubstr(path), HasSubstr("is the input")));
      }
    }
  }
  EXPECT_EQ(bytesOf(folder_.read("model.onnx")), convolutionalModel().bytes());
  EXPECT_THAT(errorOf([&] { readNet(path_).dumpToFile(path_); }), HasSubstr("is the input"));
}

TEST_F(EngineFile, SaysWhyItCannotBeWritten) {
  EXPECT_THAT(errorOf([&] { source_.save(folder_.path("absent/model.saker")); }),
              HasSubstr("cannot write"));
  EXPECT_THAT(errorOf([&] { source_.save(folder_.path("")); }), HasSubstr("a folder"));
  EXPECT_THAT(errorOf([&] { Net().save(path_); }), HasSubstr("empty"));
  EXPECT_EQ(filesIn(folder_.path("")), 1);
}

}  // namespace
}  // namespace saker::dnn
