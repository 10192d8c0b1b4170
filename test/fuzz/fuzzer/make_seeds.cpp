// make_fuzz_seeds OUT FOLDER... turns the small models and tensors under the folders into a folder
// of seeds for each fuzzer.
#include <cstdio>
#include <fstream>
#include <sstream>

#include "compile/int8.hpp"
#include "engine_file/engine_file.hpp"
#include "fuzz/readers.hpp"
#include "graph/ops/linear.hpp"
#include "import/import.hpp"
#include "runtime/tuning_record.hpp"

namespace saker::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestSeed = 16 << 10;

std::string contentsOf(const fs::path& file) {
  std::stringstream bytes;
  bytes << std::ifstream(file, std::ios::binary).rdbuf();
  return bytes.str();
}

std::shared_ptr<const Int8Scheme> madeUpScales(const Graph& graph) {
  constexpr ValueRange kRange{-2, 6};
  Int8Scheme scheme{.inputRanges = std::vector(graph.inputs.size(), kRange),
                    .outputRanges = std::vector(graph.outputs.size(), kRange)};
  for (const Node& node : graph.nodes) {
    if (ops::epilogueOf(node.op) == nullptr || node.layers.empty()) continue;
    const LayerId layer = node.layers.front();
    scheme.ranges[{layer, false}] = scheme.ranges[{layer, true}] = kRange;
    scheme.pinned[layer] = true;
    const HostTensor& weights = graph.info(node.inputs[ops::kWeights]).constant;
    if (const auto* conv = node.op.as<ops::Conv>(); conv != nullptr && weights) {
      scheme.means[layer] = HostTensor::zeros(DType::Float32, {weights.shape()[1] * conv->groups});
    }
  }
  return std::make_shared<const Int8Scheme>(std::move(scheme));
}

class Seeds {
 public:
  explicit Seeds(fs::path folder) : folder_(std::move(folder)) {}

  void add(std::string_view reader, const std::string& bytes) const {
    if (bytes.size() > kLargestSeed) return;
    fs::create_directories(folder_ / reader);
    std::ofstream(folder_ / reader / stableHash(bytes), std::ios::binary) << bytes;
  }

  void addFile(const fs::path& file) const {
    const auto beside = [&](const char* extension) {
      return fs::path(file).replace_extension(extension);
    };
    const fs::path extension = file.extension();
    if (extension == ".onnx") addModel("onnx", file);
    if (extension == ".tflite") addModel("tflite", file);
    if (extension == ".prototxt") addModel("caffe", beside(".caffemodel"), file);
    if (extension == ".pbtxt") addModel("text_graph", beside(".pb"), file);
    if (extension == ".cfg") {
      addModel("darknet", beside(".weights"), file);
      add("darknet", contentsOf(file));
    }
    if (file.filename() == "model.pb" && !exists(beside(".pbtxt"))) addModel("tensorflow", file);
    if (file.parent_path().filename() == "tensors") add("npy", contentsOf(file));
  }

 private:
  void addModel(std::string_view reader, const fs::path& weights,
                const fs::path& config = {}) const {
    if (exists(weights) && file_size(weights) > kLargestSeed) return;
    add(reader,
        (config.empty() ? "" : text(contentsOf(config), kBetweenFiles)) + contentsOf(weights));
    try {
      EngineFile engine{importModelFiles(weights, config)};
      add("engine", encodeEngineFile(engine));
      engine.int8 = madeUpScales(engine.graph);
      if (!engine.int8->ranges.empty()) add("engine", encodeEngineFile(engine));
    } catch (const std::exception& error) {
      logDebug(error.what());  // tests make damaged models too
    }
  }

  fs::path folder_;
};

}  // namespace
}  // namespace saker::fuzz

int main(int argc, char** argv) {
  using namespace saker;
  if (argc < 3) {
    std::fputs("Usage: make_fuzz_seeds OUT FOLDER...\n", stderr);
    return 2;
  }
  const fuzz::Seeds seeds(argv[1]);
  for (const char* folder : std::span(argv + 2, argv + argc)) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
      seeds.addFile(entry.path());
    }
  }
  TuningRecord record;
  record.store("key", {"first", "second"});
  seeds.add("cache", record.bytes());
  seeds.add("cache", text(stableHash("first\nsecond\n"), " 3\nkey\nfirst\nsecond\n"));
}
