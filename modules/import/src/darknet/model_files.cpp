// Reads Darknet's .cfg and .weights files.
#include "darknet/model_files.hpp"

#include <algorithm>
#include <cstring>
#include <set>

#include "core/letters.hpp"
#include "import/files.hpp"

namespace saker::darknet {
namespace {

// `keys` are those that the last section has so far.
void readLine(std::string_view source, int number, std::vector<Section>& sections,
              std::set<std::string>& keys) {
  std::string line(source.substr(0, source.find_first_of("#;")));
  std::erase_if(line, [](char letter) { return letter == ' ' || letter == '\t'; });
  if (line.empty()) return;
  if (line.starts_with('[') && line.ends_with(']')) {
    sections.push_back({line.substr(1, line.size() - 2), number});
    keys.clear();
    return;
  }
  require(line.find('=') != std::string::npos && !sections.empty(), "line ", number,
          ": expected a [section]", sections.empty() ? "" : " or key=value", ", found '",
          source.substr(0, 60), "'");
  std::string_view values = line;
  const std::string key(takeUntil(values, '='));
  require(std::ranges::all_of(key, [](char letter) { return letter > ' ' && letter <= '~'; }),
          "line ", number, ": the key '", key, "' has a character that is not plain ASCII");
  Settings& settings = sections.back().settings;
  if (!keys.insert(key).second) return;  // Darknet takes the first of a repeated key
  // An empty value is kept, so that it is refused where it is read and does not pass as the
  // default.
  do {
    settings.add(key, std::string(takeUntil(values, ',')));
  } while (!values.empty());
}

}  // namespace

std::vector<Section> readConfig(std::string_view bytes) {
  require(!bytes.empty(), "a Darknet model needs its .cfg file");
  const std::string plain = plainText(bytes);
  std::vector<Section> sections;
  std::set<std::string> keys;
  int number = 0;
  for (std::string_view rest = plain; !rest.empty();) {
    readLine(takeUntil(rest, '\n'), ++number, sections, keys);
  }
  require(sections.size() >= 2 && (sections[0].type == "net" || sections[0].type == "network"),
          "expected a [net] section and layers after it");
  return sections;
}

WeightReader::WeightReader(std::string_view bytes) : hasFile_(!bytes.empty()) {
  if (!hasFile_) return;
  int32_t version[3] = {};  // major, minor, revision
  std::memcpy(version, bytes.data(), std::min(sizeof(version), bytes.size()));
  constexpr int32_t kLargest = 1000;  // beyond it, weights were stored transposed
  require(std::min(version[0], version[1]) >= 0 && std::max(version[0], version[1]) <= kLargest,
          "expected Darknet weights, found the version ", version[0], ".", version[1], "; ",
          describeOpening(bytes));
  // The count of images seen in training follows.
  const size_t header = sizeof(version) + (version[0] * 10 + version[1] >= 2 ? 8 : 4);
  require(bytes.size() >= header, "the weights are cut short inside their header");
  rest_ = bytes.substr(header);
}

HostTensor WeightReader::next(const Shape& shape) {
  require(hasFile_, "this layer has weights, so the model needs its .weights file");
  const auto count = static_cast<size_t>(elementCount(shape));
  require(count <= rest_.size() / sizeof(float),
          "the weights are cut short, or belong to another .cfg: expected ", count,
          " more numbers, found ", rest_.size() / sizeof(float));
  HostTensor tensor =
      HostTensor::fromBytes(DType::Float32, shape, rest_.data(), count * sizeof(float));
  rest_.remove_prefix(tensor.bytes());
  return tensor;
}

void WeightReader::requireEnd() const {
  require(rest_.empty(), "the weights belong to another .cfg: ", rest_.size(),
          " bytes are left after the last layer");
}

}  // namespace saker::darknet
