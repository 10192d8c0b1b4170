// A model's inputs, from --input, --shape and what the model declares.
#include "inputs.hpp"

#include <algorithm>
#include <charconv>
#include <opencv2/core.hpp>

#include "core/exact_conversion.hpp"
#include "import/import.hpp"

namespace saker::cli {
namespace {

// Inputs with no more elements than this hold sizes and scales, which noise would make invalid.
constexpr int64_t kMaxParameterCount = 16;

Shape parseShape(const std::string& word, std::string_view flag) {
  Shape shape;
  const char* const end = word.data() + word.size();
  for (const char* next = word.data(); next <= end;) {
    int64_t size = 0;
    const auto [stop, error] = std::from_chars(next, end, size);
    if (error != std::errc() || size < 0 || (stop != end && *stop != 'x')) {
      throw UsageError(text(flag, ": expected sizes such as 1x3x224x224, found '", word, "'"));
    }
    shape.push_back(size);
    next = stop + 1;
  }
  return shape;
}

ShapeRange parseRange(const std::string& word) {
  if (std::ranges::count(word, ':') != 2) {
    throw UsageError("--range: expected three shapes as MIN:OPTIMAL:MAX, found '" + word + "'");
  }
  const size_t first = word.find(':');
  const size_t last = word.rfind(':');
  return {parseShape(word.substr(0, first), "--range"),
          parseShape(word.substr(first + 1, last - first - 1), "--range"),
          parseShape(word.substr(last + 1), "--range")};
}

// Names and paths may both hold '='.
std::optional<std::string> nameIn(const std::string& word, const Graph& graph) {
  for (const GraphPort& input : graph.inputs) {
    if (word.starts_with(input.name + "=")) return input.name;
  }
  const size_t sign = word.find('=');
  std::error_code ignored;
  if (sign == std::string::npos || std::filesystem::exists(word, ignored)) return std::nullopt;
  return word.substr(0, sign);
}

// Gives each input its [NAME=]VALUE. Those without a name fill the rest in declared order.
std::vector<std::optional<std::string>> distribute(const std::vector<std::string>& words,
                                                   std::string_view flag, const Network& network) {
  std::vector<std::optional<std::string>> values(network.graph().inputs.size());
  std::vector<std::string> unnamed;
  for (const std::string& word : words) {
    if (const std::optional<std::string> name = nameIn(word, network.graph())) {
      std::optional<std::string>& value = values[network.inputIndex(*name)];
      if (value) throw UsageError(text(flag, " is given twice for '", *name, "'"));
      value = word.substr(name->size() + 1);
    } else {
      unnamed.push_back(word);
    }
  }
  for (const std::string& word : unnamed) {
    const auto vacant = std::ranges::find_if(values, [](const auto& value) { return !value; });
    require(vacant != values.end(), flag, " is given ", words.size(), " times, but the model has ",
            values.size(), values.size() == 1 ? " input" : " inputs");
    *vacant = word;
  }
  return values;
}

InputSource readInput(const std::string& file, const GraphPort& port) {
  HostTensor values = readTensorFile(file);
  if (computedAs(values.type()) != computedAs(port.storedType)) {
    values = withContext([&] { return text("'", file, "' for input '", port.name, "'"); },
                         [&] { return convertedExactly(values, port.storedType); });
  }
  return {{values.type(), values.shape()}, values};
}

double rangeOf(DType type) { return type == DType::UInt8 ? 255 : 1; }

}  // namespace

std::map<std::string, ShapeRange> findRanges(const Arguments& arguments, const Network& network) {
  std::map<std::string, ShapeRange> ranges = network.settings().options.shapeRanges;
  const auto words = distribute(arguments.ranges, "--range", network);
  for (size_t i = 0; i < words.size(); ++i) {
    if (const auto& word = words[i]) ranges[network.graph().inputs[i].name] = parseRange(*word);
  }
  return ranges;
}

std::vector<std::optional<InputSource>> findInputs(const Arguments& arguments,
                                                   const Network& network) {
  const auto files = distribute(arguments.inputs, "--input", network);
  const auto shapes = distribute(arguments.shapes, "--shape", network);
  const auto ranges = findRanges(arguments, network);
  std::vector<std::optional<InputSource>> sources(files.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    const GraphPort& port = network.graph().inputs[i];
    std::optional<Shape> shape =
        ranges.contains(port.name) ? ranges.at(port.name).optimal : defaultShape(port);
    if (arguments.command == Command::Run) shape.reset();  // it makes up no values unless asked to
    if (shapes[i]) shape = parseShape(*shapes[i], "--shape");
    if (files[i]) {
      sources[i] = readInput(*files[i], port);
      require(!shapes[i] || *shape == sources[i]->form.shape, "'", *files[i], "' has the shape ",
              sources[i]->form.shape, ", but --shape says ", shapes[i].value_or(""));
    } else if (shape) {
      sources[i] = InputSource{.form = {port.storedType, *shape}};
    } else if (sources.size() == 1 && arguments.command != Command::Build) {
      // One of several may be unused, and an engine file can do without tuning.
      fail("input '", port.name, "' needs --input or --shape",
           port.declaredShape ? text("; it is declared as ", *port.declaredShape) : "");
    }
  }
  return sources;
}

HostTensor valuesOf(const InputSource& source, uint32_t seed) {
  if (source.fromFile) return source.fromFile;
  const DType type = source.form.type;
  const HostTensor values(DType::Float32, source.form.shape);
  const bool isSignal = isFloat(type) || type == DType::UInt8;
  cv::RNG random(seed + 1);
  // Other integers are masks, counts or indices, for which 1 is the safest value.
  for (float& value : values.values<float>()) {
    value = isSignal ? static_cast<float>(random.uniform(0.0, rangeOf(type))) : 1;
  }
  return values.converted(type);
}

HostTensor otherValues(const HostTensor& values) {
  const DType type = values.type();
  if (values.count() <= kMaxParameterCount || !(isFloat(type) || type == DType::UInt8)) {
    return values;
  }
  const HostTensor mixed(DType::Float32, values.shape());
  copyElements(values.data(), values.layout(), mixed.data(), mixed.layout());
  cv::RNG random;
  for (float& value : mixed.values<float>()) {
    value = (value + static_cast<float>(random.uniform(0.0, rangeOf(type)))) / 2;
  }
  return mixed.converted(type);
}

}  // namespace saker::cli
