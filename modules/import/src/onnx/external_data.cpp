// Finds and reads external data, which must not lie outside the model's folder.
#include "onnx/external_data.hpp"

#include <charconv>
#include <filesystem>

#include "core/import_budget.hpp"
#include "import/files.hpp"

namespace saker::onnx {
namespace {

namespace fs = std::filesystem;

std::optional<uint64_t> numberEntry(const ByName<std::string>& entries, std::string_view key) {
  const auto found = entries.find(key);
  if (found == entries.end()) return std::nullopt;
  const std::string& digits = found->second;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  require(error == std::errc() && end == digits.data() + digits.size(), "expected a number as its ",
          key, ", found '", digits, "'");
  return number;
}

bool staysInside(const fs::path& relative) {
  return !relative.empty() && relative.is_relative() && *relative.begin() != "..";
}

// A model comes from a stranger and must not read the user's other files, by name or through a
// link. Where the model itself is a link, as in Hugging Face's cache, the folder that it leads to
// is the model's too.
std::string pathInside(const fs::path& modelFile, const std::string& location) {
  require(staysInside(fs::path(location).lexically_normal()) &&
              location.find('\0') == std::string::npos,
          "expected a file inside the model's folder");
  const fs::path root = fs::canonical(fs::absolute(modelFile).parent_path());
  const fs::path file = fs::weakly_canonical(root / location);
  require(staysInside(file.lexically_relative(root)) ||
              file.parent_path() == fs::weakly_canonical(modelFile).parent_path(),
          "expected a file inside the model's folder, found a link that leaves it");
  return file;
}

HostTensor readRange(DType type, const Shape& shape, const ByName<std::string>& entries,
                     const std::string& file) {
  const uint64_t available = fileSize(file);
  const uint64_t offset = numberEntry(entries, "offset").value_or(0);
  const auto count = static_cast<uint64_t>(elementCount(shape));
  if (offset > available || count > (available - offset) / sizeOf(type)) {
    std::string opening(std::min<uint64_t>(available, 256), '\0');
    readFileRange(file, 0, opening.data(), opening.size());
    fail("the file is cut short: expected ", shape, " of ", type, " at offset ", offset, ", found ",
         available, " bytes in all; ", describeOpening(opening));
  }
  // Any byte is a valid UInt8, and converting makes it a valid bool.
  const HostTensor tensor(type == DType::Bool ? DType::UInt8 : type, shape);
  const uint64_t length = numberEntry(entries, "length").value_or(tensor.bytes());
  require(length == tensor.bytes(), "expected a length of ", tensor.bytes(), ", found ", length);
  readFileRange(file, offset, tensor.data(), tensor.bytes());
  return tensor.converted(type);
}

}  // namespace

std::string ExternalData::open(const std::string& location) {
  require(!modelFile_.empty(), "it can only be found for a model read from a file");
  std::string file = pathInside(modelFile_, location);
  if (opened_.insert(file).second) ImportBudget::allowForFile(fileSize(file));
  return file;
}

HostTensor ExternalData::read(DType type, const Shape& shape, const ByName<std::string>& entries) {
  const auto location = entries.find("location");
  require(location != entries.end(), "its external data has no location");
  return withContext([&] { return text("external data '", location->second, "'"); },
                     [&] { return readRange(type, shape, entries, open(location->second)); });
}

}  // namespace saker::onnx
