// The sections of an engine file.
#include "engine_file/engine_file.hpp"

#include <algorithm>

#include "compile/compiler.hpp"
#include "container.hpp"
#include "stored_graph.hpp"
#include "stored_scales.hpp"

namespace saker {
namespace {

using namespace engine_file;

constexpr std::string_view kRelease = "FROM";
constexpr std::string_view kDefaults = "DFLT";
constexpr std::string_view kLayers = "LAYR";
constexpr std::string_view kGraphs = "GRPH";
constexpr std::string_view kData = "DATA";
constexpr std::string_view kTuning = "TUNE";
constexpr std::string_view kInt8 = "INT8";
constexpr std::string_view kMetadata = "META";
constexpr std::string_view kKnownTags[] = {kRelease, kDefaults, kLayers, kGraphs,
                                           kData,    kTuning,   kInt8,   kMetadata};

struct StoredRange {
  std::string input;
  Shape min;
  Shape optimal;
  Shape max;
  SAKER_FIELDS(input, min, optimal, max)
};

struct StoredDefaults {
  Precision precision = Precision::Fp32;
  std::vector<StoredRange> ranges;
  SAKER_FIELDS(precision, ranges)
};

struct StoredPair {
  std::string key;
  std::string value;
  SAKER_FIELDS(key, value)
};

std::vector<StoredPair> metadataOf(const EngineFile& file) {
  std::vector<StoredPair> pairs;
  pairs.reserve(file.metadata.size());
  for (const auto& [key, value] : file.metadata) pairs.push_back({key, value});
  return pairs;
}

StoredDefaults defaultsOf(const EngineFile& file) {
  StoredDefaults defaults{file.precision};
  for (const auto& [input, range] : file.shapeRanges) {
    defaults.ranges.push_back({input, range.min, range.optimal, range.max});
  }
  return defaults;
}

template <class T>
std::string encode(const T& value) {
  Writer out;
  out.write(value);
  return std::move(out.bytes);
}

// Empty if the file lacks the section.
std::string_view contentOf(const std::vector<Section>& sections, std::string_view tag) {
  require(std::ranges::count(sections, tag, &Section::tag) <= 1, "two sections are tagged ", tag);
  const auto found = std::ranges::find(sections, tag, &Section::tag);
  return found == sections.end() ? std::string_view() : found->content;
}

template <class T>
T decode(const std::vector<Section>& sections, std::string_view tag) {
  Reader in(contentOf(sections, tag));
  require(!in.atEnd(), "the section ", tag, " is missing");
  return withContext([&] { return text("section ", tag); },
                     [&] {
                       T value = in.get<T>();
                       in.expectEnd();
                       return value;
                     });
}

EngineFile decodeSections(const std::vector<Section>& sections) {
  for (const Section& section : sections) {
    if (section.required && std::ranges::count(kKnownTags, section.tag) == 0) {
      failAsNewer(text("the section ", section.tag));
    }
  }
  const auto defaults = decode<StoredDefaults>(sections, kDefaults);
  const StoredModel model{decode<std::vector<StoredData>>(sections, kData),
                          decode<std::vector<StoredLayer>>(sections, kLayers),
                          decode<std::vector<StoredGraph>>(sections, kGraphs)};
  EngineFile file{.graph = restoreGraph(model),
                  .precision = defaults.precision,
                  .tuning = std::string(contentOf(sections, kTuning))};
  for (const auto& [input, min, optimal, max] : defaults.ranges) {
    checkShapeRange(file.graph, input, file.shapeRanges[input] = {min, optimal, max});
  }
  if (!contentOf(sections, kInt8).empty()) {
    file.int8 = std::make_shared<const Int8Scheme>(
        restoreScales(decode<StoredScales>(sections, kInt8), file.graph));
  }
  if (!contentOf(sections, kMetadata).empty()) {
    for (auto& [key, value] : decode<std::vector<StoredPair>>(sections, kMetadata)) {
      file.metadata[key] = std::move(value);
    }
  }
  return file;
}

}  // namespace

std::string encodeEngineFile(const EngineFile& file) {
  const StoredModel model = storeGraph(file.graph);
  const std::string defaults = encode(defaultsOf(file));
  const std::string layers = encode(model.layers);
  const std::string graphs = encode(model.graphs);
  const std::string data = encode(model.data);
  std::vector<Section> sections{{kRelease, false, SAKER_VERSION},
                                {kDefaults, true, defaults},
                                {kLayers, true, layers},
                                {kGraphs, true, graphs},
                                {kData, true, data}};
  const std::string scales = file.int8 ? encode(storeScales(*file.int8)) : "";
  if (file.int8) sections.push_back({kInt8, true, scales});
  const std::string metadata = encode(metadataOf(file));
  if (!file.metadata.empty()) sections.push_back({kMetadata, false, metadata});
  if (!file.tuning.empty()) sections.push_back({kTuning, false, file.tuning});
  return joinSections(sections);
}

EngineFile decodeEngineFile(std::string_view bytes) {
  const std::vector<Section> sections = splitSections(bytes);
  const std::string_view release = contentOf(sections, kRelease).substr(0, 32);
  return withContext([&] { return text("written by Saker ", release); },
                     [&] { return decodeSections(sections); });
}

}  // namespace saker
