// A model's inputs, from --input, --shape and what the model declares.
#include "inputs.hpp"

#include <algorithm>
#include <filesystem>
#include <opencv2/core.hpp>
#include <span>

#include "images.hpp"
#include "notation/notation.hpp"

namespace saker::cli {
namespace {

// Inputs with no more elements than this hold sizes and scales, which noise would make invalid.
constexpr size_t kMaxParameterCount = 16;

template <class Parse>
auto parseFlag(std::string_view flag, const std::string& word, Parse parse) {
  try {
    return parse(word);
  } catch (const std::invalid_argument& error) {
    throw UsageError(text(flag, ": ", error.what()));
  }
}

// Names and paths may both hold '='.
std::optional<std::string> nameIn(const std::string& word, const Engine& engine) {
  for (const Port& input : engine.inputs()) {
    if (word.starts_with(input.name + "=")) return input.name;
  }
  const size_t sign = word.find('=');
  std::error_code ignored;
  if (sign == std::string::npos || std::filesystem::exists(word, ignored)) return std::nullopt;
  return word.substr(0, sign);
}

// Gives each input its [NAME=]VALUE. Those without a name fill the rest in declared order.
std::vector<std::optional<std::string>> distribute(const std::vector<std::string>& words,
                                                   std::string_view flag, const Engine& engine) {
  std::vector<std::optional<std::string>> values(engine.inputs().size());
  std::vector<std::string> unnamed;
  for (const std::string& word : words) {
    if (const std::optional<std::string> name = nameIn(word, engine)) {
      std::optional<std::string>& value = values[engine.inputIndex(*name)];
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

// Float32, Float16 and BFloat16 stand for each other.
bool isStoredFloat(ElementType type) {
  using enum ElementType;
  return type == Float32 || type == Float16 || type == BFloat16;
}

// Other integers are masks, counts or indices.
bool isSignal(ElementType type) {
  return isStoredFloat(type) || type == ElementType::Float64 || type == ElementType::UInt8;
}

InputSource readInput(const std::string& file, const Port& port) {
  Tensor values = readTensor(file);
  if (values.type() != port.type && !(isStoredFloat(values.type()) && isStoredFloat(port.type))) {
    try {
      values = values.converted(port.type);
    } catch (const cv::Exception& error) {
      fail("'", file, "' for input '", port.name, "': ", error.what());
    }
  }
  return {{port.name, values.type(), values.shape()}, file, values};
}

std::span<float> floatsOf(const Tensor& tensor) {
  return {static_cast<float*>(tensor.data()), tensor.total()};
}

float noiseFor(ElementType type, cv::RNG& random) {
  return static_cast<float>(random.uniform(0.0, type == ElementType::UInt8 ? 255.0 : 1.0));
}

Tensor truncatedTo(ElementType type, const Tensor& floats) {
  if (type == ElementType::UInt8) {
    for (float& value : floatsOf(floats)) value = std::trunc(value);
  }
  return floats.converted(type);
}

}  // namespace

std::map<std::string, Options::ShapeRange> findRanges(const Arguments& arguments,
                                                      const Engine& engine) {
  std::map<std::string, Options::ShapeRange> ranges;
  const auto words = distribute(arguments.ranges, "--range", engine);
  for (size_t i = 0; i < words.size(); ++i) {
    if (const auto& word = words[i]) {
      ranges[engine.inputs()[i].name] = parseFlag("--range", *word, notation::parseRange);
    }
  }
  return ranges;
}

InputSources findInputs(const Arguments& arguments, const Engine& engine) {
  const auto files = distribute(arguments.inputs, "--input", engine);
  const auto shapes = distribute(arguments.shapes, "--shape", engine);
  InputSources sources(files.size());
  // An image also gives the inputs that tell its size.
  const auto image =
      std::ranges::find_if(files, [](const auto& file) { return file && isImageFile(*file); });
  std::vector<Tensor> fromImage;
  if (image != files.end())
    fromImage = Preprocessor(engine, predictorOptionsOf(arguments))(readImage(**image));
  for (size_t i = 0; i < sources.size(); ++i) {
    const Port& port = engine.inputs()[i];
    std::optional<Shape> shape = engine.defaultShape(port.name);
    if (arguments.command == Command::Run) shape.reset();  // it makes up no values unless asked to
    if (shapes[i]) shape = parseFlag("--shape", *shapes[i], notation::parseShape);
    if (files[i] || !fromImage.empty()) {
      const std::string& file = files[i] ? *files[i] : **image;
      sources[i] = isImageFile(file)
                       ? InputSource{{port.name, fromImage[i].type(), fromImage[i].shape()},
                                     file,
                                     fromImage[i]}
                       : readInput(file, port);
      require(!shapes[i] || *shape == sources[i]->form.shape, "'", file, "' has the shape ",
              sources[i]->form.shape, ", but --shape says ", shapes[i].value_or(""));
    } else if (shape) {
      sources[i] = InputSource{.form = {port.name, port.type, *shape}};
    } else if (sources.size() == 1 && arguments.command != Command::Build) {
      // One of several may be unused, and an engine file can do without tuning.
      fail("input '", port.name, "' needs --input or --shape",
           port.shape.empty() ? "" : text("; it is declared as ", port.shape));
    }
  }
  return sources;
}

Tensor valuesOf(const InputSource& source, uint32_t seed) {
  if (!source.file.empty()) return source.fromFile;
  const ElementType type = source.form.type;
  const Tensor values(ElementType::Float32, source.form.shape);
  cv::RNG random(seed + 1);
  // For what is no signal, 1 is the safest value.
  for (float& value : floatsOf(values)) value = isSignal(type) ? noiseFor(type, random) : 1;
  return truncatedTo(type, values);
}

Tensor otherValues(const Tensor& values) {
  const ElementType type = values.type();
  if (values.total() <= kMaxParameterCount || !isSignal(type)) return values;
  const Tensor mixed = values.converted(ElementType::Float32);
  cv::RNG random;
  for (float& value : floatsOf(mixed)) value = (value + noiseFor(type, random)) / 2;
  return truncatedTo(type, mixed);
}

}  // namespace saker::cli
