// Reading ONNX models and tensor files, good and bad. make_import_files.py writes them.
#include "import/import.hpp"

#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "cases/case_folder.hpp"
#include "cpu/cpu.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/harness.hpp"

namespace saker::test {
namespace {

using Path = std::filesystem::path;
using testing::ElementsAre;
using testing::HasSubstr;

class Import : public testing::Test {
 protected:
  void SetUp() override {
    if (!exists(root_ / "tensors"))
      GTEST_SKIP() << "make_import_files.py has not written " << root_;
  }
  Path modelFile(const std::string& name) const { return root_ / "accepted" / name / "model.onnx"; }

  const Path root_ = SAKER_IMPORT_FILES;
};

std::vector<std::string> layerNames(const Graph& graph) {
  std::vector<std::string> names;
  names.reserve(graph.layers.size());
  for (const SourceLayer& layer : graph.layers) names.push_back(layer.name);
  return names;
}

TEST_F(Import, UnusualModelsAgreeWithOnnxRuntime) {
  const std::vector<Path> folders = caseFolders(root_ / "accepted");
  ASSERT_FALSE(folders.empty());
  for (const Path& folder : folders) {
    const Case loaded = loadCase(folder);
    loaded.graph.verify();
    const DataSet& data = loaded.dataSets.back();
    const auto outputs = evaluateNodeByNode(loaded.graph, data.inputs, cpu::evaluate).value();
    ASSERT_EQ(outputs.size(), data.expected.size()) << folder;
    for (size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_EQ(differenceBetween(outputs[i], data.expected[i], 1e-5), "") << folder;
    }
  }
}

TEST_F(Import, ErrorsNameTheFileAndTheCause) {
  const std::vector<Path> folders = caseFolders(root_ / "refused");
  ASSERT_FALSE(folders.empty());
  for (const Path& folder : folders) {
    const std::string error = exists(folder / "model.onnx")
                                  ? errorOf([&] { importModelFiles(folder / "model.onnx"); })
                                  : errorOf([&] { readTensorFile(folder / "tensor.npy"); });
    EXPECT_THAT(error, HasSubstr(folder.string()));
    std::ifstream parts(folder / "message.txt");
    for (std::string part; std::getline(parts, part);) EXPECT_THAT(error, HasSubstr(part));
  }
}

TEST_F(Import, ModelsPastALimitAreRefused) {
  const std::vector<Path> folders = caseFolders(root_ / "limits");
  ASSERT_FALSE(folders.empty());
  for (const Path& folder : folders) {
    const std::string error = errorOf([&] {
      Graph graph = importModelFiles(folder / "model.onnx");
      const HostTensor input = randomTensor(*graph.inputs[0].declaredShape, 1);
      run(std::move(graph), {input}, configuration("cpu"));
    });
    std::ifstream parts(folder / "message.txt");
    for (std::string part; std::getline(parts, part);) EXPECT_THAT(error, HasSubstr(part));
  }
}

TEST_F(Import, WrongPathsAreExplained) {
  const auto reading = [](const Path& model, const Path& config = {}) {
    return errorOf([&] { importModelFiles(model, config); });
  };
  EXPECT_THAT(reading(root_ / "absent.onnx"), HasSubstr("absent.onnx': no such file"));
  EXPECT_THAT(reading(root_), HasSubstr("found a folder"));
  EXPECT_THAT(reading(root_ / "outside.bin"), HasSubstr("cannot tell the format"));
  EXPECT_THAT(reading(modelFile("names"), root_ / "tensors/int8.raw.pb"), HasSubstr("different"));
  EXPECT_THAT(errorOf([&] { writeNpyFile(root_ / "absent/a.npy", HostTensor::ofInts({1})); }),
              HasSubstr("cannot write"));
}

TEST_F(Import, AModelInMemoryHasNoExternalData) {
  const std::string bytes = contentsOf(modelFile("external_data"));
  EXPECT_THAT(errorOf([&] { importModel(ModelFormat::Onnx, {bytes}); }),
              HasSubstr("read from a file"));
}

TEST_F(Import, LayersHaveNamesOfTheirOwnAndOutputsKeepTheirs) {
  const Graph graph = importModelFiles(modelFile("names"));
  EXPECT_THAT(layerNames(graph), ElementsAre("same", "b", "c", "d", "e", "y"));
  EXPECT_EQ(graph.findTensor("same").value, graph.findTensor("a").value);
  EXPECT_THAT(graph.layers.back().outputs, ElementsAre("y"));
  EXPECT_EQ(graph.inputs[0].declaredShape, Shape({kUnknown, 3}));
}

TEST_F(Import, TheNodesOfAFunctionAreLayersUnderItsCall) {
  EXPECT_THAT(layerNames(importModelFiles(modelFile("functions"))),
              ElementsAre("a", "a/b", "b", "b/c", "b/c/b", "b/b", "y", "y/b"));
}

TEST_F(Import, InnerTensorsKeepTheirStoredType) {
  const Graph graph = importModelFiles(modelFile("half_output"));
  EXPECT_EQ(graph.findTensor("x").storedType, DType::Float32);
  EXPECT_EQ(graph.findTensor("h").storedType, DType::Float16);
}

TEST_F(Import, DamagedModelsGiveAnErrorOrAWellFormedGraph) {
  std::mt19937 random(1);
  for (const Path& folder : caseFolders(root_ / "accepted")) {
    const std::string whole = contentsOf(folder / "model.onnx");
    for (int round = 0; round < 500; ++round) {
      std::string bytes = round % 10 == 0 ? whole.substr(0, 1 + random() % whole.size()) : whole;
      bytes[random() % bytes.size()] = static_cast<char>(random());
      Graph graph;
      errorOf([&] { graph = importModel(ModelFormat::Onnx, {bytes, {}, folder / "model.onnx"}); });
      ASSERT_NO_THROW(graph.verify()) << folder << " round " << round;
    }
  }
}

TEST_F(Import, TensorFilesAreReadInEveryTypeAndEncoding) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(root_ / "tensors")) {
    const HostTensor tensor = readTensorFile(entry.path());
    EXPECT_EQ(nameOf(tensor.type()), entry.path().stem().stem());
    const HostTensor expected =
        HostTensor::of({2, 3, 4}, identityPermutation(24)).converted(tensor.type());
    EXPECT_EQ(differenceBetween(tensor, expected, 0), "") << entry.path();
    ++count;
  }
  EXPECT_EQ(count, 60);
}

TEST_F(Import, NpyFilesAreWrittenAsNumPyWritesThem) {
  const TemporaryFolder folder;
  const Path written = folder.path("written.npy");
  for (const auto& entry : std::filesystem::directory_iterator(root_ / "tensors")) {
    if (entry.path().stem().extension() != ".plain") continue;
    writeNpyFile(written, readTensorFile(entry.path()));
    EXPECT_EQ(contentsOf(written), contentsOf(entry.path())) << entry.path();
  }
  for (const Shape& shape : {Shape{}, Shape{5}, Shape{2, 0}}) {
    const HostTensor tensor = HostTensor::zeros(DType::BFloat16, shape);
    writeNpyFile(written, tensor);
    EXPECT_EQ(differenceBetween(readTensorFile(written), tensor, 0), "");
  }
}

}  // namespace
}  // namespace saker::test
