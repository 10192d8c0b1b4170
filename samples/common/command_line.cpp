// The command line that the samples share: MODEL INPUT [--flag VALUE]...
#include "common/command_line.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "common/class_names.hpp"
#include "common/preprocessing.hpp"

namespace samples {
namespace {

namespace dnn = saker::dnn;

constexpr int kMaxSide = 16384;

// Its text is all that the program has to say.
class HelpRequest : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

void addPerChannel(CLI::App& app, const std::string& flag, std::vector<double>& values,
                   const std::string& help) {
  const auto take = [flag, &values](const std::vector<double>& given) {
    if (given.size() != 1 && given.size() != 3) {
      throw CLI::ValidationError(flag, "expected one number or three");
    }
    values = given;
  };
  app.add_option_function<std::vector<double>>(flag, take, help)
      ->type_name("X[,Y,Z]")
      ->delimiter(',')
      ->allow_extra_args(false);
}

cv::Scalar perChannel(const std::vector<double>& values) {
  return values.size() == 1 ? cv::Scalar::all(values[0])
                            : cv::Scalar(values[0], values[1], values[2]);
}

}  // namespace

CommandLine::CommandLine(std::vector<std::string> words, const std::vector<Flag>& flags,
                         const std::string& program, const std::string& summary) {
  CLI::App app(summary, program);
  app.add_option("MODEL", model_)->required();
  app.add_option("INPUT", input_)->required();
  addPerChannel(app, "--mean", mean_, "subtracted from values of 0 to 255");
  addPerChannel(app, "--scale", scale_, "multiplies them afterwards");
  app.add_option("--size", size_, "the network's input")
      ->type_name("WIDTHxHEIGHT")
      ->delimiter('x')
      ->check(CLI::Range(1, kMaxSide));
  app.option_defaults()->take_last();
  app.add_option("--channels", channels_, "their order in the network's input")
      ->check(CLI::IsMember({"rgb", "bgr"}));
  app.add_option("--config", config_, "the model's .pbtxt, .cfg or .prototxt");
  app.add_option("--device", device_, "fp32 and fp16 are on a GPU if there is one")
      ->check(CLI::IsMember({"cpu", "fp32", "fp16"}))
      ->capture_default_str();
  app.add_option("--classes", classes_, "a file whose line i names the label i");
  for (const Flag& flag : flags) {
    std::string& value = values_[flag.name] = flag.byDefault;
    CLI::Option* option = app.add_option("--" + flag.name, value, flag.help)->capture_default_str();
    if (flag.isNumber) option->type_name("")->check(CLI::Number);
  }
  std::ranges::reverse(words);  // CLI11 takes them from the back
  try {
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    throw HelpRequest(app.help());
  }
  if (!values_.contains("out")) return;
  for (const std::string& file : {model_, input_, config_, classes_}) {
    if (std::error_code absent; std::filesystem::equivalent(file, text("out"), absent)) {
      throw std::runtime_error("--out names '" + file + "', which is being read");
    }
  }
}

dnn::Net CommandLine::readNet() const {
  dnn::Net net = dnn::readNet(model_, config_);
  if (device_ != "cpu") {
    net.setPreferableBackend(dnn::DNN_BACKEND_CUDA);
    net.setPreferableTarget(device_ == "fp16" ? dnn::DNN_TARGET_CUDA_FP16 : dnn::DNN_TARGET_CUDA);
  }
  return net;
}

void CommandLine::configure(dnn::Model& model, const dnn::Image2BlobParams& preset) const {
  usePreset(model, preset);
  if (hasSize()) model.setInputSize(size_[0], size_[1]);
  if (!mean_.empty()) model.setInputMean(perChannel(mean_));
  if (!scale_.empty()) model.setInputScale(perChannel(scale_));
  if (!channels_.empty()) model.setInputSwapRB(channels_ == "rgb");
}

std::vector<std::string> CommandLine::classNames(std::vector<std::string> byDefault) const {
  return classes_.empty() ? std::move(byDefault) : readClassNames(classes_);
}

int runSample(int argc, char** argv, const std::string& summary, const std::vector<Flag>& flags,
              const std::function<void(const CommandLine&)>& sample) {
  try {
    sample(CommandLine({argv + 1, argv + argc}, flags, argv[0], summary));
    return 0;
  } catch (const HelpRequest& help) {
    std::fputs(help.what(), stdout);
    return 0;
  } catch (const CLI::ParseError& error) {
    std::fprintf(stderr, "%s\nRun with --help for the flags.\n", error.what());
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

}  // namespace samples
