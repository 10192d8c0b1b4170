// The command line that the samples share: MODEL INPUT [--flag VALUE]...
#include "common/command_line.hpp"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <sstream>

#include "common/class_names.hpp"
#include "common/preprocessing.hpp"

namespace samples {
namespace {

namespace dnn = saker::dnn;

constexpr double kMaxSide = 16384;

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

std::vector<Flag> commonFlags() {
  return {{"config", "", "the model's .pbtxt, .cfg or .prototxt"},
          {"device", "fp16", "cpu, or fp32 or fp16 on a GPU if there is one"},
          {"classes", "", "a file whose line i names the label i"},
          {"size", "", "the network's input, as WIDTHxHEIGHT"},
          {"channels", "", "rgb or bgr"},
          {"mean", "", "subtracted from values of 0 to 255: one number, or three with commas"},
          {"scale", "", "multiplies them afterwards: one number or three"}};
}

void printHelp(const char* program, const std::string& summary, const std::vector<Flag>& flags) {
  std::printf("%s\n\nUsage: %s MODEL INPUT [--flag VALUE]...\n\n", summary.c_str(), program);
  for (const Flag& flag : flags) {
    const std::string byDefault = flag.byDefault.empty() ? "" : " (" + flag.byDefault + ")";
    std::printf("  --%-10s %s%s\n", flag.name.c_str(), flag.help.c_str(), byDefault.c_str());
  }
}

cv::Scalar perChannel(const std::vector<double>& values) {
  return values.size() == 1 ? cv::Scalar::all(values[0])
                            : cv::Scalar(values[0], values[1], values[2]);
}

}  // namespace

CommandLine::CommandLine(const std::vector<std::string>& words, const std::vector<Flag>& flags) {
  for (const Flag& flag : commonFlags()) values_[flag.name] = flag.byDefault;
  for (const Flag& flag : flags) values_[flag.name] = flag.byDefault;
  for (size_t i = 0; i < words.size(); ++i) {
    if (!words[i].starts_with("--")) {
      files_.push_back(words[i]);
      continue;
    }
    const auto entry = values_.find(words[i].substr(2));
    if (entry == values_.end()) throw UsageError("unknown flag " + words[i]);
    if (i + 1 == words.size()) throw UsageError(words[i] + " needs a value");
    entry->second = words[++i];
  }
  if (files_.size() != 2) throw UsageError("expected a model and an input");
  if (!values_.contains("out")) return;
  for (const std::string& file : {files_[0], files_[1], text("config"), text("classes")}) {
    if (std::error_code absent; std::filesystem::equivalent(file, text("out"), absent)) {
      throw std::runtime_error("--out names '" + file + "', which is being read");
    }
  }
}

std::vector<double> CommandLine::numbers(const std::string& flag,
                                         const std::vector<size_t>& counts) const {
  std::string spaced = text(flag);
  std::ranges::replace_if(
      spaced, [](char letter) { return letter == ',' || letter == 'x'; }, ' ');
  std::istringstream stream(spaced);
  std::vector<double> values;
  for (double value = 0; stream >> value;) values.push_back(value);
  if (!stream.eof() || std::ranges::count(counts, values.size()) == 0) {
    throw UsageError("--" + flag + " cannot be '" + text(flag) + "'");
  }
  return values;
}

dnn::Net CommandLine::readNet() const {
  const std::string& device = text("device");
  if (device != "cpu" && device != "fp32" && device != "fp16") {
    throw UsageError("--device must be cpu, fp32 or fp16");
  }
  dnn::Net net = dnn::readNet(model(), text("config"));
  if (device != "cpu") {
    net.setPreferableBackend(dnn::DNN_BACKEND_CUDA);
    net.setPreferableTarget(device == "fp16" ? dnn::DNN_TARGET_CUDA_FP16 : dnn::DNN_TARGET_CUDA);
  }
  return net;
}

void CommandLine::configure(dnn::Model& model, const dnn::Image2BlobParams& preset) const {
  usePreset(model, preset);
  if (has("size")) {
    const std::vector<double> sides = numbers("size", {2});
    if (std::ranges::min(sides) < 1 || std::ranges::max(sides) > kMaxSide) {
      throw UsageError("--size must have sides of 1 to 16384");
    }
    model.setInputSize(static_cast<int>(sides[0]), static_cast<int>(sides[1]));
  }
  if (has("mean")) model.setInputMean(perChannel(numbers("mean", {1, 3})));
  if (has("scale")) model.setInputScale(perChannel(numbers("scale", {1, 3})));
  if (const std::string& order = text("channels"); !order.empty()) {
    if (order != "rgb" && order != "bgr") throw UsageError("--channels must be rgb or bgr");
    model.setInputSwapRB(order == "rgb");
  }
}

std::vector<std::string> CommandLine::classNames(std::vector<std::string> byDefault) const {
  return has("classes") ? readClassNames(text("classes")) : std::move(byDefault);
}

int runSample(int argc, char** argv, const std::string& summary, std::vector<Flag> flags,
              const std::function<void(const CommandLine&)>& sample) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  try {
    if (std::ranges::count(words, "--help") + std::ranges::count(words, "-h") > 0) {
      for (const Flag& flag : commonFlags()) flags.push_back(flag);
      printHelp(argv[0], summary, flags);
    } else {
      sample(CommandLine(words, flags));
    }
    return 0;
  } catch (const UsageError& error) {
    std::fprintf(stderr, "%s\nRun with --help for the flags.\n", error.what());
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

}  // namespace samples
