// The command line that the samples share: MODEL INPUT [--flag VALUE]...
#pragma once

#include <functional>
#include <map>
#include <saker/predictor.hpp>

namespace samples {

struct Flag {
  std::string name;
  std::string byDefault;
  std::string help;
  bool isNumber = false;
};

struct Sample {
  std::string summary;
  std::vector<Flag> flags;  // beside the common ones
  bool takesSeveralInputs = false;
};

class CommandLine {
 public:
  // Throws for a mistake, and for --help.
  CommandLine(std::vector<std::string> words, const Sample& sample,
              const std::string& program = "");

  const std::vector<std::string>& inputs() const { return inputs_; }
  const std::string& text(const std::string& flag) const { return values_.at(flag); }
  bool has(const std::string& flag) const { return !text(flag).empty(); }
  double number(const std::string& flag) const { return std::stod(text(flag)); }
  // Throws if it is one of the files that are read.
  void refuseAsOutput(const std::string& file) const;

  // The flags' settings, then the model's own, then the usual ones for the task.
  saker::Predictor predictor(std::optional<saker::Task> task,
                             std::vector<std::string> outputs = {}) const;

 private:
  std::string model_;
  std::vector<std::string> inputs_;
  std::string config_;
  std::string device_ = "fp16";
  std::string classes_;
  saker::PredictorOptions options_;
  std::map<std::string, std::string> values_;  // of the sample's own flags
};

// Gives the exit status.
int runSample(int argc, char** argv, const Sample& sample,
              const std::function<void(const CommandLine&)>& run);

std::string nameOf(const saker::Object& object);
// Prints its objects, and writes the photo with them to --out.
void show(const saker::Prediction& prediction, cv::Mat photo, const CommandLine& line);

}  // namespace samples
