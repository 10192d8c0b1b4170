// The ways into the TFLite importer, how it names things, and what it refuses. test/ops compares
// the recorded models' outputs.
#include <gmock/gmock.h>

#include <random>
#include <saker/dnn.hpp>
#include <saker/dnn/layer.details.hpp>
#include <saker/inference.hpp>

#include "cases/case_folder.hpp"
#include "import/import.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace saker::test::tflite {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

std::filesystem::path folderOf(const char* family) {
  return std::filesystem::path(SAKER_RECORDED_CASES) / family;
}

std::string fileOf(const char* name, const char* family = "tflite") {
  return folderOf(family) / name / "model.tflite";
}

std::string errorOfReading(std::string_view bytes) {
  return errorOf<cv::Exception>([&] { importModel(ModelFormat::TfLite, {bytes}).verify(); });
}

cv::Mat blobOf(const HostTensor& tensor) {
  const HostTensor floats = tensor.converted(DType::Float32);
  const std::vector<int> sizes(tensor.shape().begin(), tensor.shape().end());
  return cv::Mat(sizes, CV_32F, floats.data()).clone();
}

TEST(TfLite, IsReadFromFilesAndMemoryAndKeptInEngineFiles) {
  const std::string file = fileOf("uint8");
  const std::string bytes = contentsOf(file);
  const std::string unaligned = " " + bytes;
  const TemporaryFolder folder;
  dnn::readNet(file).save(folder.path("model.saker"));
  const DataSet data = loadCase(folderOf("tflite") / "uint8").dataSets[0];
  for (dnn::Net net :
       {dnn::readNet(file), dnn::readNetFromTFLite(file), dnn::readNetFromTFLite(bytesOf(bytes)),
        dnn::readNetFromTFLite(unaligned.data() + 1, bytes.size()),
        dnn::readNet("TFLite", bytesOf(bytes)), dnn::readNet(folder.path("model.saker"))}) {
    net.setInput(blobOf(data.inputs[0]), "image");
    EXPECT_EQ(cv::norm(net.forward("features"), blobOf(data.expected[0])), 0);
  }
}

TEST(TfLite, DeclaresItsPortsAsNchwWithTheirScales) {
  const Engine quantized(fileOf("uint8"));
  EXPECT_EQ(quantized.inputs().at(0).type, ElementType::UInt8);
  EXPECT_THAT(quantized.inputs().at(0).shape, ElementsAre(1, 3, 4, 4));
  EXPECT_THAT(quantized.metadata(),
              ElementsAre(Pair("features.scale", "0.02353"), Pair("features.zero_point", "0"),
                          Pair("image.scale", "0.00787"), Pair("image.zero_point", "128")));
  EXPECT_THAT(Engine(fileOf("other_sizes")).inputs().at(0).shape, ElementsAre(-1, 3, -1, -1));
}

TEST(TfLite, HasALayerForEachOpButThoseThatUnpackWeights) {
  const Graph graph = importModelFiles(fileOf("half_and_sparse_weights"));
  ASSERT_EQ(graph.layers.size(), 2);
  const SourceLayer& first = graph.layers[0];
  EXPECT_EQ(first.type, "Convolution");
  ASSERT_EQ(first.weights.size(), 2);
  EXPECT_THAT(graph.info(first.weights[0]).constant.shape(), ElementsAre(4, 8, 1, 2));
  EXPECT_THAT(graph.layers[1].inputs, ElementsAre(first.name));
}

TEST(TfLite, GivesOneTableOfDetections) {
  EXPECT_THAT(dnn::readNet(fileOf("detection_across_classes")).getUnconnectedOutLayersNames(),
              ElementsAre("found"));
}

TEST(TfLite, DetectionModelFindsWhatLiteRtDoes) {
  const DataSet data = loadCase(folderOf("tflite") / "detector").dataSets[0];
  std::vector<cv::Mat> frames;
  dnn::imagesFromBlob(blobOf(data.inputs[0]), frames);
  dnn::DetectionModel model(fileOf("detector"));
  model.setInputSize(frames[0].size());
  std::vector<int> classes;
  std::vector<float> scores;
  std::vector<cv::Rect> boxes;
  model.detect(frames[0], classes, scores, boxes, 0.1F);
  const std::span rows = data.expected[0].values<const float>();
  ASSERT_EQ(classes.size(), rows.size() / 7);
  for (size_t i = 0; i < classes.size(); ++i) {
    EXPECT_EQ(classes[i], rows[7 * i + 1]);
    EXPECT_NEAR(scores[i], rows[7 * i + 2], 1e-6);
  }
}

class Scaled : public dnn::Layer {
 public:
  explicit Scaled(const dnn::LayerParams& params) : factor_(params.get<double>("factor")) {}
  static cv::Ptr<dnn::Layer> create(dnn::LayerParams& params) {
    return cv::makePtr<Scaled>(params);
  }

  void forward(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs,
               cv::OutputArrayOfArrays /*internals*/) override {
    inputs.getMat(0).convertTo(outputs.getMat(0), CV_32F, factor_);
  }

 private:
  double factor_;
};

TEST(TfLite, TakesCustomLayersWithTheirOptions) {
  const dnn::ScopedLayerRegistration registration("Scaled", Scaled::create);
  dnn::Net net = dnn::readNet(fileOf("custom_op", "tflite_refused"));
  net.setInput(cv::Mat(std::vector{1, 2, 4, 4}, CV_32F, cv::Scalar(2)));
  EXPECT_EQ(cv::sum(net.forward())[0], 32 * 5);
}

TEST(TfLite, SaysWhyItRefusesAModel) {
  const auto folders = caseFolders(folderOf("tflite_refused"));
  ASSERT_FALSE(folders.empty());
  for (const auto& folder : folders) {
    EXPECT_THAT(errorOfReading(contentsOf(folder / "model.tflite")),
                HasSubstr(contentsOf(folder / "error.txt")));
  }
  EXPECT_THAT(errorOfReading("version https://git-lfs"), HasSubstr("it begins with 'version"));
  EXPECT_THAT(errorOfReading("PK\x03\x04 and more"), HasSubstr("found a zip archive"));
  EXPECT_THAT(errorOf([] { dnn::readNet(fileOf("uint8"), fileOf("int8")); }),
              HasSubstr("a TFLite model is one file"));
}

TEST(TfLite, RefusesEveryCut) {
  const std::string whole = contentsOf(fileOf("uint8"));
  constexpr size_t kHeader = 8;
  constexpr size_t kPadding = 4;
  for (size_t size = kHeader; size < whole.size() - kPadding; ++size) {
    EXPECT_THAT(errorOfReading(whole.substr(0, size)), HasSubstr("cut short")) << size;
  }
}

TEST(TfLite, GivesASoundGraphOrAnErrorForAlteredBytes) {
  std::mt19937 random(1);
  int refused = 0;
  for (const auto& folder : caseFolders(folderOf("tflite"))) {
    const std::string whole = contentsOf(folder / "model.tflite");
    for (int round = 0; round < 100; ++round) {
      std::string bytes = whole;
      char& chosen = bytes[random() % bytes.size()];
      chosen = static_cast<char>(chosen ^ 1 << random() % 8);
      Graph graph;
      const std::string error =
          errorOf<cv::Exception>([&] { graph = importModel(ModelFormat::TfLite, {bytes}); });
      refused += error == kNothingThrown ? 0 : 1;
      EXPECT_NO_THROW(graph.verify()) << folder << " in round " << round;
    }
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace saker::test::tflite
