// Hands bytes to each reader, past the checksums and sizes that would stop nearly all of them.
#include "fuzz/readers.hpp"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>
#include <opencv2/core.hpp>

#include "engine_file/engine_file.hpp"
#include "exercise.hpp"
#include "import/import.hpp"
#include "tuner/results.hpp"

namespace saker::fuzz {
namespace {

namespace fs = std::filesystem;

const fs::path& scratchFolder() {
  static const struct Folder {
    Folder() { fs::create_directories(path); }
    ~Folder() {
      std::error_code ignored;
      fs::remove_all(path, ignored);
    }
    fs::path path = fs::temp_directory_path() / text("saker_fuzz_", getpid());
  } kFolder;
  return kFolder.path;
}

void writeScratch(const fs::path& file, std::string_view bytes) {
  std::ofstream(file, std::ios::binary) << bytes;
}

void expectThat(bool condition, const char* what) {
  if (!condition) throw std::logic_error(what);
}

template <ModelFormat kFormat>
void readOneFile(std::string_view bytes) {
  planAndRun(importModel(kFormat, {bytes}), bytes.size());
}

template <ModelFormat kFormat>
void readTwoFiles(std::string_view bytes) {
  const size_t end = std::min(bytes.find(kBetweenFiles), bytes.size());
  const std::string_view weights = bytes.substr(std::min(end + kBetweenFiles.size(), bytes.size()));
  planAndRun(importModel(kFormat, {weights, bytes.substr(0, end)}), bytes.size());
}

// A .cfg that comes alone gets as many weights as it needs, which the error about too many tells.
void readDarknet(std::string_view bytes) {
  if (bytes.find(kBetweenFiles) != bytes.npos) return readTwoFiles<ModelFormat::Darknet>(bytes);
  static const std::string kWeights = std::string(16, '\0') + std::string(1 << 16, '\x3E') + "?";
  size_t surplus = 0;
  try {
    importModel(ModelFormat::Darknet, {kWeights, bytes});
  } catch (const cv::Exception& error) {
    constexpr std::string_view kRefusal = "the weights belong to another .cfg: ";
    const std::string_view message = error.what();
    if (!message.starts_with(kRefusal)) throw;
    std::from_chars(message.data() + kRefusal.size(), message.data() + message.size(), surplus);
  }
  const std::string_view weights(kWeights.data(), kWeights.size() - surplus);
  planAndRun(importModel(ModelFormat::Darknet, {weights, bytes}), bytes.size());
}

void readEngine(std::string_view given) {
  constexpr size_t kSizeOffset = 12;
  constexpr size_t kHeaderChecksumOffset = 20;
  std::string bytes(given);
  if (const uint64_t size = bytes.size(); size >= kHeaderChecksumOffset + 2 * sizeof(uint32_t)) {
    std::memcpy(&bytes[kSizeOffset], &size, sizeof size);
    for (const size_t end : {kHeaderChecksumOffset, size - sizeof(uint32_t)}) {
      const uint32_t checksum = crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), end);
      std::memcpy(&bytes[end], &checksum, sizeof checksum);
    }
  }
  EngineFile file = decodeEngineFile(bytes);
  TuningRecord().read(file.tuning);
  planAndRun(std::move(file.graph), std::hash<std::string>()(bytes), file.int8);
}

// The name admits an ONNX tensor as well as a .npy file.
void readTensor(std::string_view bytes) {
  writeScratch(scratchFolder() / "tensor.pb", bytes);
  const HostTensor tensor = readTensorFile(scratchFolder() / "tensor.pb");
  expectThat(std::ssize(tensor.toDoubles()) == elementCount(tensor.shape()), "elements are lost");
}

// The bytes as an entry's file, as the value in an entry that is whole, and as a tuning record.
void readCaches(std::string_view bytes) {
  const cuda::DiskCache disk(scratchFolder(), 1 << 20);
  disk.store("key", std::string(bytes));
  expectThat(disk.find("key") == bytes, "an entry came back changed");
  TuningRecord record;
  cuda::TuningResults(&disk, "k").find("ey", &record);

  writeScratch(scratchFolder() / "cuda" / stableHash("key"), bytes);
  if (const std::optional<std::string> found = disk.find("key")) {
    expectThat(bytes.starts_with(stableHash(*found)), "an altered entry was taken");
  }

  record.read(bytes);
  TuningRecord().read(record.bytes());
  cuda::TuningResults(nullptr, "k").find("ey", &record);
}

constexpr Reader kReaders[] = {
    {"onnx", Encoding::Protobuf, readOneFile<ModelFormat::Onnx>},
    {"tensorflow", Encoding::Protobuf, readOneFile<ModelFormat::TensorFlow>},
    {"text_graph", Encoding::TextThenProtobuf, readTwoFiles<ModelFormat::TensorFlow>},
    {"tflite", Encoding::Other, readOneFile<ModelFormat::TfLite>},
    {"darknet", Encoding::TextThenProtobuf, readDarknet},
    {"caffe", Encoding::TextThenProtobuf, readTwoFiles<ModelFormat::Caffe>},
    {"engine", Encoding::Other, readEngine},
    {"npy", Encoding::Other, readTensor},
    {"cache", Encoding::Other, readCaches},
};

// Errors of the compiler's own checks and of the standard library's, which no file should cause.
constexpr std::string_view kInternalErrors[] = {
    "after pass '",   "changed a type or a shape", "no layout meets", "expected the op ", "map::at",
    "_M_range_check", "bad optional access"};

}  // namespace

const Reader& readerNamed(std::string_view name) {
  const auto* found = std::ranges::find(kReaders, name, &Reader::name);
  require(found != std::end(kReaders), "no reader is named ", name);
  return *found;
}

std::string faultOn(const Reader& reader, std::string_view bytes) {
  try {
    reader.read(bytes);
  } catch (const cv::Exception& error) {
    const std::string_view message = error.what();
    for (const std::string_view part : kInternalErrors) {
      // A file's names are quoted in errors, and the fuzzer learns these words.
      if (message.find(part) != message.npos && bytes.find(part) == bytes.npos) return error.what();
    }
  } catch (const std::bad_alloc&) {
    return "";
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

}  // namespace saker::fuzz
