// The command line that the samples share: MODEL INPUT [--flag VALUE]...
#include "common/command_line.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>

namespace samples {
namespace {

constexpr int kMaxSide = 16384;

// Its text is all that the program has to say.
class HelpRequest : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

void addPerChannel(CLI::App& app, const std::string& flag, std::optional<cv::Scalar>& values,
                   const std::string& help) {
  const auto take = [flag, &values](const std::vector<double>& given) {
    if (given.size() != 1 && given.size() != 3) {
      throw CLI::ValidationError(flag, "expected one number or three");
    }
    values =
        given.size() == 1 ? cv::Scalar::all(given[0]) : cv::Scalar(given[0], given[1], given[2], 1);
  };
  app.add_option_function<std::vector<double>>(flag, take, help)
      ->type_name("X[,Y,Z]")
      ->delimiter(',')
      ->allow_extra_args(false);
}

// Of the data set that such a model is most often trained on.
std::vector<std::string> usualClassNames(const saker::PredictorOptions& known) {
  const std::string& family = known.family.empty() ? known.defaultFamily : known.family;
  if (known.task == saker::Task::Semantic || family.starts_with("caffe"))
    return saker::readClassNames("voc");
  const bool hasGaps = family == "detr" || family == "ssd" || family.ends_with("rcnn");
  return saker::readClassNames(hasGaps ? "coco-91" : "coco");
}

}  // namespace

CommandLine::CommandLine(std::vector<std::string> words, const Sample& sample,
                         const std::string& program) {
  CLI::App app(sample.summary, program);
  app.add_option("MODEL", model_)->required();
  inputs_.resize(1);
  (sample.takesSeveralInputs ? app.add_option("INPUT", inputs_)
                             : app.add_option("INPUT", inputs_[0]))
      ->required();
  addPerChannel(app, "--mean", options_.mean, "subtracted from values of 0 to 255");
  addPerChannel(app, "--scale", options_.scale, "multiplies them afterwards");
  std::array<int, 2> size{};
  app.add_option("--size", size, "the network's input")
      ->type_name("WIDTHxHEIGHT")
      ->delimiter('x')
      ->check(CLI::Range(1, kMaxSide));
  app.option_defaults()->take_last();
  std::string channels;
  app.add_option("--channels", channels, "their order in the network's input")
      ->check(CLI::IsMember({"rgb", "bgr"}));
  app.add_option("--family", options_.family, "sets the other defaults, as yolov8 or ssd");
  app.add_option("--threshold", options_.thresholds.score, "the least score of an object");
  app.add_option("--config", config_, "the model's .pbtxt, .cfg or .prototxt");
  app.add_option("--device", device_, "fp32 and fp16 are on a GPU if there is one")
      ->check(CLI::IsMember({"cpu", "fp32", "fp16"}))
      ->capture_default_str();
  app.add_option("--classes", classes_, "a list of the classes' names");
  for (const Flag& flag : sample.flags) {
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
  if (size[0] > 0) options_.size = {size[0], size[1]};
  if (!channels.empty())
    options_.channelOrder = channels == "rgb" ? saker::ChannelOrder::Rgb : saker::ChannelOrder::Bgr;
  if (values_.contains("out")) refuseAsOutput(text("out"));
}

void CommandLine::refuseAsOutput(const std::string& file) const {
  std::vector<std::string> read = inputs_;
  read.insert(read.end(), {model_, config_, classes_});
  for (const std::string& each : read) {
    if (std::error_code absent; std::filesystem::equivalent(each, file, absent)) {
      throw std::runtime_error("--out names '" + each + "', which is being read");
    }
  }
}

saker::Predictor CommandLine::predictor(std::optional<saker::Task> task,
                                        std::vector<std::string> outputs) const {
  saker::Options engineOptions;
  if (device_ == "cpu") engineOptions.device = saker::Device::Cpu;
  if (device_ == "fp16") engineOptions.precision = saker::Precision::Fp16;
  const saker::Engine engine(model_, config_, engineOptions);

  saker::PredictorOptions options = options_;
  options.task = task;
  options.outputs = std::move(outputs);
  options.defaultFamily =
      model_.ends_with(".caffemodel") || model_.ends_with(".prototxt") ? "caffe-ssd" : "ssd";
  if (task == saker::Task::Classify || task == saker::Task::Semantic)
    options.defaultFamily = "imagenet";
  if (!classes_.empty()) options.classNames = saker::readClassNames(classes_);
  saker::Predictor predictor(engine, options);
  if (!predictor.options().classNames.empty() || predictor.task() == saker::Task::Classify)
    return predictor;
  options.classNames = usualClassNames(predictor.options());
  try {
    return saker::Predictor(engine, options);
  } catch (const cv::Exception&) {
    return predictor;  // which has other classes
  }
}

int runSample(int argc, char** argv, const Sample& sample,
              const std::function<void(const CommandLine&)>& run) {
  try {
    run(CommandLine({argv + 1, argv + argc}, sample, argv[0]));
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

void show(const saker::Prediction& prediction, cv::Mat photo, const CommandLine& line) {
  if (prediction.objects.empty()) std::printf("Nothing found\n");
  for (const saker::Object& object : prediction.objects) {
    const cv::Rect2f& box = object.box;
    std::printf("%-16s %.2f  (%.0f,%.0f)-(%.0f,%.0f)\n", nameOf(object).c_str(), object.score,
                box.x, box.y, box.br().x, box.br().y);
  }
  saker::draw(prediction, photo);
  saker::writeImage(line.text("out"), photo);
}

std::string nameOf(const saker::Object& object) {
  return object.name.empty() ? "class " + std::to_string(object.classId)
                             : saker::toPrintable(object.name);
}

}  // namespace samples
