// saker predict, and images for the other commands.
#include <sys/wait.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "fixtures.hpp"

namespace saker::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class PredictCommand : public testing::Test {
 protected:
  void SetUp() override {
    folder_.write("seg.onnx", smallYolo(Task::Segment).bytes());
    std::filesystem::create_directory(folder_.path("photos"));
    writeImage(folder_.path("a.png"), sceneOf({80, 60}, 1));
    writeImage(folder_.path("photos/a.png"), sceneOf({30, 50}, 2));
    writeImage(folder_.path("photos/b.JPG"), sceneOf({64, 64}, 3));
    folder_.write("photos/._b.JPG", bytesOf("a fork"));
    folder_.write("photos/notes.txt", bytesOf("no image"));
  }

  // Gives the exit status.
  int saker(const std::string& arguments) const {
    const auto program = std::filesystem::canonical("/proc/self/exe").replace_filename("saker");
    return WEXITSTATUS(std::system(text("cd '", folder_.path(), "' && '", program.string(), "' ",
                                        arguments, " --backend cpu >output 2>errors")
                                       .c_str()));
  }
  std::string errors() const { return folder_.read("errors"); }

  TemporaryFolder folder_;
};

TEST_F(PredictCommand, SkipsABadImageAndSaysSo) {
  folder_.write("cut.png", bytesOf(folder_.read("a.png").substr(0, 200)));
  folder_.write("names.csv", bytesOf("id;name\r\n0;x\r\n1;y\r\n2;z\r\n"));
  EXPECT_EQ(saker("predict seg.onnx a.png cut.png absent.jpg photos --classes names.csv "
                  "--threshold 0.6 --json --out-dir out"),
            1);
  EXPECT_THAT(errors(), AllOf(HasSubstr("'cut.png': cannot decode the PNG"),
                              HasSubstr("'absent.jpg'"), HasSubstr("skipped 2 of 5")));
  const auto json = nlohmann::json::parse(folder_.read("output"));
  const Predictor predictor(engineOf(smallYolo(Task::Segment)),
                            {.classNames = {"x", "y", "z"}, .thresholds = {0.6F}});
  const std::vector<std::pair<std::string, std::string>> files{
      {"a.png", "a.png"}, {"photos/a.png", "a-2.png"}, {"photos/b.JPG", "b.JPG"}};
  ASSERT_EQ(json.size(), files.size());
  for (size_t i = 0; i < files.size(); ++i) {
    const cv::Mat image = readImage(folder_.path(files[i].first));
    EXPECT_EQ(json[i], nlohmann::json::parse(toJson(predictor.predict(image), files[i].first)));
    EXPECT_THAT(json[i]["objects"].at(0).at("outline"), testing::Not(testing::IsEmpty()));
    EXPECT_GT(cv::norm(readImage(folder_.path("out/" + files[i].second)), image, cv::NORM_INF),
              100);
  }
}

TEST_F(PredictCommand, NeverDrawsOverAnImage) {
  const std::string before = folder_.read("photos/a.png");
  EXPECT_EQ(saker("predict seg.onnx a.png photos --out-dir ./photos/"), 1);
  EXPECT_THAT(errors(), HasSubstr("would be lost"));
  EXPECT_EQ(folder_.read("photos/a.png"), before);
}

TEST_F(PredictCommand, NamesAWrongFlag) {
  for (const std::string flag : {"--size 0x8", "--size 4x5x6", "--mean 1,2", "--scale much",
                                 "--task boxes", "--threshold 50", "--batch 0"}) {
    EXPECT_EQ(saker("predict seg.onnx a.png " + flag), 2) << flag;
    EXPECT_THAT(errors(), HasSubstr(flag.substr(0, flag.find(' '))));
  }
  EXPECT_EQ(saker("predict seg.onnx a.png --classes voc"), 1);
  EXPECT_THAT(errors(), HasSubstr("21 names, but the model has 3 classes"));
}

TEST_F(PredictCommand, RunAndCalibrateTakeImages) {
  folder_.write("copy.onnx", OnnxWriter()
                                 .input("x", {1, 3, -1, -1})
                                 .node("copy", "Identity", {"x"}, {"y"})
                                 .output("y", {1, 3, -1, -1})
                                 .bytes());
  writeImage(folder_.path("flat.png"), cv::Mat3b(2, 5, cv::Vec3b(10, 20, 30)));
  EXPECT_EQ(saker("run copy.onnx --input flat.png --out-dir out"), 1);
  EXPECT_THAT(errors(), HasSubstr("'mean' and 'scale'"));
  ASSERT_EQ(saker("run copy.onnx --input flat.png --mean 2,4,6 --scale 1/2 --out-dir out"), 0)
      << errors();
  const cv::Mat1f blob = readTensor(folder_.path("out/output_0.npy")).toMat().reshape(1, {3, 10});
  EXPECT_THAT(std::vector<float>(blob.col(9)), testing::ElementsAre(14, 8, 2));

  ASSERT_EQ(saker("build seg.onnx --calibrate photos -o seg.saker"), 0) << errors();
  EXPECT_THAT(errors(), HasSubstr("2 of 2 samples"));
  ASSERT_EQ(saker("predict seg.saker a.png"), 0) << errors();
  EXPECT_THAT(folder_.read("output"), HasSubstr("dog's bed"));
}

}  // namespace
}  // namespace saker::test
